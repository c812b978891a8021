"""The ops on sparse tensors."""

import numpy as np

from tests.ops.samples import Bad, Record, Sample, rand, raw

PLACES, SIZES = np.int64([[0, 1], [0, 3], [2, 0], [2, 3]]), np.int64([4, 4])
X = PLACES, rand(4), SIZES
Y = np.int64([[0, 0], [0, 3], [3, 1]]), rand(3), SIZES
SHUFFLED = PLACES[[2, 0, 3, 1]], rand(4), SIZES
CUBE = np.int64([[0, 0, 1], [0, 1, 0], [0, 1, 2], [1, 1, 2]]), rand(4), np.int64([2, 2, 3])
EMPTY = np.zeros((0, 2), np.int64), rand(0), SIZES
OUTSIDE = np.int64([[0, 1], [4, 0]]), rand(2), SIZES
MOVED = ("float32", "int32", "string")
NUMBERS = ("float32", "int32", "complex128")


def parts(x):
    return [x.indices, x.values, x.dense_shape] if hasattr(x, "dense_shape") else x


def one(function):
    """`function` takes a sparse tensor in place of the first three inputs."""
    return lambda tf, i, v, s, *rest: parts(function(tf, tf.SparseTensor(i, v, s), *rest))


def two(function):
    return one(lambda tf, x, i, v, s: function(tf, x, tf.SparseTensor(i, v, s)))


def each(function, *tensors, **options):
    return [Sample(one(function), *x, **options) for x in tensors]


def with_dense(name, function, dtypes):
    return Record(
        name,
        Sample(function, *X, rand(4, 4, low=1), dtypes=dtypes),
        [Sample(function, *CUBE, rand(*shape, low=1)) for shape in [(), (3,), (2, 1)]],
        Bad(function, *X, rand(3), traced=False),
    )


def reduction(name, function, is_sparse, dtypes, order=0):
    def along(axis, keepdims=False):
        return lambda tf, x: getattr(tf.sparse, function)(x, axis, keepdims, is_sparse)

    return Record(
        name,
        each(along(1), X, EMPTY, dtypes=dtypes, order=order),
        [each(along(*way), CUBE, order=order) for way in [([0, -1], True), (None,), (0,)]],
        Bad(one(along(2)), *X, traced=False),
    )


def extreme(name, function):
    call = two(lambda tf, x, y: getattr(tf.sparse, function)(x, y))
    return Record(
        name,
        Sample(call, *X, *Y, dtypes=("float32", "int32"), order=0),
        Bad(call, *X, *Y[:2], np.int64([4, 5]), traced=False),
    )


def product(adjoint_a, adjoint_b):
    return one(lambda tf, x, b: tf.sparse.sparse_dense_matmul(x, b, adjoint_a, adjoint_b))


def set_samples(adapt, *inputs):
    functions = [
        lambda tf, a, b: parts(tf.sets.intersection(a, b)),
        lambda tf, a, b: parts(tf.sets.union(a, b)),
        lambda tf, a, b: parts(tf.sets.difference(a, b)),
        lambda tf, a, b: parts(tf.sets.difference(a, b, False)),
    ]
    return [Sample(adapt(f), *inputs, dtypes=("int32", "string")) for f in functions]


def to_dense(tf, i, v, s, default):
    return raw(
        tf,
        "SparseToDense",
        sparse_indices=i,
        output_shape=s,
        sparse_values=v,
        default_value=default,
    )


def plus(tf, i, v, s, dense):
    return raw(tf, "SparseDenseCwiseAdd", sp_indices=i, sp_values=v, sp_shape=s, dense=dense)


def add_gradient(tf, g, a, b, total):
    return raw(
        tf, "SparseAddGrad", backprop_val_grad=g, a_indices=a, b_indices=b, sum_indices=total
    )


def fill(tf, x, default):
    filled, was_empty = tf.sparse.fill_empty_rows(x, default)
    return [*parts(filled), was_empty]


def few(*shape):
    return rand(*shape, low=0, high=4)


RECORDS = [
    Record(
        "SparseToDense",
        Sample(to_dense, *X, rand(), dtypes=MOVED),
        Sample(to_dense, *EMPTY, rand()),
        Sample(to_dense, np.int32([1, 3]), 2, np.int32([5]), 7, dtypes="int32"),
        each(lambda tf, x: tf.sparse.to_dense(x, validate_indices=False), SHUFFLED),
        [Bad(to_dense, *x, 0) for x in (SHUFFLED, OUTSIDE, (PLACES[[0, 0]], rand(2), SIZES))],
    ),
    Record(
        "SparseReorder",
        each(lambda tf, x: tf.sparse.reorder(x), SHUFFLED, EMPTY, dtypes=MOVED),
        each(lambda tf, x: tf.sparse.transpose(x, [2, 0, 1]), CUBE),
    ),
    Record(
        "SparseReshape",
        each(lambda tf, x: tf.sparse.reshape(x, [2, -1, 2]), X, CUBE, EMPTY),
        Bad(
            lambda tf, i, s: raw(
                tf, "SparseReshape", input_indices=i, input_shape=s, new_shape=[5]
            ),
            PLACES,
            SIZES,
        ),
    ),
    Record(
        "SparseConcat",
        Sample(two(lambda tf, x, y: tf.sparse.concat(-1, [x, y, x])), *X, *Y, dtypes=MOVED),
        Sample(two(lambda tf, x, y: tf.sparse.concat(0, [x, y], True)), *X, *Y[:2], SIZES + 1),
        Bad(two(lambda tf, x, y: tf.sparse.concat(0, [x, y])), *X, *Y[:2], SIZES + 1),
    ),
    Record(
        "SparseSlice",
        each(lambda tf, x: tf.sparse.slice(x, [0, 1], [2, 9]), X, EMPTY, dtypes=MOVED),
        each(lambda tf, x: tf.sparse.slice(x, [5, 0], [2, 2]), X, order=0),
    ),
    Record(
        "SparseSplit",
        each(lambda tf, x: [*map(parts, tf.sparse.split(x, 3, -1))], X, CUBE, order=0),
        Bad(one(lambda tf, x: tf.sparse.split(x, 5, 0)[0]), *X),
    ),
    Record(
        "SparseFillEmptyRows",
        Sample(one(fill), *X, rand(), dtypes=MOVED),
        [Sample(one(fill), *x, rand()) for x in (SHUFFLED, EMPTY, CUBE)],
        Bad(one(fill), *OUTSIDE, 0),
    ),
    Record(
        "SparseAdd",
        Sample(two(lambda tf, x, y: tf.sparse.add(x, y)), *X, *Y, dtypes=NUMBERS, order=1),
        Sample(two(lambda tf, x, y: tf.sparse.add(x, y, 9)), *X, *Y, order=1),
        Bad(two(lambda tf, x, y: tf.sparse.add(x, y)), *X, *Y[:2], SIZES + 1),
    ),
    Record("SparseAddGrad", Sample(add_gradient, rand(2), PLACES, Y[0], PLACES[1:3], order=0)),
    Record(
        "SparseTensorDenseAdd",
        Sample(one(lambda tf, x, y: tf.sparse.add(y, x)), *X, rand(4, 4), dtypes=NUMBERS),
        Bad(one(lambda tf, x, y: tf.sparse.add(x, y)), *OUTSIDE, rand(4, 4)),
    ),
    extreme("SparseSparseMaximum", "maximum"),
    extreme("SparseSparseMinimum", "minimum"),
    with_dense("SparseDenseCwiseMul", one(lambda tf, x, y: x * y), ("float32", "int32")),
    with_dense("SparseDenseCwiseDiv", one(lambda tf, x, y: x / y), ("float32", "int32")),
    Record("SparseDenseCwiseAdd", Sample(plus, *X, rand(4), order=0)),
    Record(
        "SparseTensorDenseMatMul",
        [
            Sample(product(a, b), *X[:2], SIZES + 1, rand(5, 5), dtypes=("float32", "complex128"))
            for a in (False, True)
            for b in (False, True)
        ],
        Sample(product(False, False), *SHUFFLED, rand(4, 1), dtypes=("float16", "int32")),
        Sample(product(False, False), *EMPTY, rand(4, 2)),
        Sample(one(lambda tf, x, a: tf.sparse.sparse_dense_matmul(a, x)), *X, rand(2, 4)),
        Bad(product(False, False), *OUTSIDE, rand(4, 2)),
        Bad(product(False, False), *X, rand(3, 2), traced=False),
    ),
    reduction("SparseReduceSum", "reduce_sum", False, NUMBERS, order=2),
    reduction("SparseReduceSumSparse", "reduce_sum", True, "float32"),
    reduction("SparseReduceMax", "reduce_max", False, ("float32", "int32")),
    reduction("SparseReduceMaxSparse", "reduce_max", True, "float32"),
    Record("SparseSoftmax", each(lambda tf, x: tf.sparse.softmax(x), X, CUBE, order=1)),
    Record(
        "DenseCountSparseOutput",
        Sample(lambda tf, x: parts(tf.sparse.bincount(x, minlength=7)), few(2, 5), dtypes="int32"),
        Sample(
            lambda tf, x, w: parts(tf.sparse.bincount(x, w, -1, maxlength=3)),
            np.int64([[1, 1, 5], [0, 2, 2]]),
            rand(2, 3),
            order=0,
        ),
        Bad(lambda tf, x: parts(tf.sparse.bincount(x)), np.int32([1, -1])),
    ),
    Record(
        "SparseCountSparseOutput",
        Sample(
            one(lambda tf, x: tf.sparse.bincount(x, axis=-1, binary_output=True)),
            PLACES,
            np.int64([3, 3, 2, 0]),
            SIZES,
        ),
    ),
    Record(
        "DenseToDenseSetOperation",
        set_samples(lambda f: f, few(2, 2, 3), few(2, 2, 4)),
        Bad(
            lambda tf, a, b: tf.sets.union(a, b), few(2, 3), few(3, 3), dtypes="int32", traced=False
        ),
    ),
    Record("DenseToSparseSetOperation", set_samples(one, PLACES, few(4), SIZES, few(4, 2))),
    Record(
        "SparseToSparseSetOperation", set_samples(two, PLACES, few(4), SIZES, Y[0], few(3), SIZES)
    ),
    Record(
        "SetSize",
        Sample(one(lambda tf, x: tf.sets.size(x)), PLACES, np.int32([1, 1, 2, 3]), SIZES),
        Bad(one(lambda tf, x: tf.sets.size(x)), *SHUFFLED, dtypes="int32"),
    ),
]
