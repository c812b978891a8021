"""Name scopes. They prefix the names of variables; the ops of a trace have no public names."""

import threading
from typing import Any

from keenflow.core.state import local

__all__ = ["name_scope"]


class _Scopes(threading.local):
    def __init__(self) -> None:
        self.prefixes = [""]


_scopes = _Scopes()


def scoped(name: str) -> str:
    return _scopes.prefixes[-1] + name


class name_scope:
    """Within it, names start with `name/`. An empty name, or one ending in "/", starts afresh."""

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise ValueError(f"The name of a name_scope must be a string, not {name!r}")
        self.name = name

    def __enter__(self) -> str:
        name = self.name
        # A `tf.Graph` numbers a scope that it has seen before, as in "dense_1/".
        complete = getattr(local.state.context, "unique_name", scoped)
        prefix = name if not name or name.endswith("/") else complete(name) + "/"
        _scopes.prefixes.append(prefix)
        return prefix

    def __exit__(self, *error: Any) -> None:
        _scopes.prefixes.pop()
