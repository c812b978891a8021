"""Gradients that are found by name: `tf.RegisterGradient`, and `runtime.GradientRegistry`."""

import functools
import math

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.autodiff import registry as registries
from keenflow.runtime import GradientRegistry, Tape
from tests.autodiff.ways import each_mode, each_way, gradient_of, tangent_of


@pytest.fixture
def powers(monkeypatch):
    """An op that is declared without a gradient. It gives scale * x² and x³."""
    monkeypatch.setattr(registries, "_registered", {})
    yield runtime.register_op(
        "Powers",
        lambda x, scale, label: (scale * x**2, x**3),
        inputs="x: T",
        outputs="square: T, cube: T",
        types={"T": [tf.float32]},
        attrs={"scale": 1.0, "label": "none"},
        shape=lambda x, **attrs: (x, x),
    )
    runtime.unregister_op("Powers")


def powers_gradient(op, of_square, of_cube):
    (x,) = op.inputs
    return of_square * 2 * op.get_attr("scale") * x + of_cube * 3 * op.outputs[1] / x


@each_way
@each_mode
def test_a_registered_gradient_is_used_and_gets_zeros_for_an_unused_output(powers, way, mode):
    assert tf.RegisterGradient("Powers")(powers_gradient) is powers_gradient
    x = tf.constant(3.0)
    assert float(way(mode, lambda x: powers(x=x, scale=2.0)[0])(x)) == 12
    assert float(way(lambda f: mode(gradient_of(f)), lambda x: powers(x=x)[1])(x)) == 18


def test_a_registered_gradient_sees_the_op(powers):
    seen = []
    tf.RegisterGradient("Powers")(lambda op, *upstream: seen.append(op))
    assert gradient_of(lambda x: powers(x=x, label="a")[0])(tf.constant(2.0)) is None
    (op,) = seen
    assert (op.type, op.get_attr("label"), op.get_attr("T")) == ("Powers", b"a", tf.float32)
    assert list(map(float, op.inputs + op.outputs)) == [2, 4, 8]
    with pytest.raises(ValueError, match="no attribute 'size'"):
        op.get_attr("size")


@each_way
@each_mode
def test_an_op_with_no_gradient_registered_is_a_lookup_error(powers, way, mode):
    with pytest.raises(LookupError, match="Powers"):
        way(mode, lambda x: powers(x=x)[0] + x)(tf.constant(3.0))


@each_way
@each_mode
def test_an_op_that_is_not_differentiable_passes_no_gradient(powers, way, mode):
    tf.no_gradient("Powers")
    assert float(way(mode, lambda x: powers(x=x)[0] + x)(tf.constant(3.0))) == 1


@each_way
@each_mode
def test_an_op_that_no_gradient_reaches_is_skipped(powers, way, mode):
    wrapped = tf.custom_gradient(lambda x: (powers(x=x)[0], lambda upstream: 4 * upstream))
    assert float(way(mode, lambda x: [powers(x=x), wrapped(x)][1])(tf.constant(3.0))) == 4


def test_a_gradient_may_be_registered_after_the_op_has_run(powers):
    x = tf.constant(3.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = powers(x=x)[0]
    tf.RegisterGradient("Powers")(powers_gradient)
    assert float(tape.gradient(y, x)) == 6


def test_registering_a_gradient_twice_is_a_key_error(powers):
    tf.RegisterGradient("Powers")(powers_gradient)
    with pytest.raises(KeyError, match="Powers"):
        tf.RegisterGradient("Powers")(powers_gradient)
    with pytest.raises(KeyError, match="Powers"):
        tf.no_gradient("Powers")


@pytest.mark.parametrize(
    ("returned", "error"),
    [
        ([1.0, 2.0], ValueError),
        (np.ones(2, np.float32), tf.errors.InvalidArgumentError),
        (tf.constant(1.0, tf.float64), tf.errors.InvalidArgumentError),
    ],
    ids=["count", "shape", "dtype"],
)
def test_a_gradient_that_does_not_fit_its_input_is_refused(powers, returned, error):
    tf.RegisterGradient("Powers")(lambda op, *upstream: returned)
    with pytest.raises(error, match="Powers"):
        gradient_of(lambda x: powers(x=x)[0])(tf.constant(3.0))


def by(registry):
    return functools.partial(gradient_of, make_tape=lambda: Tape(registry))


def pass_through(op):
    return lambda upstream: upstream


@each_way
def test_a_factory_replaces_the_gradient_of_an_op(way):
    registry = GradientRegistry()
    registry.register("Exp", pass_through)
    assert float(way(by(registry), tf.exp)(tf.constant(1.0))) == 1


@each_way
def test_a_factory_sees_the_inputs_outputs_and_attributes(way):
    def factory(op):
        assert (op.type, op.attrs["message"]) == ("CheckNumerics", "look")
        return lambda upstream: upstream * (op.inputs[0] + 10 * op.outputs[0])

    registry = GradientRegistry()
    registry.register("CheckNumerics", factory)
    derivative = way(by(registry), lambda x: tf.raw_ops.CheckNumerics(tensor=x, message="look"))
    assert float(derivative(tf.constant(2.0))) == 22


def test_registering_a_factory_twice_is_already_exists():
    registry = GradientRegistry()
    registry.register("Exp", pass_through)
    with pytest.raises(tf.errors.AlreadyExistsError, match="Exp") as caught:
        registry.register_not_differentiable("Exp")
    assert isinstance(caught.value, KeyError)
    assert registry.lookup("Exp") is pass_through


def test_looking_up_an_absent_op_is_not_found():
    with pytest.raises(tf.errors.NotFoundError, match="Exp") as caught:
        GradientRegistry().lookup("Exp")
    assert isinstance(caught.value, LookupError)
    with pytest.raises(tf.errors.NotFoundError, match="Exp"):
        by(GradientRegistry())(tf.exp)(tf.constant(1.0))


@each_way
def test_every_input_of_an_op_that_is_not_differentiable_gets_none(way):
    registry = GradientRegistry()
    registry.register_not_differentiable("Mul")
    assert way(by(registry), lambda x: x * x)(tf.constant(1.0)) is None


@each_way
def test_a_null_gradient_function_is_rejected_with_the_remedy(way):
    registry = GradientRegistry()
    registry.register("Neg", lambda op: None)
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Neg.*RegisterNotDifferentiable"):
        way(by(registry), tf.negative)(tf.constant(1.0))


@each_way
def test_a_factory_gets_none_for_an_unused_output(way):
    seen = []
    registry = GradientRegistry()
    registry.register("IdentityN", lambda op: lambda *upstream: seen.extend(upstream) or upstream)
    derivative = way(by(registry), lambda x: tf.raw_ops.IdentityN(input=[x, x])[1])
    assert float(derivative(tf.constant(1.0))) == 1
    assert [gradient is None for gradient in seen] == [True, False]


@each_way
def test_an_inheriting_registry_can_give_a_gradient_to_an_op_that_has_none(way):
    registry = GradientRegistry(inherit=True)
    registry.register("Floor", pass_through)
    doubled = tf.custom_gradient(lambda x: (x, lambda upstream: 2 * upstream))
    derivative = way(by(registry), lambda x: tf.square(doubled(tf.floor(x))) + tf.round(x))
    assert float(derivative(tf.constant(3.5))) == 12


def test_tapes_with_different_registries_watch_the_same_ops():
    registry = GradientRegistry(inherit=True)
    registry.register("Exp", pass_through)
    registry.register("Floor", pass_through)
    v = tf.Variable(1.0)
    with tf.GradientTape() as usual, Tape(registry) as own, Tape() as plain:
        y = tf.exp(v) + tf.floor(v)
    found = [float(tape.gradient(y, v)) for tape in (usual, own, plain)]
    assert found == pytest.approx([math.e, 2, math.e])


def test_an_accumulator_sees_the_backward_pass_of_a_factory():
    registry = GradientRegistry()
    registry.register("Exp", lambda op: lambda upstream: upstream * op.inputs[0] ** 2)
    assert float(tangent_of(by(registry)(tf.exp))(tf.constant(3.0))) == 6
