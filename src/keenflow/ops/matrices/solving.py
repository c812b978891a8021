"""Linear systems: general, triangular, positive definite and least squares."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, cast, indices
from keenflow.ops.flags import as_flag
from keenflow.ops.linalg import matmul
from keenflow.ops.matrices import common
from keenflow.ops.matrices.common import declare, hermitian, same, split, square, stacked
from keenflow.ops.matrices.diagonals import diag, diag_part, set_diag
from keenflow.ops.matrices.masks import band_part
from keenflow.ops.measures import size_of

_ROWS_AGREE = "The matrix and the right-hand side must have as many rows"
# Up to this order, substitution in NumPy is as quick as a call of BLAS through SciPy.
_SMALL = 4


def lower_half(x: Tensor) -> Tensor:
    """The lower triangle, with half of the diagonal."""
    return band_part(set_diag(x, diag_part(x) * 0.5), -1, 0)


# Cholesky


def _cholesky(x: Array) -> Array:
    try:
        return np.linalg.cholesky(x)
    except np.linalg.LinAlgError:
        if x.ndim == 2:
            return np.tril(np.full_like(x, np.nan))
        return np.stack([_cholesky(part) for part in x])


def _cholesky_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    factor = forward.output
    middle = lower_half(matmul(factor, g, adjoint_a=True))
    symmetric = (middle + common.adjoint(middle)) * 0.5
    left = triangular_solve(factor, symmetric, adjoint=True)
    return [triangular_solve(factor, common.adjoint(left), adjoint=True)]


Cholesky = declare(
    "Cholesky",
    "input: T",
    "output: T",
    kernel=_cholesky,
    shape=common.square_shape,
    saves="out",
    gradient=_cholesky_gradient,
)


# General and triangular systems


def _solve(matrix: Array, rhs: Array, adjoint: bool) -> Array:
    try:
        return np.linalg.solve(hermitian(matrix) if adjoint else matrix, rhs)
    except np.linalg.LinAlgError:
        raise invalid("Input matrix is not invertible.") from None


def _solution_shape(matrix: Any, rhs: Any, adjoint: bool, lower: bool | None = None) -> Shape:
    """Only the triangular op, which has `lower`, broadcasts."""
    batch, order = square(matrix.shape)
    other, rows, columns = split(rhs.shape, "The right-hand side")
    batch = (shapes.merge if lower is None else shapes.broadcast)(batch, other)
    return stacked(batch, same(order, rows, _ROWS_AGREE), columns)


def _matrix_gradient(forward: Forward, for_rhs: Tensor) -> Tensor:
    a, b = (forward.output, for_rhs) if forward.attrs["adjoint"] else (for_rhs, forward.output)
    return -matmul(a, b, adjoint_b=True)


def _solve_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    for_rhs = solve(forward.inputs[0], g, not forward.attrs["adjoint"])
    return [_matrix_gradient(forward, for_rhs) if needs[0] else None, for_rhs]


MatrixSolve = declare(
    "MatrixSolve",
    "matrix: T, rhs: T",
    "output: T",
    attrs={"adjoint": False},
    kernel=_solve,
    shape=_solution_shape,
    saves="matrix out",
    gradient=_solve_gradient,
)


def _triangular_solve(matrix: Array, rhs: Array, lower: bool, adjoint: bool) -> Array:
    if adjoint:
        matrix, lower = hermitian(matrix), not lower
    batch, order = np.broadcast_shapes(matrix.shape[:-2], rhs.shape[:-2]), matrix.shape[-1]
    x = indices.filled((*batch, *rhs.shape[-2:]), rhs)
    if not x.size:
        return x
    # Python loops over the rows or over the batch, whichever is shorter.
    if order <= max(math.prod(batch), _SMALL):
        for row in range(order) if lower else reversed(range(order)):
            done, this = slice(row) if lower else slice(row + 1, None), slice(row, row + 1)
            x[..., this, :] -= matrix[..., this, done] @ x[..., done, :]
            x[..., this, :] /= matrix[..., this, this]
        return x
    from scipy.linalg import get_blas_funcs

    trsm = get_blas_funcs("trsm", (x,))
    matrix = np.broadcast_to(matrix, (*batch, order, order))
    for at in np.ndindex(batch):
        # BLAS reads by columns, so the transposed system needs no copies.
        x[at] = trsm(1, matrix[at].T, x[at].T, side=1, lower=not lower, overwrite_b=True).T
    return x


def _triangular_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    lower = forward.attrs["lower"]
    for_rhs = triangular_solve(forward.inputs[0], g, lower, not forward.attrs["adjoint"])
    for_matrix = None
    if needs[0]:
        for_matrix = band_part(_matrix_gradient(forward, for_rhs), *((-1, 0) if lower else (0, -1)))
    return [common.summed_to_input(x, forward, i) for i, x in enumerate((for_matrix, for_rhs))]


MatrixTriangularSolve = declare(
    "MatrixTriangularSolve",
    "matrix: T, rhs: T",
    "output: T",
    attrs={"lower": True, "adjoint": False},
    kernel=_triangular_solve,
    shape=_solution_shape,
    saves="matrix out",
    gradient=_triangular_gradient,
    batch=batching.broadcast(2, 2),
)


def _inverse(x: Array, adjoint: bool) -> Array:
    x = x.astype(np.float32) if x.dtype == np.float16 else x
    return _solve(x, np.eye(x.shape[-1], dtype=x.dtype), adjoint)


def _inverse_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    y, flipped = forward.output, forward.attrs["adjoint"]
    right = matmul(g, y, adjoint_a=flipped, adjoint_b=not flipped)
    return [-matmul(y, right, adjoint_a=not flipped)]


MatrixInverse = declare(
    "MatrixInverse",
    "input: T",
    "output: T",
    types={"T": common.LAPACK | {dtypes.float16}},
    attrs={"adjoint": False},
    kernel=lambda x, adjoint: _inverse(x, adjoint).astype(x.dtype, copy=False),
    shape=common.square_shape,
    saves="out",
    gradient=_inverse_gradient,
)


# Least squares


def _least_squares(matrix: Array, rhs: Array, regularizer: Array, fast: bool) -> Array:
    rows, columns = matrix.shape[-2:]
    if not fast:
        cutoff = np.finfo(matrix.dtype).eps * min(rows, columns)
        return common.where_finite(lambda x: [np.linalg.pinv(x, cutoff)], matrix)[0] @ rhs
    flipped, tall = hermitian(matrix), rows >= columns
    gram = flipped @ matrix if tall else matrix @ flipped
    factor = _cholesky(gram + float(regularizer) * np.eye(min(rows, columns), dtype=gram.dtype))
    halfway = _triangular_solve(factor, flipped @ rhs if tall else rhs, True, False)
    solution = _triangular_solve(factor, halfway, True, True)
    return solution if tall else flipped @ solution


def _least_squares_shape(matrix: Any, rhs: Any, regularizer: Any, fast: bool) -> Shape:
    batch, rows, unknowns = split(matrix.shape)
    other, equations, columns = split(rhs.shape, "The right-hand side")
    same(rows, equations, _ROWS_AGREE)
    indices.require_scalar(regularizer.shape, "l2_regularizer")
    return stacked(shapes.broadcast(batch, other), unknowns, columns)


def _least_squares_gradient(
    forward: Forward, g: Tensor, needs: Sequence[bool]
) -> list[Tensor | None]:
    (a, b, regularizer), x = forward.inputs, forward.output
    if not forward.attrs["fast"]:
        raise ValueError("lstsq has a gradient only with fast=True")
    for_b = MatrixSolveLs(common.adjoint(a), g, regularizer)
    for_a = -matmul(for_b, x, adjoint_b=True)
    tall = size_of(a, -2) >= size_of(a, -1)
    # Where a trace cannot tell which Gram matrix is regular, the other is shifted and counts 0.
    weight = cast.cast(tall, a._dtype)
    shift = cast.cast(regularizer, a._dtype)
    if tall is not False:
        z = _shifted_solve(matmul(a, a, adjoint_a=True), shift + (1 - weight), g)
        for_a += weight * matmul(b - matmul(a, x), z, adjoint_b=True)
    if tall is not True:
        w = _shifted_solve(matmul(a, a, adjoint_b=True), shift + weight, b)
        for_a += (1 - weight) * matmul(w, g - matmul(a, for_b, adjoint_a=True), adjoint_b=True)
    return [*(common.summed_to_input(y, forward, i) for i, y in enumerate((for_a, for_b))), None]


def _shifted_solve(gram: Tensor, shift: Tensor, rhs: Tensor) -> Tensor:
    return cholesky_solve(cholesky(set_diag(gram, diag_part(gram) + shift)), rhs)


def _batch_least_squares(batch: batching.Batch) -> Any:
    regularizer = batch.shared(2)
    return batch.run(*batching.aligned(batch, (2, 2, 0))[:2], regularizer)


MatrixSolveLs: Op = declare(
    "MatrixSolveLs",
    "matrix: T, rhs: T, l2_regularizer: float64",
    "output: T",
    attrs={"fast": True},
    kernel=_least_squares,
    shape=_least_squares_shape,
    saves="matrix rhs l2_regularizer out",
    gradient=_least_squares_gradient,
    batch=_batch_least_squares,
)


def cholesky(input: Any, name: str | None = None) -> Tensor:
    """The lower triangular L with L Lᴴ = `input`. It is NaN unless that is positive definite."""
    return Cholesky(input)


def cholesky_solve(chol: Any, rhs: Any, name: str | None = None) -> Tensor:
    """Solves A x = `rhs`, given the Cholesky factor of A."""
    return triangular_solve(chol, triangular_solve(chol, rhs), adjoint=True)


def solve(matrix: Any, rhs: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """Solves `matrix` x = `rhs`. The batch shapes must be equal."""
    return MatrixSolve(matrix, rhs, adjoint=as_flag(adjoint, "adjoint"))


def triangular_solve(
    matrix: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """Solves `matrix` x = `rhs`, reading one triangle of `matrix`. The batch shapes broadcast."""
    lower = lower is None or as_flag(lower, "lower")
    return MatrixTriangularSolve(matrix, rhs, lower=lower, adjoint=as_flag(adjoint, "adjoint"))


def banded_triangular_solve(
    bands: Any, rhs: Any, lower: bool = True, adjoint: bool = False, name: str | None = None
) -> Tensor:
    """`triangular_solve` for a matrix given by its diagonals, packed with `align="LEFT_RIGHT"`."""
    bands = to_tensor(bands)
    count = None if bands._shape is None else split(bands._shape)[1]
    if count is None:
        raise NotImplementedError("banded_triangular_solve must know the number of bands to trace")
    k = (1 - count, 0) if lower else (0, count - 1)
    matrix = diag(bands[..., 0, :] if count == 1 else bands, k=k, align="LEFT_RIGHT")
    return triangular_solve(matrix, rhs, lower, adjoint)


def inv(input: Any, adjoint: bool = False, name: str | None = None) -> Tensor:
    """The inverse of each matrix, or of its adjoint."""
    return MatrixInverse(input, adjoint=as_flag(adjoint, "adjoint"))


def lstsq(
    matrix: Any, rhs: Any, l2_regularizer: Any = 0.0, fast: bool = True, name: str | None = None
) -> Tensor:
    """The least-squares solution of least norm.

    `fast` solves the normal equations, and needs full rank or a regularizer. Without it any rank
    will do, and the regularizer is not used, as in TensorFlow.
    """
    regularizer = cast.cast(to_tensor(l2_regularizer, hint=dtypes.float64), dtypes.float64)
    return MatrixSolveLs(matrix, rhs, regularizer, fast=bool(fast))
