"""The functions of `tf.ragged`."""

from collections.abc import Callable
from itertools import chain
from typing import Any

from keenflow.core import dtypes, nest
from keenflow.core.convert import to_tensor
from keenflow.ops import creation
from keenflow.ops.cast import cast
from keenflow.ops.movement import reshape
from keenflow.ops.ragged.broadcasting import check_same_rows
from keenflow.ops.ragged.ops import RaggedRange, splits_of
from keenflow.ops.ragged.tensor import RaggedTensor, assembled

_DEEPEST = 64
_WIDENING = (dtypes.int32, dtypes.int64, dtypes.float32, dtypes.float64)


def _is_row(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _levels(pylist: Any) -> list[list[Any]]:
    """All the items at each depth, from `pylist` itself down to the scalars."""
    levels = [[pylist]]
    while (kinds := set(map(_is_row, levels[-1]))) == {True} and len(levels) <= _DEEPEST:
        levels.append(list(chain.from_iterable(levels[-1])))
    if True in kinds:
        raise ValueError("All the scalars of a ragged tensor must be nested equally deep.")
    return levels


def constant(
    pylist: Any,
    dtype: Any = None,
    ragged_rank: int | None = None,
    inner_shape: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> Any:
    """A ragged tensor of nested lists. With no ragged axis, it is a plain tensor."""
    if isinstance(pylist, RaggedTensor):
        raise TypeError("`pylist` must be nested lists, not a RaggedTensor.")
    levels = _levels(pylist)
    if ragged_rank is None:
        ragged_rank = max(len(levels) - 2 - len(inner_shape or ()), 0)
    if ragged_rank < 0 or (levels[-1] and ragged_rank > max(len(levels) - 2, 0)):
        raise ValueError(f"The lists are not nested deeply enough for ragged_rank={ragged_rank}.")
    if len(levels) == 1:
        return creation.constant(pylist, dtype)
    levels += [[]] * (ragged_rank + 2 - len(levels))
    values = creation.constant(levels[ragged_rank + 1], dtype)
    if inner_shape is not None:
        shape = (len(levels[ragged_rank + 1]), *inner_shape)
        if values._shape != shape and shape[0]:
            raise ValueError(f"The values have shape {values.shape[1:]}, not {inner_shape}.")
        values = reshape(values, shape)
    splits = [
        to_tensor(splits_of([*map(len, level)]), dtypes.as_dtype(row_splits_dtype))
        for level in levels[1 : ragged_rank + 1]
    ]
    return assembled([values, *splits], [None] * ragged_rank)


def range(
    starts: Any,
    limits: Any = None,
    deltas: Any = 1,
    dtype: Any = None,
    name: str | None = None,
    row_splits_dtype: Any = dtypes.int64,
) -> RaggedTensor:
    """A row for each range. Scalars are broadcast, and one argument alone gives the limits."""
    given = (0, starts, deltas) if limits is None else (starts, limits, deltas)
    bounds = [to_tensor(x, dtype and dtypes.as_dtype(dtype)) for x in given]
    if dtype is None:
        if others := [x._dtype.name for x in bounds if x._dtype not in _WIDENING]:
            raise TypeError(f"A range is of int32, int64, float32 or float64, not {others[0]}.")
        widest = max((x._dtype for x in bounds), key=_WIDENING.index)
        bounds = [cast(x, widest) for x in bounds]
    splits, values = RaggedRange(*bounds, Tsplits=dtypes.as_dtype(row_splits_dtype))
    return RaggedTensor(values, (splits, None), True)


def map_flat_values(op: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """`op` on the flat values of the ragged arguments, which must all have the same rows."""
    found = [x for x in nest.flatten((args, kwargs)) if isinstance(x, RaggedTensor)]
    for other in found[1:]:
        check_same_rows(found[0], other)
    args, kwargs = nest.map_structure(
        lambda x: x.flat_values if isinstance(x, RaggedTensor) else x, (args, kwargs)
    )
    result = op(*args, **kwargs)
    return found[0].with_flat_values(result) if found else result
