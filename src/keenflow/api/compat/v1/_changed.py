"""The version 1 functions that differ from their namesakes in version 2."""

from typing import Any

from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import comparison
from keenflow.ops.old_forms import Select


def where(condition: Any, x: Any = None, y: Any = None, name: str | None = None) -> Tensor:
    """Nothing is broadcast, and a vector of conditions chooses whole rows."""
    if x is None or y is None:
        return comparison.where(condition, x, y)
    if isinstance(y, Tensor) and not isinstance(x, Tensor):
        x = to_tensor(x, y.dtype)
    return Select(condition, x, y)
