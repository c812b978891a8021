"""Functions with corners or steps: magnitude, sign, rounding, maximum, minimum and clipping."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath, shapes
from keenflow.core.composite_tensors import CompositeTensor, on_values
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import COMPLEX, FLOATS, INDICES, INEXACT, REALS, SIGNED
from keenflow.core.fastpath import Binary, Unary
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import REGISTRY, Forward, Op
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops import batching
from keenflow.ops.arithmetic import divide_no_nan, multiply, square
from keenflow.ops.cast import cast
from keenflow.ops.comparison import greater_equal, less_equal, where
from keenflow.ops.complex_numbers import conj
from keenflow.ops.kinds import common_shape, elementwise

__all__ = ["abs", "ceil", "clip_by_value", "floor", "maximum", "minimum", "round", "sign"]

_unary = functools.partial(elementwise, inputs="x: T", output="y: T")
_binary = functools.partial(elementwise, inputs="x: T, y: T", output="z: T")

Abs = _unary(
    "Abs",
    dtypes=SIGNED | FLOATS,
    kernel=np.absolute,
    element=lambda m, x: m.abs(x),
    gradient=[lambda g, x: multiply(g, sign(x))],
)


def _complex_abs_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    x = forward.inputs[0]
    return [cast(g, x._dtype) * sign(x)]


ComplexAbs = Op(
    "ComplexAbs",
    "x: T",
    "y: Tout",
    types={"T": COMPLEX, "Tout": dtypes.WIDE_FLOATS},
    attrs={"Tout": dtypes.float32},
    kernel=lambda x, Tout: np.absolute(x).astype(Tout._numpy, copy=False),
    shape=common_shape,
    saves="x",
    gradient=_complex_abs_gradient,
    batch=batching.elementwise,
)


def _lower_sign(m: Builder, x: Term) -> Term:
    zero_or_nan = m.abs(x)
    return m.select(x > 0, 1, m.select(x < 0, -1, zero_or_nan))


def _sign_gradient(g: Tensor, x: Tensor) -> Tensor:
    if x._dtype not in COMPLEX:
        return REGISTRY["ZerosLike"](g)
    # The sign moves on the unit circle, so only the part of `g` along that circle counts.
    return divide_no_nan(g - conj(g) * square(sign(x)), cast(abs(x), x._dtype) * 2)


Sign = _unary(
    "Sign",
    dtypes=SIGNED | INEXACT,
    kernel=np.sign,
    element=_lower_sign,
    gradient=[_sign_gradient],
    holomorphic=False,
)
Floor = _unary(
    "Floor", dtypes=FLOATS, kernel=np.floor, element=lambda m, x: m.floor(x), gradient=None
)
Ceil = _unary("Ceil", dtypes=FLOATS, kernel=np.ceil, element=lambda m, x: m.ceil(x), gradient=None)
Round = _unary(
    "Round",
    dtypes=INDICES | FLOATS,
    kernel=lambda x: x if x.dtype.kind == "i" else np.rint(x),
    element=lambda m, x: x if x.dtype.is_integer else m.round(x),
    gradient=None,
)

# In a tie, all of the gradient goes to `x`.
Maximum = _binary(
    "Maximum",
    dtypes=REALS,
    kernel=np.maximum,
    element=lambda m, x, y: m.maximum(x, y),
    gradient=[
        lambda g, x, y: where(greater_equal(x, y), g, 0),
        lambda g, x, y: where(greater_equal(x, y), 0, g),
    ],
    on_sizes=max,
)
Minimum = _binary(
    "Minimum",
    dtypes=REALS,
    kernel=np.minimum,
    element=lambda m, x, y: m.minimum(x, y),
    gradient=[
        lambda g, x, y: where(less_equal(x, y), g, 0),
        lambda g, x, y: where(less_equal(x, y), 0, g),
    ],
    on_sizes=min,
)

sign: Unary = fastpath.unary(Sign)
floor: Unary = fastpath.unary(Floor)
ceil: Unary = fastpath.unary(Ceil)
maximum: Binary = fastpath.binary(Maximum, operator=True)
minimum: Binary = fastpath.binary(Minimum, operator=True)
_round: Unary = fastpath.unary(Round)
_abs: Unary = fastpath.unary(Abs)
_complex_abs = {dtype: fastpath.unary(ComplexAbs, Tout=dtype.real_dtype) for dtype in COMPLEX}


def abs(x: Any, name: str | None = None) -> Tensor:
    """The magnitude, which is real for a complex tensor."""
    if not isinstance(x, TensorLike | CompositeTensor):
        x = to_tensor(x)
    return _complex_abs[x._dtype](x) if x._dtype in COMPLEX else _abs(x)


def round(x: Any, name: str | None = None) -> Tensor:
    """The nearest integer. Halves go to the even one."""
    tensor: Any = x if isinstance(x, CompositeTensor) else to_tensor(x)
    if tensor._dtype in COMPLEX:
        raise TypeError(f"round does not take {tensor._dtype.name}: round its parts one by one")
    return tensor if tensor._dtype.is_integer else _round(tensor)


ClipByValue = elementwise(
    "ClipByValue",
    "t: T, clip_value_min: T, clip_value_max: T",
    dtypes=REALS,
    kernel=lambda t, low, high: np.maximum(np.minimum(t, high), low),
    element=lambda m, t, low, high: m.maximum(m.minimum(t, high), low),
    gradient=[
        lambda g, t, clip_value_min, clip_value_max: where(
            (t < clip_value_min) | (t > clip_value_max), 0, g
        ),
        lambda g, t, clip_value_min: where(t < clip_value_min, g, 0),
        lambda g, t, clip_value_max: where(t > clip_value_max, g, 0),
    ],
)


@on_values
def clip_by_value(
    t: Any, clip_value_min: Any, clip_value_max: Any, name: str | None = None
) -> Tensor:
    """`t` held between two bounds, which must broadcast to its shape. The lower one prevails."""
    tensor = to_tensor(t)
    clipped = maximum(minimum(tensor, clip_value_max), clip_value_min)
    if not shapes.compatible(tensor._shape, clipped._shape):
        raise ValueError(
            f"The bounds of clip_by_value would stretch a tensor of shape {tensor.shape} to "
            f"{clipped.shape}"
        )
    return clipped


def not_negative(size: Any) -> Any:
    return maximum(size, 0) if isinstance(size, TensorLike) else max(size, 0)
