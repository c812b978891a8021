"""TensorFlow's ways to order ops. Here effects always run in program order, so they add nothing."""

import contextlib
from collections.abc import Iterable
from typing import Any

from keenflow.core.state import local

__all__ = ["control_dependencies", "group", "inside_function", "no_op"]


def control_dependencies(control_inputs: Iterable[Any] | None) -> contextlib.nullcontext[None]:
    """A block that runs after the inputs. Outside functions, those that are callable are called."""
    if local.state.context is None:
        for control_input in filter(callable, control_inputs or ()):
            control_input()
    return contextlib.nullcontext()


def group(*inputs: Any, **kwargs: Any) -> None:
    """What comes after it runs after the inputs. Its only keyword is `name`."""
    if unknown := kwargs.keys() - {"name"}:
        raise ValueError(f"tf.group has no keyword arguments {sorted(unknown)}.")


def no_op(name: str | None = None) -> None:
    """Does nothing."""


def inside_function() -> bool:
    """True while a function is being traced on this thread."""
    return local.state.context is not None
