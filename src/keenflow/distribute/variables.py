"""Variables with a copy on each replica's device."""

import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any
from weakref import ref

from keenflow.core import dispatch, dtypes
from keenflow.core.contexts import device_scope
from keenflow.core.convert import to_tensor
from keenflow.core.naming import name_scope, scoped
from keenflow.core.op import Op
from keenflow.core.state import local
from keenflow.core.tensor import Tensor
from keenflow.distribute import replicas, roles
from keenflow.distribute.options import ReduceOp
from keenflow.distribute.values import DistributedValues, select
from keenflow.ops import gathering, movement, nd_indexing, resource, sparse_updates
from keenflow.ops.indexed_slices import IndexedSlices
from keenflow.ops.variable import (
    Variable,
    VariableAggregation,
    VariableSynchronization,
    initial_tensor,
)
from keenflow.ops.variable_creators import using_creators

if TYPE_CHECKING:
    from keenflow.distribute.extended import StrategyExtended

_Sync, _Aggregation = VariableSynchronization, VariableAggregation
_SUMS = _Aggregation.SUM, _Aggregation.MEAN


def create(
    extended: "StrategyExtended", next_creator: Callable[..., Any], **settings: Any
) -> "DistributedVariable":
    """A strategy's variable creator. The initial value is computed once, for all the copies."""
    synchronization = _Sync(settings.get("synchronization") or 0)
    aggregation = _Aggregation(settings.get("aggregation") or 0)
    if synchronization is _Sync.NONE:
        raise ValueError("A variable in a strategy's scope cannot have the synchronization NONE.")
    if settings.get("initial_value") is None:
        raise ValueError("A Variable needs an `initial_value`.")
    dtype = settings.get("dtype")
    with device_scope(extended.worker_devices[0]):
        value = initial_tensor(settings["initial_value"], dtype and dtypes.as_dtype(dtype))
    if aggregation is _Aggregation.MEAN and value._dtype not in dtypes.INEXACT:
        raise ValueError(
            f"A distributed {value._dtype.name} variable cannot have the aggregation MEAN."
        )
    settings["initial_value"] = extended._shared_initial_value(value)
    made: list[Variable] = []
    for place, device in enumerate(extended.worker_devices):
        if place:
            settings["name"] = f"{made[0]._name}/replica_{place}"
        with device_scope(device), name_scope("" if place else scoped("")):
            made.append(next_creator(**settings))
    kind = SyncOnReadVariable if synchronization is _Sync.ON_READ else MirroredVariable
    return kind(extended, made)


class _Key:
    """Unlike a variable, it can be hashed."""


class DistributedVariable(DistributedValues, Variable):
    """In a replica it is that replica's copy. `values` are the copies, as ordinary variables."""

    _settled_synchronization: VariableSynchronization

    def __init__(self, extended: "StrategyExtended", values: Sequence[Variable]) -> None:
        vars(self).update(vars(values[0]), _storage=None)
        del vars(self)["_handle"]
        self._synchronization = self._settled_synchronization
        self._extended = extended
        self.values = self._values = tuple(values)  # Libraries read the second name.
        # As a function's argument it is captured, since it has no one handle to pass.
        self._trace_key = _Key()
        # By this, Keras's optimizers find the variable whose copy they are to update.
        vars(self).pop("_distributed_container", None)
        for each in values:
            vars(each)["_distributed_container"] = ref(self)

    @property
    def distribute_strategy(self) -> Any:
        return self._extended._strategy

    @property
    def _handle(self) -> Tensor:
        handle: Tensor = self.values[self._place() or 0]._handle
        return handle

    def _role(self) -> roles.Role | None:
        """The thread's role, if it is in this variable's strategy."""
        role = roles.current()
        return role if role is not None and role.extended is self._extended else None

    def _place(self) -> int | None:
        role = self._role()
        return None if role is None else role.place

    def _identity(self) -> Tensor:
        if len(self.values) > 1 and local.state.watcher is not None:
            self._tie_copies(local.state.watcher.tapes)  # type: ignore[attr-defined]
        return self._handle

    def _tie_copies(self, tapes: Sequence[Any]) -> None:
        """A tape around `run` sees the other copies as identities of the first.

        Its gradient is then the sum over all replicas, and not just the first one's part.
        """
        run = replicas.current_run()
        first = self.values[0]._handle
        for tape in tapes if run is None or self._place() is None else run.outer_tapes:
            if id(self) not in tape.variables or tape.node_of(first) is not None:
                continue
            tape.watch(first)
            for other in self.values[1:]:
                tape.watch(other._handle)
                node = other._handle._node
                if node is not None:
                    node.op, node.attrs, node.ports, node.result = movement.Identity, {}, None, None
                    node.parents, node.inputs = (first._node,), ((),)
                    tape.records.append(ref(node))

    def _read_copy(self, place: int) -> Tensor:
        handle = self.values[place]._handle
        return dispatch.execute(resource.ReadVariableOp, (handle,), self._read_attrs)[0]

    def read_value(self) -> Tensor:
        place = self._place()
        self._accessed()
        return self._read_across() if place is None else self._read_copy(place)

    value = _as_tensor = read_value

    def assign(
        self,
        value: Any,
        use_locking: bool | None = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Variable | None:
        return self._write("assign", value, read_value)

    def assign_add(
        self,
        delta: Any,
        use_locking: bool | None = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Variable | None:
        return self._write("assign_add", delta, read_value)

    def assign_sub(
        self,
        delta: Any,
        use_locking: bool | None = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> Variable | None:
        return self._write("assign_sub", delta, read_value)

    def _write(self, method: str, value: Any, read_value: bool) -> Variable | None:
        role, count = self._role(), len(self.values)
        if role is not None and role.place is not None:
            tensor = to_tensor(select(value, role.place, count), self._dtype)
            if role.replica is not None:
                tensor = self._agreed(role.replica, tensor)
            getattr(self.values[role.place], method)(tensor, read_value=False)
        else:
            # Everything is read before anything is written, since `value` may be this variable.
            parts = [to_tensor(select(value, place, count), self._dtype) for place in range(count)]
            for place, device in enumerate(self._extended.worker_devices):
                with device_scope(device):
                    share = self._share(method, parts[place], place)
                    getattr(self.values[place], method)(share, read_value=False)
        return self._accessed() if read_value else None

    def _write_part(self, op: Op, *inputs: Tensor, **attrs: Any) -> Variable:
        role = self._role()
        if role is None or role.place is None:
            self._check_part_write(op)
            for part, device in zip(self.values, self._extended.worker_devices, strict=True):
                with device_scope(device):
                    op(part._handle, *inputs, **attrs)
        elif role.replica is None:
            op(self._handle, *inputs, **attrs)
        else:
            self._write_replicas_part(role.replica, op, inputs, attrs)
        return self._accessed()

    def _check_part_write(self, op: Op) -> None:
        """Refuses a write outside the replicas that is not the same write to each copy."""

    def _write_replicas_part(
        self, replica: Any, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None:
        op(self._handle, *inputs, **attrs)

    def _unaggregated(self, op: Op, where: str) -> NotImplementedError:
        return NotImplementedError(
            f"{op.name} cannot update the variable {self.name!r} {where}, since its aggregation "
            f"is {self._aggregation.name}."
        )

    def _read_across(self) -> Tensor:
        """The value outside the replicas."""
        return self._read_copy(0)

    def _agreed(self, replica: Any, value: Tensor) -> Tensor:
        """What a replica writes to its copy when it is asked to write `value`."""
        return value

    def _share(self, method: str, value: Tensor, place: int) -> Tensor:
        """What one copy gets of a value that is written outside the replicas."""
        return value

    def _saved_value(self) -> Tensor:
        return self._read_across()

    def _restore_value(self, value: Tensor) -> None:
        """Writes every copy, even in a replica, which is where a variable may be created."""
        for place, device in enumerate(self._extended.worker_devices):
            with device_scope(device):
                self.values[place]._restore_value(self._share("assign", value, place))

    def _is_traced(self) -> bool:
        return local.state.context is not None

    def __deepcopy__(self, memo: dict[int, Any]) -> "DistributedVariable":
        made = []
        for device, original in zip(self._extended.worker_devices, self.values, strict=True):
            with using_creators(()), device_scope(device):
                made.append(copy.deepcopy(original, memo))
        return type(self)(self._extended, made)


class MirroredVariable(DistributedVariable):
    """Its copies stay equal: what the replicas write is first aggregated, if it says how."""

    _settled_synchronization = _Sync.ON_WRITE

    def _agreed(self, replica: Any, value: Tensor) -> Tensor:
        if self._aggregation is _Aggregation.NONE:
            return value
        if self._aggregation is _Aggregation.ONLY_FIRST_REPLICA:
            return replica._first_replicas(value)
        return replica.all_reduce(self._aggregation.name, value)

    def _write_replicas_part(
        self, replica: Any, op: Op, inputs: Sequence[Tensor], attrs: dict[str, Any]
    ) -> None:
        if self._aggregation in _SUMS:
            if op not in (sparse_updates.ROW_UPDATES["Add"], sparse_updates.ROW_UPDATES["Sub"]):
                raise self._unaggregated(op, "in a replica")
            rows = replica.all_reduce(self._aggregation.name, IndexedSlices(inputs[1], inputs[0]))
            inputs = rows.indices, rows.values
        op(self._handle, *inputs, **attrs)
        if self._aggregation is _Aggregation.ONLY_FIRST_REPLICA:
            self.assign(self._read_copy(replica._place), read_value=False)


class SyncOnReadVariable(DistributedVariable):
    """Each replica has its own value. A read outside the replicas aggregates them."""

    _settled_synchronization = _Sync.ON_READ

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        if self._place() is None:
            return gathering.gather(self.read_value(), indices)
        return super().sparse_read(indices)

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        return nd_indexing.gather_nd(self.read_value(), indices)

    def _check_part_write(self, op: Op) -> None:
        if self._aggregation in _SUMS:
            raise self._unaggregated(op, "outside the replicas")

    def _read_across(self) -> Tensor:
        if self._aggregation is _Aggregation.NONE:
            raise ValueError(
                f"The ON_READ variable {self.name!r} has the aggregation NONE, so it can be read "
                "only in a replica."
            )
        if self._aggregation is _Aggregation.ONLY_FIRST_REPLICA:
            return self._extended._first([self._read_copy(0)])
        column = [self._read_copy(place) for place in range(len(self.values))]
        return self._extended._total(ReduceOp[self._aggregation.name], column)

    def _share(self, method: str, value: Tensor, place: int) -> Tensor:
        if self._aggregation is not _Aggregation.SUM:
            return value
        if method != "assign":
            raise ValueError(
                f"`{method}` on the ON_READ variable {self.name!r}, whose aggregation is SUM, "
                "works only in a replica."
            )
        count = self._extended._replica_count
        if self._dtype in dtypes.INEXACT:
            return value / count
        is_first = self._extended._first_replica + place == 0
        return value // count + value % count if is_first else value // count
