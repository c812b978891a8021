"""Small top-level functions that belong to no family of ops."""

import functools
import logging
from collections.abc import Iterable
from typing import Any

from keenflow.core.convert import to_tensor
from keenflow.core.naming import scoped
from keenflow.core.tensor import Tensor
from keenflow.graph.traced_tensor import TracedTensor
from keenflow.ops.movement import identity


@functools.cache
def get_logger() -> logging.Logger:
    """The logger named "tensorflow". keenflow itself writes nothing to it."""
    logger = logging.getLogger("tensorflow")
    if not logging.getLogger().handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter(logging.BASIC_FORMAT))
        logger.addHandler(handler)
    return logger


def get_current_name_scope() -> str:
    """The open name scopes, as in "outer/inner"."""
    return scoped("").removesuffix("/")


def is_symbolic_tensor(tensor: Any) -> bool:
    """Whether it is a tensor of a function that is being traced."""
    return isinstance(tensor, TracedTensor)


def guarantee_const(input: Any, name: str | None = None) -> Tensor:
    """`input`. The compiler finds the constants by itself."""
    return identity(to_tensor(input))


def all_computed(
    tensors: Iterable[Any], control_inputs: Any = None, name: str | None = None
) -> Any:
    """`tensors`. They need not be made to wait for each other, since effects keep their order."""
    return tensors
