"""The rectifiers and their smooth relatives, each with the op that carries its gradient."""

import functools
import math
import numbers
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath
from keenflow.core.composite_tensors import on_values
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import FLOATS, REALS, DType
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Op
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import accumulate, cast, comparison, creation, piecewise, transcendental
from keenflow.ops.flags import as_single
from keenflow.ops.kinds import Rule, elementwise
from keenflow.ops.planned import Plan, planned

__all__ = ["elu", "leaky_relu", "relu", "relu6", "selu", "softplus", "softsign"]

_activation = functools.partial(elementwise, inputs="features: T", output="activations: T")

# Never written, so it takes no memory.
_ZERO_BYTES = np.zeros(1 << 21, np.uint8)
_ZERO_BYTES.flags.writeable = False


@functools.lru_cache(maxsize=128)
def _zeros(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """Zeros to compare with: NumPy's `maximum` is three times as slow beside a scalar."""
    fits = math.prod(shape) * dtype.itemsize <= _ZERO_BYTES.size
    return np.ndarray(shape if fits else (), dtype, _ZERO_BYTES)


def _backprop(
    name: str,
    reads: str,
    allowed: frozenset[DType],
    slope: Callable[..., Any],
    element: Callable[..., Any],
    gradient: tuple[Rule, Rule],
    attrs: Mapping[str, Any] | None = None,
) -> Op:
    """The op that multiplies a gradient by `slope`, a new array made from the second input."""

    def kernel(gradients: Array, x: Array, **given: Any) -> Any:
        if gradients.shape != x.shape:
            raise ValueError("unequal shapes")
        result = slope(x, **given)
        result *= gradients
        return result

    return elementwise(
        name,
        f"gradients: T, {reads}: T",
        output="backprops: T",
        dtypes=allowed,
        attrs=attrs,
        kernel=kernel,
        element=element,
        gradient=gradient,
        broadcasts=False,
    )


def _flat(upstream: Tensor) -> Tensor:
    """The derivative of a slope that is constant on each piece."""
    return creation.zeros_like(upstream)


def _relu(x: Array) -> Any:
    return np.maximum(_zeros(x.shape, x.dtype), x)


def _clamped(m: Builder, x: Term) -> Term:
    """A select of what it compares is one instruction, where `maximum` would be three."""
    return m.select(x < 0, 0, x)


Relu = _activation(
    "Relu",
    dtypes=REALS,
    kernel=_relu,
    element=_clamped,
    gradient=[lambda g, out: _relu_grad(g, out)],
)
ReluGrad = _backprop(
    "ReluGrad",
    "features",
    REALS,
    slope=lambda x: (x > _zeros((), x.dtype)).astype(x.dtype),
    element=lambda m, g, x: g * m.cast(x > 0, x.dtype),
    gradient=(lambda g, features: _relu_grad(g, features), _flat),
)

Relu6 = _activation(
    "Relu6",
    dtypes=REALS,
    kernel=lambda x: np.minimum(_relu(x), x.dtype.type(6)),
    element=lambda m, x: _clamped(m, m.select(x > 6, 6, x)),
    gradient=[lambda g, out: _relu6_grad(g, out)],
)
Relu6Grad = _backprop(
    "Relu6Grad",
    "features",
    REALS,
    slope=lambda x: ((x > 0) & (x < 6)).astype(x.dtype),
    element=lambda m, g, x: g * m.cast((x > 0) & (x < 6), x.dtype),
    gradient=(lambda g, features: _relu6_grad(g, features), _flat),
)


def _leaky_slope(x: Array, alpha: float) -> Any:
    # A table is faster than `np.where`, whose branches a random sign defeats.
    return np.array([as_single(alpha), 1], x.dtype).take((x > 0).view(np.uint8))


LeakyRelu = _activation(
    "LeakyRelu",
    dtypes=FLOATS,
    attrs={"alpha": 0.2},
    kernel=lambda x, alpha: x * _leaky_slope(x, alpha),
    element=lambda m, x, alpha: m.select(x > 0, x, x * as_single(alpha)),
    gradient=[lambda g, features, alpha: _leaky_grad(g, features, alpha)],
)
LeakyReluGrad = _backprop(
    "LeakyReluGrad",
    "features",
    FLOATS,
    attrs={"alpha": 0.2},
    slope=_leaky_slope,
    element=lambda m, g, x, alpha: m.select(x > 0, g, g * as_single(alpha)),
    gradient=(lambda g, features, alpha: _leaky_grad(g, features, alpha), _flat),
)


def _unless_positive(x: Tensor) -> Tensor:
    return comparison.where(comparison.greater(x, 0), creation.zeros((), x._dtype), x)


def _elu_curvature(g: Tensor, gradients: Tensor, outputs: Tensor) -> Tensor:
    return comparison.where(comparison.less(outputs, 0), g * gradients, creation.zeros_like(g))


Elu = _activation(
    "Elu",
    dtypes=FLOATS,
    kernel=lambda x: _relu(x) + np.expm1(np.minimum(x, _zeros(x.shape, x.dtype))),
    element=lambda m, x: m.select(x < 0, m.expm1(x), x),
    # From the input, since `1 + output` loses the slope's digits far to the left.
    gradient=[lambda g, features: g * transcendental.exp(_unless_positive(features))],
)
EluGrad = _backprop(
    "EluGrad",
    "outputs",
    FLOATS,
    slope=lambda y: np.fmin(y, _zeros(y.shape, y.dtype)) + y.dtype.type(1),
    element=lambda m, g, y: m.select(y < 0, g * (y + 1), g),
    gradient=(lambda g, outputs: _elu_grad(g, outputs), _elu_curvature),
)


# Klambauer et al., 2017: with these, a layer keeps a mean of 0 and a variance of 1.
_SELU_SCALE = 1.0507009873554805
_SELU_FLOOR = 1.7580993408473768


def _selu(x: Array) -> Any:
    if x.dtype in accumulate.HALVES:
        return accumulate.in_float32(_selu, x)
    left = np.expm1(np.minimum(x, _zeros(x.shape, x.dtype)))
    return _SELU_SCALE * _relu(x) + _SELU_FLOOR * left


def _selu_slope(y: Array) -> Any:
    limits = np.array([_SELU_SCALE, _SELU_FLOOR], y.dtype).take((y < 0).view(np.uint8))
    return np.minimum(y, _zeros(y.shape, y.dtype)) + limits


def _selu_gradient(g: Tensor, features: Tensor) -> Tensor:
    # From the input, as for `elu`.
    left = transcendental.exp(_unless_positive(features)) * _SELU_FLOOR
    return g * comparison.where(comparison.greater_equal(features, 0), _SELU_SCALE, left)


Selu = _activation(
    "Selu",
    dtypes=FLOATS,
    kernel=_selu,
    element=lambda m, x: m.select(x < 0, m.expm1(x) * _SELU_FLOOR, x * _SELU_SCALE),
    gradient=[_selu_gradient],
)
SeluGrad: Op = _backprop(
    "SeluGrad",
    "outputs",
    FLOATS,
    slope=_selu_slope,
    element=lambda m, g, y: g * m.select(y >= 0, _SELU_SCALE, y + _SELU_FLOOR),
    gradient=(lambda g, outputs: SeluGrad(g, outputs), _elu_curvature),
)


def _softsign_curvature(g: Tensor, gradients: Tensor, features: Tensor) -> Tensor:
    bend = -2 * piecewise.sign(features) / (1 + piecewise.abs(features))
    return bend * SoftsignGrad(g * gradients, features)


Softsign = _activation(
    "Softsign",
    dtypes=FLOATS,
    kernel=lambda x: x / (np.abs(x) + x.dtype.type(1)),
    element=lambda m, x: x / (m.abs(x) + 1),
    gradient=[lambda g, features: SoftsignGrad(g, features)],
)
SoftsignGrad: Op = _backprop(
    "SoftsignGrad",
    "features",
    FLOATS,
    slope=lambda x: np.reciprocal(np.square(np.abs(x) + x.dtype.type(1))),
    element=lambda m, g, x: g * (1 / ((m.abs(x) + 1) * (m.abs(x) + 1))),
    gradient=(lambda g, features: SoftsignGrad(g, features), _softsign_curvature),
)


def _softplus(x: Array) -> Any:
    if x.dtype in accumulate.HALVES:
        return accumulate.in_float32(_softplus, x)
    return _relu(x) + np.log1p(np.exp(-np.abs(x)))


def _softplus_curvature(g: Tensor, gradients: Tensor, features: Tensor) -> Tensor:
    return _softplus_grad(g * gradients, features) * transcendental.sigmoid(-features)


Softplus = _activation(
    "Softplus",
    dtypes=FLOATS,
    kernel=_softplus,
    element=lambda m, x: m.maximum(x, 0) + m.log1p(m.exp(-m.abs(x))),
    gradient=[lambda g, features: _softplus_grad(g, features)],
)
SoftplusGrad = _backprop(
    "SoftplusGrad",
    "features",
    FLOATS,
    slope=transcendental.logistic,
    element=lambda m, g, x: g * (1 / (1 + m.exp(-x))),
    gradient=(lambda g, features: _softplus_grad(g, features), _softplus_curvature),
)

_call_relu = planned(
    Relu,
    lambda x: Plan(functools.partial(np.maximum, _zeros(x.shape, x.dtype))),
    fastpath.unary(Relu),
    {},
)
_call_relu6 = fastpath.unary(Relu6)
_call_elu = fastpath.unary(Elu)
_call_selu = fastpath.unary(Selu)
_call_softsign = fastpath.unary(Softsign)
_call_softplus = fastpath.unary(Softplus)
_relu_grad: fastpath.Binary = fastpath.binary(ReluGrad)
_relu6_grad: fastpath.Binary = fastpath.binary(Relu6Grad)
_elu_grad: fastpath.Binary = fastpath.binary(EluGrad)
_softplus_grad: fastpath.Binary = fastpath.binary(SoftplusGrad)


@functools.lru_cache(maxsize=64)
def _leaky(alpha: float) -> tuple[fastpath.Unary, fastpath.Binary]:
    return fastpath.unary(LeakyRelu, alpha=alpha), fastpath.binary(LeakyReluGrad, alpha=alpha)


def _leaky_grad(g: Tensor, features: Tensor, alpha: float) -> Tensor:
    return _leaky(alpha)[1](g, features)


def relu(features: Any, name: str | None = None) -> Tensor:
    """`max(features, 0)`."""
    return _call_relu(features)


def relu6(features: Any, name: str | None = None) -> Tensor:
    """`min(max(features, 0), 6)`."""
    return _call_relu6(features)


@on_values
def leaky_relu(features: Any, alpha: float = 0.2, name: str | None = None) -> Tensor:
    """`features` where they are positive, else `alpha * features`. Integers become float32."""
    if type(alpha) is not float:
        if not isinstance(alpha, numbers.Real | np.ndarray) or np.ndim(alpha):
            raise TypeError(f"Expected a float for the argument 'alpha', not {alpha!r}.")
        alpha = float(alpha)
    x = to_tensor(features)
    return _leaky(alpha)[0](cast.cast(x, dtypes.float32) if x._dtype in dtypes.INTEGERS else x)


def elu(features: Any, name: str | None = None) -> Tensor:
    """`features` where they are positive, else `exp(features) - 1`."""
    return _call_elu(features)


def selu(features: Any, name: str | None = None) -> Tensor:
    """`elu`, scaled on each side so that deep networks keep their variance."""
    return _call_selu(features)


def softsign(features: Any, name: str | None = None) -> Tensor:
    """`features / (1 + abs(features))`."""
    return _call_softsign(features)


def softplus(features: Any, name: str | None = None) -> Tensor:
    """`log(1 + exp(features))`, without overflow."""
    return _call_softplus(features)


@on_values
def log_sigmoid(x: Any, name: str | None = None) -> Tensor:
    """`log(sigmoid(x))`, without overflow."""
    return -softplus(-to_tensor(x))
