"""The stages of `experimental_get_compiler_ir`."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.function.calls import GraphFunction

# The steps from a trace to this machine's code.
NATIVE = ("graph", "llvm", "asm")
# Formats that a higher layer writes. Each takes a function and its flat arguments, which are
# tensors, handles or `TensorSpec`s.
EXPORTS: dict[str, Callable[[GraphFunction, Sequence[Any]], str]] = {}
# Code for other devices. Each takes a function and the arrays of its flat arguments.
BACK_ENDS: dict[str, Callable[[GraphFunction, Sequence[Any]], str]] = {}
# What a higher layer makes of a ConcreteFunction, by the name of its attribute.
VIEWS: dict[str, Callable[[Any], Any]] = {}


def check_stage(stage: str) -> None:
    known = [*NATIVE, *BACK_ENDS, *EXPORTS]
    if stage not in known:
        raise ValueError(f"Unknown stage {stage!r}: keenflow has {', '.join(map(repr, known))}.")
