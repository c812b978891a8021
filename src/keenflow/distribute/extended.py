"""`strategy.extended`: a strategy's devices, and the reductions and updates that optimizers use."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any

from keenflow.core import nest
from keenflow.core.contexts import device_scope
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.distribute import roles, variables
from keenflow.distribute.buckets import Column
from keenflow.distribute.options import ReduceOp, as_reduce_op
from keenflow.distribute.reducers import CrossDeviceOps, Pair, column_of, copies, devices_of
from keenflow.distribute.replica_context import DefaultReplicaContext, ReplicaContext
from keenflow.distribute.replicas import Run
from keenflow.distribute.values import Mirrored, PerReplica, local_results, regroup, select
from keenflow.function import autograph
from keenflow.ops.joining import concat
from keenflow.ops.variable import Variable
from keenflow.ops.variable_creators import creators_in_force, using_creators


class _Located(Mirrored):
    """Destinations that are known by name: a traced tensor does not say where it will be."""

    def __init__(self, devices: Sequence[str]) -> None:
        self.values = tuple(map(_Place, devices))


class _Place:
    def __init__(self, device: str) -> None:
        self.device = device


class StrategyExtended:
    """One replica on each of `devices`, which may be only some of the `replica_count` in sync."""

    _context_type = ReplicaContext

    def __init__(
        self,
        strategy: Any,
        devices: Sequence[str],
        reducer: CrossDeviceOps,
        replica_count: int | None = None,
        first_replica: int = 0,
    ) -> None:
        self._strategy = strategy
        self._devices = tuple(devices)
        self._reducer = reducer
        self._replica_count = replica_count or len(devices)
        self._first_replica = first_replica
        places = range(len(devices))
        self._cross_role = roles.Role(self)
        self._update_roles = [roles.Role(self, place) for place in places]
        self._replica_roles = [roles.Role(self, i, self._context_type(self, i)) for i in places]

    @property
    def worker_devices(self) -> tuple[str, ...]:
        """The devices of this process's replicas."""
        return self._devices

    parameter_devices = worker_devices

    def reduce_to(self, reduce_op: Any, value: Any, destinations: Any, options: Any = None) -> Any:
        """The reduction over all replicas, mirrored on the devices of `destinations`."""
        return self.batch_reduce_to(reduce_op, [(value, destinations)], options)[0]

    def batch_reduce_to(
        self, reduce_op: Any, value_destination_pairs: Sequence[Pair], options: Any = None
    ) -> list[Any]:
        """`reduce_to` for many values, which may then travel in buckets."""
        roles.require_cross_replica(self, "reduce_to")
        reduce_op = as_reduce_op(reduce_op)
        results: list[Any] = []
        pending: dict[int, Pair] = {}
        for value, destinations in value_destination_pairs:
            if isinstance(destinations, PerReplica):
                destinations = _Located(self._devices)
            if self._has_parts(reduce_op, value):
                pending[len(results)] = value, destinations
                results.append(None)
            else:
                results.append(Mirrored(copies(value, devices_of(destinations))))
        totals = self._reducer.batch_reduce(reduce_op, list(pending.values()), options)
        for place, total in zip(pending, totals, strict=True):
            results[place] = total
        return [x.values[0] if len(x.values) == 1 else x for x in results]

    def update(
        self,
        var: Any,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        group: bool = True,
    ) -> Any:
        """Calls `fn(copy, *args, **kwargs)` for each copy of a variable, on its device."""
        role = roles.current()
        if role is not None and role.replica is not None and role.extended is self:
            return role.replica.merge_call(
                lambda _, *args, **kwargs: self.update(var, fn, args, kwargs, group), args, kwargs
            )
        roles.require_cross_replica(self, "update")
        is_own = isinstance(var, variables.DistributedVariable) and var._extended is self
        parts = var.values if is_own else (var,)
        results = []
        for place, part in enumerate(parts):
            own_args, own_kwargs = select((args, kwargs or {}), place, len(parts))
            own_role = self._update_roles[place] if is_own else role
            # A device's name inside a branch or a loop would keep that from being compiled.
            with roles.playing(own_role), device_scope(part.device) if is_own else nullcontext():
                results.append(autograph.callback(fn)(part, *own_args, **own_kwargs))
        if all(result is part for result, part in zip(results, parts, strict=True)):
            merged = var
        else:
            merged = regroup(results, Mirrored)
        return merged if group else nest.map_structure(local_results, merged)

    @contextmanager
    def colocate_vars_with(self, colocate_with_variable: Any) -> Iterator[None]:
        """All the variables of a strategy share their devices, so this only checks its argument."""
        role = roles.current()
        if role is None or role.extended is not self:
            raise RuntimeError("`colocate_vars_with` must be used in the strategy's scope.")
        if not self.variable_created_in_scope(colocate_with_variable):
            raise ValueError(f"{colocate_with_variable!r} was not made in this strategy's scope.")
        yield

    def variable_created_in_scope(self, v: Any) -> bool:
        return getattr(v, "_extended", None) is self

    @contextmanager
    def _scope(self) -> Iterator[None]:
        roles.require_cross_replica(self, "scope")
        if roles.current() is not None:
            yield
            return
        creators = (*creators_in_force(), self._create_variable)
        with roles.playing(self._cross_role), using_creators(creators):
            yield

    def _create_variable(self, next_creator: Callable[..., Any], **settings: Any) -> Any:
        return variables.create(self, next_creator, **settings)

    def _shared_initial_value(self, value: Tensor) -> Tensor:
        return value

    def _results(
        self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> list[Any]:
        return Run(self, fn, args, kwargs).results()

    def _abandon(self, failure: BaseException) -> None:
        """Hears that a `run` has failed."""

    def _has_parts(self, reduce_op: ReduceOp, value: Any) -> bool:
        """False for one value that all replicas share, which is its own mean."""
        if isinstance(value, PerReplica | variables.SyncOnReadVariable):
            if len(value.values) != len(self._devices):
                raise ValueError(
                    f"A value for {len(value.values)} replicas cannot be reduced over "
                    f"{len(self._devices)}."
                )
            return True
        is_mirrored = isinstance(value, Mirrored | variables.MirroredVariable)
        if len(self._devices) == 1 and not is_mirrored:
            return self._replica_count > 1
        if reduce_op is ReduceOp.SUM and self._replica_count > 1:
            raise ValueError(
                f"Cannot SUM {value!r:.200} over the replicas, since it is one value for them all. "
                "Use MEAN, or multiply it by `num_replicas_in_sync`."
            )
        return False

    def _all_reduce(
        self, reduce_op: ReduceOp, columns: Sequence[Column], options: Any = None
    ) -> list[Column]:
        if self._replica_count == 1:
            return list(columns)
        everywhere = _Located(self._devices)
        pairs = [(PerReplica(column), everywhere) for column in columns]
        return list(map(column_of, self._reducer.batch_reduce(reduce_op, pairs, options)))

    def _total(self, reduce_op: ReduceOp, column: Column) -> Tensor:
        """The reduction as one tensor, on the device of the scope."""
        if self._replica_count == 1:
            return column[0]
        return to_tensor(self._reducer.reduce(reduce_op, PerReplica(column), ""))

    def _gather(self, column: Column, axis: int, options: Any = None) -> Tensor:
        return concat(list(column), axis)

    def _first(self, column: Column) -> Tensor:
        return column[0]


class OneDeviceExtended(StrategyExtended):
    """Its variables are ordinary ones."""

    def _create_variable(self, next_creator: Callable[..., Any], **settings: Any) -> Any:
        with device_scope(self._devices[0]):
            variable = next_creator(**settings)
        if isinstance(variable, Variable):
            vars(variable)["_extended"] = self
        return variable


class DefaultExtended(StrategyExtended):
    """Its scope changes nothing, and its one replica is the program itself."""

    _context_type = DefaultReplicaContext

    @contextmanager
    def colocate_vars_with(self, colocate_with_variable: Any) -> Iterator[None]:
        creator = functools.partial(_create_on, colocate_with_variable.device)
        with using_creators((*creators_in_force(), creator)):
            yield

    def variable_created_in_scope(self, v: Any) -> bool:
        return not hasattr(v, "_extended")

    @contextmanager
    def _scope(self) -> Iterator[None]:
        roles.require_cross_replica(self, "scope")
        yield

    def _results(
        self, fn: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> list[Any]:
        if roles.current() is None:
            return [fn(*args, **kwargs)]
        with roles.playing(None):
            return [fn(*args, **kwargs)]


def _create_on(device: str, next_creator: Callable[..., Any], **settings: Any) -> Any:
    with device_scope(device):
        return next_creator(**settings)
