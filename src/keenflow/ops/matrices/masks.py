"""MatrixBandPart, and the diagonals of tensors whose two halves of axes are alike."""

import functools
import math
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Op, Operand
from keenflow.core.shapes import Shape, Size
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, indices
from keenflow.ops.matrices.band_layout import Band, diagonal_numbers
from keenflow.ops.matrices.common import declare, split

_MAIN = Band(0, 0, "LEFT_LEFT")


@functools.lru_cache(8)
def _in_band(rows: int, columns: int, lower: int, upper: int) -> Array:
    """A view of one vector, since each row of the mask is the one above it, shifted."""
    numbers = np.arange(-rows, columns)
    inside = ((lower < 0) | (numbers >= -lower)) & ((upper < 0) | (numbers <= upper))
    return np.lib.stride_tricks.sliding_window_view(inside, columns)[:0:-1]


def _band_part(x: Array, lower: Array, upper: Array) -> Array:
    rows, columns = x.shape[-2:]
    if lower.ndim or upper.ndim:
        raise ValueError("not scalars")
    if lower > rows or upper > columns:
        raise invalid(
            f"num_lower = {lower} and num_upper = {upper} must be negative, or at most the "
            f"{rows} rows and the {columns} columns"
        )
    result = indices.zeros(x.shape, x.dtype)
    np.copyto(result, x, where=_in_band(rows, columns, int(lower), int(upper)))
    return result


def _band_shape(x: Operand, lower: Operand, upper: Operand) -> Shape:
    split(x.shape)
    indices.require_scalar(lower.shape, "num_lower")
    indices.require_scalar(upper.shape, "num_upper")
    return x.shape


def _lower_band_part(m: Builder, x: Term, lower: Term, upper: Term) -> Term:
    rows, columns = x.shape[-2:]
    m.check((lower <= m.literal(rows, lower.dtype)) & (upper <= m.literal(columns, upper.dtype)))
    numbers = m.cast(diagonal_numbers(m, rows, columns), lower.dtype)
    return m.select(((lower < 0) | (numbers >= -lower)) & ((upper < 0) | (numbers <= upper)), x, 0)


MatrixBandPart: Op = Op(
    "MatrixBandPart",
    "input: T, num_lower: Tindex, num_upper: Tindex",
    "band: T",
    types={"T": dtypes.NUMBERS | {dtypes.bool}, "Tindex": dtypes.INDICES},
    kernel=_band_part,
    shape=_band_shape,
    lower=_lower_band_part,
    saves="num_lower num_upper",
    gradient=lambda forward, g, needs: [MatrixBandPart(g, *forward.inputs[1:]), None, None],
    batch=batching.mapped("input"),
)


def _doubled(x: Any) -> Shape:
    if x.shape == ():
        raise invalid("The diagonal must have rank 1 or more, but is a scalar")
    return None if x.shape is None else (*x.shape, *x.shape)


def _halved(x: Any) -> Any:
    if x.shape is None:
        return None
    half, odd = divmod(len(x.shape), 2)
    if odd or not half:
        raise invalid(
            f"The rank must be even and positive, but the shape is {shapes.show(x.shape)}"
        )
    return shapes.merge(x.shape[:half], x.shape[half:])


def _as_square(x: Any) -> tuple[Size, Size]:
    count = math.prod(_halved(x))
    return count, count


def _diag(x: Array) -> Array:
    return _MAIN.write(indices.zeros((x.size, x.size), x.dtype), x.ravel()).reshape(x.shape * 2)


Diag: Op = declare(
    "Diag",
    "diagonal: T",
    "output: T",
    types={"T": dtypes.NUMBERS},
    kernel=_diag,
    shape=_doubled,
    gradient=lambda forward, g, needs: [DiagPart(g)],
    batch=None,
)

DiagPart: Op = declare(
    "DiagPart",
    "input: T",
    "diagonal: T",
    types={"T": dtypes.NUMBERS},
    kernel=lambda x: x.reshape(_as_square(x)).diagonal().copy().reshape(_halved(x)),
    shape=_halved,
    gradient=lambda forward, g, needs: [Diag(g)],
    batch=None,
)


def band_part(input: Any, num_lower: Any, num_upper: Any, name: str | None = None) -> Tensor:
    """The matrices, zero outside so many diagonals below and above. A negative count keeps all."""
    return MatrixBandPart(input, num_lower, num_upper)


def tensor_diag(diagonal: Any, name: str | None = None) -> Tensor:
    """A tensor of twice the rank, with `diagonal[i...]` at `[i..., i...]` and zero elsewhere."""
    return Diag(diagonal)


def tensor_diag_part(input: Any, name: str | None = None) -> Tensor:
    """The elements `input[i..., i...]`."""
    return DiagPart(input)
