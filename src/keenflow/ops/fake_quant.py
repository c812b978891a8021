"""The ops of quantisation-aware training, which round floats as a few bits would hold them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import shapes
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor

_GRID = {"num_bits": 8, "narrow_range": False}
_RANGE = {"min": -6.0, "max": 6.0}


def _nudged(low: Array, high: Array, num_bits: int, narrow_range: bool) -> tuple[Any, Any, Any]:
    """The range, shifted so that zero is one of its levels, and the step between levels."""
    if not 2 <= num_bits <= 16:
        raise invalid("num_bits must be between 2 and 16, inclusive")
    first, last = np.float32(narrow_range), np.float32(2**num_bits - 1)
    step = (high - low) / (last - first)
    zero = np.floor(np.clip(first - low / step, first, last) + np.float32(0.5))
    return (first - zero) * step, (last - zero) * step, step


def _rounded(x: Array, low: Array, high: Array, **grid: Any) -> Array:
    start, end, step = _nudged(low, high, **grid)
    levels = np.floor((np.clip(x, start, end) - start) * (1 / step) + np.float32(0.5))
    # A range that has not been learnt yet is empty.
    return np.where((low == 0) & (high == 0), np.float32(0), levels * step + start)


def _gradients(g: Array, x: Array, low: Array, high: Array, **grid: Any) -> tuple[Array, ...]:
    """What is clipped gives its gradient to the bound."""
    start, end, _ = _nudged(low, high, **grid)
    below, above, axes = x < start, x > end, tuple(range(x.ndim - low.ndim))
    return g * ~(below | above), np.sum(g * below, axes), np.sum(g * above, axes)


def _checked(kernel: Callable[..., Any], shape: Callable[..., Any]) -> dict[str, Any]:
    def run(*arrays: Array, **attrs: Any) -> Any:
        shape(*arrays, **attrs)
        return kernel(*arrays, **attrs)

    return {"kernel": run, "shape": shape}


def _bounds(min: float, max: float) -> Array:
    if min >= max:
        raise invalid(f"min has to be smaller than max, was: {min} >= {max}")
    return np.array([min, max], np.float32)


_ArgsGradient = Op(
    "FakeQuantWithMinMaxArgsGradient",
    "gradients: float32, inputs: float32",
    "backprops: float32",
    attrs=_RANGE | _GRID,
    gradient=not_differentiable,
    **_checked(
        lambda g, x, min, max, **grid: _gradients(g, x, *_bounds(min, max), **grid)[0],
        lambda g, x, **attrs: shapes.merge(g.shape, x.shape),
    ),
)
_Args = Op(
    "FakeQuantWithMinMaxArgs",
    "inputs: float32",
    "outputs: float32",
    attrs=_RANGE | _GRID,
    saves="inputs",
    gradient=lambda forward, g, needs: [_ArgsGradient(g, *forward.inputs, **forward.attrs)],
    kernel=lambda x, min, max, **grid: _rounded(x, *_bounds(min, max), **grid),
    shape=lambda x, **attrs: x.shape,
)


def _with_bounds(name: str, rank: int) -> Op:
    """The bounds are scalars, or vectors along the last axis."""

    def all_shapes(*operands: Any, num_bits: int, narrow_range: bool) -> list[Shape]:
        *_, x, low, high = operands
        shape = shapes.merge(operands[0].shape, x.shape)
        bounds = shapes.merge((None,) * rank, shape[-1:] if shape and rank else None)
        bounds = shapes.merge(shapes.merge(bounds, low.shape), high.shape)
        return [shape, bounds, bounds]

    backward = Op(
        f"{name}Gradient",
        "gradients: float32, inputs: float32, min: float32, max: float32",
        "backprops_wrt_input: float32, backprop_wrt_min: float32, backprop_wrt_max: float32",
        attrs=_GRID,
        gradient=not_differentiable,
        **_checked(_gradients, all_shapes),
    )

    def gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Any:
        return backward(upstream, *forward.inputs, **forward.attrs)

    return Op(
        name,
        "inputs: float32, min: float32, max: float32",
        "outputs: float32",
        attrs=_GRID,
        saves="inputs min max",
        gradient=gradient,
        **_checked(_rounded, lambda *operands, **grid: all_shapes(*operands, **grid)[0]),
    )


_Vars = _with_bounds("FakeQuantWithMinMaxVars", 0)
_PerChannel = _with_bounds("FakeQuantWithMinMaxVarsPerChannel", 1)


def fake_quant_with_min_max_args(
    inputs: Any,
    min: float = -6,
    max: float = 6,
    num_bits: int = 8,
    narrow_range: bool = False,
    name: str | None = None,
) -> Any:
    """Rounds to one of `2**num_bits` levels from about `min` to about `max`."""
    return _Args(inputs, min=min, max=max, num_bits=num_bits, narrow_range=narrow_range)


def _public(op: Op) -> Callable[..., Any]:
    def fake_quant(
        inputs: Any,
        min: Any,
        max: Any,
        num_bits: int = 8,
        narrow_range: bool = False,
        name: str | None = None,
    ) -> Any:
        """Rounds to one of `2**num_bits` levels between bounds that are tensors."""
        return op(inputs, min, max, num_bits=num_bits, narrow_range=narrow_range)

    return fake_quant


fake_quant_with_min_max_vars = _public(_Vars)
fake_quant_with_min_max_vars_per_channel = _public(_PerChannel)
