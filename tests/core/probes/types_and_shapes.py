import pickle

import numpy as np

from tests.ops.samples import PLAIN
from tests.probing import attempt

SIZES = (None, [], [2], [None], [2, None], [None, 3], [2, 3], [0, 3])


def dtype_properties(tf):
    names = ("name", "size", "as_datatype_enum", "base_dtype", "real_dtype", "is_bool")
    names += ("is_floating", "is_integer", "is_unsigned", "is_complex", "is_numeric")
    dtypes = [tf.as_dtype(name) for name in PLAIN]
    return [
        [repr(x), str(x), x.as_numpy_dtype.__name__, *[getattr(x, name) for name in names]]
        for x in dtypes
    ]


def dtype_extremes(tf):
    return [
        attempt(lambda x: (repr(float(x.min)), repr(float(x.max))), tf.as_dtype(name))
        for name in PLAIN
    ]


def as_dtype(tf):
    python = (int, float, bool, str, bytes, object, complex, list, None, [1])
    names = ("float", "half", "double", "f4", "int", 1, 0, 999)
    numpy = (np.float32, np.longlong, np.str_, np.dtype(">f4"), np.dtype("U3"), np.longdouble)
    return [attempt(tf.as_dtype, x) for x in (*python, *names, *numpy, np.ones(1))]


def dtype_equality(tf):
    others = (None, "float32", 1, np.float32, float, "x", [1], tf.float64, tf.DType(1))
    compatible = [tf.float32.is_compatible_with(x) for x in ("float32", tf.int32)]
    return [(tf.float32 == x, tf.float32 != x) for x in others], compatible


def shape_construction(tf):
    good = (3, range(2), np.array([1]), [np.int64(2)], tf.constant([1, 2]), [tf.constant(1)])
    return [attempt(tf.TensorShape, x) for x in (*good, [-1], [1.0], ["a"], "a", [[1]], 1.5)]


def shape_properties(tf):
    def describe(x):
        plain = [repr(x), str(x), x.rank, x.ndims, bool(x), x.num_elements(), x.is_fully_defined()]
        return plain, repr(x.dims), [attempt(f, x) for f in (len, list, type(x).as_list)]

    return [describe(tf.TensorShape(sizes)) for sizes in SIZES]


def shape_indexing(tf):
    keys = (0, -1, 2, slice(1, None), slice(2), slice(1, 3), slice(-1), slice(None, None, -1))
    shapes = [tf.TensorShape(sizes) for sizes in (None, [], [2, None])]
    return [[attempt(x.__getitem__, key) for key in keys] for x in shapes]


def shape_ranks(tf):
    names = ("with_rank", "with_rank_at_least", "with_rank_at_most", "assert_has_rank")
    shapes = [tf.TensorShape(sizes) for sizes in (None, [], [2], [2, None])]
    return [[attempt(getattr(x, name), 1) for name in names] for x in shapes]


def pairs_of_shapes(tf):
    names = ("__eq__", "__ne__", "__add__", "is_compatible_with", "is_subtype_of", "merge_with")
    names += ("most_specific_compatible_shape", "assert_same_rank")
    shapes = [tf.TensorShape(sizes) for sizes in SIZES]
    return [[attempt(getattr(a, name), b) for name in names] for a in shapes for b in shapes]


def shapes_beside_python_values(tf):
    x = tf.TensorShape([1, None])
    equal = [x == other for other in ([1, None], (1, None), [1, 2], None, "a", 1.5)]
    joined = [4] + x, x + (4,)  # noqa: RUF005
    return equal, joined, hash(x) == hash((1, None)), np.ones(x[:1]), x.dims[0].value


def spec_construction(tf):
    arguments = (([1, None],), (None, "int32", "a"), ((), tf.bool), (3,), ([1], None), ([-1],))
    made = [attempt(tf.TensorSpec, *given) for given in arguments]
    made += [attempt(tf.TensorSpec.from_tensor, x, "b") for x in (tf.constant([1]), [1])]
    made += [tf.TensorSpec.from_spec(made[1])]
    return [x if isinstance(x, Exception) else (repr(x), x.shape, x.dtype, x.name) for x in made]


def pairs_of_specs(tf):
    specs = [tf.TensorSpec(sizes) for sizes in (None, [None], [1], [2])]
    specs += [tf.TensorSpec([1], tf.int32), tf.TensorSpec([1], name="a")]
    return [
        [
            a == b,
            a.is_compatible_with(b),
            a.is_subtype_of(b),
            repr(a.most_specific_common_supertype([b])),
        ]
        for a in specs
        for b in specs
    ]


def specs_beside_values(tf):
    spec = tf.TensorSpec([None])
    values = (tf.constant([1.0]), tf.constant([1]), tf.constant(1.0), np.ones(1, "f4"), [1.0])
    return [spec.is_compatible_with(x) for x in values], len({spec, tf.TensorSpec([None])})


def pickling(tf):
    values = (tf.bfloat16, tf.TensorShape([1, None]), tf.TensorSpec(None, tf.int32, "a"))
    return [pickle.loads(pickle.dumps(x)) == x for x in values]
