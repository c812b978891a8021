"""Greyscale dilation and erosion: convolutions in which a maximum and a sum do the work."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, require_shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops.indices import Gradients
from keenflow.ops.windows import geometry, pool_kernels
from keenflow.ops.windows.arguments import layout
from keenflow.ops.windows.geometry import Sliding


def _sliding(rates: tuple[int, ...], **attrs: Any) -> Sliding:
    return geometry.sliding(4, dilations=rates, **attrs)


def _output_shape(x: Shape, w: Shape, g: Shape = None, **attrs: Any) -> Shape:
    sliding, x, w = _sliding(**attrs), with_rank(x, 4, "input"), with_rank(w, 3, "filter")
    require_shape(w, (None, None, x[3]), "filter")
    channels = shapes.merge(x[3:], w[2:]) or ()
    output = (x[0], sliding.windows(1, x[1], w[0]), sliding.windows(2, x[2], w[1]), *channels)
    require_shape(g, output, "gradient")
    return output


def _axes(x: Array, w: Array, g: Shape = None, **attrs: Any) -> pool_kernels.Axes:
    _output_shape(x.shape, w.shape, g, **attrs)
    window = (1, *w.shape[:2], 1)
    return tuple(map(_sliding(**attrs).along, range(4), x.shape, window))


def _to_filter(x: Array, w: Array, g: Array, **attrs: Any) -> Array:
    result = np.zeros_like(w)
    for tap, won in pool_kernels.winners(x, _axes(x, w, g.shape, **attrs), w):
        kept = pool_kernels.masked(g[tap.windows], won)
        result[tap.place[1:-1]] = kept.sum((0, 1, 2), None if g.dtype.kind in "iu" else np.float64)
    return result


def _declare(name: str, inputs: str, output: str, **rules: Any) -> Op:
    attrs = {"strides": Attr("list(int)"), "rates": Attr("list(int)"), "padding": Attr("string")}
    return Op(name, inputs, output, types={"T": dtypes.REALS}, attrs=attrs, slides=True, **rules)


def _backprop(name: str, output: str, position: int, kernel: Any) -> Op:
    def shape(*operands: Operand, **attrs: Any) -> Shape:
        _output_shape(*[x.shape for x in operands], **attrs)
        return operands[position].shape

    return _declare(
        name, "input: T, filter: T, out_backprop: T", output, kernel=kernel, shape=shape
    )


_BACKPROPS = (
    _backprop(
        "Dilation2DBackpropInput",
        "in_backprop: T",
        0,
        lambda x, w, g, **attrs: pool_kernels.route(x, g, _axes(x, w, g.shape, **attrs), w),
    ),
    _backprop("Dilation2DBackpropFilter", "filter_backprop: T", 1, _to_filter),
)


def _gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> Gradients:
    return [
        backprop(*forward.inputs, g, **forward.attrs) if wanted else None
        for backprop, wanted in zip(_BACKPROPS, needs, strict=True)
    ]


Dilation2D = _declare(
    "Dilation2D",
    "input: T, filter: T",
    "output: T",
    kernel=lambda x, w, **attrs: pool_kernels.raised_maxima(x, _axes(x, w, **attrs), w),
    shape=lambda x, w, **attrs: _output_shape(x.shape, w.shape, **attrs),
    saves="input filter",
    gradient=_gradient,
)


def dilation2d(
    input: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """The maximum, in each window and channel, of `input` plus `filters`."""
    if data_format != "NHWC":
        raise ValueError(f"Dilation and erosion take only 'NHWC', not {data_format!r}.")
    form = layout(2, data_format)
    strides, rates = form.per_axis(strides, "strides"), form.per_axis(dilations, "dilations")
    y: Tensor = Dilation2D(input, filters, strides=strides, rates=rates, padding=padding)
    return y


def erosion2d(
    value: Any,
    filters: Any,
    strides: Any,
    padding: str,
    data_format: str,
    dilations: Any,
    name: str | None = None,
) -> Tensor:
    """The minimum, in each window and channel, of `value` minus the reflected `filters`."""
    x = to_tensor(value)
    reflected = to_tensor(filters, hint=x._dtype)[::-1, ::-1]
    return -dilation2d(-x, reflected, strides, padding, data_format, dilations)
