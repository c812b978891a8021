"""Programs for the ranks of an MPI job: `mpiexec -n 2 python -m tests.distribute.ranks NAME...`."""

import os
import signal
import sys

import numpy as np
import pytest
from mpi4py import MPI

import keenflow as tf
from keenflow.distribute.mpi_world import world
from tests.distribute import training

strategy = tf.distribute.MultiWorkerMirroredStrategy()
RANK, SIZE = MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
RANKS = np.arange(SIZE)
Options = tf.distribute.experimental.CommunicationOptions


def all_reduce(value, op="SUM", options=None):
    return strategy.run(lambda: tf.distribute.get_replica_context().all_reduce(op, value, options))


def same(actual, wanted):
    np.testing.assert_array_equal(np.asarray(actual), wanted)


# These end well, and leave the job usable.


def digits():
    for method in training.METHODS:
        for staging in training.STAGINGS:
            training.check_matches_one_device(strategy, method, staging)


def reductions():
    for dtype in (tf.float16, tf.bfloat16, tf.float32, tf.float64, tf.int32, tf.int64):
        for shape in ((), (0,), (3, 2), (300, 400)):
            x = tf.transpose(tf.cast(tf.fill(shape, RANK + 1), dtype))
            total, mean = all_reduce(x), all_reduce(x, "MEAN")
            assert (total.dtype, total.shape) == (dtype, x.shape)
            same(tf.cast(total, tf.float32), sum(RANKS + 1))
            same(tf.cast(mean, tf.float32), np.mean(RANKS + 1))
    rows = tf.fill([RANK + 1], float(RANK))
    every = np.repeat(RANKS, RANKS + 1)
    same(strategy.reduce("SUM", rows, 0), every.sum())
    same(strategy.reduce("MEAN", rows, 0), np.float32(every.mean()))


def forked():
    """The child's failure is not its rank's."""
    with world()._lock:  # As another thread holds it for the length of a collective.
        if not (child := os.fork()):
            signal.alarm(20)
            try:
                all_reduce(1.0)
            except tf.errors.FailedPreconditionError:
                os._exit(world()._broken is not None)
            finally:
                os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    same(all_reduce(1.0), SIZE)


def kept_results():
    kept = [all_reduce(tf.fill([100_000], float(turn)))[:3] for turn in range(20)]
    same(kept, np.outer(range(20), [SIZE] * 3))


def gathers():
    x = tf.fill([2, RANK], RANK)
    wanted = np.tile(np.repeat(RANKS, RANKS), (2, 1))
    for stage in (lambda f: f, tf.function):
        same(stage(lambda: strategy.gather(x, 1))(), wanted)
        same(
            strategy.run(stage(lambda: tf.distribute.get_replica_context().all_gather(x, 1))),
            wanted,
        )


def gradients():
    def step(combine):
        x = tf.constant([RANK + 1.0])
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(combine(tf.distribute.get_replica_context(), x) ** 2)
        return tape.gradient(loss, x)

    # Each is the derivative of the sum of all the ranks' losses.
    for stage in (step, tf.function(step)):
        summed = strategy.run(stage, (lambda context, x: context.all_reduce("SUM", x),))
        same(summed, [2 * SIZE * sum(RANKS + 1)])
        joined = strategy.run(stage, (lambda context, x: context.all_gather(x, 0),))
        same(joined, [2 * SIZE * (RANK + 1)])


def variables():
    kinds = {"SUM": sum(RANKS + 1), "MEAN": np.mean(RANKS + 1), "ONLY_FIRST_REPLICA": 1}
    for name, wanted in kinds.items():
        for when in (tf.VariableSynchronization.ON_WRITE, tf.VariableSynchronization.ON_READ):
            with strategy.scope():
                v = tf.Variable(
                    10.0 * RANK, synchronization=when, aggregation=tf.VariableAggregation[name]
                )
            same(v.values[0], 0)
            strategy.run(tf.function(lambda v=v: v.assign_add(RANK + 1.0)))
            same(v, wanted)
    with strategy.scope():
        same(tf.Variable(["rank" * RANK, str(RANK)]), [b"", b"0"])


def sparse_rows():
    rows = tf.IndexedSlices(tf.ones([RANK, 2]), tf.range(RANK), tf.constant([SIZE, 2]))
    total = all_reduce(rows)
    same(total.indices, np.concatenate([np.arange(rank) for rank in RANKS]))
    same(tf.convert_to_tensor(total)[:, 0], SIZE - 1 - RANKS)


def loops():
    with strategy.scope():
        v = tf.Variable(0.0, aggregation=tf.VariableAggregation.SUM)

    @tf.function
    def repeat(count):
        for turn in tf.range(count):
            if turn % 2 == 0:
                strategy.run(lambda: v.assign_add(RANK + 1.0))

    for _ in range(4):
        repeat(tf.constant(5))
    same(v, 4 * 3 * sum(RANKS + 1))


def buckets():
    values = [tf.fill([size], float(size + RANK)) for size in range(1, 41)]
    # The 40 tensors take 3,280 bytes.
    for options, count in ((None, 1), (Options(1024), 4), (Options(1), 40)):
        before = world().finished
        for size, total in enumerate(all_reduce(values, options=options), 1):
            same(total, np.full(size, sum(size + RANKS)))
        assert world().finished - before == count


def mismatches():
    unlike = {
        "shape": tf.zeros([RANK + 1]),
        "dtype": tf.zeros([2], tf.int32 if RANK else tf.float32),
        "shapes in one bucket": [tf.zeros([2]), tf.zeros([3])][:: -1 if RANK else 1],
    }
    for value in unlike.values():
        with pytest.raises(tf.errors.InvalidArgumentError, match="ranks disagree"):
            all_reduce(value)
        same(all_reduce(1.0), SIZE)
    with pytest.raises(tf.errors.InvalidArgumentError, match="ranks disagree"), strategy.scope():
        tf.Variable(tf.zeros([RANK]))


def another_cluster():
    os.environ["TF_CONFIG"] = '{"cluster": {"worker": ["a", "b", "c", "d", "e"]}}'
    with pytest.raises(ValueError, match="mpiexec -n 5"):
        tf.distribute.MultiWorkerMirroredStrategy()
    del os.environ["TF_CONFIG"]


# In these, rank 1 fails in the middle of a step, between two reductions.


def _train_until(fault, options=None):
    def step(turn):
        context = tf.distribute.get_replica_context()
        total = context.all_reduce("SUM", tf.ones([100_000]))
        if turn == 3 and RANK == 1:
            fault()
        return context.all_reduce("SUM", total, options if turn == 3 else None)

    for turn in range(5):
        strategy.run(step, (turn,))
        print(f"rank {RANK} finished step {turn}", flush=True)


def killed():
    _train_until(lambda: os.kill(os.getpid(), signal.SIGKILL))


def raising():
    _train_until(lambda: {}["missing"])


def exiting():
    _train_until(sys.exit)


def stuck():
    _train_until(signal.pause, Options(timeout_seconds=1))


def failing_op():
    @tf.function
    def step(index):
        picked = tf.gather(tf.ones([2]), index)
        return all_reduce(picked)

    for turn in range(5):
        step(tf.constant(7 if turn == 3 and RANK == 1 else 0))
        print(f"rank {RANK} finished step {turn}", flush=True)


if __name__ == "__main__":
    for program in sys.argv[1:]:
        globals()[program]()
        print(f"rank {RANK} passed {program}.", flush=True)
