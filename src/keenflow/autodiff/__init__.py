"""`tf.autodiff`: reverse and forward differentiation."""

from typing import TYPE_CHECKING, Any

from keenflow.autodiff.tape import GradientTape

if TYPE_CHECKING:
    from keenflow.autodiff.forward import ForwardAccumulator

__all__ = ["ForwardAccumulator", "GradientTape"]


def __getattr__(name: str) -> Any:
    """Loads forward mode on first use."""
    if name != "ForwardAccumulator":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from keenflow.autodiff.forward import ForwardAccumulator

    globals()[name] = ForwardAccumulator
    return ForwardAccumulator
