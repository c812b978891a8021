"""The LU factorisation, what is solved with it, and determinants."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import (
    batching,
    cast,
    comparison,
    creation,
    gathering,
    measures,
    piecewise,
    ranges,
)
from keenflow.ops.arithmetic import divide_no_nan
from keenflow.ops.complex_numbers import conj, real
from keenflow.ops.cumulative import cumprod
from keenflow.ops.grids import eye
from keenflow.ops.linalg import matmul
from keenflow.ops.matrices import common
from keenflow.ops.matrices.common import declare, square, stacked
from keenflow.ops.matrices.diagonals import diag_part, set_diag
from keenflow.ops.matrices.masks import band_part
from keenflow.ops.matrices.orthogonal import svd
from keenflow.ops.matrices.solving import inv, triangular_solve
from keenflow.ops.measures import size_of
from keenflow.ops.reduce import reduce_max, reduce_sum
from keenflow.ops.results import named_results

# Up to this order, a call of LAPACK for each matrix costs more than the arithmetic.
_SMALL = 8


def _lu(x: Array, output_idx_type: DType) -> list[Array]:
    if not x.size:
        return [x, np.empty(x.shape[:-1], output_idx_type._numpy)]
    both, rows = _eliminate(x) if x.shape[-1] <= _SMALL else _factorise(x)
    if not both.diagonal(0, -2, -1).all():
        raise invalid("Input is not invertible.")
    return [both, rows.astype(output_idx_type._numpy)]


def _factorise(x: Array) -> tuple[Array, Array]:
    import scipy.linalg

    places, lower, upper = scipy.linalg.lu(x, check_finite=False, p_indices=True)
    return np.tril(lower, -1) + upper, places.argsort()


def _eliminate(x: Array) -> tuple[Array, Array]:
    """Gaussian elimination of the whole batch at once, where SciPy would loop over it."""
    order = x.shape[-1]
    both = x.reshape(-1, order, order).copy()
    each, rows = np.arange(len(both)), np.tile(np.arange(order), (len(both), 1))
    for k in range(order - 1):
        pivots = k + np.abs(both[:, k:, k]).argmax(1)
        for array in (both, rows):
            array[each, k], array[each, pivots] = array[each, pivots], array[each, k]
        both[:, k + 1 :, k] /= both[:, k, k, None]
        both[:, k + 1 :, k + 1 :] -= both[:, k + 1 :, k, None] * both[:, None, k, k + 1 :]
    return both.reshape(x.shape), rows.reshape(x.shape[:-1])


def _lu_shapes(x: Any, output_idx_type: DType) -> list[Shape]:
    batch, order = square(x.shape)
    return [stacked(batch, order, order), stacked(batch, order)]


Lu = declare(
    "Lu",
    "input: T",
    "lu: T, p: output_idx_type",
    types={"T": common.LAPACK, "output_idx_type": dtypes.INDICES},
    attrs={"output_idx_type": dtypes.int32},
    kernel=_lu,
    shape=_lu_shapes,
)


def _per_matrix(x: Tensor) -> Tensor:
    return x[..., None, None]


def _inverse_or(
    by_svd: Callable[[Tensor], Tensor], is_singular: Tensor, x: Tensor, factor: Tensor | None = None
) -> Tensor:
    """The inverse's adjoint times `factor` for each regular matrix, and `by_svd` for the others.

    The inverse is cheaper, and its derivative is right at repeated singular values too.
    """

    def by_inverse(x: Tensor, factor: Tensor | None) -> Tensor:
        # Not the adjoint's inverse: only the determinant's own pivots are known not to be zero.
        inverse = common.adjoint(inv(x))
        return inverse if factor is None else inverse * _per_matrix(factor)

    known = is_singular._known
    if known is not None and not known.any():
        return by_inverse(x, factor)
    # Each formula sees the identity, which is quick and harmless, in place of the other's matrices.
    chosen, identity = _per_matrix(is_singular), eye(size_of(x, -1), dtype=x._dtype)
    factor = None if factor is None else comparison.where(is_singular, 1, factor)
    regular = by_inverse(comparison.where(chosen, identity, x), factor)
    return comparison.where(chosen, by_svd(comparison.where(chosen, x, identity)), regular)


def _cofactors(x: Tensor) -> Tensor:
    """Conjugated, as a gradient is. Each singular value gives way to the product of the others."""
    s, u, v = svd(x)
    others = cumprod(s, -1, exclusive=True) * cumprod(s, -1, exclusive=True, reverse=True)
    phase = _per_matrix(conj(det(u)) * det(v))
    return phase * matmul(u * common.as_row(cast.cast(others, x._dtype)), v, adjoint_b=True)


def _adjoint_pseudo_inverse(x: Tensor) -> Tensor:
    s, u, v = svd(x)
    noise = cast.cast(size_of(x, -1), s._dtype) * float(np.finfo(s._dtype._numpy).eps)
    kept = comparison.where(s <= noise * reduce_max(s, -1, True), 0, s)
    return matmul(divide_no_nan(u, common.as_row(cast.cast(kept, x._dtype))), v, adjoint_b=True)


def _det_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    size = piecewise.abs(forward.output)
    # A determinant can underflow or overflow while its cofactors do not.
    is_lost = (size < float(np.finfo(size._dtype._numpy).tiny)) | comparison.equal(size, np.inf)
    cofactors = _inverse_or(_cofactors, is_lost, forward.inputs[0], conj(forward.output))
    return [_per_matrix(g) * cofactors]


MatrixDeterminant: Op = declare(
    "MatrixDeterminant",
    "input: T",
    "output: T",
    kernel=np.linalg.det,
    shape=lambda x: square(x.shape)[0],
    saves="input out",
    gradient=_det_gradient,
)


def _slogdet(x: Array) -> list[Array]:
    sign, size = np.linalg.slogdet(x)
    return [np.where(np.isnan(size), np.nan, sign).astype(x.dtype), np.asarray(size, x.dtype)]


def _slogdet_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> Sequence[Any]:
    (for_sign, for_size), (sign, size) = upstream, forward.output
    g = None if for_size is None else common.real_part(for_size)
    if for_sign is not None and for_sign._dtype.is_complex:
        turned = for_sign * conj(sign)
        phase = turned - common.real_part(turned)
        g = phase if g is None else g + phase
    if g is None:
        return [None]
    is_singular = comparison.equal(real(size), -np.inf)
    return [_per_matrix(g) * _inverse_or(_adjoint_pseudo_inverse, is_singular, forward.inputs[0])]


LogMatrixDeterminant = declare(
    "LogMatrixDeterminant",
    "input: T",
    "sign: T, log_abs_determinant: T",
    kernel=_slogdet,
    shape=lambda x: [square(x.shape)[0]] * 2,
    saves="input out",
    gradient=_slogdet_gradient,
)


def det(input: Any, name: str | None = None) -> Tensor:
    """The determinant of each matrix."""
    return MatrixDeterminant(input)


def slogdet(input: Any, name: str | None = None) -> Any:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return named_results(LogMatrixDeterminant)(*LogMatrixDeterminant(input))


def logdet(matrix: Any, name: str | None = None) -> Tensor:
    """The logarithm of the magnitude of each determinant, in the dtype of `matrix`."""
    size: Tensor = LogMatrixDeterminant(matrix)[1]
    return size


def lu(input: Any, output_idx_type: Any = dtypes.int32, name: str | None = None) -> Any:
    """L and U in one matrix, without L's diagonal of ones, and the rows `p` whose product it is."""
    return named_results(Lu)(*Lu(input, output_idx_type=dtypes.as_dtype(output_idx_type)))


def _unpacked(lower_upper: Any, perm: Any) -> tuple[Tensor, Tensor, Tensor]:
    """L, U and the permutation. Their shapes are always checked, whatever `validate_args` is."""
    both, perm = to_tensor(lower_upper, hint=dtypes.float32), to_tensor(perm, hint=dtypes.int32)
    shape = both._shape
    if shape is not None:
        if len(shape) < 2 or (None not in shape[-2:] and shape[-2] != shape[-1]):
            raise ValueError(f"`lower_upper` must hold square matrices, but has shape {shape}")
        if perm._shape is not None and len(perm._shape) != len(shape) - 1:
            raise ValueError("The rank of `perm` must be one less than that of `lower_upper`")
    lower = set_diag(band_part(both, -1, 0), creation.ones_like(diag_part(both)))
    return lower, band_part(both, 0, -1), perm


def _rows(x: Tensor, order: Tensor) -> Tensor:
    """The rows of each matrix in the given order. The batch shapes broadcast."""
    positions = ranges.range(measures.size(x[..., :1]))
    positions = batching.reshaped(positions, batching.sizes_of(x)[:-1])
    chosen = positions[..., :1] + cast.cast(order, dtypes.int32)
    return gathering.gather(
        batching.reshaped(x, [measures.size(positions), size_of(x, -1)]), chosen
    )


def lu_solve(
    lower_upper: Any, perm: Any, rhs: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """Solves A x = `rhs`, given `lu(A)`."""
    lower, upper, perm = _unpacked(lower_upper, perm)
    rhs = to_tensor(rhs, hint=lower._dtype)
    if rhs._shape is not None and len(rhs._shape) < 2:
        raise ValueError(f"`rhs` must have rank 2 or more, but has shape {rhs._shape}")
    return triangular_solve(upper, triangular_solve(lower, _rows(rhs, perm)), lower=False)


def lu_matrix_inverse(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The inverse of A, given `lu(A)`."""
    both = to_tensor(lower_upper, hint=dtypes.float32)
    return lu_solve(both, perm, eye(size_of(both, -1), dtype=both._dtype))


def lu_reconstruct(
    lower_upper: Any, perm: Any, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """A, given `lu(A)`."""
    lower, upper, perm = _unpacked(lower_upper, perm)
    places = ranges.range(size_of(perm, -1))
    hits = comparison.equal(common.as_row(cast.cast(perm, dtypes.int32)), places[:, None])
    return _rows(matmul(lower, upper), reduce_sum(comparison.where(hits, places, 0), -1))
