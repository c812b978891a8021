"""What a replica can ask of the others."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from keenflow.core import dtypes, nest
from keenflow.core.convert import to_tensor
from keenflow.core.op import Forward, Saved
from keenflow.core.state import local
from keenflow.core.tensor import Tensor
from keenflow.distribute import replicas, roles
from keenflow.distribute.buckets import Column
from keenflow.distribute.options import ReduceOp, as_reduce_op
from keenflow.distribute.reducers import copies
from keenflow.function import autograph
from keenflow.ops import creation, gathering, measures, ranges
from keenflow.ops.indexed_slices import IndexedSlices

if TYPE_CHECKING:
    from keenflow.distribute.extended import StrategyExtended


class ReplicaContext:
    """What `get_replica_context` returns inside `strategy.run`."""

    def __init__(self, extended: "StrategyExtended", place: int) -> None:
        self._extended = extended
        self._place = place

    @property
    def strategy(self) -> Any:
        return self._extended._strategy

    @property
    def num_replicas_in_sync(self) -> int:
        return self._extended._replica_count

    @property
    def replica_id_in_sync_group(self) -> Tensor:
        return to_tensor(self._extended._first_replica + self._place)

    @property
    def _is_first(self) -> bool:
        """Of all the processes' replicas. Only that one records summaries."""
        return bool(self._extended._first_replica + self._place == 0)

    @property
    def devices(self) -> tuple[str]:
        return (self._extended.worker_devices[self._place],)

    def merge_call(
        self,
        merge_fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        """Waits for this process's replicas, and calls `merge_fn(strategy, ...)` once for all."""
        merge_fn = autograph.callback(merge_fn)
        return self._run().merge_call(self._place, merge_fn, args, kwargs or {})

    def all_reduce(self, reduce_op: Any, value: Any, options: Any = None) -> Any:
        """The sum or mean of a nest of tensors over all replicas. Each gets the same bits.

        `IndexedSlices` stay sparse: the result has the rows of every replica.
        """
        reduce_op = as_reduce_op(reduce_op)
        leaves = nest.flatten(value)
        dense = [leaf for leaf in leaves if not isinstance(leaf, IndexedSlices)]
        totals = iter(self._reduce_dense(reduce_op, dense, options))
        results = [
            self._reduce_rows(reduce_op, leaf, options)
            if isinstance(leaf, IndexedSlices)
            else next(totals)
            for leaf in leaves
        ]
        return nest.pack_sequence_as(value, results)

    def _reduce_rows(self, reduce_op: ReduceOp, rows: IndexedSlices, options: Any) -> IndexedSlices:
        values, indices = self.all_gather(
            (to_tensor(rows.values), to_tensor(rows.indices)), 0, options
        )
        if reduce_op is ReduceOp.MEAN:
            values = values / self.num_replicas_in_sync
        return IndexedSlices(values, indices, rows.dense_shape)

    def _reduce_dense(self, reduce_op: ReduceOp, value: list[Any], options: Any) -> Any:
        return self._collect(
            value,
            ("all_reduce", reduce_op.name),
            functools.partial(self._extended._all_reduce, reduce_op, options=options),
            lambda inputs, upstream: self.all_reduce(reduce_op, upstream, options),
        )

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        """The replicas' tensors joined along `axis`, in which alone their sizes may differ."""
        extended = self._extended

        def join(columns: list[Column]) -> list[Column]:
            joined = [extended._gather(column, axis, options) for column in columns]
            return [copies(x, extended.worker_devices) for x in joined]

        def own_rows(inputs: Sequence[Tensor], upstream: list[Tensor]) -> list[Tensor]:
            totals = self.all_reduce("SUM", upstream, options)
            counts = [measures.shape(x)[axis] for x in inputs]
            owners = self.all_gather([creation.fill([n], self._place) for n in counts], 0, options)
            return [
                gathering.gather(total, _places_of(self._place, owner), axis=axis)
                for total, owner in zip(totals, owners, strict=True)
            ]

        return self._collect(value, ("all_gather", axis), join, own_rows)

    def _first_replicas(self, value: Tensor) -> Tensor:
        """The first replica's `value`."""
        extended = self._extended
        first: Tensor = self._collect(
            value,
            ("assignment", "ONLY_FIRST_REPLICA"),
            lambda columns: [copies(extended._first(columns[0]), extended.worker_devices)],
            None,
        )
        return first

    def _run(self) -> replicas.Run:
        role, run = roles.current(), replicas.current_run()
        if role is None or role.replica is not self or run is None:
            raise RuntimeError("A replica context can be used only in its own replica of a `run`.")
        return run

    def _collect(
        self,
        value: Any,
        label: tuple[str, Any],
        combine: Callable[[list[Column]], Sequence[Column]],
        backward: Callable[[Sequence[Tensor], list[Tensor]], list[Tensor]] | None,
    ) -> Any:
        run = self._run()
        inputs = [_leaf_tensor(leaf, label[0]) for leaf in nest.flatten(value)]
        if len(self._extended.worker_devices) == 1:
            # No other thread takes part, so the replica's own tapes can see the ops.
            return nest.pack_sequence_as(value, [y for (y,) in combine([[x] for x in inputs])])

        def merge_fn(requests: list[Any]) -> list[list[Tensor]]:
            calls = [(request[0], len(request[1])) for request in requests]
            if any(call != calls[0] for call in calls):
                raise RuntimeError(f"The replicas met with unlike calls or counts: {calls!r:.500}")
            columns = combine(list(zip(*[tensors for _, tensors in requests], strict=True)))
            return [[column[place] for column in columns] for place in range(len(requests))]

        outputs = run.merge(self._place, merge_fn, (label, inputs))
        if backward is not None:
            outputs = _Exchange(label[0], backward).record(inputs, outputs)
        return nest.pack_sequence_as(value, outputs)


class DefaultReplicaContext(ReplicaContext):
    """The one replica that a program without a strategy is."""

    def merge_call(
        self,
        merge_fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        roles.require_cross_replica(self._extended, "merge_call")
        with roles.playing(self._extended._cross_role):
            return autograph.callback(merge_fn)(self.strategy, *args, **(kwargs or {}))

    def _reduce_rows(self, reduce_op: ReduceOp, rows: IndexedSlices, options: Any) -> IndexedSlices:
        return rows

    def _reduce_dense(self, reduce_op: ReduceOp, value: list[Any], options: Any) -> Any:
        return [_leaf_tensor(leaf, "all_reduce") for leaf in value]

    def all_gather(self, value: Any, axis: int, options: Any = None) -> Any:
        return nest.map_structure(lambda leaf: _leaf_tensor(leaf, "all_gather"), value)


def _leaf_tensor(leaf: Any, action: str) -> Tensor:
    if leaf is None:
        raise ValueError(f"`{action}` cannot take None. Leave out the gradients that are None.")
    return to_tensor(leaf)


def _places_of(replica: int, owners: Tensor) -> Tensor:
    return gathering.boolean_mask(ranges.range(measures.size(owners)), owners == replica)


class _Exchange:
    """What a replica's tapes record for a meeting, whose own ops they have not seen.

    Its inputs are the replica's tensors, then the results. A tape around the whole `run` has seen
    those ops, and follows the results. One in the replica must meet the others again.
    """

    single_output = False
    tangent = None

    def __init__(
        self, name: str, backward: Callable[[Sequence[Tensor], list[Tensor]], list[Tensor]]
    ) -> None:
        self.name = name
        self._backward = backward

    def record(self, inputs: list[Tensor], results: list[Tensor]) -> list[Tensor]:
        watcher: Any = local.state.watcher
        if watcher is None:
            return results
        outputs = list(results)
        places = [i for i, y in enumerate(inputs) if y._dtype in dtypes.DIFFERENTIABLE]
        for place in places:
            outputs[place] = results[place]._alias(None)
        both = [tensors[place] for tensors in (inputs, results) for place in places]
        watcher.record(self, both, {}, [outputs[place] for place in places])
        return outputs

    def saved(self, tracked: tuple[bool, ...]) -> Saved:
        return Saved((True,) * len(tracked), False)

    def gradient(
        self, forward: Forward, upstream: Sequence[Tensor | None], needs: Sequence[bool]
    ) -> list[Tensor | None]:
        count = len(upstream)
        nothing: list[Tensor | None] = [None] * count
        if any(needs[count:]):
            return [*nothing, *upstream]
        seeds = [
            creation.zeros_like(result) if seed is None else seed
            for seed, result in zip(upstream, forward.inputs[count:], strict=True)
        ]
        return [*self._backward(forward.inputs[:count], seeds), *nothing]
