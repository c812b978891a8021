import array
import collections
import enum

import ml_dtypes
import numpy as np

from tests.probing import Raises, attempt, differs

DTYPES = (None, "int32", "int64", "uint8", "float32", "float16", "complex64", "bool", "string")


class _Column:
    def __array__(self, dtype=None, copy=None):
        return np.array([1.5, 2.0])


class _Level(enum.IntEnum):
    LOW = 1


def _table(tf, values, dtypes=DTYPES):
    return [[attempt(tf.convert_to_tensor, x, dtype) for dtype in dtypes] for x in values]


def python_scalars(tf):
    return _table(tf, (0, 300, 2**31, 2**40, 1.5, 1e40, float("inf"), True, 1j, "é", b"a\0"))


def lists(tf):
    return _table(
        tf,
        ([-2, 3], [1, 2.5], [1, 2**40], [1, True], [1.5, True], [1j, 1.5], ((1, 2), [3, 4]),
         [["a"], [b""]], [True, False], [], [[], []]),
    )  # fmt: skip


def lists_that_are_refused(tf):
    mixed = ([1, 1j], [1, "a"], ["a", 1], [1, None])
    ragged = ([[1], [1, 2]], [1, [1]], [np.ones(1), np.ones(2)])
    return _table(tf, (*mixed, *ragged, None, {1}, {1: 2}, object(), [_Column()]), DTYPES[:2])


def a_bool_that_leads_numbers(tf):
    return _table(tf, [[True, 1]])


def integers_beyond_int64(tf):
    return [
        _table(tf, [[2**63]], (None, "int64", "uint64", "float32")),
        _table(tf, [[2**64], [-(2**63) - 1]], (None, "float64")),
    ]


def arrays_are_cast_to_any_dtype(tf):
    values = (np.float64(1.5), np.int8(3), np.bool_(True), np.array(1.5), np.array([2**40]))
    return _table(tf, (*values, np.array([1 + 2j]), np.array([[1.5, 0]]).T, _Column()))


def unusual_arrays(tf):
    swapped = np.array([1.5], ">f4"), np.array([1], ">i8")
    objects = np.array([1], object), np.array([b"a\0", "é"], object), np.array([], object)
    others = np.array(["é", "bc"]), np.array([b"a"]), np.ones(1, ml_dtypes.bfloat16)
    unsupported = np.ones(1, np.longdouble), np.ones(1, "M8[s]")
    return _table(tf, (*swapped, *objects, *others, *unsupported), (None, "float32", "string"))


def numpy_values_in_lists(tf):
    return _table(
        tf,
        ([np.float64(1.5), 1.0], [1.0, np.float64(1.5)], [np.float16(1.5)], [np.int64(1)],
         [np.uint8(1), 1.5], [np.complex64(1j)], [np.array(1.5)], [np.ones(2), np.zeros(2)],
         [np.ones(1, "f4"), [2.5]], [np.array([1]), np.array([2])], [np.array(["a"])]),
    )  # fmt: skip


def other_sequences(tf):
    values = (range(3), bytearray(b"a"), array.array("d", [1.5]), collections.deque([1]))
    return _table(tf, (*values, _Level.LOW), (None, "int64", "float32"))


def shapes(tf):
    shapes = [tf.TensorShape(sizes) for sizes in ([1, 2], [], [2**40], [None], None)]
    return _table(tf, (*shapes, range(0)), (None, "int64"))


def tensors_are_not_cast(tf):
    return _table(tf, (tf.constant(1), tf.Variable(1)), DTYPES[:3])


def tensors_in_lists(tf):
    one, half, pair = tf.constant(1), tf.constant(0.5, tf.float64), tf.constant([1, 2])
    values = ([one, 2], [one, 2.5], [2, half], [one, half], [pair, [3, 4]], [[one, 3], pair])
    more = ([pair, tf.constant([3])], [tf.Variable(1.0), 2], [np.array([3, 4]), pair])
    return _table(tf, (*values, *more), (None, "int64", "float32"))


def a_tape_sees_into_lists(tf):
    x = tf.constant(3.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.square([[x, 1.0], [2.0, x]])
    return y, tape.gradient(y, x)


def a_trace_sees_into_lists(tf):
    return tf.function(lambda x: tf.convert_to_tensor([[x, 1], [2, x]]))(tf.constant(3.0))


def hints(tf):
    values = (1, 1.5, "a", True, [], np.array([1.5]), tf.constant(1), tf.TensorShape([1]))
    return [
        [tf.convert_to_tensor(x, dtype_hint=hint) for hint in (tf.int64, tf.float64, tf.string)]
        for x in values
    ]


@differs("A hint that would lose a number's high bits is not taken.", np.int64(2**40))
def a_hint_that_is_too_narrow(tf):
    return tf.convert_to_tensor(2**40, dtype_hint=tf.int32)


@differs("TensorFlow drops the rows that follow an empty one.", Raises("ValueError"))
def a_ragged_list_that_starts_empty(tf):
    return tf.constant([[], [1]])


def bfloat16_scalar(tf):
    return tf.constant(ml_dtypes.bfloat16(1))


@differs("A negative number is out of range, as a too large one is.", Raises("ValueError"))
def negative_uint64(tf):
    return tf.constant([-2], tf.uint64)


def a_constant_of_a_variable(tf):
    return tf.constant(tf.Variable([1.5]), tf.float64)


def a_list_of_traced_tensors_as_an_input(tf):
    functions = (tf.stop_gradient, tf.identity, tf.tanh, tf.nn.softmax, tf.zeros_like)
    return tf.function(lambda x: [f([x, x]) for f in functions])(tf.constant(0.5))


@differs(
    "Values are converted by the eager rules in a trace too, so that tracing changes no dtype.",
    [np.float64([1, 2]), np.int32([1])],
)
def conversion_in_a_trace(tf):
    def convert():
        return [tf.constant([np.float64(1), 2.0]), tf.constant([np.uint8(1)])]

    return tf.function(convert)()
