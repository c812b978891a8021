"""`MultiWorkerMirroredStrategy`: one replica in each rank of an MPI job."""

import json
import os
import zlib
from collections.abc import Sequence
from typing import Any

from keenflow.core import dtypes, errors
from keenflow.core.contexts import current_context
from keenflow.core.device_spec import HOST_NAME
from keenflow.core.tensor import Tensor, wrap
from keenflow.distribute import buckets
from keenflow.distribute.buckets import Column
from keenflow.distribute.extended import StrategyExtended
from keenflow.distribute.mpi_rendezvous import GROUP_KEY, connect
from keenflow.distribute.mpi_world import Wait, World, world
from keenflow.distribute.options import CommunicationOptions, ReduceOp, merged
from keenflow.distribute.reducers import CrossDeviceOps, Pair, column_of, copies, devices_of
from keenflow.distribute.strategies import Strategy
from keenflow.distribute.values import Mirrored
from keenflow.ops import collectives, creation, gathering, measures, movement, ranges, reduce
from keenflow.ops.collective_meetings import timeout_of
from keenflow.ops.joining import concat
from keenflow.ops.transposing import transpose


class MultiWorkerMirroredStrategy(Strategy):
    """Every rank runs the same program: `mpiexec -n 2 python train.py`. Alone, it is one rank."""

    def __init__(
        self,
        cluster_resolver: None = None,
        communication_options: CommunicationOptions | None = None,
    ) -> None:
        if cluster_resolver is not None:
            raise NotImplementedError(
                "keenflow takes no `cluster_resolver`: the workers are the ranks of an MPI job."
            )
        options = merged(None, communication_options)
        ranks = world()
        _refuse_other_cluster(ranks)
        connect(current_context(), ranks)
        super().__init__(_RankExtended(self, _AcrossRanks(ranks, options)))


def _refuse_other_cluster(ranks: World) -> None:
    """Workers that were started as TensorFlow's are would each train alone, and not know it."""
    try:
        cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
        wanted = len(cluster.get("chief", ())) + len(cluster.get("worker", ()))
    except (ValueError, AttributeError, TypeError) as error:
        raise ValueError(f"TF_CONFIG does not describe a cluster: {error}") from None
    if wanted not in (0, ranks.size):
        raise ValueError(
            f"TF_CONFIG names {wanted} workers, but the MPI job has {ranks.size}. keenflow's "
            f"workers are MPI ranks: start them with `mpiexec -n {wanted} python ...`."
        )


class _AcrossRanks(CrossDeviceOps):
    """Made of collective ops, which have gradients and can be traced."""

    def __init__(self, ranks: World, options: CommunicationOptions) -> None:
        self.ranks = ranks
        self.options = options

    def run(self, op: Any, *inputs: Any, options: Any, key: int = 0, **attrs: Any) -> Tensor:
        timeout = float(merged(self.options, options).timeout_seconds or 0)
        keys = self.ranks.size, GROUP_KEY, key
        is_receiver = op is collectives.CollectiveBcastRecvV2
        arguments = (*keys, *inputs) if is_receiver else (*inputs, *keys)
        result: Tensor = op(*arguments, timeout_seconds=timeout, **attrs)
        return result

    def batch_reduce_implementation(
        self, reduce_op: ReduceOp, value_destination_pairs: Sequence[Pair], options: Any
    ) -> list[Any]:
        columns = [column_of(value) for value, _ in value_destination_pairs]
        # A bucket hides its members' shapes, so the key, which the ranks compare, is made of them.
        layout = [(x._dtype.name, x._shape) for (x,) in columns]
        key = zlib.crc32(repr(layout).encode()) >> 2 if len(columns) > 1 else 0

        def reduce_one(column: Column) -> Column:
            (x,) = column
            is_mean = reduce_op is ReduceOp.MEAN
            final_op = "Div" if is_mean and x._dtype in dtypes.FLOATS else "Id"
            op = collectives.CollectiveReduceV2
            total = self.run(op, x, options=options, key=key, merge_op="Add", final_op=final_op)
            return [total / self.ranks.size if is_mean and final_op == "Id" else total]

        limit = merged(self.options, options).bytes_per_pack or buckets.DEFAULT_BYTES
        totals = buckets.reduce_in_buckets(columns, [HOST_NAME], limit, reduce_one)
        return [
            Mirrored(copies(total, devices_of(destinations)))
            for (total,), (_, destinations) in zip(totals, value_destination_pairs, strict=True)
        ]


class _RankExtended(StrategyExtended):
    def __init__(self, strategy: Strategy, across: _AcrossRanks) -> None:
        super().__init__(strategy, [HOST_NAME], across, across.ranks.size, across.ranks.rank)
        self._across = across

    def _shared_initial_value(self, value: Tensor) -> Tensor:
        wait = Wait(timeout_of(self._across.options.timeout_seconds or 0))
        array = self._across.ranks.broadcast(value._value, "a new variable", wait)  # type: ignore[attr-defined]
        return wrap(array, value._dtype)

    def _in_multi_worker_mode(self) -> bool:
        """Keras asks."""
        return self._replica_count > 1

    def _abandon(self, failure: BaseException) -> None:
        self._across.ranks.abandon(failure)

    def _first(self, column: Column) -> Tensor:
        (x,) = column
        if self._first_replica == 0:
            return self._across.run(collectives.CollectiveBcastSendV2, x, options=None)
        op = collectives.CollectiveBcastRecvV2
        return self._across.run(op, measures.shape(x), options=None, T=x._dtype)

    def _gather(self, column: Column, axis: int, options: Any = None) -> Tensor:
        """The op takes equal shapes, so each rank pads its rows to the most that any has."""
        (x,) = column
        if x._shape is None or not -len(x._shape) <= axis < len(x._shape):
            raise errors.invalid(f"Cannot gather along axis {axis} a value of shape {x.shape}")
        order = list(range(len(x._shape)))
        order[0], order[axis] = order[axis], order[0]
        rows = transpose(x, order)
        shape = measures.shape(rows)
        op = collectives.CollectiveGatherV2
        counts = self._across.run(op, shape[:1], options=options)
        most = reduce.reduce_max(counts)
        padding = creation.zeros(concat([[most - shape[0]], shape[1:]], 0), x._dtype)
        padded = self._across.run(op, concat([rows, padding], 0), options=options)
        is_real = movement.reshape(ranges.range(most)[None] < counts[:, None], [-1])
        return transpose(gathering.boolean_mask(padded, is_real), order)
