from functools import partial

import numpy as np

from tests.ops.probes._ways import drawn, every_way
from tests.probing import attempt


def _regular(tf, *shape):
    return drawn(tf, *shape, size=0.3) + tf.eye(shape[-2], shape[-1], dtype=tf.float64)


def tensordot(tf):
    a, b = drawn(tf, 2, 3, 2), drawn(tf, 2, 3)
    choices = [0, 1, [0, 0], [[-1, 1], [0, 1]], [[], []], np.int32([[1], [1]])]
    return [every_way(tf, lambda x, y, n=n: tf.tensordot(x, y, n), a, b) for n in choices]


def tensordot_of_unknown_rank_and_axes(tf):
    specs = [tf.TensorSpec(None, tf.float64)] * 2 + [tf.TensorSpec([2, None], tf.int32)]
    function = tf.function(lambda a, b, axes: tf.tensordot(a, b, axes), input_signature=specs)
    return function(drawn(tf, 2, 3, 4), drawn(tf, 3, 2, 2), [[1, 0], [0, -1]])


def tensordot_errors(tf):
    a = drawn(tf, 2, 3)
    return [attempt(tf.tensordot, a, a, axes) for axes in (-1, 3, 1, [[0], [0, 1]], [0], [5, 0])]


def transposes_and_vectors(tf):
    a, b = drawn(tf, 2, 2, 3, dtype="complex128"), drawn(tf, 2, dtype="complex128")
    return [
        every_way(tf, tf.linalg.adjoint, a),
        every_way(tf, tf.linalg.matrix_transpose, a),
        every_way(tf, partial(tf.linalg.matvec, adjoint_a=True), a, b),
        tf.linalg.matvec([[1, 2], [3, 4]], [1, 1]),
        attempt(tf.linalg.matrix_transpose, b),
    ]


def positive_definite(tf):
    a = _regular(tf, 2, 3, 3)
    a = tf.matmul(a, a, transpose_b=True)
    return [
        every_way(tf, tf.linalg.logdet, a),
        every_way(tf, tf.linalg.cholesky_solve, tf.linalg.cholesky(a), drawn(tf, 3, 2)),
    ]


def cholesky_is_nan_only_where_it_fails(tf):
    factors = tf.linalg.cholesky([[[1.0, 2], [2, 1]], [[4, 2], [2, 2]]])
    return factors[0, 1], factors[1]


def ranks_and_pseudo_inverses(tf):
    deficient = tf.constant([[1.0, 2, 3], [2, 4, 6]])
    return [
        every_way(tf, tf.linalg.pinv, _regular(tf, 2, 3, 2) * [1, 2]),
        tf.linalg.pinv(deficient),
        tf.linalg.pinv([[1.0, 0], [0, 0.01]], rcond=0.1),
        tf.linalg.matrix_rank(tf.stack([deficient, tf.eye(2, 3), tf.zeros([2, 3])])),
        tf.linalg.matrix_rank([[1.0, 0], [0, 0.01]], tol=0.1),
        attempt(tf.linalg.pinv, tf.eye(2, dtype=tf.int32)),
        attempt(tf.linalg.pinv, [1.0]),
    ]


def lu_helpers(tf):
    a = tf.gather(_regular(tf, 2, 3, 3), [1, 2, 0], axis=1)
    lu, p = tf.linalg.lu(a)
    return [
        every_way(tf, lambda x: tf.linalg.lu_reconstruct(x, p), lu, gradient=False),
        every_way(tf, lambda x: tf.linalg.lu_matrix_inverse(x, p), lu),
        every_way(tf, lambda x, y: tf.linalg.lu_solve(x, p, y), lu, drawn(tf, 3, 2)),
        tf.linalg.lu_solve(lu[0], p[0], drawn(tf, 2, 3, 1)),
        attempt(tf.linalg.lu_solve, lu, p[0], a),
    ]


def results_have_named_fields(tf):
    a = _regular(tf, 2, 2)
    return tf.linalg.qr(a).r, tf.linalg.lu(a).p, tf.linalg.slogdet(a).log_abs_determinant


def exponentials(tf):
    turn = np.float64([[0, -1], [1, 0]])
    return [
        every_way(tf, tf.linalg.expm, tf.constant(np.stack([turn * 0.1, turn * 12]))),
        every_way(tf, tf.linalg.expm, drawn(tf, 3, 3, dtype="complex128")),
        tf.linalg.expm(drawn(tf, 2, 2, dtype="float32")),
        tf.linalg.expm(tf.zeros([2, 0, 0])),
        tf.linalg.expm([[np.nan, 1], [1, 1]]),
    ]


def spectral_norms(tf):
    a = drawn(tf, 2, 3, 4)
    return [
        every_way(tf, partial(tf.norm, ord=2, axis=(-1, 0), keepdims=True), a),
        tf.norm(drawn(tf, 2, 3, dtype="complex128"), 2, (0, 1)),
        every_way(tf, partial(tf.linalg.normalize, ord=1, axis=1), a),
    ]


def tridiagonal_formats(tf):
    a, b = _regular(tf, 3, 3), drawn(tf, 3, 2)
    three = [tf.linalg.diag_part(a, k=k) for k in (1, 0, -1)]
    padded = [tf.concat([three[0], [0]], 0), three[1], tf.concat([[0], three[2]], 0)]
    return [
        tf.linalg.tridiagonal_solve(a, b, "matrix"),
        tf.linalg.tridiagonal_solve(three, b[:, 0], "sequence", partial_pivoting=False),
        tf.linalg.tridiagonal_solve(padded, tf.transpose(b), "sequence", transpose_rhs=True),
        tf.linalg.tridiagonal_matmul(a, b, "matrix"),
        tf.linalg.tridiagonal_matmul(padded, b, "sequence"),
        attempt(tf.linalg.tridiagonal_solve, a, b, "rows"),
    ]


def tridiagonal_eigenvalues(tf):
    alpha, beta = tf.constant([1.0, 2, 3, 4]), tf.constant([0.5, 0.25, 0.5])
    choices = [
        {},
        {"select": "i", "select_range": (1, 2)},
        {"select": "v", "select_range": (1.0, 4.0)},
    ]
    single = tf.linalg.eigh_tridiagonal(alpha[:1], beta[:0])
    return [tf.linalg.eigh_tridiagonal(alpha, beta, **options) for options in choices], single


def banded_systems(tf):
    bands, rhs = drawn(tf, 2, 4, size=0.3) + 1, drawn(tf, 4, 2)
    flags = [(True, False), (False, False), (True, True)]
    return [tf.linalg.banded_triangular_solve(bands, rhs, *pair) for pair in flags]


def inverse_of_nan(tf):
    return attempt(tf.linalg.inv, [[np.nan, 1], [1, 1]])
