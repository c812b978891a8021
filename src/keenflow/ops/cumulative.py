"""Running sums, products and log-sum-exps along one axis."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import NotDense
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import FLOATS, INDICES, NUMBERS, DType
from keenflow.core.op import Forward, Gradient, Op, Operand
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import accumulate, batching, indices
from keenflow.ops.cast import cast
from keenflow.ops.comparison import equal, where
from keenflow.ops.complex_numbers import conj
from keenflow.ops.flags import as_flag
from keenflow.ops.movement import stop_gradient
from keenflow.ops.piecewise import abs
from keenflow.ops.reduce import reduce_max
from keenflow.ops.transcendental import exp, log

# NumPy runs along the axis for each position in turn. With this many contiguous positions,
# combining whole rows is faster.
_WIDE = 256


def _run(combine: np.ufunc, source: Array, target: Array, is_wide: bool) -> None:
    """Accumulates along the first axis."""
    if not is_wide:
        combine.accumulate(source, 0, source.dtype, target)
        return
    target[:1] = source[:1]
    for row in range(1, len(source)):
        combine(target[row - 1], source[row], target[row])


def _kernel(combine: np.ufunc) -> Callable[..., Array]:
    def kernel(x: Array, axis: Array, exclusive: bool, reverse: bool) -> Any:
        indices.require_scalar(axis.shape, "axis")
        if x.dtype in accumulate.HALVES:
            return accumulate.in_float32(lambda x: kernel(x, axis, exclusive, reverse), x)
        position = shapes.normalize_axis(int(axis), x.ndim)
        result = np.empty(x.shape, x.dtype)
        source, target = (a.swapaxes(0, position)[:: -1 if reverse else 1] for a in (x, result))
        if exclusive:
            target[:1] = combine.identity
            source, target = source[:-1], target[1:]
        _run(combine, source, target, result.strides[position] >= _WIDE * x.itemsize)
        return result

    return kernel


def _shape(x: Operand, axis: Operand, exclusive: bool, reverse: bool) -> Shape:
    return x.shape


def _backward(forward: Forward, op: Op, terms: Tensor) -> Tensor:
    """For each element, `terms` combined over the outputs that it is part of."""
    attrs = forward.attrs
    return op(terms, forward.inputs[1], exclusive=attrs["exclusive"], reverse=not attrs["reverse"])


def _sum_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    return [_backward(forward, Cumsum, g), None]


def _product_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    """Dividing an element out of the products fails at a zero, so those are multiplied again.

    Only a run's first zero has a gradient. That of its second is zero, but has a derivative.
    """
    x, axis = conj(forward.inputs[0]), forward.inputs[1]
    is_zero = equal(x, 0)
    zeros_so_far = Cumsum(cast(is_zero, dtypes.int32), axis, reverse=forward.attrs["reverse"])
    gradient = _backward(forward, Cumsum, g * conj(forward.output)) / where(is_zero, 1, x)
    for count in (1, 2):
        is_chosen = is_zero & equal(zeros_so_far, count)
        without_it = Cumprod(where(is_chosen, 1, x), axis, **forward.attrs)
        gradient = where(is_chosen, _backward(forward, Cumsum, g * without_it), gradient)
    return [gradient, None]


def _logsumexp_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    """The sum of `g * exp(x - out)` over outputs, taken in logarithms so that nothing overflows."""
    x, axis = forward.inputs
    dtype, out = x._dtype, forward.output
    if dtype is not dtypes.float64:
        # Beside an element as large as a mask's -1e9, the logarithm of `g` would be rounded away.
        x, g = cast(x, dtypes.float64), cast(g, dtypes.float64)
        out = CumulativeLogsumexp(x, axis, **forward.attrs)
    out = where(equal(out, -np.inf), 0, out)
    # `g` is a difference of two positive numbers, which have logarithms with finite slopes.
    size = abs(stop_gradient(g))
    largest = reduce_max(size, axis, keepdims=True)
    offset = size * 2 + where(largest > 0, largest * 1e-7, 1)

    def spread(weights: Tensor) -> Tensor:
        return exp(x + _backward(forward, CumulativeLogsumexp, log(weights) - out))

    return [cast(spread(g + offset) - spread(offset), dtype), None]


def _scan(
    name: str, allowed: frozenset[DType], combine: np.ufunc, gradient: Gradient, saves: str
) -> Op:
    return Op(
        name,
        "x: T, axis: Tidx",
        "out: T",
        types={"T": allowed, "Tidx": INDICES},
        attrs={"exclusive": False, "reverse": False},
        kernel=_kernel(combine),
        shape=_shape,
        saves=saves,
        gradient=gradient,
        batch=batching.mapped(axes="axis"),
    )


Cumsum = _scan("Cumsum", NUMBERS, np.add, _sum_gradient, "axis")
Cumprod = _scan("Cumprod", NUMBERS, np.multiply, _product_gradient, "x axis out")
CumulativeLogsumexp = _scan(
    "CumulativeLogsumexp", FLOATS, np.logaddexp, _logsumexp_gradient, "x axis out"
)


def _public(op: Op, summary: str) -> Callable[..., Tensor]:
    def scan(
        x: Any, axis: Any = 0, exclusive: Any = False, reverse: Any = False, name: str | None = None
    ) -> Tensor:
        try:
            x = to_tensor(x)
        except NotDense as refusal:
            return refusal.retry(op.name.lower(), x, axis, exclusive, reverse)
        return op(
            x,
            indices.as_tensor(axis),
            exclusive=as_flag(exclusive, "exclusive"),
            reverse=as_flag(reverse, "reverse"),
        )

    scan.__doc__ = (
        f"The running {summary} along `axis`. If `exclusive`, it leaves each element out."
    )
    return scan


cumsum = _public(Cumsum, "sum")
cumprod = _public(Cumprod, "product")
cumulative_logsumexp = _public(CumulativeLogsumexp, "`log(sum(exp(x)))`")
