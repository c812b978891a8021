"""And, or, exclusive or and not: on truth values, and on the bits of integers."""

from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath
from keenflow.core.composite_tensors import CompositeTensor
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import INTEGERS
from keenflow.core.op import Op
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops.kinds import elementwise

__all__ = [
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
    "invert",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
]


def _logical(name: str, inputs: str, output: str, kernel: Any, element: Any) -> Op:
    return elementwise(
        name, inputs, output=output, dtypes=None, kernel=kernel, element=element, gradient=None
    )


def _bitwise(name: str, inputs: str, output: str, kernel: Any, element: Any) -> Op:
    return elementwise(
        name, inputs, output=output, dtypes=INTEGERS, kernel=kernel, element=element, gradient=None
    )


_BOOLS = "x: bool, y: bool"
LogicalAnd = _logical("LogicalAnd", _BOOLS, "z: bool", np.logical_and, lambda m, x, y: x & y)
LogicalOr = _logical("LogicalOr", _BOOLS, "z: bool", np.logical_or, lambda m, x, y: x | y)
LogicalNot = _logical("LogicalNot", "x: bool", "y: bool", np.logical_not, lambda m, x: ~x)
BitwiseAnd = _bitwise("BitwiseAnd", "x: T, y: T", "z: T", np.bitwise_and, lambda m, x, y: x & y)
BitwiseOr = _bitwise("BitwiseOr", "x: T, y: T", "z: T", np.bitwise_or, lambda m, x, y: x | y)
BitwiseXor = _bitwise("BitwiseXor", "x: T, y: T", "z: T", np.bitwise_xor, lambda m, x, y: x ^ y)
Invert = _bitwise("Invert", "x: T", "y: T", np.invert, lambda m, x: ~x)

bitwise_and = fastpath.binary(BitwiseAnd, operator=True)
bitwise_or = fastpath.binary(BitwiseOr, operator=True)
bitwise_xor = fastpath.binary(BitwiseXor, operator=True)
invert = fastpath.unary(Invert)
logical_not = fastpath.unary(LogicalNot)
_logical_and = fastpath.binary(LogicalAnd)
_logical_or = fastpath.binary(LogicalOr)


def _truth(value: Any) -> Any:
    return (
        value if isinstance(value, TensorLike | CompositeTensor) else to_tensor(value, dtypes.bool)
    )


def logical_and(x: Any, y: Any, name: str | None = None) -> Tensor:
    """True where both are."""
    return _logical_and(_truth(x), _truth(y))


def logical_or(x: Any, y: Any, name: str | None = None) -> Tensor:
    """True where either is."""
    return _logical_or(_truth(x), _truth(y))


def logical_xor(x: Any, y: Any, name: str | None = "LogicalXor") -> Tensor:
    """True where exactly one is."""
    return _logical_and(logical_or(x, y), logical_not(logical_and(x, y)))
