"""The interfaces of input that is divided among replicas."""

import abc
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any


class DistributedDataset(Iterable[Any]):
    """Each element has a part for each replica of this process."""

    @abc.abstractmethod
    def __iter__(self) -> "DistributedIterator": ...


class DistributedIterator(Iterator[Any]):
    """An iterator over a `DistributedDataset`."""


@dataclass(frozen=True)
class InputContext:
    """Which of the workers' input pipelines is being made."""

    num_input_pipelines: int = 1
    input_pipeline_id: int = 0
    num_replicas_in_sync: int = 1

    def get_per_replica_batch_size(self, global_batch_size: int) -> int:
        size, left = divmod(global_batch_size, self.num_replicas_in_sync)
        if left:
            raise ValueError(
                f"A global batch of {global_batch_size} cannot be divided evenly among "
                f"{self.num_replicas_in_sync} replicas."
            )
        return size
