"""Which strategy a thread is under, and whether it acts for one replica or for all."""

from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from keenflow.function import cache
from keenflow.function.roles import switch_role, thread

if TYPE_CHECKING:
    from keenflow.distribute.extended import StrategyExtended
    from keenflow.distribute.replica_context import ReplicaContext


class Role:
    """`place` numbers a device of this process. It is set in a replica, and in an `update`."""

    def __init__(
        self,
        extended: "StrategyExtended",
        place: int | None = None,
        replica: "ReplicaContext | None" = None,
    ) -> None:
        self.extended = extended
        self.place = place
        self.replica = replica


def current() -> Role | None:
    """None outside every strategy's scope."""
    role: Role | None = thread.role
    return role


def playing(role: Role | None) -> AbstractContextManager[None]:
    cache.separate_roles()
    return switch_role(role)


def require_cross_replica(extended: Any, action: str) -> None:
    role = current()
    if role is None:
        return
    if role.extended is not extended:
        raise RuntimeError(
            f"Cannot use `{action}` of {extended._strategy!r} under another strategy, "
            f"{role.extended._strategy!r}."
        )
    if role.replica is not None:
        raise RuntimeError(
            f"`{action}` needs a cross-replica context, but was called in a replica. Use "
            "the `merge_call`, `all_reduce` or `all_gather` of tf.distribute.get_replica_context()."
        )
