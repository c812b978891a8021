"""The QR and singular value decompositions, and what follows from singular values."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import cast, comparison, creation, joining, piecewise
from keenflow.ops.complex_numbers import conj, real
from keenflow.ops.flags import as_flag
from keenflow.ops.linalg import matmul
from keenflow.ops.matrices import common
from keenflow.ops.matrices.common import adjoint, as_column, as_row, declare, stacked
from keenflow.ops.matrices.diagonals import diag_part, set_diag
from keenflow.ops.matrices.solving import lower_half, triangular_solve
from keenflow.ops.measures import size_of
from keenflow.ops.reduce import reduce_max, reduce_sum
from keenflow.ops.results import named_results


def or_zeros(gradients: Sequence[Tensor | None], outputs: Sequence[Tensor]) -> list[Tensor]:
    pairs = zip(gradients, outputs, strict=True)
    return [creation.zeros_like(y) if g is None else g for g, y in pairs]


def safe_reciprocal(x: Tensor) -> Tensor:
    """1/x, but 0 at 0, so that repeated values leave a gradient finite."""
    return conj(x) / (x * conj(x) + 1e-20)


def inverse_gaps(values: Tensor) -> Tensor:
    """1 / (values[j] - values[i]) at [i, j], and zero on the diagonal."""
    gaps = as_row(values) - as_column(values)
    return set_diag(safe_reciprocal(gaps), creation.zeros_like(values))


def _excess_rows(x: Tensor) -> int | None:
    _, rows, columns = common.split(x._shape)
    return None if rows is None or columns is None else rows - columns


# QR


def _qr(x: Array, full_matrices: bool) -> list[Array]:
    wide = x.astype(np.float32) if x.dtype == np.float16 else x
    factors = np.linalg.qr(wide, "complete" if full_matrices else "reduced")
    return [factor.astype(x.dtype, copy=False) for factor in factors]


def _qr_shapes(x: Any, full_matrices: bool) -> list[Shape]:
    batch, rows, columns = common.split(x.shape)
    inner = rows if full_matrices else common.smaller(rows, columns)
    return [stacked(batch, rows, inner), stacked(batch, inner, columns)]


def _qr_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[Tensor]:
    (a,), (q, r) = forward.inputs, forward.output
    excess = _excess_rows(a)
    if forward.attrs["full_matrices"] and (excess is None or excess > 0):
        raise NotImplementedError("Qr has no gradient with full_matrices, if a matrix may be tall")
    for_q, for_r = or_zeros(upstream, (q, r))
    if excess is not None and excess >= 0:
        return [_tall_qr_gradient(q, r, for_q, for_r)]
    # The columns past the leading square are Q times those of R.
    order = size_of(q, -1)
    for_rest = for_r[..., order:]
    for_q += matmul(a[..., order:], for_rest, adjoint_b=True)
    leading = _tall_qr_gradient(q, r[..., :order], for_q, for_r[..., :order])
    return [joining.concat([leading, matmul(q, for_rest)], -1)]


def _tall_qr_gradient(q: Tensor, r: Tensor, for_q: Tensor, for_r: Tensor) -> Tensor:
    half = lower_half(matmul(r, for_r, adjoint_b=True) - matmul(for_q, q, adjoint_a=True))
    total = for_q + matmul(q, half + adjoint(half))
    return adjoint(triangular_solve(r, adjoint(total), lower=False))


Qr = declare(
    "Qr",
    "input: T",
    "q: T, r: T",
    types={"T": common.LAPACK | {dtypes.float16}},
    attrs={"full_matrices": False},
    kernel=_qr,
    shape=_qr_shapes,
    saves="input out",
    gradient=_qr_gradient,
)


# SVD


def _svd(x: Array, compute_uv: bool, full_matrices: bool) -> list[Array]:
    if not compute_uv:
        (s,) = common.where_finite(lambda x: [np.linalg.svdvals(x)], x)
        return [s.astype(x.dtype, copy=False), np.empty(0, x.dtype), np.empty(0, x.dtype)]
    u, s, vh = common.where_finite(lambda x: np.linalg.svd(x, full_matrices), x)
    return [s.astype(x.dtype, copy=False), u, common.hermitian(vh)]


def _svd_shapes(x: Any, compute_uv: bool, full_matrices: bool) -> list[Shape]:
    batch, *sizes = common.split(x.shape)
    count = common.smaller(*sizes)
    bases = [
        stacked(batch, n, n if full_matrices else count) if compute_uv else (0,) for n in sizes
    ]
    return [stacked(batch, count), *bases]


def _svd_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[Tensor | None]:
    (a,), has_bases = forward.inputs, forward.attrs["compute_uv"]
    s, u, v = forward.output if has_bases else Svd(a)
    for_s, for_u, for_v = or_zeros(upstream if has_bases else (upstream[0], None, None), (s, u, v))
    for_s = common.real_part(for_s)
    only_values = not has_bases or (upstream[1] is None and upstream[2] is None)
    excess = _excess_rows(a)
    if has_bases and forward.attrs["full_matrices"] and excess != 0:
        if not only_values and (excess is None or abs(excess) > 1):
            raise NotImplementedError(
                "Svd has a gradient with full_matrices only if the sizes differ by at most 1"
            )
        u, for_u = _without_complement(u, for_u, size_of(s, -1))
        v, for_v = _without_complement(v, for_v, size_of(s, -1))
    if only_values:
        return [matmul(u * as_row(for_s), v, adjoint_b=True)]

    along_u, along_v = matmul(u, for_u, adjoint_a=True), matmul(v, for_v, adjoint_a=True)
    turn_u, turn_v = along_u - adjoint(along_u), along_v - adjoint(along_v)
    inverse_sums = safe_reciprocal(as_row(s) + as_column(s))
    middle = ((turn_u + turn_v) * inverse_gaps(s) + (turn_u - turn_v) * inverse_sums) * 0.5
    left = matmul(u, set_diag(middle, diag_part(middle) + for_s))
    # What moves a basis out of its own span.
    inverse = as_row(safe_reciprocal(s))
    if excess is None or excess > 0:
        left += (for_u - matmul(u, along_u)) * inverse
    gradient = matmul(left, v, adjoint_b=True)
    if excess is None or excess < 0:
        gradient += matmul(u * inverse, for_v - matmul(v, along_v), adjoint_b=True)
    return [gradient]


def _without_complement(basis: Tensor, g: Tensor, count: Any) -> tuple[Tensor, Tensor]:
    """The first `count` columns and their gradient, with that of the others, which follow them."""
    leading = basis[..., :count]
    followed = matmul(basis[..., count:], matmul(g[..., count:], leading, adjoint_a=True))
    return leading, g[..., :count] - followed


Svd: Op = declare(
    "Svd",
    "input: T",
    "s: T, u: T, v: T",
    attrs={"compute_uv": True, "full_matrices": False},
    kernel=_svd,
    shape=_svd_shapes,
    saves="input out",
    gradient=_svd_gradient,
    batch=common.batch_unless_omitted("compute_uv"),
)


def qr(input: Any, full_matrices: bool = False, name: str | None = None) -> Any:
    """Q with orthonormal columns and an upper triangular R, whose product is `input`."""
    return named_results(Qr)(*Qr(input, full_matrices=as_flag(full_matrices, "full_matrices")))


def svd(
    tensor: Any, full_matrices: bool = False, compute_uv: bool = True, name: str | None = None
) -> Any:
    """`s`, descending, then `u` and `v`, with `tensor` = u diag(s) vᴴ. Or only `s`."""
    full, bases = as_flag(full_matrices, "full_matrices"), as_flag(compute_uv, "compute_uv")
    s, u, v = Svd(tensor, compute_uv=bases, full_matrices=full)
    return (real(s), u, v) if bases else real(s)


def _real_matrices(a: Any) -> tuple[Tensor, Tensor]:
    """`a`, and the relative size of the singular values that rounding alone can make."""
    x = to_tensor(a, hint=dtypes.float32)
    if not x._dtype.is_floating:
        raise TypeError(f"`a` must hold real floating-point numbers, not {x._dtype.name}")
    if x._shape is not None and len(x._shape) < 2:
        raise ValueError(f"`a` must have rank 2 or more, but has shape {x._shape}")
    longer = cast.cast(piecewise.maximum(size_of(x, -2), size_of(x, -1)), x._dtype)
    return x, longer * float(np.spacing(np.ones((), x._dtype._numpy)))


def matrix_rank(
    a: Any, tol: Any = None, validate_args: bool = False, name: str | None = None
) -> Tensor:
    """The number of each matrix's singular values that exceed `tol`."""
    x, noise = _real_matrices(a)
    s = svd(x, compute_uv=False)
    tol = noise * reduce_max(s, -1, True) if tol is None else tol
    return reduce_sum(cast.cast(s > tol, dtypes.int32), -1)


def pinv(a: Any, rcond: Any = None, validate_args: bool = False, name: str | None = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as zero."""
    x, noise = _real_matrices(a)
    s, u, v = svd(x)
    cutoff = (10 * noise if rcond is None else to_tensor(rcond, x._dtype)) * reduce_max(s, -1)
    kept = comparison.where(s > as_column(cutoff), s, np.inf)
    return matmul(v / as_row(kept), u, adjoint_b=True)
