"""Which assertions of `tf.test.TestCase` hold."""

import numpy as np


def _holds(check, *arguments, **named):
    try:
        check(*arguments, **named)
    except AssertionError:
        return False
    return True


def comparisons(tf):
    case, c = tf.test.TestCase(), tf.constant
    pairs = [
        (c([1.0, 2.0]), [1, 2]),
        (c([1.0, 2.0]), [1, 2.000001]),
        (c([1.0, 2.0]), [1, 2.1]),
        (c([[1.0]]), [1.0]),
        (c([1.0, 1.0]), 1.0),
        (tf.Variable([np.nan]), [np.nan]),
        ([c(1), c(2)], np.array([1, 2])),
        (c([1.0], tf.bfloat16), [1.0]),
        (tf.zeros([0]), []),
    ]
    checks = ("AllEqual", "AllClose", "NotAllEqual", "NotAllClose")
    return {x: [_holds(getattr(case, f"assert{x}"), *pair) for pair in pairs] for x in checks}


def structures_and_text(tf):
    case, one = tf.test.TestCase(), tf.constant([1.0])
    return [
        _holds(case.assertAllClose, {"a": one, "b": [one, 2.0]}, {"a": [1], "b": [[1], 2]}),
        _holds(case.assertAllClose, {"a": one}, {"b": one}),
        _holds(case.assertAllClose, {"a": {"b": one}}, {"a": {"b": one + 1}}),
        _holds(case.assertAllClose, one, [1.05], rtol=0.1),
        _holds(case.assertAllEqual, tf.constant(["é"]), ["é"]),
        _holds(case.assertAllEqual, tf.constant(["a"]), [b"b"]),
        _holds(case.assertAllCloseAccordingToType, tf.cast(one, tf.float16), [1.001]),
        _holds(case.assertAllCloseAccordingToType, one, [1.001]),
    ]


def bounds_shapes_and_dtypes(tf):
    case, x = tf.test.TestCase(), tf.constant([1, 2, 3])
    names = ("AllGreater", "AllGreaterEqual", "AllLess", "AllLessEqual")
    return [
        [
            _holds(getattr(case, f"assert{name}"), x, limit)
            for name in names
            for limit in (0, 1, 3, 4)
        ],
        [_holds(case.assertAllInRange, x, 1, 3, *ends) for ends in ((0, 0), (1, 0), (0, 1))],
        [_holds(case.assertAllInSet, x, members) for members in ([1, 2, 3, 4], [1, 2])],
        [_holds(case.assertNear, 1.0, y, 0.1) for y in (1.05, 1.2)],
        [_holds(case.assertArrayNear, [1.0], y, 0.1) for y in ([1.05], [1.2], [1, 1])],
        [_holds(case.assertShapeEqual, np.ones(size), x) for size in (3, 2)],
        [_holds(case.assertDTypeEqual, x, dtype) for dtype in (np.int32, np.int64)],
    ]


def errors_and_evaluation(tf):
    case = tf.test.TestCase()

    def adding(pattern):
        with case.assertRaisesOpError(pattern):
            tf.ones([2]) + tf.ones([3])

    found = [_holds(adding, pattern) for pattern in ("(?i)shapes", "other", lambda error: True)]
    return found, case.evaluate({"a": [tf.ones([2]), None], "b": tf.Variable(2)})


def each_test_is_seeded(tf):
    tf.test.TestCase().setUp()
    return tf.random.uniform([2]), np.random.rand(2)  # noqa: NPY002
