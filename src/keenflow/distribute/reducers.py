"""The cross-device ops: how the replicas' tensors are combined. They are made of ordinary ops."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core.contexts import current_context, device_scope
from keenflow.core.convert import to_tensor
from keenflow.core.device_spec import HOST
from keenflow.core.devices import checked_spec
from keenflow.core.tensor import Tensor
from keenflow.distribute import buckets
from keenflow.distribute.buckets import Column
from keenflow.distribute.options import ReduceOp, as_reduce_op, merged
from keenflow.distribute.values import DistributedValues, Mirrored, PerReplica
from keenflow.ops.arithmetic import add_n
from keenflow.ops.movement import identity

Pair = tuple[Any, Any]


def devices_of(destinations: Any) -> tuple[str, ...]:
    """The devices that a name, a tensor, a variable or a distributed value stands for."""
    if isinstance(destinations, str):
        return (destinations,)
    parts = destinations.values if isinstance(destinations, DistributedValues) else [destinations]
    if not all(hasattr(part, "device") for part in parts):
        raise ValueError(
            "`destinations` must be a device's name, a tensor, a variable or a distributed value, "
            f"not {destinations!r}."
        )
    return tuple(part.device for part in parts)


def copies(tensor: Any, devices: Sequence[str]) -> list[Tensor]:
    made = []
    for device in devices:
        with device_scope(device):
            made.append(identity(tensor))
    return made


def column_of(value: Any) -> list[Tensor]:
    parts = value.values if isinstance(value, DistributedValues) else [value]
    return [to_tensor(part) for part in parts]


class CrossDeviceOps:
    """A subclass writes `reduce_implementation`, and may write `batch_reduce_implementation`."""

    def reduce(
        self, reduce_op: Any, per_replica_value: Any, destinations: Any, options: Any = None
    ) -> Any:
        """The reduction of the value's parts, as a mirrored value on the destinations."""
        return self.batch_reduce(reduce_op, [(per_replica_value, destinations)], options)[0]

    def batch_reduce(
        self, reduce_op: Any, value_destination_pairs: Sequence[Pair], options: Any = None
    ) -> list[Any]:
        pairs = [(PerReplica(column_of(x)), where) for x, where in value_destination_pairs]
        return self.batch_reduce_implementation(
            as_reduce_op(reduce_op), pairs, merged(None, options)
        )

    def broadcast(self, tensor: Any, destinations: Any) -> Any:
        return self.broadcast_implementation(tensor, destinations)

    def reduce_implementation(
        self, reduce_op: ReduceOp, per_replica_value: Any, destinations: Any, options: Any
    ) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no `reduce_implementation`.")

    def batch_reduce_implementation(
        self, reduce_op: ReduceOp, value_destination_pairs: Sequence[Pair], options: Any
    ) -> list[Any]:
        return [
            self.reduce_implementation(reduce_op, value, destinations, options)
            for value, destinations in value_destination_pairs
        ]

    def broadcast_implementation(self, tensor: Any, destinations: Any) -> Any:
        return Mirrored(copies(tensor, devices_of(destinations)))


class ReductionToOneDevice(CrossDeviceOps):
    """Sums on one device and copies the result, so that every replica gets the same bits."""

    def __init__(
        self,
        reduce_to_device: str | None = None,
        accumulation_fn: Callable[[list[Tensor]], Tensor] | None = None,
    ) -> None:
        self.reduce_to_device = reduce_to_device
        self.accumulation_fn = accumulation_fn or add_n

    def reduce_implementation(
        self, reduce_op: ReduceOp, per_replica_value: Any, destinations: Any, options: Any
    ) -> Any:
        column = column_of(per_replica_value)
        return Mirrored(self._reduce(reduce_op, column, devices_of(destinations)))

    def batch_reduce_implementation(
        self, reduce_op: ReduceOp, value_destination_pairs: Sequence[Pair], options: Any
    ) -> list[Any]:
        columns = [column_of(value) for value, _ in value_destination_pairs]
        targets = {devices_of(destinations) for _, destinations in value_destination_pairs}
        devices = next(iter(targets), ())
        is_all_reduce = len(targets) == 1 and all(len(x) == len(devices) for x in columns)
        # Within one memory a bucket would only add copies, and keep the sums from being fused.
        if len(columns) < 2 or not is_all_reduce or all(map(_is_logical_cpu, devices)):
            return super().batch_reduce_implementation(reduce_op, value_destination_pairs, options)
        limit = options.bytes_per_pack or self._bucket_bytes(columns)
        totals = buckets.reduce_in_buckets(
            columns, devices, limit, lambda column: self._reduce(reduce_op, column, devices)
        )
        return list(map(Mirrored, totals))

    def _bucket_bytes(self, columns: Sequence[Column]) -> int:
        return buckets.DEFAULT_BYTES

    def _reduce(self, reduce_op: ReduceOp, column: Column, devices: Sequence[str]) -> Column:
        with device_scope(self.reduce_to_device or devices[0]):
            total = self.accumulation_fn(list(column))
            if reduce_op is ReduceOp.MEAN:
                total = total / len(column)
        return copies(total, devices)


class _PackedAllReduce(ReductionToOneDevice):
    def __init__(self, num_packs: int = 1) -> None:
        if num_packs < 0:
            raise ValueError(f"`num_packs` cannot be negative, but is {num_packs}.")
        super().__init__()
        self._num_packs = num_packs

    def _bucket_bytes(self, columns: Sequence[Column]) -> int:
        total = sum(filter(None, map(buckets.byte_count, columns)))
        return self._num_packs and -(-total // self._num_packs)


class HierarchicalCopyAllReduce(_PackedAllReduce):
    """`ReductionToOneDevice` in about `num_packs` buckets, or in none for 0."""


class NcclAllReduce(_PackedAllReduce):
    """There is no NCCL: it is `ReductionToOneDevice` in about `num_packs` buckets."""


def _is_logical_cpu(name: str) -> bool:
    found = current_context()._devices.find(HOST.make_merged_spec(checked_spec(name)))
    return bool(getattr(found, "is_host", False))
