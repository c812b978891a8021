"""How a program's own classes become tensors: by a registered function, or by `__tf_tensor__`."""

import bisect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from keenflow.core.dtypes import DType
from keenflow.core.tensor import Tensor, TensorLike

__all__ = ["register_tensor_conversion_function"]

_BUILT_IN = (int, float, np.generic, np.ndarray)


class _Conversion(NamedTuple):
    priority: int
    classes: tuple[type, ...]
    function: Callable[..., Any]


_registered: list[_Conversion] = []


def register_tensor_conversion_function(
    base_type: type | tuple[type, ...], conversion_func: Callable[..., Any], priority: int = 100
) -> None:
    """Has `conversion_func(value, dtype=, name=, as_ref=)` convert the instances of a class.

    Functions are tried from the lowest priority up, until one does not return `NotImplemented`.
    """
    classes = base_type if isinstance(base_type, tuple) else (base_type,)
    for kind in classes:
        if not isinstance(kind, type):
            raise TypeError(f"`base_type` must be a type or a tuple of types, not {base_type!r}.")
        if issubclass(kind, (*_BUILT_IN, Tensor)):
            raise TypeError(f"The conversion of {kind.__name__} to a tensor cannot be replaced.")
    if not callable(conversion_func):
        raise TypeError(f"`conversion_func` must be callable, not {conversion_func!r}.")
    entry = _Conversion(priority, classes, conversion_func)
    bisect.insort(_registered, entry, key=lambda conversion: conversion.priority)
    for kind in classes:
        if issubclass(kind, TensorLike):
            _reroute(kind)


def _reroute(kind: type[TensorLike]) -> None:
    """Ops ask a subclass of `Variable` for its tensor directly, and never come to `converted`."""
    inherited = kind._as_tensor

    def as_tensor(value: TensorLike) -> Tensor:
        tensor = _by_function(value, None)
        return inherited(value) if tensor is None else tensor

    kind._as_tensor = as_tensor  # type: ignore[method-assign,assignment]
    for name, method in vars(TensorLike).items():
        is_operator = name.startswith("__") and name != "__hash__" and callable(method)
        if is_operator and hasattr(kind, "value") and getattr(kind, name) is method:
            setattr(kind, name, _on_value(method))


def _on_value(operator: Callable[..., Any]) -> Callable[..., Any]:
    """As in TensorFlow, a variable's operators read its `value()`, which a subclass may replace."""
    return lambda variable, *others: operator(variable.value(), *others)


def converted(value: Any, dtype: DType | None, only_a_hint: bool) -> Tensor | None:
    """The tensor that the value's class makes of it, or None if the class has no say."""
    if hasattr(type(value), "__tf_tensor__"):
        wanted = None if only_a_hint else dtype
        return _checked(value.__tf_tensor__(wanted, None), value, None)
    return _by_function(value, dtype) if _registered else None


def _by_function(value: Any, dtype: DType | None) -> Tensor | None:
    for conversion in _registered:
        if isinstance(value, conversion.classes):
            result = conversion.function(value, dtype=dtype, name=None, as_ref=False)
            if result is not NotImplemented:
                return _checked(result, value, dtype)
    return None


def _checked(result: Any, value: Any, dtype: DType | None) -> Tensor:
    title = f"The conversion of a {type(value).__name__} to a tensor"
    if not isinstance(result, TensorLike) or result is value:
        raise RuntimeError(f"{title} returned a non-Tensor: {result!r}")
    if dtype is not None and result._dtype is not dtype:
        raise RuntimeError(f"{title} of dtype {dtype.name} returned one of {result._dtype.name}.")
    return result._as_tensor()
