"""Values with a part for each replica, and how structures of them are split and joined."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from keenflow.core import nest
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.distribute import roles


@dataclass(frozen=True)
class ValueContext:
    """What the function given to `experimental_distribute_values_from_function` is told."""

    replica_id_in_sync_group: int = 0
    num_replicas_in_sync: int = 1


class DistributedValues:
    """`values` has a part for each replica of this process."""

    values: tuple[Any, ...]

    def __repr__(self) -> str:
        parts = ",\n".join(f"  {place}: {part!r}" for place, part in enumerate(self.values))
        return f"{type(self).__name__}:{{\n{parts}\n}}"


class Parts(DistributedValues, nest.Composite):
    """Unlike a distributed variable, it is taken apart on its way into the replicas."""

    def __init__(self, values: Sequence[Any]) -> None:
        self.values = tuple(values)

    def _components(self) -> Sequence[Any]:
        return self.values

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> "Parts":
        return type(self)(components)


class PerReplica(Parts):
    """Parts that may differ."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise ValueError(
            "A PerReplica value is not one tensor. Pass it to `strategy.run` as an argument, or "
            "use the strategy's `reduce`, `gather` or `experimental_local_results`."
        )


class Mirrored(Parts, TensorLike):
    """Equal parts. As a tensor, it is the part on the current replica's device, or the first."""

    def _as_tensor(self) -> Tensor:
        role = roles.current()
        place = (role and role.place) or 0
        return to_tensor(self.values[place if place < len(self.values) else 0])

    def _identity(self) -> Tensor:
        return self._as_tensor()

    @property
    def _dtype(self) -> Any:  # type: ignore[override]
        return self._as_tensor()._dtype

    @property
    def _shape(self) -> Any:
        return self._as_tensor()._shape

    @property
    def shape(self) -> Any:
        return self._as_tensor().shape

    @property
    def device(self) -> str:
        return self._as_tensor().device

    def numpy(self) -> Any:
        return self._as_tensor().numpy()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self._as_tensor().__array__(dtype, copy)

    def __bool__(self) -> bool:
        return bool(self._as_tensor())

    def __float__(self) -> float:
        return float(self.numpy())


def select(structure: Any, place: int, count: int, variables: bool = False) -> Any:
    """One of `count` replicas' view. Distributed variables stay whole unless `variables`."""
    opened = DistributedValues if variables else Parts

    def pick(leaf: Any) -> Any:
        if not isinstance(leaf, opened):
            return leaf
        if len(leaf.values) == count:
            return leaf.values[place]
        if isinstance(leaf, Mirrored):
            return leaf.values[0]
        raise ValueError(f"A value for {len(leaf.values)} replicas cannot be given to {count}.")

    # What holds no such value is passed as it is, so that a replica can append to a list.
    if not nest.is_nested(structure):
        return pick(structure)
    if not any(isinstance(leaf, opened) for leaf in nest.flatten(structure)):
        return structure
    items = [select(child, place, count, variables) for child in nest.children(structure)]
    return nest.rebuild(structure, items)


def regroup(parts: Sequence[Any], kind: type[Parts] = PerReplica) -> Any:
    """The replicas' structures as one. A leaf that all of them share stays as it is."""
    first = parts[0]
    for part in parts:
        if part is not first:
            break
    else:
        return first
    if not nest.is_nested(first):
        if any(map(nest.is_nested, parts)):
            raise _unlike(parts)
        return kind(parts)
    for part in parts:
        keys_differ = hasattr(first, "keys") and set(getattr(part, "keys", tuple)()) != set(first)
        if type(part) is not type(first) or keys_differ:
            raise _unlike(parts)
    rows = [list(nest.children(part)) for part in parts]
    if len(set(map(len, rows))) > 1:
        raise _unlike(parts)
    columns = zip(*rows, strict=True)
    return nest.rebuild(first, [regroup(column, kind) for column in columns])


def _unlike(parts: Sequence[Any]) -> ValueError:
    return ValueError(f"The replicas' values must have one structure, but are {parts!r:.500}.")


def local_results(value: Any) -> tuple[Any, ...]:
    """A structure for each replica; or just the one, if nothing in it is distributed."""
    counts = [len(x.values) for x in nest.flatten(value) if isinstance(x, DistributedValues)]
    count = max(counts, default=1)
    return tuple(select(value, place, count, variables=True) for place in range(count))
