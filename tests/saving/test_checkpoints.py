"""What the probes cannot ask TensorFlow: parallel variables, and what a failure leaves behind."""

import collections
import copy
import gc
import os

import pytest

import keenflow as tf
from keenflow.devices.parallel import ParallelDevice
from tests.distribute.cpus import logical_cpus


@pytest.fixture
def prefix(tmp_path):
    return str(tmp_path / "c")


@pytest.fixture
def device():
    with logical_cpus(2):
        yield ParallelDevice(["CPU:0", "CPU:1"])


def components(device, variable):
    return [float(x) for x in device.unpack(variable)]


def parallel_variable(device, *values):
    initial = device.pack(list(map(tf.constant, values)))
    with device:
        return tf.Variable(initial)


def test_each_component_comes_back_even_to_a_later_variable(device, prefix):
    saved = tf.train.Checkpoint(v=parallel_variable(device, 1.0, 2.0))
    checkpoint = tf.train.Checkpoint()
    with device:
        status = checkpoint.restore(saved.save(prefix))
        checkpoint.v = tf.Variable(0.0)
    status.assert_consumed()
    assert components(device, checkpoint.v) == [1, 2]


def test_a_plain_value_goes_to_every_component(device, prefix):
    variable = parallel_variable(device, 0.0, 0.0)
    tf.train.Checkpoint(v=variable).read(tf.train.Checkpoint(v=tf.Variable(5.0)).write(prefix))
    assert components(device, variable) == [5, 5]


def test_a_plain_variable_takes_only_the_first_component(device, prefix):
    tf.train.Checkpoint(v=parallel_variable(device, 1.0, 2.0)).write(prefix)
    variable = tf.Variable(0.0)
    with pytest.raises(AssertionError, match="parallel_component_1"):
        tf.train.Checkpoint(v=variable).read(prefix).expect_partial().assert_consumed()
    assert float(variable) == 1


def test_a_restore_that_fails_changes_nothing(prefix):
    tf.train.Checkpoint(a=tf.Variable(1), b=tf.Variable([1, 2])).write(prefix)
    checkpoint = tf.train.Checkpoint(a=tf.Variable(0), b=tf.Variable([0]))
    with pytest.raises(ValueError, match=r"b/\.ATTRIBUTES"):
        checkpoint.read(prefix)
    assert int(checkpoint.a) == 0


def test_a_deferred_value_outlives_its_files_and_is_not_copied(prefix):
    module = tf.Module()
    tf.train.Checkpoint(module).read(tf.train.Checkpoint(v=tf.Variable(1)).write(prefix))
    tf.train.Checkpoint(v=tf.Variable(2)).write(prefix)
    twin = copy.deepcopy(module)
    twin.v, module.v = tf.Variable(0), tf.Variable(0)
    assert (int(twin.v), int(module.v)) == (0, 1)


def test_partial_restores_do_not_gather_open_files(prefix):
    tf.train.Checkpoint(v=tf.Variable(1), optimizer=tf.Variable(1)).write(prefix)
    checkpoint, counts = tf.train.Checkpoint(v=tf.Variable(0)), []
    for _ in range(5):
        checkpoint.read(prefix).expect_partial()
        gc.collect()
        counts.append(len(os.listdir("/dev/fd")))
    assert counts[-1] <= counts[0]


@pytest.mark.parametrize("is_expected", [False, True])
def test_values_that_nothing_took_are_reported(is_expected, prefix, caplog):
    status = tf.train.Checkpoint().read(tf.train.Checkpoint(lost=tf.Variable(1)).write(prefix))
    if is_expected:
        status.expect_partial()
    del status
    gc.collect()
    assert ("lost/.ATTRIBUTES" in caplog.text) != is_expected


def test_a_folder_of_checkpoints_can_be_moved(tmp_path):
    tf.train.CheckpointManager(tf.train.Checkpoint(), tmp_path / "a", 1, None, "größe").save()
    os.rename(tmp_path / "a", tmp_path / "b")
    assert tf.train.latest_checkpoint(tmp_path / "b") == str(tmp_path / "b" / "größe-1")


def test_a_damaged_list_does_not_pass_for_a_fresh_start(tmp_path):
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "ck')
    with pytest.raises(tf.errors.DataLossError, match="checkpoint"):
        tf.train.CheckpointManager(tf.train.Checkpoint(), tmp_path, 1)


def test_a_function_cannot_save(prefix):
    with pytest.raises(NotImplementedError, match=r"tf\.function"):
        tf.function(lambda: tf.train.Checkpoint().write(prefix))()


def test_nested_named_tuples_are_one_object_each():
    box, item = collections.namedtuple("Box", "item"), tf.Variable(1.0)
    for _ in range(10):
        item = box(item)
    root = tf.train.Checkpoint(item=item)
    assert len(tf.train.TrackableView(root).descendants()) == 12
