"""Makes, reads and replaces the diagonals of matrices, in the three versions of each op."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, Size
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, creation, indices
from keenflow.ops.matrices.band_layout import Band
from keenflow.ops.matrices.common import split, stacked
from keenflow.ops.reduce import reduce_sum

_DEFAULT_ALIGNMENT = "RIGHT_LEFT"
# The first two versions have no such attribute.
_OLD = "LEFT_LEFT"
_MAIN = Band(0, 0, _OLD)


def _versions(
    name: str, data: str, options: str, output: str, shape: Callable[..., Shape], **rules: Any
) -> Op:
    """Declares the op without `options`, with them, and with `align` too. Gives the last."""
    names = " ".join(entry.partition(":")[0] for entry in data.split(", "))
    rules.update(
        types={"T": dtypes.NUMBERS | {dtypes.bool}}, shape=shape, batch=batching.mapped(names)
    )
    Op(name, data, output, **rules)
    Op(f"{name}V2", f"{data}, {options}", output, **rules)
    return Op(
        f"{name}V3", f"{data}, {options}", output, attrs={"align": _DEFAULT_ALIGNMENT}, **rules
    )


def _band(k: Array | None, align: str) -> Band:
    if k is not None and k.ndim > 1:
        raise invalid(f"`k` must be a scalar or a vector, but has shape {shapes.show(k.shape)}")
    return _MAIN if k is None else Band.of(k.ravel().tolist(), align)


def _known_band(k: Operand | None, align: str) -> Band | None:
    if k is None:
        return _MAIN
    return None if k.value is None or None in k.value.ravel().tolist() else _band(k.value, align)


def _lowered_band(m: Builder, k: Term | None, align: str) -> Band:
    return _MAIN if k is None else Band.of(m.ints(k), align)


def _options(forward: Forward, position: int) -> dict[str, Any]:
    """The band of the op that ran, as arguments of the public functions."""
    k = forward.inputs[position] if position < len(forward.inputs) else 0
    return {"k": k, "align": forward.attrs.get("align", _OLD)}


def _padding(value: Array | None, like: Array) -> Array:
    if value is None:
        return indices.zeros((), like.dtype)
    indices.require_scalar(value.shape, "padding_value")
    return value


# MatrixDiag


def _matrices_shape(packed: tuple[Size, ...], band: Band, rows: Size, columns: Size) -> Any:
    """A size of -1 is to be inferred, and one of None is unknown."""
    depth = 1 if band.width == 1 else 2
    if len(packed) < depth or (depth == 2 and packed[-2] not in (None, band.width)):
        raise invalid(f"The shape {shapes.show(packed)} does not hold {band.width} diagonals")
    if packed[-1] is None or rows is None or columns is None:
        return (*packed[:-depth], *[None if size == -1 else size for size in (rows, columns)])
    least_rows, least_columns = packed[-1] - min(band.high, 0), packed[-1] + max(band.low, 0)
    if rows == -1 and columns == -1:
        rows = columns = max(least_rows, least_columns)
    rows, columns = least_rows if rows == -1 else rows, least_columns if columns == -1 else columns
    if min(rows - least_rows, columns - least_columns) != 0:
        raise invalid(
            f"The longest diagonal, of {packed[-1]}, does not just fit {rows} by {columns}"
        )
    return (*packed[:-depth], rows, columns)


def _diag_shape(packed: Operand, *options: Operand, align: str = _OLD) -> Shape:
    band = _known_band(options[0] if options else None, align)
    sizes = [-1, -1]
    if options:
        for name, x in zip(("num_rows", "num_cols", "padding_value"), options[1:], strict=True):
            indices.require_scalar(x.shape, name)
        sizes = [indices.single(x, "A size") for x in options[1:3]]
    if band is None or packed.shape is None:
        return None
    shape: Shape = _matrices_shape(packed.shape, band, *sizes)
    return shape


def _diag(packed: Array, *options: Array, align: str = _OLD) -> Array:
    k, rows, columns, padding = options or (None, -1, -1, None)
    band = _band(k, align)
    shape = _matrices_shape(packed.shape, band, int(rows), int(columns))
    return band.write(indices.filled(shape, _padding(padding, packed)), packed)


def _lower_diag(m: Builder, packed: Term, *options: Term, align: str = _OLD) -> Term:
    band = _lowered_band(m, options[0] if options else None, align)
    sizes = [m.ints(x)[0] for x in options[1:3]] or [-1, -1]
    padding = options[3] if options else m.literal(0, packed.dtype)
    blank = m.broadcast(padding, _matrices_shape(packed.shape, band, *sizes))
    return band.lower_write(m, blank, packed)


def _diag_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    return [diag_part(g, **_options(forward, 1)), *[None] * (len(needs) - 1)]


MatrixDiagV3 = _versions(
    "MatrixDiag",
    "diagonal: T",
    "k: int32, num_rows: int32, num_cols: int32, padding_value: T",
    "output: T",
    _diag_shape,
    kernel=_diag,
    lower=_lower_diag,
    saves="k",
    gradient=_diag_gradient,
)


# MatrixDiagPart


def _part_shape(x: Operand, k: Any = None, padding: Any = None, align: str = _OLD) -> Shape:
    batch, rows, columns = split(x.shape)
    band = _known_band(k, align)
    if padding is not None:
        indices.require_scalar(padding.shape, "padding_value")
    return None if band is None else stacked(batch, *band.packed_shape(rows, columns))


def _lower_part(m: Builder, x: Term, k: Any = None, padding: Any = None, align: str = _OLD) -> Term:
    padding = m.literal(0, x.dtype) if padding is None else padding
    return _lowered_band(m, k, align).lower_read(m, x, padding)


def _part_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    x = forward.inputs[0]
    sizes = x if type(x) is tuple else batching.sizes_of(x)
    matrices = diag(g, num_rows=sizes[-2], num_cols=sizes[-1], **_options(forward, 1))
    return [matrices, *[None] * (len(needs) - 1)]


MatrixDiagPartV3 = _versions(
    "MatrixDiagPart",
    "input: T",
    "k: int32, padding_value: T",
    "diagonal: T",
    _part_shape,
    kernel=lambda x, k=None, padding=None, align=_OLD: _band(k, align).read(
        x, _padding(padding, x)
    ),
    lower=_lower_part,
    saves="k",
    gradient=_part_gradient,
)


# MatrixSetDiag


def _replaced_shape(shape: Shape, packed: Shape, band: Band | None) -> Shape:
    batch, rows, columns = split(shape)
    if band is None or packed is None:
        return shape
    last = band.packed_shape(rows, columns)
    if len(packed) < len(last) or not shapes.compatible(stacked(batch, *last), packed):
        raise invalid(
            f"The diagonals {band.low} to {band.high} of {shapes.show(shape)} cannot have the "
            f"shape {shapes.show(packed)}"
        )
    return shapes.merge(shape, (*packed[: -len(last)], None, None))


def _set_diag(x: Array, packed: Array, k: Array | None = None, align: str = _OLD) -> Array:
    band = _band(k, align)
    _replaced_shape(x.shape, packed.shape, band)
    return band.write(np.array(x), packed)


def _set_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    options = _options(forward, 2)
    on_band = diag_part(g, **options)
    elsewhere = set_diag(g, creation.zeros_like(on_band), **options) if needs[0] else None
    return [elsewhere, on_band, None][: len(needs)]


MatrixSetDiagV3 = _versions(
    "MatrixSetDiag",
    "input: T, diagonal: T",
    "k: int32",
    "output: T",
    lambda x, packed, k=None, align=_OLD: _replaced_shape(
        x.shape, packed.shape, _known_band(k, align)
    ),
    kernel=_set_diag,
    lower=lambda m, x, packed, k=None, align=_OLD: _lowered_band(m, k, align).lower_write(
        m, x, packed
    ),
    saves="k",
    gradient=_set_gradient,
)


def _as_padding(value: Any, x: Tensor) -> Tensor:
    plain = x._dtype is dtypes.bool and type(value) is int
    return to_tensor(bool(value) if plain else value, x._dtype)


def diag(
    diagonal: Any,
    name: str = "diag",
    k: Any = 0,
    num_rows: Any = -1,
    num_cols: Any = -1,
    padding_value: Any = 0,
    align: str = _DEFAULT_ALIGNMENT,
) -> Tensor:
    """Matrices with `diagonal` on the diagonals `k`, and `padding_value` elsewhere."""
    x = to_tensor(diagonal)
    return MatrixDiagV3(x, k, num_rows, num_cols, _as_padding(padding_value, x), align=align)


def diag_part(
    input: Any,
    name: str = "diag_part",
    k: Any = 0,
    padding_value: Any = 0,
    align: str = _DEFAULT_ALIGNMENT,
) -> Tensor:
    """The diagonal `k` of each matrix, or those from `k[1]` down to `k[0]`, padded alike."""
    x = to_tensor(input)
    return MatrixDiagPartV3(x, k, _as_padding(padding_value, x), align=align)


def set_diag(
    input: Any, diagonal: Any, name: str = "set_diag", k: Any = 0, align: str = _DEFAULT_ALIGNMENT
) -> Tensor:
    """The matrices, with `diagonal` in place of their diagonals `k`."""
    return MatrixSetDiagV3(input, diagonal, k, align=align)


def trace(x: Any, name: str | None = None) -> Tensor:
    """The sum of each matrix's main diagonal."""
    return reduce_sum(diag_part(x), -1)
