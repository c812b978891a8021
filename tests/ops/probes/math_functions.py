"""Functions of `tf.math` and `tf.dtypes` that are made of other ops, and the quantized dtypes."""

from math import inf, nan

import numpy as np

from tests.probing import attempt, differs

_QUANTIZED = ("qint8", "quint8", "qint16", "quint16", "qint32")


def small_functions(tf):
    x = tf.constant([[0.25, 1.0, 1.5], [0.0, 0.5, 1.75]])
    return {
        "erfcinv": tf.math.erfcinv(x),
        "lbeta": [tf.math.lbeta(x + 1), tf.math.lbeta(tf.zeros([2, 0]))],
        "log_sigmoid": tf.math.log_sigmoid([-200.0, 0.0, 3.0]),
        "reciprocal_no_nan": tf.math.reciprocal_no_nan(x),
        "angle": [tf.math.angle([-1.0, 0.0, 2.0]), attempt(tf.math.angle, [1])],
        "polyval": [tf.math.polyval(c, x) for c in ([], [2.0], [1.0, x, -3.0])],
        "polyval of a tuple": attempt(tf.math.polyval, (1.0,), x),
        "scalar_mul": [tf.scalar_mul(2, x), attempt(tf.scalar_mul, [2.0], x)],
        "shifts": [tf.bitwise.left_shift(1, [-1, 4]), tf.bitwise.right_shift(-8, [-1, 2])],
        "quotients": [tf.truncatediv(-7, 2), tf.truncatemod(-7, 2)],
    }


def scaled_and_cast_slices_stay_sparse(tf):
    slices = tf.IndexedSlices(tf.ones([1, 2]), tf.constant([1]), tf.constant([3, 2]))
    scaled = tf.cast(tf.scalar_mul(3, slices), tf.float64)
    return scaled.values, scaled.indices, scaled.dense_shape


def accumulate_n(tf):
    x = tf.constant([1.0, 2.0])
    calls = [([x, x, x],), ([x], [2], tf.float32), ([],), (x,), ([x, x[:1]],), ([x, [1, 2]],)]
    calls += [([x, x], [3]), ([x, x], None, tf.int32)]
    return [attempt(tf.math.accumulate_n, *arguments) for arguments in calls]


def counts(tf):
    x = tf.constant([[0.0, nan, 2.0], [0.0, -0.0, 1.0]])
    return [
        [tf.math.count_nonzero(v) for v in (x, ["", "a"], [True, False], [0j, 1j])],
        tf.math.count_nonzero(x, 1, True, tf.float32),
        [tf.math.zero_fraction(v) for v in (x, [], [0, 1, 1, 1])],
        tf.histogram_fixed_width_bins([[-1.0, 0.0, 1.5], [2.0, 5.0, inf]], [0.0, 5.0], 5),
        attempt(tf.histogram_fixed_width_bins, [1.0], [0.0, 5.0], 0),
        attempt(tf.histogram_fixed_width_bins, [1.0], [5.0, 0.0]),
    ]


def order(tf):
    values = ([], 1, [1, 1], [[1, 2], [3, 4]], [2.0, 1.0], [1.0, nan], ["a", "b"])
    functions = (tf.math.is_non_decreasing, tf.math.is_strictly_increasing)
    return [[attempt(function, x) for x in values] for function in functions]


def confusion_matrix(tf):
    matrix = tf.math.confusion_matrix
    vector = tf.TensorSpec([None], tf.int32)
    staged = tf.function(lambda a, b: matrix(a, b, 3), input_signature=[vector, vector])
    return {
        "plain": matrix([1, 2, 2, 0], [2, 2, 2, 0]),
        "weighted": matrix([0, 1, 1], [[1], [1], [1]], 3, [0.5, 1.0, 2.0], tf.float64),
        "traced": [staged([0, 2], [1, 2]), attempt(staged, [0, 0], [1, 3])],
        "static shape": staged.get_concrete_function().structured_outputs.shape,
        "negative": attempt(matrix, [-1], [0]),
        "too large": attempt(matrix, [0], [2], 2),
        "lengths": attempt(matrix, [0, 1], [0]),
        "weights": attempt(matrix, [0, 1], [0, 1], weights=[1]),
    }


def saturate_cast(tf):
    floats = tf.constant([inf, -inf, 1e20, -3.5, 300.0])
    integers = tf.constant([-(2**63), -1, 300, 2**63 - 1], tf.int64)
    names = ("int8", "uint8", "int32", "float16", "float64", "complex64")
    return [
        [tf.saturate_cast(floats, name) for name in names],
        [tf.saturate_cast(integers, name) for name in names[:4]],
        tf.saturate_cast(np.uint8([200]), tf.int8),
        [tf.saturate_cast(np.array([1e300 - 1e300j]), name) for name in ("complex64", "int8")],
        attempt(tf.saturate_cast, [1], tf.bool),
    ]


@differs("A large float does not wrap around.", np.int64([2**63 - 2**39, -(2**63)]))
def saturate_cast_to_int64(tf):
    return tf.saturate_cast([1e20, -1e20], tf.int64)


@differs("The bounds do not wrap around.", np.float64([-1, 2**63]))
def saturate_cast_from_int64(tf):
    return tf.saturate_cast(np.int64([-1, 2**63 - 1]), tf.float64)


def truncating_cast(tf):
    def cast(x, dtype):
        result = tf.raw_ops.Cast(x=x, DstT=dtype, Truncate=True)
        return repr(tf.cast(result, tf.complex128).numpy().tolist())

    singles, doubles = np.float32([1.9999999, -1.0009, inf, nan]), np.float64([2 - 1e-12, 1e300])
    return [
        [cast(singles, dtype) for dtype in (tf.float16, tf.bfloat16, tf.float64)],
        cast(doubles, tf.float32),
        cast(doubles[0] * (1 - 1j), tf.complex64),
        cast(np.int32([2**31 - 1]), tf.float32),
    ]


def quantized_dtypes(tf):
    def facts(q):
        kinds = q.is_quantized, q.is_integer, q.is_unsigned, q.is_floating, q.is_numpy_compatible
        numpy = repr(q.as_numpy_dtype), tf.as_dtype(q.as_numpy_dtype)
        return q, q.size, q.as_datatype_enum, kinds, numpy, attempt(lambda: q.min)

    members = [getattr(tf.dtypes, name) for name in _QUANTIZED]
    return list(map(facts, members)), [q in tf.dtypes.QUANTIZED_DTYPES for q in members]


def quantized_tensors(tf):
    def shown(x):
        return x.dtype, x.numpy()

    x = tf.constant([1, 200], tf.qint8)
    return {
        "made": [shown(tf.constant([[1, 2]], name)) for name in _QUANTIZED],
        "wrapped": shown(x),
        "from floats": attempt(tf.constant, [1.5], tf.qint8),
        "from records": shown(tf.constant(np.array([(3,)], tf.quint8.as_numpy_dtype))),
        "cast": [tf.cast(x, tf.float32), shown(tf.cast([1.5, 2.0], tf.qint32))],
        "bitcast": tf.bitcast(x, tf.int16),
        "moved": shown(tf.reshape(tf.identity(x), [2, 1])),
        "filled": [shown(tf.zeros([2], tf.quint16)), shown(tf.ones([2], tf.qint8))],
        "traced": tf.function(lambda q: tf.cast(q, tf.float32) * 2)(x),
        "added": attempt(lambda: x + x),
    }


def limits(tf):
    finfo = tf.experimental.numpy.finfo
    return [
        [float(finfo(x).eps) for x in (tf.float32, float, "float16", tf.complex64, tf.bfloat16)],
        attempt(finfo, tf.int32),
        [
            attempt(lambda x=x: x.limits)
            for x in (tf.float32, tf.int8, tf.uint16, tf.bool, tf.string)
        ],
    ]
