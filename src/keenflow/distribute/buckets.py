"""Packs small tensors together, so that a reduction of many pays its latency only a few times."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core import shapes
from keenflow.core.contexts import device_scope
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Tensor
from keenflow.ops.joining import concat
from keenflow.ops.movement import reshape
from keenflow.ops.splitting import split

# Copying this much in and out of a bucket takes about as long as one more reduction.
DEFAULT_BYTES = 1 << 20

# One value: its tensor on each replica.
Column = Sequence[Tensor]


def byte_count(column: Column) -> int | None:
    """None unless the replicas' tensors are known to be alike."""
    shape, dtype = column[0]._shape, column[0]._dtype
    if not shapes.is_known(shape) or any(x._shape != shape or x._dtype != dtype for x in column):
        return None
    size: Any = shapes.element_count(shape)
    return int(size * dtype._numpy.itemsize)


def plan(columns: Sequence[Column], limit: int) -> list[list[int]]:
    """The places of each bucket's values. One that is large, or of unknown size, is left alone."""
    buckets: list[list[int]] = []
    filling: dict[DType, tuple[list[int], int]] = {}
    for place, column in enumerate(columns):
        size, dtype = byte_count(column), column[0]._dtype
        if size is None or size >= limit:
            buckets.append([place])
            continue
        bucket, used = filling.get(dtype, ([], limit + 1))
        if used + size > limit:
            bucket, used = [], 0
            buckets.append(bucket)
        bucket.append(place)
        filling[dtype] = bucket, used + size
    return buckets


def reduce_in_buckets(
    columns: Sequence[Column],
    devices: Sequence[str],
    limit: int,
    reduce: Callable[[Column], Column],
) -> list[Column]:
    """`reduce` of each column. It takes and gives a tensor on each of the devices."""
    results: list[Column] = [()] * len(columns)
    for bucket in plan(columns, limit):
        if len(bucket) == 1:
            results[bucket[0]] = reduce(columns[bucket[0]])
            continue
        packed = []
        for replica, device in enumerate(devices):
            with device_scope(device):
                packed.append(concat([reshape(columns[i][replica], [-1]) for i in bucket], 0))
        layout: list[Any] = [columns[place][0]._shape for place in bucket]
        unpacked = []
        for device, total in zip(devices, reduce(packed), strict=True):
            with device_scope(device):
                pieces = split(total, list(map(shapes.element_count, layout)))
                unpacked.append(list(map(reshape, pieces, layout)))
        for place, column in zip(bucket, zip(*unpacked, strict=True), strict=True):
            results[place] = column
    return results
