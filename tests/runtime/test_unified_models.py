"""Models written once against a context, run eagerly and through each tracer.

"xla" is the "mlir" tracer again, with its StableHLO run under XLA. Expected values are worked out
by hand, in NumPy.
"""

import numpy as np
import pytest

import keenflow as tf
from keenflow import runtime
from tests.formats.stablehlo import xla

M = np.float32([[1, 2], [3, 4]])
N = np.float32([[0.5, -1], [1, 1]])


@pytest.fixture(params=["eager", "graphdef", "mlir", "xla"])
def run(request):
    """`run(model, *arrays)` gives the arrays of `model(context, *tensors)`."""

    def eagerly(model, *arrays):
        with runtime.Context() as context:
            return [y.numpy() for y in model(context, *map(tf.constant, arrays))]

    def traced(model, *arrays):
        tracer = "graphdef" if request.param == "graphdef" else "mlir"
        with runtime.TracingContext("model", tracer) as context:
            outputs = model(context, *[context.add_parameter(x.dtype, x.shape) for x in arrays])
        function = context.finalize(outputs)
        if request.param == "xla":
            return xla.run(function.stablehlo(), *arrays)
        eager = runtime.Context()
        eager.add_function(function)
        return [y.numpy() for y in call(eager, "model", *arrays)]

    return eagerly if request.param == "eager" else traced


def call(context, name, *inputs, **attrs):
    op = context.op(name).add_attrs(attrs)
    for x in inputs:
        op.add_input_list(x) if isinstance(x, list) else op.add_input(x)
    return op.execute()


def one(context, name, *inputs, **attrs):
    (output,) = call(context, name, *inputs, **attrs)
    return output


def assert_close(got, expected, tolerance=1e-5):
    assert [x.shape for x in got] == [np.shape(x) for x in expected]
    for x, right in zip(got, expected, strict=True):
        np.testing.assert_allclose(x, right, rtol=tolerance, atol=tolerance)


# Each model of M and N, its output, and the gradients of that output's sum.
MODELS = {
    "add": (lambda c, a, b: one(c, "AddV2", a, b), M + N, [np.ones((2, 2))] * 2),
    "multiply": (lambda c, a, b: one(c, "Mul", a, b), M * N, [N, M]),
    "divide": (lambda c, a, b: one(c, "RealDiv", a, b), M / N, [1 / N, -M / N**2]),
    "list input": (
        lambda c, a, b: one(c, "AddN", [a, b, a]),
        2 * M + N,
        [np.full((2, 2), 2), np.ones((2, 2))],
    ),
    "attribute": (
        lambda c, a, b: one(c, "MatMul", a, b, transpose_b=True),
        M @ N.T,
        [np.ones((2, 2)) @ N, np.ones((2, 2)) @ M],
    ),
    "constant input": (
        lambda c, a, b: one(c, "Sum", one(c, "Sub", a, one(c, "Exp", b)), 0),
        (M - np.exp(N)).sum(0),
        [np.ones((2, 2)), -np.exp(N)],
    ),
    "several outputs": (
        lambda c, a, b: call(c, "Unpack", one(c, "Mul", a, b), num=2)[1],
        (M * N)[1],
        [N * [[0], [1]], M * [[0], [1]]],
    ),
    "tf functions": (
        lambda c, a, b: tf.sqrt(a) * tf.nn.relu(b),
        np.sqrt(M) * N.clip(0),
        [0.5 / np.sqrt(M) * N.clip(0), np.sqrt(M) * (N > 0)],
    ),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_same_values(run, name):
    model, output, _ = MODELS[name]
    assert_close(run(lambda *given: [model(*given)], M, N), [output])


@pytest.mark.parametrize("make_tape", [runtime.Tape, tf.GradientTape])
@pytest.mark.parametrize("name", MODELS)
def test_a_model_gives_the_same_gradients(run, name, make_tape):
    model, output, gradients = MODELS[name]

    def with_tape(context, *inputs):
        with make_tape() as tape:
            tape.watch(inputs)
            y = model(context, *inputs)
        return [y, *tape.gradient(y, inputs)]

    assert_close(run(with_tape, M, N), [output, *gradients])


def test_tapes_nest(run):
    def cube(context, x):
        with runtime.Tape() as outer:
            outer.watch(x)
            with runtime.Tape() as inner:
                inner.watch(x)
                y = one(context, "Mul", one(context, "Mul", x, x), x)
            slope = inner.gradient(y, x)
        return [slope, outer.gradient(slope, x)]

    assert_close(run(cube, np.float32(3)), [27, 18])


def test_a_registry_replaces_a_gradient(run):
    registry = runtime.GradientRegistry()
    registry.register("Exp", lambda op: lambda upstream: [upstream])

    def model(context, x):
        with runtime.Tape(registry) as tape:
            tape.watch(x)
            y = one(context, "Exp", x)
        return [y, tape.gradient(y, x)]

    assert_close(run(model, np.float32(1)), [np.e, 1])


def test_the_numerical_gradient_agrees(run):
    def model(context, *inputs):
        return [runtime.numerical_gradient(lambda *x: one(context, "MatMul", *x), inputs, 0)]

    assert_close(run(model, M, N), [[[-0.5, 2], [-0.5, 2]]], tolerance=1e-2)


def test_a_model_calls_a_function_of_its_context(run):
    with runtime.TracingContext("squared") as inner:
        squared = inner.finalize([tf.square(inner.add_parameter(tf.float32))])

    def model(context, x):
        context.add_function(squared)
        with runtime.Tape() as tape:
            tape.watch(x)
            y = one(context, "squared", one(context, "squared", x))
        return [y, tape.gradient(y, x)]

    assert_close(run(model, N), [N**4, 4 * N**3])


def test_a_perceptron_takes_the_same_training_steps(run):
    random = np.random.default_rng(0)
    x, w1, w2 = (random.normal(size=s).astype(np.float32) for s in ((5, 4), (4, 6), (6, 3)))
    labels = np.int32([0, 2, 1, 1, 0])

    def step(context, x, labels, *weights):
        with runtime.Tape() as tape:
            tape.watch(weights)
            hidden = one(context, "Relu", one(context, "MatMul", x, weights[0]))
            logits = one(context, "MatMul", hidden, weights[1])
            losses, _ = call(context, "SparseSoftmaxCrossEntropyWithLogits", logits, labels)
            loss = one(context, "Mean", losses, 0)
        pairs = zip(weights, tape.gradient(loss, weights), strict=True)
        return [loss, *(one(context, "Sub", w, one(context, "Mul", g, 0.1)) for w, g in pairs)]

    weights = [w1, w2]
    for _ in range(2):
        loss, *weights = run(step, x, labels, *weights)
        hidden = (x @ w1).clip(0)
        probabilities = np.exp(hidden @ w2) / np.exp(hidden @ w2).sum(1, keepdims=True)
        slopes = (probabilities - np.eye(3)[labels]) / 5
        w1, w2 = w1 - 0.1 * x.T @ (slopes @ w2.T * (hidden > 0)), w2 - 0.1 * hidden.T @ slopes
        assert_close([loss, *weights], [-np.log(probabilities[range(5), labels]).mean(), w1, w2])


@pytest.mark.parametrize("tracer", ["graphdef", "mlir"])
def test_a_resource_parameter_takes_a_variable(tracer):
    context = runtime.TracingContext("bump", tracer)
    handle = context.add_parameter(tf.resource, [2])
    call(context, "AssignAddVariableOp", handle, np.int32([1, 2]))
    function = context.finalize([one(context, "ReadVariableOp", handle, dtype=tf.int32)])
    variable = tf.Variable([10, 10])
    assert function(variable)[0].numpy().tolist() == variable.numpy().tolist() == [11, 12]
    if tracer == "mlir":
        assert function.stablehlo() == function.stablehlo(variable)
        assert_close(xla.run(function.stablehlo(), np.int32([5, 5])), [[6, 7], [6, 7]])


@pytest.mark.parametrize("tracer", ["graphdef", "mlir"])
def test_a_tape_outside_the_trace_s_scope_sees_its_ops(tracer):
    context = runtime.TracingContext("slope", tracer)
    x = context.add_parameter(tf.float32, [])
    with runtime.Tape() as tape:
        tape.watch(x)
        y = one(context, "Square", x)
    with context:
        slope = tape.gradient(y, x)
    assert context.finalize([slope])(3.0)[0].numpy() == 6
