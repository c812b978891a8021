"""What each of two MPI ranks must find in its distributed datasets."""

from mpi4py import MPI

import keenflow as tf

strategy = tf.distribute.MultiWorkerMirroredStrategy()
RANK = MPI.COMM_WORLD.rank


def values(dataset):
    return [x.numpy().tolist() for x in dataset]


@tf.function
def total(dataset):
    result = tf.constant(0, tf.int64)
    for x in dataset:
        result += strategy.reduce("SUM", x, axis=0)
    return result


def uneven(context):
    shard = tf.data.Dataset.range(5).shard(context.num_input_pipelines, context.input_pipeline_id)
    return shard.batch(context.get_per_replica_batch_size(4))


def main():
    batches = tf.data.Dataset.range(5).batch(4)
    divided = strategy.experimental_distribute_dataset(batches)
    assert values(divided) == [[[0, 1], [4]], [[2, 3], []]][RANK]

    options = tf.data.Options()
    options.experimental_distribute.auto_shard_policy = tf.data.experimental.AutoShardPolicy.OFF
    whole = strategy.experimental_distribute_dataset(batches.with_options(options))
    assert values(whole) == [[0, 1], [2, 3], [4], []]

    sharded = strategy.distribute_datasets_from_function(uneven)
    assert values(sharded) == [[[0, 2], [4]], [[1, 3], []]][RANK]
    assert values([total(divided), total(sharded), total(sharded), total(sharded)]) == [10] * 4
    print("passed", flush=True)


if __name__ == "__main__":
    main()
