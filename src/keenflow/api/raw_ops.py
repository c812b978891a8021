"""`tf.raw_ops`: a function for each op in the registry, made on first use."""

from collections.abc import Callable, Iterator
from typing import Any

from keenflow.core.op import all_ops as _all_ops
from keenflow.runtime._raw import raw_function as _raw_function
from keenflow.runtime.user_ops import on_unregister as _on_unregister

_registry = _all_ops()


class _Names:
    """The registry's names as a sequence, which follows `register_op`."""

    def __contains__(self, name: object) -> bool:
        return name in _registry

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(_registry))

    def __getitem__(self, index: int) -> str:
        return sorted(_registry)[index]


__all__: Any = _Names()  # noqa: PLE0605


def __getattr__(name: str) -> Callable[..., Any]:
    if name not in _registry:
        raise AttributeError(f"No op is named {name!r}")
    return _raw_function(_registry[name])


# A namespace keeps what it has once looked up.
_on_unregister.append(lambda name: globals().pop(name, None))
