"""Products with tridiagonal matrices, their systems and their eigenvalues."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import errors, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import assertions, creation, gathering, joining, movement
from keenflow.ops.complex_numbers import conj, real
from keenflow.ops.matrices import common, eigen
from keenflow.ops.matrices.common import as_column, as_row, declare, same, split, stacked
from keenflow.ops.matrices.diagonals import diag, diag_part, set_diag
from keenflow.ops.reduce import reduce_sum

_ONE_PER_ROW = "The diagonals must have an element for each row of the right-hand side"


def _next_rows(x: Tensor) -> Tensor:
    return joining.concat([x[..., 1:, :], creation.zeros_like(x[..., :1, :])], -2)


def _previous_rows(x: Tensor) -> Tensor:
    return joining.concat([creation.zeros_like(x[..., :1, :]), x[..., :-1, :]], -2)


def _adjoint(above: Tensor, main: Tensor, below: Tensor) -> list[Tensor]:
    """The diagonals of the adjoint."""
    shifted = _next_rows(as_column(below))[..., 0], main, _previous_rows(as_column(above))[..., 0]
    return [conj(x) for x in shifted]


def _diagonal_gradients(g: Tensor, x: Tensor) -> list[Tensor]:
    """For the three diagonals, given the gradient `g` of their product with `x`."""
    x = conj(x)
    return [reduce_sum(g * rows, -1) for rows in (_next_rows(x), x, _previous_rows(x))]


def _product(above: Array, main: Array, below: Array, rhs: Array) -> Array:
    result = main.mT * rhs
    result[..., :-1, :] += above.mT[..., :-1, :] * rhs[..., 1:, :]
    result[..., 1:, :] += below.mT[..., 1:, :] * rhs[..., :-1, :]
    return result


def _system_shape(diagonals: Shape, count: int, rhs: Shape) -> Shape:
    batch, given, length = split(diagonals, "The diagonals")
    other, rows, columns = split(rhs, "The right-hand side")
    same(given, count, f"The diagonals must come {count} to a matrix")
    return stacked(shapes.merge(batch, other), same(length, rows, _ONE_PER_ROW), columns)


def _product_shape(*operands: Any) -> Shape:
    shape: Shape = operands[3].shape
    for diagonal in operands[:3]:
        shape = _system_shape(diagonal.shape, 1, shape)
    return shape


def _product_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    *diagonals, rhs = forward.inputs
    flipped = _adjoint(*[x[..., 0, :] for x in diagonals])
    return [*map(as_row, _diagonal_gradients(g, rhs)), TridiagonalMatMul(*map(as_row, flipped), g)]


TridiagonalMatMul: Op = declare(
    "TridiagonalMatMul",
    "superdiag: T, maindiag: T, subdiag: T, rhs: T",
    "output: T",
    kernel=_product,
    shape=_product_shape,
    saves="superdiag maindiag subdiag rhs",
    gradient=_product_gradient,
)


def _solve(diagonals: Array, rhs: Array, partial_pivoting: bool, perturb_singular: bool) -> Array:
    if perturb_singular:
        raise errors.UnimplementedError(None, None, "perturb_singular is not built")
    if not rhs.size:
        return rhs
    from scipy.linalg import get_lapack_funcs

    # The systems are solved as one, whose blocks are not coupled.
    above, main, below = np.moveaxis(diagonals, -2, 0).copy()
    above[..., -1] = below[..., 0] = 0
    if main.size == 1:
        solution, failed = rhs / main.item(), not main.item()
    else:
        gtsv = get_lapack_funcs("gtsv", (rhs,))
        sides = rhs.reshape(main.size, -1)
        *_, solution, failed = gtsv(below.ravel()[1:], main.ravel(), above.ravel()[:-1], sides)
    if rhs.ndim > 2 and (failed or not np.isfinite(solution).all()):
        # One system must not spoil its neighbours.
        return np.stack([_solve(*pair, True, False) for pair in zip(diagonals, rhs, strict=True)])
    return np.full_like(rhs, np.nan) if failed else solution.reshape(rhs.shape)


def _solve_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    flipped = joining.stack(_adjoint(*_three(forward.inputs[0])), -2)
    for_rhs = TridiagonalSolve(flipped, g, **forward.attrs)
    return [-joining.stack(_diagonal_gradients(for_rhs, forward.output), -2), for_rhs]


TridiagonalSolve: Op = declare(
    "TridiagonalSolve",
    "diagonals: T, rhs: T",
    "output: T",
    attrs={"partial_pivoting": True, "perturb_singular": False},
    kernel=_solve,
    shape=lambda diagonals, rhs, **attrs: _system_shape(diagonals.shape, 3, rhs.shape),
    saves="diagonals out",
    gradient=_solve_gradient,
)


def _three(compact: Tensor) -> list[Tensor]:
    return [compact[..., row, :] for row in range(3)]


def _compact(diagonals: Any, layout: str) -> Tensor:
    """The diagonals above, on and below the main one, as the rows of each matrix."""
    if layout == "compact":
        return to_tensor(diagonals)
    if layout == "matrix":
        x = to_tensor(diagonals)
        _, rows, columns = split(x._shape)
        if not shapes.compatible((rows,), (columns,)):
            raise ValueError(f"`diagonals` must be square matrices, but has shape {x._shape}")
        if rows == 1:
            return joining.concat([creation.zeros_like(x), x, creation.zeros_like(x)], -2)
        return diag_part(x, k=(-1, 1), align="LEFT_RIGHT")
    if layout != "sequence":
        raise ValueError(f"`diagonals_format` must be compact, matrix or sequence, not {layout!r}")
    if not isinstance(diagonals, list | tuple) or len(diagonals) != 3:
        raise ValueError("In the format 'sequence', `diagonals` must be three tensors")
    above, main, below = map(to_tensor, diagonals)
    length, zero = split(as_row(main)._shape)[2], creation.zeros_like(main[..., :1])
    if length is not None and above._shape and above._shape[-1] == length - 1:
        above = joining.concat([above, zero], -1)
    if length is not None and below._shape and below._shape[-1] == length - 1:
        below = joining.concat([zero, below], -1)
    return joining.stack([above, main, below], -2)


def tridiagonal_matmul(
    diagonals: Any, rhs: Any, diagonals_format: str = "compact", name: str | None = None
) -> Tensor:
    """The product of tridiagonal matrices and `rhs`."""
    return TridiagonalMatMul(*map(as_row, _three(_compact(diagonals, diagonals_format))), rhs)


def tridiagonal_solve(
    diagonals: Any,
    rhs: Any,
    diagonals_format: str = "compact",
    transpose_rhs: bool = False,
    conjugate_rhs: bool = False,
    name: str | None = None,
    partial_pivoting: bool = True,
    perturb_singular: bool = False,
) -> Tensor:
    """Solves tridiagonal systems, for vectors or matrices `rhs`. A singular one gives NaN."""
    compact = _compact(diagonals, diagonals_format)
    rhs = to_tensor(rhs, hint=compact._dtype)
    rhs = conj(rhs) if conjugate_rhs else rhs
    vectors = compact._shape and rhs._shape and len(rhs._shape) == len(compact._shape) - 1
    rhs = as_column(rhs) if vectors else common.matrix_transpose(rhs) if transpose_rhs else rhs
    try:
        _system_shape(compact._shape, 3, rhs._shape)
    except errors.InvalidArgumentError as error:
        raise ValueError(error.message) from None
    solution: Tensor = TridiagonalSolve(
        compact, rhs, partial_pivoting=partial_pivoting, perturb_singular=perturb_singular
    )
    return movement.squeeze(solution, -1) if vectors else solution


def eigh_tridiagonal(
    alpha: Any,
    beta: Any,
    eigvals_only: bool = True,
    select: str = "a",
    select_range: Any = None,
    tol: Any = None,
    name: str | None = None,
) -> Any:
    """The eigenvalues of the Hermitian matrix with `alpha` on its diagonal and `beta` above it.

    `select` keeps all ("a"), a closed range of indices ("i") or a range (low, high] of values
    ("v"). The results have full precision, which meets any `tol`.
    """
    if select not in ("a", "i", "v"):
        raise ValueError(f"`select` must be 'a', 'i' or 'v', not {select!r}")
    if select != "a":
        if select_range is None:
            raise ValueError(f"`select_range` is required when `select` is {select!r}")
        low, high = select_range[0], select_range[1]
        rises = to_tensor(low <= high if select == "i" else low < high)
        assertions.require(rises, "`select_range` must not be empty.", None, None)
    main = to_tensor(alpha)
    matrix = diag(main)
    if main._shape != (1,):
        matrix = set_diag(matrix, conj(to_tensor(beta, main._dtype)), k=-1)
    values, *vectors = [eigen.eigvalsh(matrix)] if eigvals_only else eigen.eigh(matrix)
    results = [real(values), *vectors]
    if select == "i":
        results = [x[..., low : high + 1] for x in results]
    elif select == "v":
        chosen = (results[0] > low) & (results[0] <= high)
        results = [gathering.boolean_mask(x, chosen, axis) for axis, x in enumerate(results)]
    return results[0] if eigvals_only else tuple(results)
