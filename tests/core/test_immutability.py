"""A tensor shares no writable memory with NumPy, in either direction."""

import pickle

import numpy as np
import pytest

import keenflow as tf


class Exposed:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


MAKERS = {
    "constant": tf.constant,
    "convert_to_tensor": tf.convert_to_tensor,
    "with its own dtype": lambda x: tf.constant(x, tf.float32),
    "a view": lambda x: tf.constant(x[::-1]),
    "in a list": lambda x: tf.constant([x]),
    "by __array__": lambda x: tf.constant(Exposed(x)),
    "identity": tf.identity,
    "cast": lambda x: tf.cast(x, tf.float32),
    "conj": tf.math.conj,
    "add_n": lambda x: tf.add_n([x]),
    "variable": tf.Variable,
    "compiled argument": lambda x: tf.function(lambda y: y, jit_compile=True)(x),
    "compiled constant": lambda x: tf.function(lambda: tf.constant(x), jit_compile=True)(),
}


@pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
def test_changing_the_source_leaves_the_tensor_alone(make):
    source = np.ones(3, np.float32)
    tensor = make(source)
    source[:] = 5
    assert tensor.numpy().ravel().tolist() == [1, 1, 1]


@pytest.mark.parametrize("export", [np.array, np.asarray, lambda x: x.numpy()])
def test_changing_an_export_leaves_the_tensor_alone(export):
    tensor = tf.constant([1.0, 1.0])
    export(tensor)[:] = 5
    assert tensor.numpy().tolist() == [1, 1]


def test_an_export_without_a_copy_is_read_only():
    view = np.asarray(tf.constant([1.0]), copy=False)
    with pytest.raises(ValueError, match="read-only"):
        view[0] = 5
    with pytest.raises(ValueError, match="copy"):
        np.asarray(tf.constant([1.0]), np.float64, copy=False)


def test_a_pickle_buffer_is_not_shared():
    original, buffers = tf.constant([1.0, 1.0]), []
    data = pickle.dumps(original, protocol=5, buffer_callback=buffers.append)
    restored = pickle.loads(data, buffers=buffers)
    np.frombuffer(buffers[0], np.float32)[:] = 5
    assert original.numpy().tolist() == restored.numpy().tolist() == [1, 1]
