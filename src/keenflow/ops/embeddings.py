"""`tf.nn.embedding_lookup`."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.composite_tensors import overloaded
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, measures, norms, ranges
from keenflow.ops.cast import cast
from keenflow.ops.gathering import gather
from keenflow.ops.movement import reshape
from keenflow.ops.partitions import dynamic_partition, dynamic_stitch
from keenflow.ops.sorting import searchsorted

__all__ = ["embedding_lookup"]


@overloaded
def embedding_lookup(
    params: Any, ids: Any, max_norm: Any = None, name: str | None = None
) -> Tensor:
    """The rows `ids` of a table, each clipped to a Euclidean norm of `max_norm`.

    A list as `params` holds the table's consecutive parts. Its gradient is an `IndexedSlices`.
    """
    if params is None or (isinstance(params, list | tuple) and not params):
        raise ValueError("`params` must be a table, or a list of at least one part of it")
    parts, chosen = params if isinstance(params, list) else [params], to_tensor(ids)
    rows = gather(parts[0], chosen) if len(parts) == 1 else _from_parts(parts, chosen)
    if max_norm is None:
        return rows
    axes = ranges.range(measures.rank(chosen), measures.rank(rows))
    return norms.clip_by_norm(rows, max_norm, axes)


def _length(part: Any) -> Tensor:
    """Without reading a variable, if that can be helped."""
    sizes = getattr(part, "_shape", None)
    if sizes and sizes[0] is not None:
        return to_tensor(sizes[0], dtypes.int64)
    return measures.shape(part, dtypes.int64)[0]


def _from_parts(parts: list[Any], chosen: Tensor) -> Tensor:
    starts = [to_tensor(0, dtypes.int64)]
    for part in parts[:-1]:
        starts.append(starts[-1] + _length(part))
    flat = cast(reshape(chosen, (-1,)), dtypes.int64)
    owners = searchsorted(starts[1:], flat, "right")
    within = cast(flat - gather(starts, owners), chosen._dtype)
    wanted = dynamic_partition(within, owners, len(parts))
    places = dynamic_partition(ranges.range(measures.size(flat)), owners, len(parts))
    rows = dynamic_stitch(places, [*map(gather, parts, wanted)])
    return batching.reshaped(rows, measures.shape(chosen), measures.shape(rows)[1:])
