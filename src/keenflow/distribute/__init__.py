"""`tf.distribute`: data-parallel training on several devices, or on the ranks of an MPI job."""

from typing import NoReturn

from keenflow.distribute import experimental
from keenflow.distribute.extended import StrategyExtended
from keenflow.distribute.inputs import DistributedDataset, DistributedIterator, InputContext
from keenflow.distribute.multi_worker import MultiWorkerMirroredStrategy
from keenflow.distribute.options import ReduceOp
from keenflow.distribute.reducers import (
    CrossDeviceOps,
    HierarchicalCopyAllReduce,
    NcclAllReduce,
    ReductionToOneDevice,
)
from keenflow.distribute.replica_context import ReplicaContext
from keenflow.distribute.strategies import (
    MirroredStrategy,
    OneDeviceStrategy,
    Strategy,
    get_replica_context,
    get_strategy,
    has_strategy,
    in_cross_replica_context,
)
from keenflow.distribute.tpu import TPUStrategy
from keenflow.distribute.values import DistributedValues

__all__ = [
    "CrossDeviceOps",
    "DistributedDataset",
    "DistributedIterator",
    "DistributedValues",
    "HierarchicalCopyAllReduce",
    "InputContext",
    "MirroredStrategy",
    "MultiWorkerMirroredStrategy",
    "NcclAllReduce",
    "OneDeviceStrategy",
    "ReduceOp",
    "ReductionToOneDevice",
    "ReplicaContext",
    "Strategy",
    "StrategyExtended",
    "TPUStrategy",
    "experimental",
    "get_replica_context",
    "get_strategy",
    "has_strategy",
    "in_cross_replica_context",
]


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(
        f"module {__name__!r} has no attribute {name!r}. If TensorFlow has tf.distribute.{name}, "
        "keenflow has not built it yet."
    )
