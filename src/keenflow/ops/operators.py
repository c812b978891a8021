"""Installs Python's operators on tensors and variables. Import it after the families of ops."""

from collections.abc import Callable, Iterator
from typing import Any

from keenflow.core import convert, dtypes, errors, fastpath
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops import (
    arithmetic,
    cast,
    comparison,
    joining,
    linalg,
    logical,
    piecewise,
    slicing,
    transcendental,
)

_Method = Callable[[TensorLike, Any], Any]


def _equality(compare: fastpath.Binary, to_none: bool) -> _Method:
    return lambda x, y: to_none if y is None else compare(x, y)


def _by_dtype(on_bool: Callable[..., Tensor], on_integers: Callable[..., Tensor]) -> Any:
    return lambda x, *y: (on_bool if x._dtype is dtypes.bool else on_integers)(x, *y)


def _reflected(method: Callable[..., Tensor]) -> _Method:
    """For a method that needs a tensor on its left: the plain value takes the other's dtype."""
    return lambda y, x: method(x if isinstance(x, TensorLike) else to_tensor(x, y._dtype), y)


def _round(x: TensorLike, ndigits: int | None = None) -> Tensor:
    if not ndigits:
        return piecewise.round(x)
    scale = 10**ndigits
    return piecewise.round(x * scale) / scale


def _product(x: Tensor, y: Tensor) -> Any:
    """Unlike `tf.multiply`, `*` takes two masks."""
    return (logical.LogicalAnd if x._dtype is y._dtype is dtypes.bool else arithmetic.Mul)(x, y)


def _power(x: TensorLike, y: Any) -> Tensor:
    """Not the closure itself, which would take the modulus of `pow(x, y, m)` for a name."""
    return transcendental.pow(x, y)


def _iterate(x: TensorLike) -> Iterator[Tensor]:
    tensor = x._as_tensor()
    shape = tensor._shape
    if shape == ():
        raise TypeError("Cannot iterate over a scalar tensor.")
    if shape is None or shape[0] is None:
        raise errors.OperatorNotAllowedInGraphError(
            f"Cannot iterate over a traced tensor of shape {tensor.shape}: its length is unknown"
        )
    return (slicing.getitem(tensor, position) for position in range(shape[0]))


_and = _by_dtype(logical.logical_and, logical.bitwise_and)
_or = _by_dtype(logical.logical_or, logical.bitwise_or)
_xor = _by_dtype(logical.logical_xor, logical.bitwise_xor)

_times = fastpath.binary(arithmetic.Mul, operator=True, general=_product)

# `==` on shapes that do not broadcast is False, where `tf.equal` raises.
_equal = fastpath.binary(comparison.Equal, operator=True, incompatible_shape_error=False)
_not_equal = fastpath.binary(comparison.NotEqual, operator=True, incompatible_shape_error=False)

_OPERATORS: dict[str, Any] = {
    "add": arithmetic.add,
    "radd": fastpath.reflected(fastpath.binary(arithmetic.AddV2, operator=True)),
    "sub": arithmetic.subtract,
    "rsub": fastpath.reflected(arithmetic.subtract),
    "mul": _times,
    "rmul": fastpath.reflected(_times),
    "truediv": arithmetic.divide,
    "rtruediv": _reflected(arithmetic.divide),
    "floordiv": arithmetic.floordiv,
    "rfloordiv": fastpath.reflected(arithmetic.floordiv),
    "mod": arithmetic.floormod,
    "rmod": fastpath.reflected(arithmetic.floormod),
    "pow": _power,
    "rpow": fastpath.reflected(transcendental.pow),
    "matmul": linalg.matmul,
    "rmatmul": _reflected(linalg.matmul),
    "and": _and,
    "rand": _reflected(_and),
    "or": _or,
    "ror": _reflected(_or),
    "xor": _xor,
    "rxor": _reflected(_xor),
    "invert": _by_dtype(logical.logical_not, logical.invert),
    "neg": arithmetic.negative,
    "abs": piecewise.abs,
    "round": _round,
    "lt": comparison.less,
    "le": comparison.less_equal,
    "gt": comparison.greater,
    "ge": comparison.greater_equal,
    "eq": _equality(_equal, to_none=False),
    "ne": _equality(_not_equal, to_none=True),
    "getitem": slicing.getitem,
    "iter": _iterate,
}

for _name, _method in _OPERATORS.items():
    setattr(TensorLike, f"__{_name}__", _method)

convert.pack_with(joining.stack, cast.cast)
