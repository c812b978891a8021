"""What the probes cannot show of strategies in one process."""

import copy
import threading

import numpy as np
import pytest

import keenflow as tf
from keenflow.distribute import buckets
from tests.distribute import training
from tests.distribute.cpus import logical_cpus


@pytest.fixture
def strategy():
    with logical_cpus(2):
        yield tf.distribute.MirroredStrategy()


def replica():
    return tf.distribute.get_replica_context()


def number():
    return tf.cast(replica().replica_id_in_sync_group, tf.float32) + 1


def copies(variable):
    return [part.numpy().tolist() for part in variable.values]


@pytest.mark.parametrize("staging", training.STAGINGS)
@pytest.mark.parametrize("method", training.METHODS)
def test_two_replicas_train_as_one_device_does(strategy, method, staging):
    training.check_matches_one_device(strategy, method, staging)


def test_four_replicas_train_as_one_device_does():
    with logical_cpus(4):
        strategy = tf.distribute.MirroredStrategy()
        training.check_matches_one_device(
            strategy, training.reducing_gradients, "run in a function"
        )


def test_a_repeated_call_keeps_each_result_on_its_device(strategy):
    step = tf.function(lambda x: strategy.run(lambda x: replica().all_reduce("SUM", x) * x, (x,)))
    x = strategy.run(number)
    for _ in range(6):
        parts = step(x).values
        assert [(float(y), y.device[-5:]) for y in parts] == [(3, "CPU:0"), (6, "CPU:1")]
    assert step.experimental_get_tracing_count() == 1


def test_a_function_tells_distributed_arguments_apart(strategy):
    with strategy.scope():
        first, second = tf.Variable(0), tf.Variable(10)
    count = tf.function(lambda v: v.assign_add(1))
    plain = tf.Variable(20)
    for variable in [first] * 4 + [second, plain] * 4:
        count(variable)
    assert (copies(first), copies(second), int(plain)) == ([4, 4], [14, 14], 24)


def test_a_deep_copy_is_mirrored_and_apart(strategy):
    with strategy.scope():
        original = tf.Variable(1.0)
    twin = copy.deepcopy(original)
    twin.assign_add(2.0)
    assert (copies(original), copies(twin)) == ([1, 1], [3, 3])


@pytest.mark.parametrize("failing", [0, 1])
def test_a_failed_run_leaves_no_thread_and_a_usable_strategy(strategy, failing):
    def step(fails):
        total = replica().all_reduce("SUM", number())
        if fails and int(replica().replica_id_in_sync_group) == failing:
            raise KeyError("lost")
        return replica().all_reduce("SUM", total)

    before = threading.active_count()
    with pytest.raises(KeyError, match="lost"):
        strategy.run(step, (True,))
    assert threading.active_count() <= before
    assert not tf.distribute.has_strategy()
    assert [*map(float, strategy.run(step, (False,)).values)] == [6, 6]


def test_replicas_that_ask_for_different_reductions_are_refused(strategy):
    with pytest.raises(RuntimeError, match="unlike calls"):
        strategy.run(lambda: replica().all_reduce("SUM" if number() == 1 else "MEAN", 1.0))


@pytest.mark.parametrize(
    ("limit", "wanted"),
    [(1, [[0], [1], [2], [3], [4]]), (40, [[0, 2], [1], [3], [4]]), (999, [[0, 2, 3, 4], [1]])],
)
def test_buckets_hold_one_dtype_up_to_a_size(limit, wanted):
    tensors = [tf.zeros(4), tf.zeros(2, tf.int32), tf.zeros([2, 3]), tf.zeros(20), tf.zeros([])]
    assert buckets.plan([[x, x] for x in tensors], limit) == wanted


class _Subclassed(tf.distribute.experimental.TPUStrategy):
    pass


@pytest.mark.parametrize(
    "start", [tf.distribute.TPUStrategy, _Subclassed, tf.tpu.experimental.initialize_tpu_system]
)
def test_there_are_no_tpus(start):
    with pytest.raises(tf.errors.NotFoundError, match="no TPUs"):
        start()


def test_a_mean_over_an_axis_weighs_replicas_by_their_rows(strategy):
    rows = np.arange(5, dtype=np.float32)
    x = strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(np.split(rows, [1])[context.replica_id_in_sync_group])
    )
    assert float(strategy.reduce("MEAN", x, 0)) == rows.mean()


def test_a_write_to_a_part_reaches_every_copy(strategy):
    with strategy.scope():
        v = tf.Variable([1, 2, 3])
    v[1:].assign([5, 6])
    v.scatter_nd_add([[0]], [10])
    assert copies(v) == [[11, 5, 6]] * 2


def test_parts_of_a_local_variable_are_aggregated_when_read(strategy):
    on_read, summed = tf.VariableSynchronization.ON_READ, tf.VariableAggregation.SUM
    with strategy.scope():
        v = tf.Variable([0.0, 0.0], synchronization=on_read, aggregation=summed)
    strategy.run(lambda: v[1].assign(number()))
    assert copies(v) == [[0, 1], [0, 2]]
    assert [*map(float, (tf.gather(v, 1), v.gather_nd([1]), v[1]))] == [3, 3, 3]
    with pytest.raises(NotImplementedError, match="outside the replicas"):
        v[0].assign(1.0)


def test_cross_device_ops_get_all_the_options_of_a_call():
    class Echo(tf.distribute.CrossDeviceOps):
        def reduce_implementation(self, reduce_op, per_replica_value, destinations, options):
            return options

    ring = tf.distribute.experimental.CommunicationImplementation.RING
    options = tf.distribute.experimental.CommunicationOptions(64, 0, ring)
    assert Echo().reduce("SUM", 1.0, "CPU:0", options) == options
