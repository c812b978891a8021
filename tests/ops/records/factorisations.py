"""Matrices are kept well conditioned, and factors are reduced to what has no arbitrary phase."""

import numpy as np

from tests.ops.samples import Bad, Differs, Record, Sample, rand, raw

WIDE = ("float64", "complex128")
SINGULAR = [[1, 2], [2, 4]]


def small(*shape):
    return rand(*shape, low=-0.2, high=0.2)


def spread(tf, x):
    """`x` plus 1, 2, 3 ... on its diagonal."""
    main = tf.linalg.diag_part(x)
    return tf.linalg.set_diag(x, main + tf.cast(tf.range(tf.shape(main)[-1]) + 1, x.dtype))


def positive(tf, x):
    return spread(tf, x + tf.linalg.adjoint(x))


def call(name, *arguments, prepare=spread, **options):
    return lambda tf, x, *rest: getattr(tf.linalg, name)(
        prepare(tf, x), *rest, *arguments, **options
    )


def bad(name, *inputs):
    return Bad(lambda tf, *xs: getattr(tf.linalg, name)(*xs), *inputs)


def usual(function, *shapes, order=2, wide=WIDE):
    """Gradients in double precision, values in single, and no matrices or empty ones."""
    inputs = [small(*shape) for shape in shapes]
    return [
        Sample(function, *inputs, dtypes=wide, order=order),
        Sample(
            function, *[small(*s[1:]) for s in shapes], dtypes=("float32", "complex64"), order=0
        ),
        Sample(function, *[small(0, *shape[1:]) for shape in shapes], order=0),
        Sample(function, *[small(2, 0, 0) for _ in shapes], order=0),
    ]


def without_phase(tf, left, right):
    """The outer product of each column of `left` with that of `right`."""
    return left[..., :, None, :] * tf.math.conj(right)[..., None, :, :]


def svd(tf, x):
    s, u, v = tf.linalg.svd(spread(tf, x))
    return s, without_phase(tf, u, v)


def full_svd(shape):
    def function(tf, x):
        s, u, v = tf.linalg.svd(spread(tf, tf.reshape(x, shape)), full_matrices=True)
        return s, without_phase(tf, u, u), without_phase(tf, v, v)

    return Sample(function, small(*shape), dtypes="float64")


def eigen(name):
    def function(tf, x):
        values, vectors = getattr(tf.linalg, name)(spread(tf, x))
        return values, without_phase(tf, vectors, vectors)

    return function


def tridiagonal(tf, x, y):
    return tf.linalg.tridiagonal_solve(x + tf.constant([[0], [2], [0]], x.dtype), y)


def two_by_two(tf, x):
    x = spread(tf, x)
    return x[..., 0, 0] * x[..., 1, 1] - x[..., 0, 1] * x[..., 1, 0]


def polar(tf, x):
    det = two_by_two(tf, x)
    size = tf.sqrt(det * tf.math.conj(det))
    return det / size, tf.math.log(size)


def svd_by_eigh(tf, x):
    a = spread(tf, x)
    squares, v = (y[..., :-3:-1] for y in tf.linalg.eigh(tf.matmul(a, a, adjoint_a=True)))
    s = tf.sqrt(squares)
    return tf.math.real(s), without_phase(tf, tf.matmul(a, v) / s[..., None, :], v)


def root_of_two_by_two(tf, x):
    a, root = spread(tf, x), tf.sqrt(two_by_two(tf, x))
    shifted = tf.linalg.set_diag(a, tf.linalg.diag_part(a) + root)
    return shifted / tf.sqrt(tf.linalg.trace(a) + 2 * root)


def tridiagonal_as_dense(tf, x, y):
    x = tf.linalg.diag(x + tf.constant([[0], [2], [0]], x.dtype), k=(-1, 1), align="LEFT_RIGHT")
    return tf.linalg.solve(x, y)


def on_complex(function, instead, *shapes):
    reason = "TensorFlow's first or second gradient for complex numbers is not the derivative."
    inputs = [small(*shape) for shape in shapes]
    return Sample(function, *inputs, dtypes="complex128", differs=Differs(reason, instead=instead))


RECORDS = [
    Record(
        "Cholesky",
        usual(call("cholesky", prepare=positive), (2, 3, 3)),
        Sample(call("cholesky", prepare=positive), small(6, 6), dtypes="float64", order=1),
        bad("cholesky", rand(2, 3)),
        bad("cholesky", rand(2)),
    ),
    Record(
        "MatrixSolve",
        usual(call("solve"), (2, 3, 3), (2, 3, 2)),
        Sample(call("solve", adjoint=True), small(2, 2), rand(2, 1), dtypes="complex128"),
        bad("solve", SINGULAR, rand(2, 1)),
        bad("solve", rand(2, 2), rand(3, 1)),
        bad("solve", rand(3, 2, 2), rand(2, 2)),
    ),
    Record(
        "MatrixTriangularSolve",
        usual(call("triangular_solve"), (2, 3, 3), (2, 3, 2)),
        Sample(
            call("triangular_solve", False, True), small(2, 1, 2, 2), rand(2, 2, 1), dtypes=WIDE
        ),
        Sample(call("triangular_solve", adjoint=True), small(5, 5), rand(2, 5, 1), dtypes=WIDE[1]),
        Sample(
            lambda tf, x, y: tf.linalg.triangular_solve(x, y), [[0, 0], [1, 1]], SINGULAR, order=0
        ),
        bad("triangular_solve", rand(2, 2), rand(3, 1)),
    ),
    Record(
        "MatrixInverse",
        usual(call("inv"), (2, 3, 3)),
        Sample(call("inv", adjoint=True), small(2, 2), dtypes="complex128"),
        bad("inv", SINGULAR),
        bad("inv", rand(2, 3)),
    ),
    Record(
        "MatrixSolveLs",
        Sample(call("lstsq"), small(2, 3, 2), small(2, 3, 1), dtypes=WIDE),
        Sample(call("lstsq"), small(2, 3), small(2, 2), dtypes=WIDE),
        Sample(call("lstsq", 0.5), small(3, 2), small(3, 2), dtypes="float64"),
        Sample(lambda tf, x, y: tf.linalg.lstsq(x, y, fast=False), SINGULAR, rand(2, 1), order=0),
        Bad(lambda tf, x, y: tf.linalg.lstsq(x, y, fast=False), rand(3, 2), rand(2, 1)),
    ),
    Record(
        "MatrixDeterminant",
        usual(call("det"), (2, 3, 3), order=0),
        Sample(call("det"), small(2, 3, 3), dtypes="float64"),
        on_complex(call("det"), two_by_two, (2, 2)),
        bad("det", rand(2, 3)),
    ),
    Record(
        "LogMatrixDeterminant",
        usual(call("slogdet"), (2, 3, 3), order=0),
        Sample(lambda tf, x: tf.linalg.slogdet(-spread(tf, x)), small(2, 3, 3), dtypes="float64"),
        on_complex(call("slogdet"), polar, (2, 2)),
        Sample(lambda tf, x: tf.linalg.slogdet(x), SINGULAR, order=0),
    ),
    Record(
        "Lu",
        usual(call("lu"), (2, 3, 3), order=0),
        Sample(lambda tf, x: tf.linalg.lu(x, tf.int64), rand(2, 4, 4), dtypes="float64", order=0),
        Sample(lambda tf, x: tf.linalg.lu(x), rand(2, 9, 9), dtypes="float64", order=0),
        Sample(call("lu"), small(2, 1, 1), order=0),
        bad("lu", SINGULAR),
    ),
    Record(
        "Qr",
        usual(call("qr"), (2, 3, 2)),
        Sample(call("qr"), small(2, 3), dtypes=WIDE),
        Sample(call("qr", True), small(3, 2), order=0),
        Sample(call("qr", True), small(2, 0), order=0),
        bad("qr", rand(2)),
    ),
    Record(
        "Svd",
        usual(svd, (2, 3, 2), wide="float64"),
        Sample(svd, small(2, 3), dtypes="float64"),
        on_complex(svd, svd_by_eigh, (3, 2)),
        on_complex(svd, svd_by_eigh, (2, 3)),
        Sample(call("svd", compute_uv=False), small(2, 2, 3), dtypes=WIDE),
        full_svd((3, 2)),
        full_svd((2, 3)),
        Sample(call("svd", True), small(2, 0), order=0),
        Sample(svd, [[[np.nan, 1], [1, 1]], [[1, 0], [0, 1]]], order=0),
        bad("svd", rand(2)),
    ),
    Record(
        "SelfAdjointEigV2",
        usual(eigen("eigh"), (2, 3, 3)),
        Sample(call("eigvalsh"), small(2, 3, 3), dtypes=WIDE),
        bad("eigh", [[np.nan, 1], [1, 1]]),
        bad("eigh", rand(2, 3)),
    ),
    Record(
        "Eig",
        usual(eigen("eig"), (2, 3, 3), order=0),
        Sample(eigen("eig"), small(2, 2), dtypes=WIDE),
        Sample(lambda tf, x: tf.linalg.eigvals(-spread(tf, x)), small(3, 3), dtypes="complex128"),
        bad("eig", [[np.nan, 1], [1, 1]]),
    ),
    Record(
        "MatrixSquareRoot",
        usual(call("sqrtm"), (2, 3, 3), wide="float64"),
        on_complex(call("sqrtm"), root_of_two_by_two, (2, 2)),
        Sample(lambda tf, x: tf.linalg.sqrtm(x), [[-1, 0], [0, 1]], order=0),
        bad("sqrtm", rand(2, 3)),
    ),
    Record(
        "MatrixLogarithm",
        Sample(call("logm"), small(2, 3, 3), dtypes=("complex128", "complex64"), order=0),
    ),
    Record(
        "TridiagonalMatMul",
        Sample(
            lambda tf, x, y: tf.linalg.tridiagonal_matmul(x, y),
            rand(2, 3, 4),
            rand(2, 4, 2),
            dtypes=WIDE,
        ),
        Bad(
            lambda tf, x, y: raw(
                tf, "TridiagonalMatMul", superdiag=x, maindiag=x, subdiag=x, rhs=y
            ),
            rand(1, 3),
            rand(2, 2),
        ),
    ),
    Record(
        "TridiagonalSolve",
        Sample(tridiagonal, small(2, 3, 4), rand(2, 4, 2), dtypes="float64"),
        on_complex(tridiagonal, tridiagonal_as_dense, (3, 4), (4, 2)),
        Sample(tridiagonal, small(3, 1), rand(1, 2), order=0),
        Sample(
            lambda tf, x, y: tf.linalg.tridiagonal_solve(x, y),
            [[[0, 0], [0, 0], [0, 0]], [[1, 0], [0, 1], [0, 1]]],
            rand(2, 2, 1),
            order=0,
        ),
        bad("tridiagonal_solve", rand(2, 3), rand(3, 1)),
    ),
]
