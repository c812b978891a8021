"""`tensor[...]`, on each of the paths that serve it."""

import itertools
import zlib

import numpy as np

from tests.probing import attempt

_ENTRIES = (0, -2, 2, None, ..., slice(None), slice(1, None), slice(None, -1), slice(5, 0, -2))
_BOUNDS = (None, -4, -3, -1, 0, 1, 3, 4)


def _digest(results):
    """Thousands of results as one number."""
    described = [
        type(x).__name__ if isinstance(x, Exception) else (x.shape.as_list(), x.numpy().tolist())
        for x in results
    ]
    return zlib.crc32(repr(described).encode())


def _each_way(tf, x, subscripts):
    plain = [attempt(x.__getitem__, index) for index in subscripts]
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        watched = [attempt(x.__getitem__, index) for index in subscripts]
    valid = [(i, y) for i, y in zip(subscripts, watched, strict=True) if isinstance(y, tf.Tensor)][
        ::5
    ]
    traced = tf.function(lambda x: [x[index] for index, _ in valid], autograph=False)
    shapes = traced.get_concrete_function(x).structured_outputs
    return {
        "plain": _digest(plain),
        "watched": _digest(watched),
        "gradients": _digest([tape.gradient(y, x, y) for _, y in valid]),
        "traced": _digest(traced(x)),
        "static shapes": zlib.crc32(repr([y.shape.as_list() for y in shapes]).encode()),
    }


def every_slice_of_a_vector(tf):
    slices = [slice(*s) for s in itertools.product(_BOUNDS, _BOUNDS, (None, 2, -1, -2))]
    return [_each_way(tf, tf.range(1.0, size + 1), slices) for size in (0, 3)]


def mixed_entries(tf):
    subscripts = [s for count in range(4) for s in itertools.product(_ENTRIES, repeat=count)]
    return _each_way(tf, tf.reshape(tf.range(1.0, 7), [2, 3]), subscripts)


def kinds_of_index(tf):
    x = tf.range(5)
    indices = {
        "numpy int": np.uint8(1),
        "numpy scalar array": np.array(1),
        "numpy vector": np.array([0, 1]),
        "list": [1],
        "long list": [0, 1],
        "nested list": ([1],),
        "int16": tf.constant(1, tf.int16),
        "uint8": tf.constant(1, tf.uint8),
        "float tensor": tf.constant(1.0),
        "variable": tf.Variable(2),
        "mixed widths": slice(tf.constant(1, tf.int64), 3),
        "float bound": slice(1.0, None),
        "bool": True,
        "bool bound": slice(True, None),
        "string": "a",
        "far": 2**40,
        "far step": slice(None, None, 2**40),
    }
    return {name: attempt(x.__getitem__, index) for name, index in indices.items()}


def variables_and_strings(tf):
    v = tf.Variable([[1.0, 2.0], [3.0, 4.0]])
    with tf.GradientTape() as tape:
        row = v[1]
    v.assign_add(tf.ones([2, 2]))
    words = tf.constant([["a", "b\0"]])
    return row, tape.gradient(row, v), v[:, 0], words[0, 1], words[0], words[0, 0][None]


def boolean_mask(tf):
    return tf.range(2)[tf.constant([True, False])]
