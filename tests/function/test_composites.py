"""A function takes and returns composites by their components."""

import pytest

import keenflow as tf
from keenflow.core import nest
from keenflow.core.type_spec import CompositeSpec


class Masked(nest.Composite):
    def __init__(self, values, mask=None, label="a"):
        self.values, self.mask, self.label = values, mask, label

    def _components(self):
        return [self.values, self.mask]

    def _rebuilt(self, components, others=()):
        return Masked(*components, self.label)

    def _static(self):
        return self.label

    def _loop_shapes(self):
        return [(None,), (None,)]


class MaskedSpec(CompositeSpec, Masked):
    value_type = Masked


def doubled(x):
    return {"result": Masked(2 * x.values, x.mask, x.label + "!")}


def test_one_trace_serves_each_static_part_and_set_of_components():
    f = tf.function(doubled)
    for size in (1, 2, 3, 3, 3, 3):
        for label, mask in (("a", None), ("b", None), ("a", tf.ones([size], tf.bool))):
            result = f(Masked(tf.range(size), mask, label))["result"]
            assert result.values.numpy().tolist() == list(range(0, 2 * size, 2))
            assert (result.label, result.mask is None) == (label + "!", mask is None)
    assert f.experimental_get_tracing_count() == 3


def test_a_spec_stands_for_a_composite():
    spec = MaskedSpec(tf.TensorSpec([None], tf.int32))
    f = tf.function(doubled, input_signature=[spec])
    assert f(Masked(tf.range(2)))["result"].values.numpy().tolist() == [0, 2]
    assert spec.is_compatible_with(Masked(tf.range(2)))
    for wrong in (Masked(tf.ones([2])), Masked(tf.range(2), label="b"), tf.range(2)):
        assert not spec.is_compatible_with(wrong)
        with pytest.raises(TypeError, match="Binding inputs"):
            f(wrong)


def test_composites_nest_and_carry_gradients():
    x = tf.constant([1.0, 2.0])
    f = tf.function(lambda outer: Masked(Masked(outer.values.values**2)))
    with tf.GradientTape() as tape:
        tape.watch(x)
        result = f(Masked(Masked(x)))
    assert tape.gradient(result.values.values, x).numpy().tolist() == [2, 4]
    assert [part is None for part in tf.nest.flatten(result, True)] == [False, True, True]
    packed = tf.nest.pack_sequence_as(result, [x, None, None], expand_composites=True)
    assert packed.values.values is x
