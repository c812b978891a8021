"""What holds for every kind of tape. What TensorFlow answers is in `probes/tapes.py`."""

import functools
import weakref

import pytest

import keenflow as tf
from keenflow.runtime import GradientRegistry, Tape
from tests.autodiff.ways import each_way, gradient_of

KINDS = {
    "GradientTape": tf.GradientTape,
    "Tape": Tape,
    "Tape_with_registry": functools.partial(Tape, GradientRegistry(inherit=True)),
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)


@each_kind
def test_an_op_is_recorded_only_if_a_watched_input_can_have_a_gradient(make):
    real, number, whole, unwatched = map(tf.constant, (2.0, 1j, 2, 2.0))
    v = tf.Variable(2.0)
    with make(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch([real, number, whole, v])
        middle = real * real
        pairs = [(middle * 3, middle), (number * 2, number), (v * 5, v)]
        ignored = [(tf.cast(whole, tf.float32), whole), (unwatched * 2, unwatched)]
    assert [tape.gradient(y, x).numpy() for y, x in pairs] == [3, 2, 5]
    assert [tape.gradient(y, x) for y, x in ignored] == [None, None]


@each_kind
@each_way
def test_a_watched_variant_carries_a_gradient(make, way):
    def through_a_list(x):
        items = tf.raw_ops.TensorListFromTensor(tensor=x, element_shape=-1)
        assert items.dtype == tf.variant
        return 3 * tf.raw_ops.TensorListStack(
            input_handle=items, element_shape=-1, element_dtype=x.dtype
        )

    derivative = way(lambda f: gradient_of(f, make), through_a_list)
    assert derivative(tf.ones([2])).numpy().tolist() == [3, 3]


@each_kind
def test_targets_start_from_ones_unless_output_gradients_are_given(make):
    x = tf.constant([1.0, 2.0])
    with make(persistent=True) as tape:
        tape.watch(x)
        targets = [2 * x, 3 * x]
    assert tape.gradient(targets, x).numpy().tolist() == [5, 5]
    assert tape.gradient(targets, x, [x, 10 * x]).numpy().tolist() == [32, 64]
    error = ValueError if make is tf.GradientTape else tf.errors.InvalidArgumentError
    with pytest.raises(error, match="1 output_gradients for 2 targets"):
        tape.gradient(targets, x, [x])


@each_kind
@each_way
def test_paths_are_summed(make, way):
    assert float(way(lambda f: gradient_of(f, make), lambda x: x * x)(tf.constant(3.0))) == 6


@each_kind
def test_a_target_that_is_a_source_gives_ones_and_an_unconnected_source_none(make):
    x, other = tf.constant([3.0, 4.0]), tf.constant(1.0)
    with make() as tape:
        tape.watch([x, other])
    own, unconnected = tape.gradient(x, [x, other])
    assert (own.numpy().tolist(), unconnected) == ([1, 1], None)


@each_kind
@each_way
def test_an_unused_output_counts_as_zeros(make, way):
    derivative = way(lambda f: gradient_of(f, make), lambda x: tf.split(x, 2)[1])
    assert derivative(tf.ones([2])).numpy().tolist() == [0, 1]


@each_kind
def test_a_plain_tape_answers_once_and_a_persistent_one_many_times(make):
    v = tf.Variable(3.0)
    with make() as plain, make(persistent=True) as persistent:
        y = v * v
    assert [float(tape.gradient(y, v)) for tape in (persistent, plain, persistent)] == [6, 6, 6]
    with pytest.raises(RuntimeError, match="persistent"):
        plain.gradient(y, v)


@each_kind
def test_dropping_the_outputs_of_an_op_frees_its_record(make):
    x = tf.constant(3.0)
    with make() as tape:
        tape.watch(x)
        factor = tf.constant(2.0)
        y, saved = x * factor, weakref.ref(factor)
        del factor
        assert saved() is not None
        del y
        assert saved() is None


@each_kind
@each_way
def test_tapes_nest(make, way):
    def first(f):
        return gradient_of(f, make)

    x = tf.constant(3.0)
    assert float(way(first, lambda x: x * x * x)(x)) == 27
    assert float(way(lambda f: first(first(f)), lambda x: x * x * x)(x)) == 18


@each_kind
@each_way
def test_stop_recording_hides_ops_from_that_tape_alone(make, way):
    def both(f):
        def derivatives(x):
            with make() as outer, make() as inner:
                outer.watch(x)
                inner.watch(x)
                with inner.stop_recording():
                    hidden = f(x)
                y = hidden * x
            return inner.gradient(y, x), outer.gradient(y, x)

        return derivatives

    assert list(map(float, way(both, lambda x: x * x)(tf.constant(3.0)))) == [9, 27]


def test_a_runtime_tape_can_watch_before_it_is_entered():
    x, tape = tf.constant(3.0), Tape()
    tape.watch(x)
    with tape:
        y = x * x
    assert float(tape.gradient(y, x)) == 6
