import copy
import operator
import pickle

import numpy as np

from tests.probing import Raises, attempt, differs


def _assorted(tf):
    values = (1.1, [1.1], 1e20, True, "a", ["a"], 1j, [[1, 2], [3, 4]], [], np.arange(2000))
    typed = [tf.constant(1.1, dtype) for dtype in (tf.float16, tf.bfloat16, tf.float64)]
    return [tf.constant(x) for x in values] + typed


def text(tf):
    return [(repr(x), str(x), f"{x}") for x in _assorted(tf)]


def formats(tf):
    cases = ((1.126, ".2f"), (3, "03d"), ([1.1], ".2f"))
    return [attempt(format, tf.constant(x), spec) for x, spec in cases]


def numpy_types(tf):
    return [type(x.numpy()).__name__ for x in _assorted(tf)]


def python_values(tf):
    tensors = [tf.constant(x) for x in (1.9, -3, True, "12", [1], [1, 2])]
    return [[attempt(f, x) for f in (int, float, bool, len)] for x in tensors]


def truth_of_nothing(tf):
    return [bool(tf.constant(x)) for x in ([], "", 0.0, [[0]])]


def as_an_index(tf):
    return (
        "abc"[tf.constant(1)],
        attempt(operator.index, tf.constant([1])),
        complex(tf.constant(1j)),
    )


@differs("Python's protocol asks for a TypeError.", Raises("TypeError"))
def a_float_as_an_index(tf):
    return operator.index(tf.constant(1.0))


def in_numpy(tf):
    x = tf.constant([[1.0, 2.0]])
    scalars = [tf.constant(1.0), tf.constant(2.0)]
    return np.asarray(x), np.asarray(x, "i8"), np.sum(x), np.sin(x), np.array(scalars)


def attributes(tf):
    x = tf.constant([[1, 2]])
    return x.ndim, x.shape, x.get_shape(), x.dtype, x.device, x.backing_device


def set_shape(tf):
    return [attempt(tf.constant([1]).set_shape, x) for x in ([1], [None], None, [2], [])]


def copies(tf):
    x = tf.constant([1.5])
    restored = [pickle.loads(pickle.dumps(y)) for y in _assorted(tf)[:-4]]
    return copy.copy(x) is x, copy.deepcopy(x) is x, restored


def references(tf):
    x, y, v = tf.constant([1]), tf.constant([1]), tf.Variable(1)
    distinct = len({x.ref(), x.ref(), y.ref(), v.ref(), v.ref()})
    return attempt(hash, x), attempt(hash, v), distinct, x.ref().deref() is x, repr(x.ref())


def is_tensor(tf):
    values = (tf.constant(1), tf.Variable(1), np.ones(1), 1, tf.TensorSpec([1]))
    return [tf.is_tensor(x) for x in values]
