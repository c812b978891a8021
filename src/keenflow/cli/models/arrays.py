"""Gives a file's values the dtype and the shape of an input, where that loses nothing."""

import base64
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.tensor import Array
from keenflow.core.tensor_spec import TensorSpec


def from_json(value: Any, spec: TensorSpec) -> Array:
    """Nested lists. Bytes that are not text are written `{"b64": ...}`."""
    cells = np.array(value, object)
    is_text = spec.dtype is dtypes.string
    for cell in cells.flat:
        if isinstance(cell, list):
            raise ValueError("its lists differ in length")
        if not (
            isinstance(cell, str) or is_bytes(cell) if is_text else isinstance(cell, int | float)
        ):
            shown = "null" if cell is None else f"{cell!r:.60}"
            raise ValueError(
                f"it has {shown} where a {'string' if is_text else 'number'} is needed"
            )
    if is_text:
        return np.array(list(map(_bytes, cells.flat)), object).reshape(cells.shape)
    return from_numbers(cells, spec)


def is_bytes(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"b64"} and isinstance(value["b64"], str)


def _bytes(cell: Any) -> bytes:
    return cell.encode() if isinstance(cell, str) else base64.b64decode(cell["b64"], validate=True)


def from_numpy(array: Array, spec: TensorSpec) -> Array:
    kind = array.dtype.kind
    if spec.dtype is dtypes.string and kind in "SU":
        return (array if kind == "S" else np.char.encode(array, "utf-8")).astype(object)
    if spec.dtype is dtypes.string or kind not in ("biufc" if spec.dtype.is_complex else "biuf"):
        raise ValueError(f"it holds {array.dtype}, and the input takes {spec.dtype.name}")
    return from_numbers(array, spec)


def from_numbers(array: Array, spec: TensorSpec) -> Array:
    """A float may be rounded. Any other change of a value is refused."""
    dtype = spec.dtype
    try:
        with np.errstate(all="ignore"):
            cast = array.astype(dtype._numpy, copy=False)
            is_inexact = dtype.is_floating or dtype.is_complex
            changed = np.isinf(cast) & (cast != array) if is_inexact else cast != array
    except (OverflowError, ValueError) as error:
        raise ValueError(f"a value does not fit {dtype.name}: {error}") from None
    if np.any(changed):
        place = np.argwhere(changed)[0].tolist()
        raise ValueError(f"the value {array[tuple(place)]} at {place} does not fit {dtype.name}")
    return cast


def fitted(array: Array, spec: TensorSpec) -> Array:
    """A lone example gets a batch axis, and a list of numbers may be a column."""
    wanted = spec.shape
    if wanted.rank is None:
        return array
    x = array
    if array.ndim + 1 == wanted.rank:
        x = array[:, None] if array.ndim == 1 and wanted[1] == 1 else array[None]
    # The first axis is left to the model, or to the batches.
    if x.ndim == wanted.rank and (not x.ndim or wanted[1:].is_compatible_with(x.shape[1:])):
        return x
    raise ValueError(f"it has the shape {array.shape}, and the input takes {wanted}")


def from_rows(rows: Array, spec: TensorSpec) -> Array:
    """Each row of a table is one example, flattened."""
    wanted, (count, width) = spec.shape, rows.shape
    if wanted.rank is None:
        return rows[:, 0] if width == 1 and spec.dtype is dtypes.string else rows
    if count == 1 and wanted.rank == 1 and wanted[0] == width:
        return rows[0]
    if wanted.rank == 0 and rows.size == 1:
        return rows.reshape(())
    example = [-1 if size is None else size for size in wanted.as_list()[1:]]
    if example.count(-1) > 1:
        raise ValueError(f"rows do not say how to fill the shape {wanted}. Use .npy or JSON")
    try:
        if wanted.rank:
            return rows.reshape(count, *example)
    except ValueError:
        pass
    raise ValueError(f"it has {count} row(s) of {width} column(s), and the input takes {wanted}")
