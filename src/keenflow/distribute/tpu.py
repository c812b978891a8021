"""The names that libraries subclass or test for, though there are no TPUs."""

from typing import Any, NoReturn

from keenflow.core import errors
from keenflow.distribute.strategies import Strategy


def _refuse() -> NoReturn:
    raise errors.NotFoundError(
        None, None, "There are no TPUs: keenflow cannot use any. Use MirroredStrategy."
    )


class TPUStrategy(Strategy):
    """It can be subclassed, but not constructed."""

    def __init__(
        self,
        tpu_cluster_resolver: Any = None,
        experimental_device_assignment: Any = None,
        experimental_spmd_xla_partitioning: bool = False,
    ) -> None:
        _refuse()


class ExperimentalTPUStrategy(Strategy):
    """`TPUStrategy` with its older arguments."""

    def __init__(self, tpu_cluster_resolver: Any = None, device_assignment: Any = None) -> None:
        _refuse()


def initialize_tpu_system(cluster_resolver: Any = None) -> NoReturn:
    """Raises `NotFoundError`."""
    _refuse()
