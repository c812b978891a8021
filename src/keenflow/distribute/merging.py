"""How Keras's optimizers get from a replica to the cross-replica context, where they need it."""

from collections.abc import Callable
from typing import Any

from keenflow.distribute.strategies import get_replica_context, has_strategy


def strategy_supports_no_merge_call() -> bool:
    """Whether a replica can update variables without meeting the others."""
    return not has_strategy()


def maybe_merge_call(fn: Callable[..., Any], strategy: Any, *args: Any, **kwargs: Any) -> Any:
    """`fn(strategy, ...)`, called once for all the replicas of this process."""
    replica = get_replica_context()
    if replica is None or strategy_supports_no_merge_call():
        return fn(strategy, *args, **kwargs)
    return replica.merge_call(fn, args, kwargs)
