"""The settings of a reduction."""

import enum
from dataclasses import dataclass
from typing import Any


class ReduceOp(enum.Enum):
    SUM = "SUM"
    MEAN = "MEAN"


def as_reduce_op(reduce_op: Any) -> ReduceOp:
    return ReduceOp(reduce_op.upper() if isinstance(reduce_op, str) else reduce_op)


class CommunicationImplementation(enum.Enum):
    """How data should travel. It cannot change a result, and MPI makes its own choice."""

    AUTO = "AUTO"
    RING = "RING"
    NCCL = "NCCL"


@dataclass(frozen=True)
class CommunicationOptions:
    """`bytes_per_pack` is the size of a bucket, and 0 leaves it to the strategy."""

    bytes_per_pack: int = 0
    timeout_seconds: float | None = None
    implementation: CommunicationImplementation = CommunicationImplementation.AUTO

    def __post_init__(self) -> None:
        if self.bytes_per_pack < 0:
            raise ValueError(f"`bytes_per_pack` cannot be negative, but is {self.bytes_per_pack}.")
        if self.timeout_seconds is not None and not self.timeout_seconds >= 0:
            raise ValueError(f"`timeout_seconds` must be 0 or more, not {self.timeout_seconds}.")
        CommunicationImplementation(self.implementation)


def merged(own: Any, given: Any) -> CommunicationOptions:
    """`given`, with the settings of `own` where it has none. Either may be None."""
    for options in (own, given):
        if options is not None and not isinstance(options, CommunicationOptions):
            raise TypeError(f"Expected tf.distribute's CommunicationOptions, not {options!r}.")
    own = own or CommunicationOptions()
    if given is None:
        return own
    is_auto = given.implementation is CommunicationImplementation.AUTO
    return CommunicationOptions(
        given.bytes_per_pack or own.bytes_per_pack,
        own.timeout_seconds if given.timeout_seconds is None else given.timeout_seconds,
        own.implementation if is_auto else given.implementation,
    )
