"""The module that `experimental_get_compiler_ir(...)(stage="stablehlo")` gives, run under XLA."""

from math import inf, nan

import jax
import ml_dtypes
import numpy as np
import pytest

import keenflow as tf
from keenflow.core.dtypes import FLOATS
from keenflow.core.op import Op
from keenflow.runtime import Function
from tests.formats.stablehlo import xla

RANDOM = np.random.default_rng(0)


def stablehlo(function, *arguments):
    return tf.function(function).experimental_get_compiler_ir(*arguments)(stage="stablehlo")


def results(function, *arrays):
    return xla.run(stablehlo(function, *map(tf.constant, arrays)), *arrays)


def floats(*shape):
    return RANDOM.normal(size=shape).astype(np.float32)


# The signature


def test_main_takes_the_flat_arguments_in_order_even_unused_ones():
    def function(a, pair, unused, *, scale):
        return {"z": a * scale, "y": [pair[0] - pair[1], None]}

    given = np.float32([1, 2]), np.int32(7), np.int32(3), np.zeros((0, 2), bool), np.float32(4)
    a, b, c, unused, scale = map(tf.constant, given)
    ir = tf.function(function).experimental_get_compiler_ir(a, (b, c), unused, scale=scale)
    text = ir(stage="stablehlo")
    assert xla.signature(text) == (
        ["tensor<2xf32>", "tensor<i32>", "tensor<i32>", "tensor<0x2xi1>", "tensor<f32>"],
        ["tensor<i32>", "tensor<2xf32>"],
    )
    assert [x.tolist() for x in xla.run(text, *given)] == [4, [4, 8]]


def test_a_function_may_have_no_arguments_and_no_results():
    assert xla.run(stablehlo(lambda: None)) == []


@pytest.mark.parametrize("count", [1, 5, 200])
@pytest.mark.parametrize(
    "dtype", ["float16", ml_dtypes.bfloat16, "float32", "float64", "int8", "uint64", "bool"]
)
def test_a_captured_tensor_is_a_constant_exact_to_the_bit(dtype, count):
    size = np.dtype(dtype).itemsize
    array = np.frombuffer(RANDOM.bytes(2 * count * size), np.uint8)
    array = (array > 127 if dtype == "bool" else array.view(dtype)).reshape(2, count).T
    captured = tf.constant(array)
    (result,) = xla.run(stablehlo(lambda: captured))
    assert (result.dtype, result.tobytes()) == (array.dtype, array.tobytes())


def test_special_floats_keep_their_values():
    special = np.float32([nan, inf, -inf, -0.0, 1e-45, 3.4028235e38])
    assert xla.run(stablehlo(lambda: tf.constant(special)))[0].tobytes() == special.tobytes()


def test_a_name_cannot_leave_its_string():
    def function(x):
        return x + 1

    function.__name__ = 'a" {}\n} // \\ {0} é\ud800'
    text = stablehlo(function, tf.constant(1.0))
    assert text.splitlines()[0] == (
        r'module @"a\22 \7B\7D\0A\7D \2F\2F \5C \7B0\7D \C3\A9\ED\A0\80" {'
    )
    function.__name__ = function.__name__[:-1]
    assert results(function, np.float32(1)) == [2]


# Variables


def test_variables_follow_the_arguments_and_the_written_ones_follow_the_results():
    read, written, passed = tf.Variable(2.0), tf.Variable([1, 1]), tf.Variable(10.0)

    def function(state, x):
        written.assign_add([1, 2])
        before = state * read
        state.assign(x)
        return before + state

    text = stablehlo(function, passed, tf.constant(0.0))
    scalar, pair = "tensor<f32>", "tensor<2xi32>"
    assert xla.signature(text) == ([scalar, scalar, pair, scalar], [scalar, scalar, pair])
    assert "%arg2: tensor<2xi32> {tf.aliasing_output = 2 : i32}" in text
    got = xla.run(text, np.float32(3), np.float32(5), np.int32([7, 7]), np.float32(4))
    assert [x.tolist() for x in got] == [17, 5, [8, 9]]
    assert (passed.numpy(), written.numpy().tolist()) == (10, [1, 1])


def test_a_variable_that_is_passed_and_captured_is_one_argument():
    v = tf.Variable(0.0)

    def function(same):
        same.assign_add(1.0)
        return v * 10

    assert xla.run(stablehlo(function, v), np.float32(2)) == [30, 3]


def test_a_variable_of_no_fixed_shape_may_come_back_with_another():
    v = tf.Variable([1.0], shape=tf.TensorShape(None))
    text = stablehlo(lambda: v.assign(tf.concat([v, v], 0)) * 2)
    assert [x.tolist() for x in xla.run(text, np.float32([3]))] == [[6, 6], [3, 3]]


def reference_step(parameters, x, labels):
    """One step of the model below, with its gradients worked out by hand."""
    w1, b1, w2, b2 = parameters
    hidden = np.maximum(x @ w1 + b1, 0)
    powers = np.exp(hidden @ w2 + b2)
    probabilities = powers / powers.sum(1, keepdims=True)
    loss = -np.log(probabilities[np.arange(len(x)), labels]).mean()
    of_logits = (probabilities - np.eye(3)[labels]) / len(x)
    of_hidden = of_logits @ w2.T * (hidden > 0)
    gradients = [x.T @ of_hidden, of_hidden.sum(0), hidden.T @ of_logits, of_logits.sum(0)]
    return loss, [p - 0.1 * g for p, g in zip(parameters, gradients, strict=True)]


@pytest.mark.parametrize(("declared", "batches"), [(6, [6, 6, 6]), (None, [6, 2, 9])])
def test_a_training_step_learns_as_the_mathematics_says(declared, batches):
    expected = [floats(4, 5), floats(5), floats(5, 3), floats(3)]
    variables = w1, b1, w2, b2 = [tf.Variable(x) for x in expected]

    @tf.function(input_signature=[tf.TensorSpec([declared, 4]), tf.TensorSpec([declared], "int32")])
    def step(x, labels):
        with tf.GradientTape() as tape:
            logits = tf.nn.relu(x @ w1 + b1) @ w2 + b2
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
            variable.assign_sub(0.1 * gradient)
        return loss

    text = step.experimental_get_compiler_ir()(stage="stablehlo")
    captured = Function.from_concrete(step.get_concrete_function()).captured_inputs
    assert all(handle is v.handle for handle, v in zip(captured, variables, strict=True))
    state = expected
    for batch in batches:
        x, labels = floats(batch, 4), RANDOM.integers(3, size=batch, dtype=np.int32)
        loss, *state = xla.run(text, x, labels, *state)
        right_loss, expected = reference_step(expected, x, labels)
        for got, right in zip([loss, *state], [right_loss, *expected], strict=True):
            np.testing.assert_allclose(got, right, rtol=1e-5, atol=1e-5)


# Numbers


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64", "uint64"])
def test_a_cast_to_an_integer_rounds_toward_zero(dtype):
    limits = np.iinfo(dtype)
    x = np.float64([0.9, 7.9, -0.9, limits.min, 0.75 * limits.max])
    assert results(lambda x: tf.cast(x, dtype), x)[0].tolist() == [int(value) for value in x]


def test_an_integer_power_reads_the_whole_exponent():
    x, y = np.int32([2, 3, -1, 0, 5]), np.int32([64, 100, 65, 64, 0])
    right = [pow(int(a), int(b), 2**32) for a, b in zip(x, y, strict=True)]
    assert results(tf.pow, x, y)[0].view(np.uint32).tolist() == right


def test_a_mean_of_halves_does_not_overflow():
    assert results(tf.reduce_mean, np.full(70_000, 3, np.float16)) == [3]


def test_a_nan_passes_through_a_maximum():
    x = np.float32([1, nan, 2])
    both = results(lambda x: (tf.reduce_max(x), tf.minimum(x, 1.5)), x)
    np.testing.assert_array_equal(np.hstack(both), [nan, 1, nan, 1.5])


def test_a_new_op_needs_only_its_lowering():
    op = Op(
        "SignedLike",
        "x: T, y: T",
        "z: T",
        types={"T": FLOATS},
        kernel=np.copysign,
        shape=lambda x, y: x.shape,
        lower=lambda m, x, y: m.copysign(x, y),
        listed=False,
    )
    (z,) = results(op, np.float32([1, -2, 3]), np.float32([-0.0, 5, -inf]))
    assert z.tolist() == [-1, 2, -3]


# Unknown sizes

ON_ANY_BATCH = {
    "flatten": (lambda x: tf.reshape(x, [-1]), lambda x: x.ravel()),
    "regroup": (lambda x: tf.reshape(x, [-1, 2, 4]), lambda x: x.reshape(-1, 2, 4)),
    "differences": (lambda x: x[1:] - x[:-1], lambda x: np.diff(x, axis=0)),
    "backwards": (lambda x: x[::-3, ::-1], lambda x: x[::-3, ::-1]),
    "halves": (lambda x: tf.split(x, 2)[1], lambda x: np.split(x, 2)[1]),
    "doubled": (lambda x: tf.concat([x, x], 0), lambda x: np.vstack([x, x])),
    "count": (lambda x: tf.range(tf.shape(x)[0] // 2), lambda x: np.arange(len(x) // 2)),
    "gram": (lambda x: tf.matmul(x, x, transpose_b=True), lambda x: x @ x.T),
    "best row": (lambda x: tf.argmax(x, 0), lambda x: x.argmax(0)),
    "slice gradient": (
        lambda x: gradient_of(lambda x: x[::-2] * x[::-2], x),
        lambda x: 2 * x * (np.arange(len(x)) % 2)[:, None],
    ),
    "mean gradient": (
        lambda x: gradient_of(lambda x: tf.reduce_mean(x, 0), x),
        lambda x: np.ones_like(x) / len(x),
    ),
}


def gradient_of(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = function(x)
    return tape.gradient(y, x)


@pytest.mark.parametrize("name", ON_ANY_BATCH)
def test_one_module_serves_every_batch_size(name):
    function, reference = ON_ANY_BATCH[name]
    text = stablehlo(function, tf.TensorSpec([None, 4]))
    assert xla.signature(text)[0] == ["tensor<?x4xf32>"]
    for batch in (4, 10):
        x = floats(batch, 4)
        np.testing.assert_allclose(xla.run(text, x)[0], reference(x), rtol=1e-5, atol=1e-6)


def test_a_forward_pass_takes_a_batch_of_one():
    text = stablehlo(lambda x: x + tf.ones([1, 2]), tf.TensorSpec([None, 2]))
    assert xla.run(text, np.float32([[1, 2]]))[0].tolist() == [[2, 3]]


def test_a_size_that_an_op_settles_is_written_as_known():
    text = stablehlo(lambda x: x @ tf.ones([3, 2]), tf.TensorSpec([None, None]))
    assert xla.signature(text) == (["tensor<?x3xf32>"], ["tensor<?x2xf32>"])


def test_what_is_assumed_of_unknown_sizes_is_asserted():
    text = stablehlo(lambda x, y: x + y, tf.TensorSpec([None]), tf.TensorSpec([None]))
    assert xla.run(text, np.float32([1, 2]), np.float32([3, 4]))[0].tolist() == [4, 6]
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"AddV2 was written for .*dim0 == 0"):
        xla.run(text, floats(2), floats(1))


def test_tensors_give_their_sizes_to_a_trace_of_unknown_rank():
    function = tf.function(tf.reduce_sum, input_signature=[tf.TensorSpec(None)])
    text = function.experimental_get_compiler_ir(tf.ones([2, 3]))(stage="stablehlo")
    assert xla.signature(text) == (["tensor<2x3xf32>"], ["tensor<f32>"])
    assert xla.run(text, np.ones((2, 3), np.float32)) == [6]


# What cannot be written


@pytest.mark.parametrize(
    ("function", "spec", "message"),
    [
        (lambda x: x + tf.random.uniform([2]), tf.TensorSpec([2]), "RandomUniform.*no lowering"),
        (lambda x: tf.where(x > 0), tf.TensorSpec([2]), "Where.*no lowering"),
        (lambda n: tf.fill(n, 1.0), tf.TensorSpec([2], tf.int32), "Fill.*depend on data"),
        (lambda x: x * x, tf.TensorSpec([2], tf.complex64), "Mul.*complex64"),
        (lambda x: x + x, tf.TensorSpec([2], tf.string), "Add.*string"),
        (lambda x: x, tf.TensorSpec([2], tf.string), "string"),
        (lambda x: x + x, tf.TensorSpec(None), "argument #0.*rank"),
        (lambda x: tf.reshape(x, [6]), tf.TensorSpec([None, None]), "Reshape.*unknown"),
    ],
)
def test_what_cannot_be_written_is_named(function, spec, message):
    with pytest.raises(tf.errors.UnimplementedError, match=message):
        stablehlo(function, spec)


def test_a_lowering_that_needs_the_number_of_an_unknown_size_is_refused():
    op = Op(
        "TimesLength",
        "x: float32",
        "y: float32",
        kernel=lambda x: x * len(x),
        shape=lambda x: x.shape,
        lower=lambda m, x: x * float(int(x.shape[0])),
        listed=False,
    )
    assert results(op, np.float32([1, 2]))[0].tolist() == [2, 4]
    with pytest.raises(tf.errors.UnimplementedError, match=r"TimesLength.*unknown"):
        stablehlo(op, tf.TensorSpec([None]))


def test_arguments_that_an_op_rejects_raise_its_error():
    function = tf.function(lambda x: x @ x, input_signature=[tf.TensorSpec(None)])
    with pytest.raises(tf.errors.InvalidArgumentError, match="MatMul"):
        function.experimental_get_compiler_ir(tf.ones([2, 3]))(stage="stablehlo")
