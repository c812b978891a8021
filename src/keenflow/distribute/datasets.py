"""Datasets whose elements have a part for each replica."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core.convert import to_tensor
from keenflow.core.state import switch_context
from keenflow.core.tensor import Array, Tensor
from keenflow.core.type_spec import CompositeSpec
from keenflow.data import arguments, dividing, elements, stages
from keenflow.data.dataset import Dataset, cardinality_of
from keenflow.data.elements import Row
from keenflow.data.handles import Handle, HandleSpec, staged
from keenflow.data.iterators import Stepper
from keenflow.data.kinds import layout_of
from keenflow.data.options import AutoShardPolicy
from keenflow.data.pipeline import Pipeline
from keenflow.distribute.extended import StrategyExtended
from keenflow.distribute.inputs import DistributedDataset, DistributedIterator, InputContext
from keenflow.distribute.options import ReduceOp
from keenflow.distribute.values import PerReplica
from keenflow.function.autograph.iteration import Turns


class PerReplicaSpec(CompositeSpec):
    """Describes a `PerReplica` by the spec of each part."""

    def __init__(self, *value_specs: Any) -> None:
        self._value_specs = value_specs

    @property
    def value_type(self) -> type:
        return PerReplica

    def _components(self) -> Sequence[Any]:
        return self._value_specs

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> PerReplica:
        return PerReplica(components)

    def __repr__(self) -> str:
        return f"PerReplicaSpec({', '.join(map(repr, self._value_specs))})"


class _Iterator(Stepper, DistributedIterator):
    @property
    def _type_spec(self) -> HandleSpec:
        return _IteratorSpec(self._element_spec)


class _Dataset(Handle, DistributedDataset):
    def __iter__(self) -> _Iterator:
        iterator: _Iterator = _Iterator._over(self)
        return iterator

    @property
    def cardinality(self) -> Tensor:
        count: Tensor = cardinality_of(self._variant)
        return count

    @property
    def _type_spec(self) -> HandleSpec:
        return _DatasetSpec(self._element_spec)

    def _staged_turns(self) -> Turns:
        return iter(self)._staged_turns()

    def _staged_enumerate(self, start: Any = 0) -> Any:
        return iter(self)._staged_enumerate(start)


_Iterator.value_type, _Dataset.value_type = _Iterator, _Dataset


class _IteratorSpec(HandleSpec):
    value_type = _Iterator


class _DatasetSpec(HandleSpec):
    value_type = _Dataset


def divided(extended: StrategyExtended, dataset: Any, options: Any) -> DistributedDataset:
    """Each of the dataset's batches is cut into one for each replica in sync."""
    _check(dataset, options)
    count, own = extended._replica_count, len(extended.worker_devices)
    if count == 1:
        return _Dataset._of(dataset._variant, dataset.element_spec)
    policy = dataset.options().experimental_distribute.auto_shard_policy
    if own < count and policy in (AutoShardPolicy.FILE, AutoShardPolicy.HINT):
        raise NotImplementedError(
            f"keenflow has no AutoShardPolicy.{policy.name}. Use DATA, or give each worker its "
            "files with `distribute_datasets_from_function`."
        )
    _, size = arguments.row_spec(dataset.element_spec, "experimental_distribute_dataset")
    part = None if size is None or size % count else size // count
    spec = elements.reshaped(dataset.element_spec, lambda x: x and (part, *x[1:]), "distribute")
    first = extended._first_replica
    kept = range(count) if policy is AutoShardPolicy.OFF else range(first, first + own)
    pieces = dataset._then(dividing.split, layout_of(spec), count, kept, spec=spec)
    return _in_steps(extended, pieces, may_differ=policy is AutoShardPolicy.OFF)


def from_function(
    extended: StrategyExtended, dataset_fn: Callable[[InputContext], Any], options: Any
) -> DistributedDataset:
    """Each replica takes the next element of its worker's dataset."""
    count, own = extended._replica_count, len(extended.worker_devices)
    dataset = dataset_fn(InputContext(count // own, extended._first_replica // own, count))
    _check(dataset, options)
    return _in_steps(extended, dataset, may_differ=True)


def _check(dataset: Any, options: Any) -> None:
    if options is not None:
        raise NotImplementedError("keenflow's distributed datasets take no `options`.")
    if not isinstance(dataset, Dataset):
        raise TypeError(f"Only a tf.data.Dataset can be distributed, not {dataset!r:.200}.")


def _in_steps(extended: StrategyExtended, dataset: Dataset, may_differ: bool) -> DistributedDataset:
    """With `may_differ`, the workers agree at each step on whether to go on."""
    own, spec = len(extended.worker_devices), dataset.element_spec

    def for_any(holds: bool) -> bool:
        with switch_context(None):
            return bool(extended._total(ReduceOp.SUM, [to_tensor(int(holds))]))

    asks = for_any if may_differ and own < extended._replica_count else None
    whole = spec if own == 1 else elements.map_leaves(lambda x: PerReplicaSpec(*[x] * own), spec)
    # A step has one replica's row after another's, and an element one leaf after another.
    places, width = elements.spans(spec), len(elements.parts(spec))
    order = [replica * width + place for leaf in places for replica in range(own) for place in leaf]

    def build(source: Pipeline) -> Pipeline:
        rows = dividing.steps(source, own, _empty_batch(spec), asks)
        return stages.mapped(rows, lambda run: lambda row: [row[place] for place in order])

    return _Dataset._of(staged(build, dataset), whole)


def _empty_batch(spec: Any) -> Row | None:
    """None if the spec does not allow a batch to be empty."""
    row: list[Array] = []
    for kind in layout_of(spec):
        shape = elements.shape_of(kind.spec) if hasattr(kind.spec, "shape") else ()
        if shape is not None and shape[:1] != (None,):
            return None
        row += kind.empty([size or 0 for size in shape or (None,)])
    return row
