"""Eigenvalues and eigenvectors, and the matrix square root and logarithm."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import REQUIRED
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import cast, creation, joining
from keenflow.ops.complex_numbers import conj, real
from keenflow.ops.linalg import matmul
from keenflow.ops.matrices import common
from keenflow.ops.matrices.common import adjoint, as_row, declare, stacked
from keenflow.ops.matrices.diagonals import diag, diag_part, set_diag
from keenflow.ops.matrices.orthogonal import inverse_gaps, or_zeros
from keenflow.ops.matrices.solving import lower_half, solve
from keenflow.ops.measures import size_of


def _shapes(x: Any, compute_v: bool, **attrs: Any) -> list[Shape]:
    batch, order = common.square(x.shape)
    return [stacked(batch, order), stacked(batch, order, order) if compute_v else (0,)]


def _require_finite(x: Array) -> None:
    if not np.isfinite(x).all():
        raise invalid("The eigendecomposition was not successful: the input is not finite")


def _eigh(x: Array, compute_v: bool) -> list[Array]:
    _require_finite(np.tril(x))
    values, vectors = np.linalg.eigh(x) if compute_v else (np.linalg.eigvalsh(x), np.empty(0))
    return [values.astype(x.dtype, copy=False), vectors.astype(x.dtype, copy=False)]


def _eigh_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[Tensor]:
    has_vectors = forward.attrs["compute_v"]
    e, v = forward.output if has_vectors else SelfAdjointEigV2(forward.inputs[0])
    (for_e,) = or_zeros(upstream[:1], [e])
    left = v * as_row(for_e)
    if has_vectors and upstream[1] is not None:
        left += matmul(v, inverse_gaps(e) * matmul(v, upstream[1], adjoint_a=True))
    whole = matmul(left, v, adjoint_b=True)
    # The op reads only the lower triangle.
    return [lower_half(whole + adjoint(whole))]


SelfAdjointEigV2: Op = declare(
    "SelfAdjointEigV2",
    "input: T",
    "e: T, v: T",
    attrs={"compute_v": True},
    kernel=_eigh,
    shape=_shapes,
    saves="input out",
    gradient=_eigh_gradient,
    batch=common.batch_unless_omitted("compute_v"),
)


def _eig(x: Array, compute_v: bool, Tout: DType) -> list[Array]:
    _require_finite(x)
    values, vectors = np.linalg.eig(x) if compute_v else (np.linalg.eigvals(x), np.empty(0))
    order = np.abs(values).argsort(kind="stable")
    if compute_v:
        vectors = np.take_along_axis(vectors, order[..., None, :], -1)
    return [y.astype(Tout._numpy) for y in (np.take_along_axis(values, order, -1), vectors)]


def _eig_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[Tensor]:
    (a,), has_vectors = forward.inputs, forward.attrs["compute_v"]
    e, v = forward.output if has_vectors else Eig(a, Tout=forward.attrs["Tout"])
    (for_e,) = or_zeros(upstream[:1], [e])
    if has_vectors and upstream[1] is not None:
        along = matmul(v, upstream[1], adjoint_a=True)
        # The vectors keep their unit length.
        along -= matmul(v, v * as_row(common.real_part(diag_part(along))), adjoint_a=True)
        middle = set_diag(conj(inverse_gaps(e)) * along, for_e)
    else:
        middle = diag(for_e)
    gradient = solve(v, matmul(middle, v, adjoint_b=True), adjoint=True)
    return [cast.cast(gradient if a._dtype.is_complex else real(gradient), a._dtype)]


Eig: Op = declare(
    "Eig",
    "input: T",
    "e: Tout, v: Tout",
    types={"T": common.LAPACK, "Tout": dtypes.COMPLEX},
    attrs={"compute_v": True, "Tout": REQUIRED},
    kernel=_eig,
    shape=_shapes,
    saves="input out",
    gradient=_eig_gradient,
    batch=common.batch_unless_omitted("compute_v"),
)


def _matrix_function(name: str, x: Array) -> Array:
    """SciPy's function of that name, with NaN where a real matrix has no real result."""
    if not x.size:
        return x
    import scipy.linalg

    wide = x.astype(np.promote_types(x.dtype, np.float64), copy=False)
    (result,) = common.where_finite(lambda x: [getattr(scipy.linalg, name)(x)], wide)
    if result.dtype.kind == "c" and x.dtype.kind != "c":
        result = np.where(result.imag.any((-2, -1), keepdims=True), np.nan, result.real)
    return result.astype(x.dtype, copy=False)


def _sqrtm_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    """A function of [[A, E], [0, A]] has its derivative along E in the upper right corner."""
    flipped, order = adjoint(forward.inputs[0]), size_of(g, -1)
    rows = [flipped, g], [creation.zeros_like(g), flipped]
    block = joining.concat([joining.concat(row, -1) for row in rows], -2)
    return [sqrtm(block)[..., :order, order:]]


MatrixSquareRoot = declare(
    "MatrixSquareRoot",
    "input: T",
    "output: T",
    kernel=lambda x: _matrix_function("sqrtm", x),
    shape=common.square_shape,
    saves="input",
    gradient=_sqrtm_gradient,
)

MatrixLogarithm = declare(
    "MatrixLogarithm",
    "input: T",
    "output: T",
    types={"T": dtypes.COMPLEX},
    kernel=lambda x: _matrix_function("logm", x),
    shape=common.square_shape,
)


def eigh(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Ascending eigenvalues, and eigenvectors as columns. Only the lower triangle is read."""
    values, vectors = SelfAdjointEigV2(tensor)
    return values, vectors


def eigvalsh(tensor: Any, name: str | None = None) -> Tensor:
    """The eigenvalues of `eigh`."""
    return SelfAdjointEigV2(tensor, compute_v=False)[0]


def _general(tensor: Any, compute_v: bool) -> Sequence[Tensor]:
    x = to_tensor(tensor)
    wide = x._dtype in (dtypes.float64, dtypes.complex128)
    return Eig(x, compute_v=compute_v, Tout=dtypes.complex128 if wide else dtypes.complex64)


def eig(tensor: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
    """Complex eigenvalues by ascending magnitude, and eigenvectors of unit length as columns."""
    values, vectors = _general(tensor, True)
    return values, vectors


def eigvals(tensor: Any, name: str | None = None) -> Tensor:
    """The eigenvalues of `eig`."""
    return _general(tensor, False)[0]


def sqrtm(input: Any, name: str | None = None) -> Tensor:
    """The principal square root of each matrix. It is NaN if a real one has no real root."""
    return MatrixSquareRoot(input)


def logm(input: Any, name: str | None = None) -> Tensor:
    """The principal logarithm of each complex matrix."""
    return MatrixLogarithm(input)
