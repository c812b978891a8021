"""Powers, roots, exponentials, logarithms, and trigonometric and S-shaped functions."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import fastpath
from keenflow.core.dtypes import COMPLEX, INEXACT, SIGNED
from keenflow.core.errors import invalid
from keenflow.core.fastpath import Binary, Unary
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Op
from keenflow.core.tensor import Array, Tensor
from keenflow.ops.arithmetic import multiply, realdiv, square, zero_where_zero
from keenflow.ops.comparison import equal, greater, not_equal, where
from keenflow.ops.complex_numbers import conj
from keenflow.ops.kinds import Rule, elementwise
from keenflow.ops.logical import logical_and

__all__ = [
    "cos",
    "exp",
    "expm1",
    "log",
    "log1p",
    "pow",
    "reciprocal",
    "rsqrt",
    "sigmoid",
    "sin",
    "sqrt",
    "tanh",
]

_unary = functools.partial(elementwise, inputs="x: T", output="y: T", dtypes=INEXACT)


class _InEveryDtype(dict[np.dtype[Any], Array]):
    """NumPy takes a 0-d array faster than a Python number, which would also widen bfloat16."""

    def __init__(self, number: float) -> None:
        self._number = number

    def __missing__(self, dtype: np.dtype[Any]) -> Array:
        return self.setdefault(dtype, np.array(self._number, dtype))


_ONE = _InEveryDtype(1)
_HALF = _InEveryDtype(0.5)
_MINUS_HALF = _InEveryDtype(-0.5)


def logistic(x: Array) -> Any:
    if x.itemsize == 2:
        # In float16, `exp` overflows while the result is still well above zero.
        return logistic(x.astype(np.float32)).astype(x.dtype)
    return np.reciprocal(np.exp(-x) + _ONE[x.dtype])


def _log1p(x: Array) -> Any:
    result = np.log1p(x)
    if x.dtype.kind != "c":
        return result
    # NumPy rounds a complex 1 + x first, which loses the real part of a small result.
    size = np.log1p(x.real * (x.real + 2) + x.imag * x.imag) / 2
    return np.where(np.abs(x) < 0.5, size + 1j * result.imag, result).astype(x.dtype)


Reciprocal = _unary(
    "Reciprocal",
    kernel=np.reciprocal,
    element=lambda m, x: 1 / x,
    gradient=[lambda g, out: _reciprocal_grad(out, g)],
    holomorphic=False,
)
Sqrt = _unary(
    "Sqrt",
    kernel=np.sqrt,
    element=lambda m, x: m.sqrt(x),
    gradient=[lambda g, out: _sqrt_grad(out, g)],
    holomorphic=False,
)
Rsqrt = _unary(
    "Rsqrt",
    kernel=lambda x: np.reciprocal(np.sqrt(x)),
    element=lambda m, x: 1 / m.sqrt(x),
    gradient=[lambda g, out: _rsqrt_grad(out, g)],
    holomorphic=False,
)
Exp = _unary(
    "Exp",
    kernel=np.exp,
    element=lambda m, x: m.exp(x),
    gradient=[lambda g, out: multiply(g, out)],
)
Expm1 = _unary(
    "Expm1",
    kernel=np.expm1,
    element=lambda m, x: m.expm1(x),
    gradient=[lambda g, x: multiply(g, exp(x))],
)
Log = _unary(
    "Log",
    kernel=np.log,
    element=lambda m, x: m.log(x),
    gradient=[lambda g, x: realdiv(g, x)],
)
Log1p = _unary(
    "Log1p",
    kernel=_log1p,
    element=lambda m, x: m.log1p(x),
    gradient=[lambda g, x: realdiv(g, x + 1)],
)
Sin = _unary(
    "Sin",
    kernel=np.sin,
    element=lambda m, x: m.sin(x),
    gradient=[lambda g, x: multiply(g, cos(x))],
)
Cos = _unary(
    "Cos",
    kernel=np.cos,
    element=lambda m, x: m.cos(x),
    gradient=[lambda g, x: multiply(-g, sin(x))],
)
Tanh = _unary(
    "Tanh",
    kernel=np.tanh,
    element=lambda m, x: m.tanh(x),
    gradient=[lambda g, out: _tanh_grad(out, g)],
)
Sigmoid = _unary(
    "Sigmoid",
    kernel=logistic,
    element=lambda m, x: 1 / (m.exp(-x) + 1),
    gradient=[lambda g, out: _sigmoid_grad(out, g)],
)


def _power(x: Array, y: Array) -> Any:
    """NumPy takes a square root where it repeats the exponent 0.5, which errs at -0 and -inf."""
    may_take_roots = y.item() == 0.5 if y.size == 1 else y.shape != x.shape
    if may_take_roots and x.size and x.dtype.kind == "f" and not x.item(x.argmin()) > 0:
        x = np.where((y == 0.5) & ((x == 0) | (x == -np.inf)), np.abs(x), x)
    try:
        return np.power(x, y)
    except ValueError:
        if y.dtype.kind == "i" and y.size and y.min() < 0:
            raise invalid(f"An integer cannot be raised to the negative power {y.min()}") from None
        raise


def _lower_pow(m: Builder, x: Term, y: Term) -> Term:
    if x.dtype.is_integer:
        m.check(y >= 0)
    return m.pow(x, y)


def _base_gradient(g: Tensor, x: Tensor, y: Tensor) -> Tensor:
    # Where both are zero the derivative is 0, but the formula gives 0 * inf. Only those points
    # are moved: elsewhere its derivative by `y` is needed even at y = 0.
    exponents = y._known
    if exponents is None or np.count_nonzero(exponents) < exponents.size:
        x = where(logical_and(equal(x, 0), equal(y, 0)), 1, x)
    return g * y * pow(x, y - 1)


def _exponent_gradient(g: Tensor, x: Tensor, out: Tensor) -> Tensor:
    has_logarithm = not_equal(x, 0) if x._dtype in COMPLEX else greater(x, 0)
    return g * out * log(where(has_logarithm, x, 1))


Pow = elementwise(
    "Pow",
    "x: T, y: T",
    output="z: T",
    dtypes=SIGNED | INEXACT,
    kernel=_power,
    element=_lower_pow,
    gradient=[_base_gradient, _exponent_gradient],
)


def _fused_gradient(
    name: str,
    formula: Callable[[Array, Array], Any],
    element: Callable[[Builder, Term, Term], Term],
    gradient: list[Rule],
    conjugates: bool = False,
) -> Op:
    """The gradient of a function as one op of its output `y` and the upstream gradient `dy`.

    As in TensorFlow, some of these ops conjugate `y` themselves and some leave it to the caller.
    """

    def kernel(y: Array, dy: Array) -> Any:
        if y.shape != dy.shape:
            raise ValueError("The shapes differ")
        return formula(y.conj() if conjugates and y.dtype.kind == "c" else y, dy)

    return elementwise(
        name,
        "y: T, dy: T",
        output="z: T",
        dtypes=INEXACT,
        kernel=kernel,
        element=element,
        gradient=gradient,
        broadcasts=False,
        holomorphic=not conjugates,
    )


TanhGrad = _fused_gradient(
    "TanhGrad",
    lambda y, dy: (_ONE[y.dtype] - y * y) * dy,
    lambda m, y, dy: (1 - y * y) * dy,
    [lambda g, y, dy: g * -2 * dy * y, lambda g, y: _tanh_grad(y, g)],
)
SigmoidGrad = _fused_gradient(
    "SigmoidGrad",
    lambda y, dy: dy * y * (_ONE[y.dtype] - y),
    lambda m, y, dy: dy * y * (1 - y),
    [lambda g, y, dy: g * dy * (1 - y * 2), lambda g, y: _sigmoid_grad(y, g)],
)
# These three are zero where `dy` is, so that an element that is masked out later, such as the root
# of zero or of a negative number, does not spoil a gradient with NaN.
ReciprocalGrad = _fused_gradient(
    "ReciprocalGrad",
    lambda y, dy: zero_where_zero(-dy * y * y, dy),
    lambda m, y, dy: m.select(m.equal(dy, 0), 0, -dy * y * y),
    [lambda g, y, dy: conj(g) * -2 * dy * conj(y), lambda g, y: _reciprocal_grad(conj(y), g)],
    conjugates=True,
)
SqrtGrad = _fused_gradient(
    "SqrtGrad",
    lambda y, dy: zero_where_zero(dy * _HALF[y.dtype] / y, dy),
    lambda m, y, dy: m.select(m.equal(dy, 0), 0, dy * 0.5 / y),
    [lambda g, y, out: -conj(g) * realdiv(out, conj(y)), lambda g, y: _sqrt_grad(conj(y), g)],
    conjugates=True,
)
RsqrtGrad = _fused_gradient(
    "RsqrtGrad",
    lambda y, dy: zero_where_zero(dy * y * _MINUS_HALF[y.dtype] * (y * y), dy),
    lambda m, y, dy: m.select(m.equal(dy, 0), 0, dy * y * -0.5 * (y * y)),
    [lambda g, y, dy: conj(g) * -1.5 * dy * square(conj(y)), lambda g, y: _rsqrt_grad(conj(y), g)],
    conjugates=True,
)

reciprocal: Unary = fastpath.unary(Reciprocal)
sqrt: Unary = fastpath.unary(Sqrt)
rsqrt: Unary = fastpath.unary(Rsqrt)
exp: Unary = fastpath.unary(Exp)
expm1: Unary = fastpath.unary(Expm1)
log: Unary = fastpath.unary(Log)
log1p: Unary = fastpath.unary(Log1p)
sin: Unary = fastpath.unary(Sin)
cos: Unary = fastpath.unary(Cos)
tanh: Unary = fastpath.unary(Tanh)
sigmoid: Unary = fastpath.unary(Sigmoid)
pow: Binary = fastpath.binary(Pow, operator=True)
_tanh_grad: Binary = fastpath.binary(TanhGrad)
_sigmoid_grad: Binary = fastpath.binary(SigmoidGrad)
_reciprocal_grad: Binary = fastpath.binary(ReciprocalGrad)
_sqrt_grad: Binary = fastpath.binary(SqrtGrad)
_rsqrt_grad: Binary = fastpath.binary(RsqrtGrad)
