"""`tf.data.experimental`."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core import dtypes
from keenflow.core.tensor import Tensor
from keenflow.data import dataset, stages, unbuilt
from keenflow.data.arguments import integer
from keenflow.data.dataset import Dataset
from keenflow.data.options import (
    AutoShardPolicy,
    AutotuneAlgorithm,
    AutotuneOptions,
    DistributeOptions,
    ExternalStatePolicy,
    OptimizationOptions,
    ThreadingOptions,
)
from keenflow.data.pipeline import AUTOTUNE
from keenflow.data.pipeline import INFINITE as INFINITE_CARDINALITY
from keenflow.data.pipeline import UNKNOWN as UNKNOWN_CARDINALITY
from keenflow.data.readers import CsvDataset
from keenflow.ops.optionals import Optional

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "AutoShardPolicy",
    "AutotuneAlgorithm",
    "AutotuneOptions",
    "Counter",
    "CsvDataset",
    "DistributeOptions",
    "ExternalStatePolicy",
    "OptimizationOptions",
    "Optional",
    "ThreadingOptions",
    "assert_cardinality",
    "cardinality",
    "from_list",
    "get_structure",
    "ignore_errors",
]

__getattr__ = unbuilt.refusing(__name__)

Transformation = Callable[[Dataset], Dataset]


def Counter(start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64) -> Dataset:
    return Dataset.counter(start, step, dtype)


def from_list(elements: Sequence[Any], name: str | None = None) -> Dataset:
    return dataset.from_list(elements)


def cardinality(dataset: Dataset) -> Tensor:
    return dataset.cardinality()


def get_structure(dataset_or_iterator: Any) -> Any:
    return dataset_or_iterator.element_spec


def assert_cardinality(expected_cardinality: Any) -> Transformation:
    """Gives a dataset a known length, which is checked as it is read."""
    return lambda source: source._then(stages.counted, integer(expected_cardinality))


def ignore_errors(log_warning: bool = False) -> Transformation:
    return lambda source: source.ignore_errors(log_warning)
