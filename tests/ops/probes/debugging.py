"""`tf.debugging`: each assertion eagerly, and in traces that know less and less."""

from math import nan

import numpy as np

from tests.probing import attempt


def _outcome(function, *arguments):
    result = attempt(function, *arguments)
    return result if isinstance(result, Exception) else "passes"


def _ways(tf, check, *values):
    """Eagerly; traced with constants, without running; and run with known and unknown shapes."""
    tensors = [tf.constant(x) for x in values]

    def body(*inputs):
        check(*inputs)

    def run(shape_of):
        specs = [tf.TensorSpec(shape_of(x), x.dtype) for x in tensors]
        return _outcome(tf.function(body, input_signature=specs, autograph=False), *tensors)

    constant = tf.function(lambda: body(*map(tf.constant, values)), autograph=False)
    return [
        _outcome(body, *tensors),
        _outcome(constant.get_concrete_function),
        run(lambda x: x.shape),
        run(lambda x: [None] * x.shape.rank),
        run(lambda x: None),
    ]


def comparisons(tf):
    names = ("equal", "none_equal", "less", "less_equal", "greater", "greater_equal")
    pairs = [([1, 2], [1, 2]), ([1, 2], 3), ([2.0], [[1.0]]), ([nan], [nan]), ([], [])]
    return {
        f"{name} {pair}": _ways(tf, getattr(tf.debugging, f"assert_{name}"), *pair)
        for name in names
        for pair in pairs
    }


def signs(tf):
    return {
        f"{name} {x}": _ways(tf, getattr(tf.debugging, f"assert_{name}"), x)
        for name in ("positive", "negative", "non_positive", "non_negative")
        for x in ([1, 2], [0.0], -1.0)
    }


def nearness(tf):
    near = tf.debugging.assert_near
    calls = [(1.0, 1.000001), (1.0, 1.00001), (1.0, 1.1, 0.2), (0.0, 0.1, 0.2), (0.0, 0.1, 0, 0.2)]
    calls += [(1j, 1j), (np.float64(1), 1.000001), (1.0, 1.0, 0, 0), (1, 1), (nan, nan)]
    staged = tf.function(lambda x: (near(x, 1.0), x)[1])
    return [_outcome(near, *x) for x in calls], [
        _outcome(staged, tf.constant(x)) for x in (1.0, 2.0)
    ]


def plain_assert(tf):
    def check(condition):
        tf.Assert(condition, ["it is", condition])

    eager = [_outcome(tf.Assert, x, ["a"]) for x in (True, False, 1, 0, [True])]
    return eager, _ways(tf, check, True), _ways(tf, check, False)


def messages(tf):
    def says(word, function, *arguments, **options):
        return word in str(attempt(function, *arguments, **options))

    d, x = tf.debugging, tf.constant([10, 20, 30, 40])
    staged = tf.function(lambda x: (d.assert_less(x, 0, "mine"), x)[1])
    return [
        says("mine", d.assert_equal, x, 0, "mine"),
        says("Condition x == y did not hold", d.assert_equal, x, 0),
        says("Indices of first 1 different values", d.assert_equal, x, [10, 20, 30, 0]),
        [says("40", d.assert_equal, x, 0, summarize=count) for count in (None, 4, -1)],
        [says("40", tf.Assert, False, [x], count) for count in (None, 4)],
        says("mine", staged, x),
        says("mine", d.assert_rank, x, 2, "mine"),
        says("must have rank 2", d.assert_rank, x, 2),
        says("mine", d.assert_shapes, [(x, [3])], message="mine"),
        says("mine : Tensor had NaN", d.assert_all_finite, [nan], "mine"),
    ]


def ranks(tf):
    d = tf.debugging
    checks = {
        "is 1": lambda x: d.assert_rank(x, 1),
        "at least 1": lambda x: d.assert_rank_at_least(x, 1),
        "0 or 2": lambda x: d.assert_rank_in(x, (0, 2)),
        "scalar": d.assert_scalar,
    }
    found = {f"{k} {x}": _ways(tf, f, x) for k, f in checks.items() for x in (1, [1], [[1]])}
    return found, [_outcome(d.assert_rank, [1], rank) for rank in ([1], 1.0, tf.constant(1))]


def shapes(tf):
    cases = [
        ((2, 3), ("N", "Q"), (2, 1), ("N", 1)),
        ((2, 3), ("N", "Q"), (3, 2), ("N", "Q")),
        ((2, 3), "NN", (1,), None),
        ((4, 2, 3), (..., "Q"), (3,), ("*", "Q")),
        ((4, 2, 3), (..., 2, 2), (3,), ["."]),
        ((), (), (1,), ()),
        ((), ["N"], (2,), ["N"]),
        ((2,), (), (2,), [None]),
        ((2, 3), ["2", None], (2,), [2]),
        ((2, 3), ["N"], (2,), ["N"]),
        ((2, 3), ("N", ...), (2,), ["N"]),
        ((2,), 2, (2,), ["N"]),
    ]

    def ways(first, one, second, other):
        def check(x, y):
            tf.debugging.assert_shapes([(x, one), (y, other)])

        return _ways(tf, check, np.zeros(first), np.zeros(second))

    return {repr(case): ways(*case) for case in cases}


def types(tf):
    d, x, n = tf.debugging, tf.constant(1.0), tf.constant(1)
    lists = ([], [x, None], [x, n], [n])
    return [
        [_outcome(d.assert_type, v, tf.float32) for v in (x, n, 1.0, tf.Variable(1.0))],
        [_outcome(d.assert_integer, v) for v in (x, n, True)],
        [attempt(d.assert_same_float_dtype, v, t) for v in lists for t in (None, tf.float64)],
        [_outcome(d.assert_proper_iterable, v) for v in ([x], x, "a", 1, np.zeros(1), {})],
        [d.is_numeric_tensor(v) for v in (x, n, 1, tf.constant("a"), tf.constant(True))],
    ]


def numerics(tf):
    x = tf.constant([0.0, 1.0])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.sqrt(tf.debugging.check_numerics(x, "x"))
    bad = _outcome(tf.debugging.check_numerics, 1 / x, "x")
    return y, _outcome(tape.gradient, y, x), bad, tf.debugging.assert_all_finite(x, "x")


def placement_log(tf):
    return tf.debugging.get_log_device_placement()
