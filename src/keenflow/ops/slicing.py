"""`tensor[...]`: Python's subscripts as the inputs and masks of StridedSlice."""

import functools
import numbers
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, fastpath
from keenflow.core.convert import to_tensor
from keenflow.core.state import local
from keenflow.core.tensor import EagerTensor, Tensor, TensorLike, wrap
from keenflow.ops import cast, gathering, indices, joining, slice_ops

_INDEX_DTYPES = dtypes.INDICES | {dtypes.int16}
# A smaller variable is copied in less time than it takes to avoid that.
_LARGE_VARIABLE = 1 << 14


def getitem(tensor: Any, index: Any) -> Tensor:
    """Basic slicing: ints, slices, `None`, `...`, and scalar integer tensors for any int.

    A boolean tensor or array, alone, is a mask.
    """
    if type(tensor) is not EagerTensor:
        tensor = to_tensor(tensor)
    entries = index if type(index) is tuple else (index,)
    for entry in entries:
        if type(entry) is slice:
            start, stop, step = entry.start, entry.stop, entry.step
            if (
                (start is not None and type(start) is not int)
                or (stop is not None and type(stop) is not int)
                or (step is not None and type(step) is not int)
            ):
                return _by_op(tensor, index)
        elif type(entry) is not int and entry is not None and entry is not ...:
            return _by_op(tensor, index)
    try:
        if type(tensor) is not EagerTensor or not local.state.plain:
            pass
        elif tensor._node is not None:
            # A slice is not hashable before Python 3.12.
            key = [(e.start, e.stop, e.step) if type(e) is slice else e for e in entries]
            return _closure(tuple(key))(tensor)
        elif tensor._dtype is not dtypes.resource:
            # On such entries NumPy agrees with TensorFlow, and no tape needs the op's inputs.
            value = tensor._value[index]
            part = EagerTensor()
            part._dtype = dtype = tensor._dtype
            part._value = value if type(value) is np.ndarray else np.asarray(value, dtype._numpy)
            part._node = None
            return part
    except (IndexError, ValueError, OverflowError, errors.OpError):
        pass  # The op names the cause.
    return _by_op(tensor, index)


@functools.lru_cache(indices.KEPT)
def _closure(key: tuple[Any, ...]) -> fastpath.Unary:
    bounds, masks = encode([slice(*entry) if type(entry) is tuple else entry for entry in key])
    return fastpath.unary(slice_ops.StridedSlice, *bounds, **masks)


def copied_part(variable: Any, index: Any) -> Tensor | None:
    """A slice of a large variable, read so that the next write need not copy the rest.

    None leaves it to `getitem`.
    """
    state, storage = local.state, variable._storage
    if storage is None or not state.plain or state.watcher is not None or is_mask(index):
        return None
    if storage.current().size < _LARGE_VARIABLE:
        return None
    # An index may itself be read from the variable, so it is worked out before the lock is taken.
    bounds, masks = encode(index)
    if any(type(bound) is not EagerTensor for bound in bounds):
        return None
    with storage.lock:
        view = slice_ops.StridedSlice(wrap(storage.current(), variable._dtype), *bounds, **masks)
        return wrap(view._value.copy(), variable._dtype)


def is_mask(index: Any) -> bool:
    return isinstance(index, bool) or (
        isinstance(index, TensorLike | np.ndarray) and index.dtype in (dtypes.bool, np.bool_)
    )


def _by_op(tensor: Tensor, index: Any) -> Tensor:
    if is_mask(index):
        return gathering.boolean_mask(tensor, index)
    bounds, masks = encode(index)
    return slice_ops.StridedSlice(tensor, *bounds, **masks)


def _scalar(index: Any) -> int | Tensor:
    if isinstance(index, bool):
        raise errors.invalid(f"{index} cannot be an index or a bound [Op:StridedSlice]")
    if isinstance(index, numbers.Integral):
        return int(index)
    if isinstance(index, TensorLike | np.ndarray):
        tensor = to_tensor(index)
        if tensor._dtype in _INDEX_DTYPES and not tensor._shape:
            return int(tensor._value) if type(tensor) is EagerTensor else tensor
    raise TypeError(
        "A subscript takes only ints, slices, `...`, tf.newaxis (None) and scalar int32 or int64 "
        f"tensors, not {index!r}"
    )


def encode(index: Any) -> tuple[list[Tensor], dict[str, int]]:
    """The inputs `begin`, `end` and `strides`, and the masks."""
    entries = index if isinstance(index, list | tuple) else [index]
    masks = dict(slice_ops.StridedSlice.attrs)
    rows: list[tuple[Any, Any, Any]] = []
    for position, entry in enumerate(entries):
        bit = 1 << position
        if type(entry) is slice:
            masks["begin_mask"] |= bit if entry.start is None else 0
            masks["end_mask"] |= bit if entry.stop is None else 0
            start = 0 if entry.start is None else _scalar(entry.start)
            stop = 0 if entry.stop is None else _scalar(entry.stop)
            rows.append((start, stop, 1 if entry.step is None else _scalar(entry.step)))
        elif entry is None or entry is ...:
            masks["new_axis_mask" if entry is None else "ellipsis_mask"] |= bit
            rows.append((0, 0, 1))
        else:
            masks["shrink_axis_mask"] |= bit
            start = _scalar(entry)
            # The end of an index is not read, so a trace is spared the addition.
            rows.append((start, start + 1 if type(start) is int else 0, 1))
    wide = any(_needs_int64(bound) for row in rows for bound in row)
    dtype = dtypes.int64 if wide else dtypes.int32
    return [_vector([row[column] for row in rows], dtype) for column in range(3)], masks


def _needs_int64(bound: int | Tensor) -> bool:
    return bound._dtype is dtypes.int64 if isinstance(bound, Tensor) else abs(bound) >= 2**31


def _vector(bounds: list[Any], dtype: dtypes.DType) -> Tensor:
    if all(type(bound) is int for bound in bounds):
        return indices.cached(tuple(bounds)) if dtype is dtypes.int32 else to_tensor(bounds, dtype)
    return joining.stack([b if type(b) is int else cast.cast(b, dtype) for b in bounds])
