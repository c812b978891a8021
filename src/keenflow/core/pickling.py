"""Pickles a decorator's result as Python pickles a function."""

import sys
from typing import Any


def by_name_or(wrapper: Any, recipe: tuple[Any, ...]) -> Any:
    """For `__reduce__`: the name, if the wrapper stands in its function's place in a module."""
    name = getattr(wrapper, "__qualname__", "")
    found = sys.modules.get(wrapper.__module__)
    for part in name.split("."):
        found = getattr(found, part, None)
    return name if found is wrapper else recipe
