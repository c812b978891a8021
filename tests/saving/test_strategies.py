"""Models that are loaded in a strategy's scope."""

import pytest

import keenflow as tf
from tests.distribute.cpus import logical_cpus
from tests.formats.texts import attr
from tests.loading.graphs import node, text_constant, write_model

CALLS = {
    "function": lambda model, x: model.f(x[None]),
    "signature": lambda model, x: served(model, x[None]),
    "other_shape": lambda model, x: served(model, tf.stack([x, 0.0])),
}


def served(model, x):
    return model.signatures["serving_default"](x=x)["output_0"]


class Cube(tf.Module):
    def __init__(self):
        self.w = tf.Variable(2.0)
        self.seen = tf.Variable(
            0.0,
            trainable=False,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.SUM,
        )

    @tf.function(input_signature=[tf.TensorSpec([1])])
    def f(self, x):
        self.seen.assign_add(tf.reduce_sum(x))
        return tf.reduce_sum(x) * self.w * self.w * self.w


@pytest.mark.parametrize("stage", [lambda f: f, tf.function], ids=["eager", "traced"])
@pytest.mark.parametrize("devices", [["CPU:0", "CPU:1"], ["CPU:1", "CPU:0"]])
@pytest.mark.parametrize("call", CALLS)
def test_each_replica_differentiates_and_writes_its_own_copy(call, devices, stage, tmp_path):
    tf.saved_model.save(Cube(), tmp_path)
    with logical_cpus(2):
        strategy = tf.distribute.MirroredStrategy(devices)
        with strategy.scope():
            model = tf.saved_model.load(tmp_path)
        inputs = strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(context.replica_id_in_sync_group + 1.0)
        )

        def gradient(x):
            with tf.GradientTape() as tape:
                y = CALLS[call](model, x)
            return tape.gradient(y, model.w)

        def parts(value):
            return [float(x) for x in strategy.experimental_local_results(value)]

        # These calls leave a short path behind, which the replicas must not take.
        for _ in range(4):
            CALLS[call](model, tf.constant(0.0))
        step = stage(lambda: strategy.run(gradient, (inputs,)))
        plain = stage(lambda: strategy.run(lambda x: CALLS[call](model, x), (inputs,)))
        for _ in range(4):
            assert (parts(step()), parts(plain())) == ([12, 24], [8, 16])
        assert parts(model.seen) == [8, 16]


def test_every_replica_sees_the_value_of_a_version_1_variable(tmp_path):
    described = attr("dtype", "type: DT_STRING") + attr("shape", "shape {}")
    write_model(
        tmp_path,
        node("v", "VariableV2", "", described),
        text_constant("first", "value"),
        node("init", "Assign", "v first"),
        node("y", "Identity", "v"),
        more='collection_def { key: "legacy_init_op" value { node_list { value: "init" } } }',
    )
    with logical_cpus(2):
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
        with strategy.scope():
            run = tf.saved_model.load(tmp_path).signatures["run"]
        found = strategy.experimental_local_results(strategy.run(lambda: run()["y"]))
        assert [x.numpy() for x in found] == [b"value", b"value"]
