"""Eager ops that keep being called on large tensors run compiled."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest
from scipy import special

import keenflow as tf
from keenflow.core import offload
from keenflow.function import single_ops
from keenflow.jit import executable
from keenflow.ops.philox import Philox
from tests.jit.observing import watching

HOT = 4


@pytest.fixture
def seen(monkeypatch):
    """A process in which no op has run yet, and any is compiled on its third large call."""
    monkeypatch.setattr(single_ops, "_WEIGHED_FROM", 0)
    monkeypatch.setattr(single_ops, "_WORK_TO_COMPILE", 0)
    monkeypatch.setattr(single_ops, "_uses", {})
    offload.forget()
    with watching() as watched:
        yield watched
    offload.forget()


def draw(*shape, dtype=np.float32):
    return np.random.default_rng(shape).uniform(-3, 3, shape).astype(dtype)


def hot(function, *arrays):
    tensors = [tf.constant(array) for array in arrays]
    return [function(*tensors) for _ in range(HOT)][-1].numpy()


def wide(array):
    return array.astype(np.float64) if array.dtype.kind == "f" else array


X, Y = draw(131, 203), draw(1, 131, 203)[0]
COUNTS = (X * 100).astype(np.int32)
COMPILED = {
    "one input": (tf.math.erf, special.erf, X),
    "float64": (tf.tan, np.tan, wide(X)),
    "two inputs": (tf.atan2, np.arctan2, X, Y),
    "a number": (lambda x: 2 - x, lambda x: 2 - x, X),
    "a broadcast": (tf.multiply, np.multiply, X[:, :1], Y),
    "integers": (tf.math.floormod, np.mod, COUNTS, np.int32(7)),
    "three inputs": (tf.where, np.where, X > 0, X, Y),
    "an attribute": (lambda x: tf.nn.leaky_relu(x, 0.5), lambda x: np.maximum(x, x / 2), X),
    "rows": (tf.nn.softmax, lambda x: special.softmax(x, -1), X),
    "all axes": (tf.reduce_max, np.max, X),
    "an axis": (lambda x: tf.reduce_sum(x, 0), lambda x: x.sum(0), X),
    "an axis tensor": (tf.reduce_sum, np.sum, COUNTS, np.int32(1)),
    "a product of integers": (tf.matmul, np.matmul, COUNTS, COUNTS.T.copy()),
    "tiny products": (tf.matmul, np.matmul, draw(999, 5, 7), draw(999, 7, 3)),
    "windows": (
        lambda x: tf.nn.conv1d(x, tf.ones([2, 3, 1]), 1, "VALID"),
        lambda x: (x[:, 1:] + x[:, :-1]).sum(-1, keepdims=True),
        draw(40, 150, 3),
    ),
    "a costly op on a view": (lambda x: tf.math.erf(x[:, 1:]), lambda x: special.erf(x[:, 1:]), X),
}


@pytest.mark.parametrize("case", COMPILED)
def test_a_hot_op_is_compiled_once_and_is_right(seen, case):
    function, reference, *arrays = COMPILED[case]
    np.testing.assert_allclose(hot(function, *arrays), reference(*map(wide, arrays)), 1e-5, 1e-4)
    assert len(seen.compiled) == 1
    assert seen.numpy_ops == []


LEFT_TO_NUMPY = {
    "small": (tf.math.erf, X[:9]),
    "a view": (lambda x: tf.reshape(x, [-1]), X),
    "a copy": (lambda x: tf.tile(x, [1, 2]), X),
    "a cheap op on a view": (lambda x: -tf.transpose(x), X),
    "a product for BLAS": (lambda x: tf.matmul(x, x, transpose_b=True), X),
    "two passes for one": (lambda x: tf.argmax(x, 1), X),
    "no native dtype": (tf.exp, X.astype(np.float16)),
    "an effect": (lambda x: tf.raw_ops.AssignAddVariableOp(resource=V.handle, value=x) or x, X),
}
V = tf.Variable(X)


@pytest.mark.parametrize("case", LEFT_TO_NUMPY)
def test_what_would_not_gain_is_not_compiled(seen, case):
    hot(*LEFT_TO_NUMPY[case])
    assert seen.compiled == []


def test_one_compilation_serves_all_long_sizes(seen):
    hot(tf.atan2, X, Y)
    kernel_calls = mock.Mock()
    with mock.patch.object(single_ops._Route, "_is_due", kernel_calls):
        for shape in [(17, 1001), (1000, 33), (150, 150)]:
            x, y = draw(*shape), draw(1, *shape)[0]
            np.testing.assert_allclose(tf.atan2(x, y), np.arctan2(x, y), 1e-5)
    kernel_calls.assert_not_called()
    assert len(seen.compiled) == 1


def test_other_axes_numbers_and_attributes_give_their_own_results(seen):
    square = COUNTS[:, :131].copy()
    for value in (0, 1, -1):
        np.testing.assert_array_equal(hot(tf.reduce_sum, square, value), square.sum(value))
        np.testing.assert_array_equal(hot(tf.add, square, value), square + value)
        found = hot(lambda x, alpha=value: tf.nn.leaky_relu(x, alpha), X)
        np.testing.assert_array_equal(found, np.where(X > 0, X, X * value))


@pytest.mark.parametrize(
    ("function", "good", "bad"),
    [
        (tf.math.floordiv, (COUNTS, abs(COUNTS) + 1), (COUNTS, COUNTS * 0)),
        (tf.add, (X, Y), (X, Y[:, 1:].copy())),
        (tf.matmul, (COUNTS, COUNTS.T.copy()), (COUNTS, COUNTS)),
        (tf.reduce_sum, (X, np.int32(1)), (X, np.int32(2))),
    ],
)
def test_errors_stay_the_ops_own(seen, function, good, bad):
    def message():
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            function(*map(tf.constant, bad))
        return caught.value.message

    before = message()
    expected = hot(function, *good)
    assert seen.compiled
    assert {message() for _ in range(HOT)} == {before}
    np.testing.assert_array_equal(hot(function, *good), expected)


def test_a_tape_sees_compiled_ops(seen):
    x = tf.constant(X)
    for _ in range(HOT):
        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.reduce_sum(tf.sin(x) * x)
        gradient = tape.gradient(total, x)
    assert seen.compiled
    np.testing.assert_allclose(gradient, np.sin(X) + X * np.cos(X), atol=1e-5)


def test_threads_share_one_compilation(seen):
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(lambda _: hot(tf.math.erf, X), range(4)):
            np.testing.assert_allclose(result, special.erf(X), atol=1e-6)
    assert len(seen.compiled) == 1


def test_compiled_random_bits_are_the_same_bits(seen):
    place = Philox(0x299F31D0A4093822, 0xF370734413198A2E, 2**64 - 20_000)
    first, *_, last = [place.blocks(offload.LARGE * 3 + 1) for _ in range(HOT)]
    assert seen.compiled
    np.testing.assert_array_equal(last, first, strict=True)


def test_the_switch_turns_it_off(seen, monkeypatch):
    monkeypatch.setenv("KEENFLOW_JIT", "0")
    hot(tf.math.erf, X)
    assert seen.compiled == []


def test_a_fault_of_the_compiler_is_a_warning(seen):
    broken = mock.patch.object(executable, "Executable", side_effect=KeyError("fault"))
    with broken, pytest.warns(RuntimeWarning, match="runs Tan on NumPy") as caught:
        np.testing.assert_allclose(hot(tf.tan, X), np.tan(X), 1e-6)
    assert sum("runs Tan" in str(x.message) for x in caught) == 1


def test_the_compiler_is_loaded_only_once_there_is_enough_work():
    program = """
import sys
import keenflow as tf
x = tf.ones([1000, 1000])
for _ in range(5):
    tf.reshape(x + x, [-1])
assert "llvmlite" not in sys.modules
for _ in range(5):
    tf.atan2(x, x)
assert "llvmlite" in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
