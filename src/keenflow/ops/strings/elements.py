"""What the string kernels share. They loop with `map` over methods of `bytes`, and so in C."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from keenflow.core import attributes, errors
from keenflow.core.op import Op, not_differentiable
from keenflow.core.tensor import Array
from keenflow.ops import batching


def listed(x: Array) -> list[Any]:
    elements: list[Any] = x.ravel().tolist()
    return elements


def shaped_like(x: Array, elements: Iterable[Any], dtype: Any = object) -> Array:
    return np.fromiter(elements, dtype, x.size).reshape(x.shape)


def each(function: Callable[[Any], Any], x: Array, dtype: Any = object) -> Array:
    return shaped_like(x, map(function, listed(x)), dtype)


def as_bytes(attribute: str) -> bytes:
    return attribute.encode(errors="surrogateescape")


def check_choice(name: str, value: str, choices: Iterable[str]) -> None:
    if value not in choices:
        raise errors.invalid(f"`{name}` must be one of {[*choices]}, not {value!r}")


def on_elements(
    name: str,
    kernel: Callable[..., Array],
    attrs: Mapping[str, Any] | None = None,
    *,
    inputs: str = "input: string",
    output: str = "string",
    **rules: Any,
) -> Op:
    """An op that makes one element of each element of its input."""
    return Op(
        name,
        inputs,
        f"output: {output}",
        attrs=attrs,
        kernel=kernel,
        shape=lambda x, **_: x.shape,
        gradient=not_differentiable,
        batch=batching.elementwise,
        **rules,
    )


def run(op: Op, *inputs: Any, **attrs: Any) -> Any:
    """Calls `op` with attributes as a user gives them, such as bytes for a string."""
    try:
        attrs = {k: attributes.normalize(k, op.attr_kinds[k], x) for k, x in attrs.items()}
    except errors.InvalidArgumentError as error:
        raise TypeError(f"{error.message} [Op:{op.name}]") from None
    return op(*inputs, **attrs)
