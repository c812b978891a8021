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

INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES = ["float32"] * 5 + ["float64"] * 2 + INTEGERS
SIZES = [0, 1, 2, 3, 5, 8, 16, 17, 33, 70]
ODD_FLOATS = [np.nan, np.inf, -np.inf, -0.0, 1e-40, 3e9, -5e9, 1e19, 1e30]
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


CUTS = np.s_[::-1, 1:, ::2, :-1, -1:0:-3, :1, 2:, 3:, :-2, 2:-1:2, -3:, :2:-1, 1:5, 4::-2]


def sliced(x, y, n):
    return x[(*[np.s_[:]] * (n % 3), CUTS[n // 3])]


def masked(x, y, n):
    cut = CUTS[n // 3]
    return x[[np.s_[None, ..., -1], np.s_[1, cut, None], np.s_[..., None, 0, cut]][n % 3]]


def small(x):
    """Finite whole floats, of which a few sums and products are exact."""
    x = tf.cast(x, tf.float32)
    return tf.where(tf.math.is_finite(x), tf.round(tf.clip_by_value(x, -3, 3)), 1.0)


def gradient_of(step):
    def gradient(x, y, n):
        sources = [small(x), small(y)]
        with tf.GradientTape() as tape:
            tape.watch(sources)
            result = step(*sources, n)
        found = tape.gradient(result, sources, small(result), unconnected_gradients="zero")
        return unsigned_zero(tf.cast(tf.clip_by_value(found[n % 5 // 4], -99, 99), x.dtype))

    return gradient


def through(dtype_for):
    return lambda x, y, n: tf.cast(tf.cast(x, tf.as_dtype(dtype_for(n))), x.dtype)


def split(x, y, n):
    if n % 2:
        first, second = tf.split(x, 2, n % 3)
        return first - second
    return tf.concat(tf.split(x, [1, -1, 1], n % 3)[::-1], n % 3)


def stacked(x, y, n):
    pair = tf.stack([x, x * x], n % 4)
    return tf.add_n(tf.unstack(pair, 2, n % 4) * 2)


def one_hot(x, y, n):
    indices = tf.cast(small(tf.reduce_max(x, n % 3)), tf.int32)
    return tf.cast(tf.one_hot(indices, tf.shape(y)[n % 3], axis=n // 3 % 3), x.dtype)


def logical(x, y, n):
    either = tf.math.logical_xor(x > 0, ~(y <= 1))
    reduce = [tf.reduce_any, tf.reduce_all][n % 2]
    return tf.cast(reduce(tf.concat([either, either[::-1]], 1), n % 3, keepdims=True), x.dtype)


def exact_product(x, y, n):
    factors = tf.sign(small(x)) if x.dtype.is_floating else x
    return tf.cast(tf.reduce_prod(factors, n % 3, keepdims=True), x.dtype)


def of_floats(*functions):
    def step(x, y, n):
        result = functions[n % len(functions)](tf.cast(x, tf.float64), tf.cast(y, tf.float64))
        return unsigned_zero(tf.cast(result, x.dtype))

    return step


def reshaped(x, y, n):
    a, b, c = tf.unstack(tf.shape(x))
    return tf.reshape(x, [[a, c, b], [1, a * b, c], [a, 1, b * c], [c, b, a]][n % 4])


def nonzero(x):
    return x if x.dtype.is_floating else tf.where(x == 0, tf.ones_like(x), x)


LINEAR_STEPS = [
    lambda x, y, n: x + y,
    lambda x, y, n: x - y,
    lambda x, y, n: x * y,
    lambda x, y, n: tf.transpose(x, [[0, 2, 1], [1, 0, 2], [2, 1, 0], [1, 2, 0]][n % 4]),
    lambda x, y, n: tf.concat([x, x * y[:1, :1, :1], x], n % 3),
    lambda x, y, n: tf.tile(x, [[2, 1, 1], [1, 1, 3]][n % 2]),
    lambda x, y, n: tf.slice(x, [0, n % 3, n % 2], [-1, -1, [-1, 1][n % 5 // 4]]),
    reduction(tf.reduce_sum),
    product,
    product,
    sliced,
    sliced,
    masked,
    reshaped,
    split,
    stacked,
]
STEPS = [
    *LINEAR_STEPS,
    *map(gradient_of, LINEAR_STEPS),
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
    lambda x, y, n: tf.expand_dims(tf.cast(tf.argmax(x, n % 3), x.dtype), n % 3),
    lambda x, y, n: tf.fill(tf.shape(x), tf.cast(n, x.dtype)),
    lambda x, y, n: tf.broadcast_to(tf.cast(tf.range(tf.shape(x)[2]), x.dtype), tf.shape(x)),
    lambda x, y, n: tf.matmul(tf.ones_like(x), whole(x), transpose_a=True) + 0,
    lambda x, y, n: tf.expand_dims(tf.cast(tf.argmin(x, n % 3, tf.int32), x.dtype), n % 3),
    lambda x, y, n: tf.round(x) if x.dtype.is_floating else (x & y) ^ (x | 5),
    lambda x, y, n: unsigned_zero(tf.nn.relu(x)) + tf.math.squared_difference(x, y),
    lambda x, y, n: unsigned_zero(whole(x) ** (n % 4)),
    reduction(tf.reduce_max),
    reduction(tf.reduce_min),
    reduction(tf.reduce_mean),
    exact_product,
    one_hot,
    logical,
    through(lambda n: [*INTEGERS, "bool", "float32"][n % 10]),
    through(lambda n: INTEGERS[n % 8]),
    of_floats(tf.math.divide_no_nan, tf.math.multiply_no_nan, tf.math.floordiv),
    of_floats(lambda x, y: tf.floor(x) * tf.sign(-y), lambda x, y: tf.math.ceil(tf.nn.relu6(x))),
]
# These agree to a few units in the last place of each element,
ELEMENTARY = [tf.exp, tf.tanh, tf.math.log, tf.sigmoid, tf.sin, tf.cos, tf.math.log1p]
ELEMENTARY += [tf.math.expm1, tf.math.rsqrt, tf.nn.softplus, tf.nn.elu, tf.nn.leaky_relu]
# and these, which add up rounded terms, to a few units of the largest term.
NORMALISING = [
    tf.nn.softmax,
    tf.nn.log_softmax,
    lambda x: tf.reduce_logsumexp(x, 1),
    lambda x: tf.nn.softmax_cross_entropy_with_logits(tf.nn.softmax(x[::-1]), x),
    lambda x: tf.nn.sparse_softmax_cross_entropy_with_logits(tf.argmin(x, 2), x),
]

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
        except (tf.errors.OpError, TypeError, ValueError):
            if not tf.executing_eagerly():
                raise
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
    choice = sum(n for *_, n in program)
    x = pool[-1] if pool[-1].dtype.is_floating else tf.cast(pool[-1], tf.float32)
    elementary = ELEMENTARY[choice % len(ELEMENTARY)](x)
    padded = tf.concat([whole(x), tf.ones(tf.shape(x) * [1, 1, 0] + [0, 0, 1], x.dtype)], 2)
    return exact, elementary, NORMALISING[choice % len(NORMALISING)](padded)


def random_array(rng, shape, dtype, special):
    if np.dtype(dtype).kind != "f":
        limits = np.iinfo(dtype)
        values, odd = rng.integers(-9, 10, shape).astype(dtype), [limits.min, limits.max, 0]
    else:
        values, odd = rng.normal(0, 2, shape).astype(dtype), ODD_FLOATS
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
        exact, *close = function(*inputs)
        return [x.numpy() for x in (*exact, variable)], [x.numpy() for x in close]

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
        info = np.finfo(close[0].dtype)
        np.testing.assert_allclose(close[0], roughly[0], 8 * info.eps, info.tiny, strict=True)
        rounding = 8 * info.eps * np.sqrt(close[0].size + 1)
        np.testing.assert_allclose(close[1], roughly[1], rounding, rounding, strict=True)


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
        for size in (4, 6, 18, 2, 66, 3, 1, 0)
    ]
    check(program, dtype, sizes, 0.002, signature)
