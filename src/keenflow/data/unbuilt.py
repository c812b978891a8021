"""The error for a name of `tf.data` that keenflow lacks."""

from collections.abc import Callable
from typing import NoReturn


def refusing(module: str) -> Callable[[str], NoReturn]:
    """A `__getattr__` for the module."""

    def missing(name: str) -> NoReturn:
        raise AttributeError(
            f"module {module!r} has no attribute {name!r}. If TensorFlow has "
            f"tf{module.removeprefix('keenflow')}.{name}, keenflow has not built it yet."
        )

    return missing
