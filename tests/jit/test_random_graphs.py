"""Compiled code against the interpreter, on random graphs.

The graphs are built so that both must agree to the last bit: sums and products work on small whole
numbers, and the functions that are only accurate to a few units come last.
"""

import os
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keenflow as tf
from tests.jit.observing import compiling_for, targets, watching

DTYPES = ["float32", "float32", "float64", "int32", "int64", "int8", "uint16", "uint64"]
SIZES = [0, 1, 2, 3, 5, 8, 16, 17, 33, 70]
EXAMPLES = int(os.environ.get("KEENFLOW_TEST_EXAMPLES", "120"))


def whole(x):
    """Small whole numbers, whose sums are exact in any order. NaN and infinities stay."""
    if not x.dtype.is_floating:
        return x
    return tf.where(tf.math.is_finite(x), tf.round(tf.clip_by_value(x, -3, 3)), x)


def unsigned_zero(x):
    return x + tf.zeros([], x.dtype)


def reduction(reduce):
    def step(x, y, n):
        axes = [[0], [1], [2], [0, 1], [0, 2], [1, 2], [0, 1, 2]][n % 7]
        return unsigned_zero(reduce(whole(x), axes, keepdims=True))

    return step


def product(x, y, n):
    if n % 3 == 2:
        return unsigned_zero(tf.matmul(whole(x), whole(tf.transpose(y, [0, 2, 1]) + x[:, :1, :1])))
    a, b = whole(x), whole(x + y)
    return unsigned_zero(tf.matmul(a, b, transpose_a=n % 3 == 0, transpose_b=n % 3 == 1))


def sliced(x, y, n):
    cut = [np.s_[::-1], np.s_[1:], np.s_[::2], np.s_[:-1], np.s_[-1:0:-3], np.s_[:1]][n % 6]
    return x[(*[np.s_[:]] * (n // 6 % 3), cut)]


def slice_gradient(x, y, n):
    x = tf.cast(whole(x), tf.float32) if not x.dtype.is_floating else x
    with tf.GradientTape() as tape:
        tape.watch(x)
        part = sliced(x, y, n)
    return tf.cast(tape.gradient(part, x, part) > 0, y.dtype)


def reshaped(x, y, n):
    a, b, c = tf.unstack(tf.shape(x))
    return tf.reshape(x, [[a, c, b], [1, a * b, c], [a, 1, b * c], [c, b, a]][n % 4])


def nonzero(x):
    return x if x.dtype.is_floating else tf.where(x == 0, tf.ones_like(x), x)


STEPS = [
    lambda x, y, n: x + y,
    lambda x, y, n: x - y,
    lambda x, y, n: x * y,
    lambda x, y, n: x * (n % 5) + 1,
    lambda x, y, n: x / y if x.dtype.is_floating else x // nonzero(y),
    lambda x, y, n: unsigned_zero(whole(x) % nonzero(whole(y))),
    lambda x, y, n: unsigned_zero(tf.maximum(x, y)),
    lambda x, y, n: unsigned_zero(tf.minimum(x, y)),
    lambda x, y, n: tf.where(x < y, x, y * y),
    lambda x, y, n: tf.cast((x >= y) | (x == 1), x.dtype),
    lambda x, y, n: tf.sqrt(tf.abs(x)) if x.dtype.is_floating else ~x,
    lambda x, y, n: tf.cast(tf.cast(x, tf.float64), x.dtype) if x.dtype.size < 8 else x,
    lambda x, y, n: x + tf.cast(tf.shape(y)[n % 3], x.dtype),
    lambda x, y, n: tf.transpose(x, [[0, 2, 1], [1, 0, 2], [2, 1, 0], [1, 2, 0]][n % 4]),
    lambda x, y, n: tf.concat([x, x * y[:1, :1, :1], x], n % 3),
    lambda x, y, n: tf.tile(x, [[2, 1, 1], [1, 1, 3]][n % 2]),
    lambda x, y, n: tf.expand_dims(tf.cast(tf.argmax(x, n % 3), x.dtype), n % 3),
    lambda x, y, n: tf.fill(tf.shape(x), tf.cast(n, x.dtype)),
    lambda x, y, n: tf.broadcast_to(tf.cast(tf.range(tf.shape(x)[2]), x.dtype), tf.shape(x)),
    lambda x, y, n: tf.matmul(tf.ones_like(x), whole(x), transpose_a=True) + 0,
    reduction(tf.reduce_sum),
    reduction(tf.reduce_max),
    reduction(tf.reduce_min),
    product,
    product,
    sliced,
    slice_gradient,
    reshaped,
]
LAST_STEPS = [tf.exp, tf.tanh, tf.math.log, tf.sigmoid, tf.sin, tf.math.log1p]

steps = st.lists(
    st.tuples(st.sampled_from(STEPS), st.integers(0, 3), st.integers(0, 8), st.integers(0, 41)),
    min_size=1,
    max_size=12,
)


def run_steps(program, variable, inputs, skipped):
    """Every third result, and the last. A step that does not fit its operands is left out."""
    pool = list(inputs)
    for place, (step, first, second, n) in enumerate(program):
        x, y = pool[-1 - first % len(pool)], pool[-1 - second % len(pool)]
        if place in skipped:
            continue
        try:
            result = step(x, y, n)
        except tf.errors.InvalidArgumentError:
            skipped.add(place)
            continue
        if tf.executing_eagerly() and result.numpy().size > 200_000:
            skipped.add(place)
            continue
        pool.append(result)
        if n % 4 == 0:
            pool.append(variable.read_value())
            variable.assign_add(tf.reduce_sum(whole(result)) * variable[:, ::-1])
    exact = [*pool[len(inputs) :: 3], pool[-1]]
    last = LAST_STEPS[len(program) % len(LAST_STEPS)]
    return exact, last(pool[-1]) if pool[-1].dtype.is_floating else pool[-1]


def random_array(rng, shape, dtype, special):
    if np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        values, odd = rng.integers(-9, 10, shape).astype(dtype), [limits.min, limits.max, 0]
    else:
        values, odd = rng.normal(0, 2, shape).astype(dtype), [np.nan, np.inf, -np.inf, -0.0, 1e-40]
    odd_ones = rng.choice(np.array(odd, dtype), shape)
    return np.where(rng.random(shape) < special, odd_ones, values)


def check(program, dtype, sizes, special, signature=False):
    """Runs one compiled function on each of `sizes`, and compares it with the interpreter."""
    rng = np.random.default_rng(0)
    start = random_array(rng, (1, 3, 1), dtype, 0)
    variable, skipped = tf.Variable(start), set()

    def body(*inputs):
        return run_steps(program, variable, inputs, skipped)

    def outcome(function, inputs):
        variable.assign(start)
        exact, close = function(*inputs)
        return [x.numpy() for x in (*exact, variable)], close.numpy()

    calls = [
        [
            tf.constant(random_array(rng, shape, dtype, special))
            for shape in [(a, b, c), (a, 1, c), (1, b, 1), (a, b, c)]
        ]
        for a, b, c in sizes
    ]
    count = -1
    while count != len(skipped):
        count = len(skipped)
        for inputs in calls:
            body(*inputs)
    specs = [tf.TensorSpec([None] * 3, dtype)] * 4 if signature else None
    compiled = tf.function(body, specs, jit_compile=True)
    for inputs in calls:
        with mock.patch.dict(os.environ, KEENFLOW_JIT="0"):
            expected, roughly = outcome(tf.function(body), inputs)
        with watching() as seen:
            results, close = outcome(compiled, inputs)
        assert seen.numpy_ops == []
        for result, wanted in zip(results, expected, strict=True):
            np.testing.assert_array_equal(result, wanted, strict=True)
        if close.dtype.kind == "f":
            info = np.finfo(close.dtype)
            np.testing.assert_allclose(close, roughly, 8 * info.eps, info.tiny, strict=True)


shapes = st.tuples(*[st.sampled_from(SIZES)] * 3)


@pytest.mark.parametrize("target", targets())
@settings(max_examples=EXAMPLES)
@given(steps, st.sampled_from(DTYPES), shapes, st.sampled_from([0, 0.002, 0.2]))
def test_fixed_sizes(target, program, dtype, shape, special):
    with compiling_for(target):
        check(program, dtype, [shape], special)


@pytest.mark.parametrize("signature", [False, True], ids=["retraced", "input_signature"])
@settings(max_examples=EXAMPLES // 3)
@given(steps, st.sampled_from(DTYPES), shapes, st.sets(st.integers(0, 2), min_size=1))
def test_changing_sizes(signature, program, dtype, shape, varying):
    sizes = [
        [size + axis * (size > 1) if axis in varying else fixed for axis, fixed in enumerate(shape)]
        for size in (4, 6, 19, 2, 65, 3, 1, 0)
    ]
    check(program, dtype, sizes, 0.002, signature)
