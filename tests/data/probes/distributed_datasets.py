"""Datasets divided among replicas."""

from tests.data.probes._seeing import plain
from tests.probing import Raises, attempt, differs

LOGICAL_CPUS = 3


def _strategy(tf):
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1", "CPU:2"])


def _steps(tf, strategy, dataset):
    return [plain(tf, strategy.experimental_local_results(x)) for x in dataset]


@differs("TensorFlow fails on the way to its ValueError.", {"scalars": Raises("ValueError")})
def divided(tf):
    D, strategy = tf.data.Dataset, _strategy(tf)
    return {
        name: attempt(lambda x=x: _steps(tf, strategy, strategy.experimental_distribute_dataset(x)))
        for name, x in {
            "uneven": D.range(10).batch(4),
            "last": D.range(14).batch(6),
            "nest": D.range(4).map(lambda x: ({"a": x, "b": [x, x]}, "s")).batch(3),
            "scalars": D.range(3),
        }.items()
    }


def from_function(tf):
    strategy = _strategy(tf)

    def make(drops):
        def dataset(context):
            return tf.data.Dataset.range(8).batch(context.get_per_replica_batch_size(6), drops)

        return _steps(tf, strategy, strategy.distribute_datasets_from_function(dataset))

    rows = tf.data.Dataset.from_tensor_slices(tf.ragged.constant([[1], [], [2, 3]])).batch(2)
    ragged = strategy.distribute_datasets_from_function(lambda context: rows)
    return make(False), make(True), _steps(tf, strategy, ragged)


def one_replica(tf):
    dataset = tf.data.Dataset.range(3).batch(2)
    strategies = tf.distribute.get_strategy(), tf.distribute.OneDeviceStrategy("CPU:1")
    return [list(x.experimental_distribute_dataset(dataset)) for x in strategies]


def in_functions(tf):
    strategy = _strategy(tf)
    dataset = strategy.experimental_distribute_dataset(tf.data.Dataset.range(8).batch(6))

    def total(x):
        return strategy.reduce("SUM", strategy.run(tf.reduce_sum, (x,)), None)

    @tf.function
    def epoch(items):
        result = tf.constant(0, tf.int64)
        for x in items:
            result += total(x)
        return result

    step = tf.function(lambda iterator: total(next(iterator)))
    declared = tf.function(total, input_signature=[dataset.element_spec])
    first, second = iter(dataset), iter(dataset)
    return (
        [epoch(dataset), epoch(iter(dataset)), step(first), step(second), step(first)],
        [attempt(step, first), first.get_next_as_optional().has_value()],
        [step.experimental_get_tracing_count(), [declared(x) for x in dataset]],
        isinstance(dataset, tf.distribute.DistributedDataset),
        isinstance(first, tf.distribute.DistributedIterator),
    )
