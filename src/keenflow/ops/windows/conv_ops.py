"""The convolution ops. They come in threes, whose gradients are written in each other."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import Attr
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, Size, require_shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import accumulate, batching, indices, movement, transposing
from keenflow.ops.batching import Batch
from keenflow.ops.indices import Gradients
from keenflow.ops.windows import conv_kernels, geometry, lowerings
from keenflow.ops.windows.geometry import Axis, Sliding

Sizes = tuple[Size, ...]


def _output_shape(sliding: Sliding, depthwise: bool, image: Shape, filter: Shape) -> Sizes:
    image = with_rank(image, sliding.rank, "input")
    *window, reads, outputs = with_rank(filter, sliding.rank, "filter")
    channels = image[sliding.channel_axis]
    if channels is not None and reads is not None and channels != reads:
        if depthwise or reads == 0 or channels % reads != 0:
            raise invalid(f"The input has {channels} channels, but the filter is for {reads}")
        if (
            outputs is not None
            and outputs != 0
            and (channels == 0 or outputs % (channels // reads))
        ):
            raise invalid(f"{outputs} outputs cannot be shared among {channels // reads} groups")
    if depthwise:
        outputs = shapes.element_count((channels if reads is None else reads, outputs))
    pairs = zip(sliding.spatial_axes, window, strict=True)
    counts = [sliding.windows(axis, image[axis], size) for axis, size in pairs]
    return sliding.shape(image[0], counts, outputs)


@functools.lru_cache(maxsize=indices.KEPT)
def _plan(
    sliding: Sliding, depthwise: bool, image: Sizes, filter: Sizes
) -> tuple[Sizes, Sizes, tuple[Axis, ...]]:
    """The output's shape, that of the filter as a grouped one, and the spatial axes."""
    output = _output_shape(sliding, depthwise, image, filter)
    for shape in (image, filter, output):
        indices.check_room(shape, 4)
    return output, _grouped(depthwise, filter), sliding.axes(image, filter[:-2])


def _grouped(depthwise: bool, filter: Sizes) -> Sizes:
    return (*filter[:-2], 1, filter[-2] * filter[-1]) if depthwise else filter


def _widened(x: Array) -> Array:
    return x.astype(np.float32) if x.dtype in accumulate.HALVES else x


def _read(x: Array, sliding: Sliding) -> Array:
    """An image as the kernels take it."""
    return _widened(np.moveaxis(x, 1, -1) if sliding.channels_first else x)


def _written(x: Array, sliding: Sliding, like: Array) -> Array:
    return (np.moveaxis(x, -1, 1) if sliding.channels_first else x).astype(like.dtype, copy=False)


def _input_sizes(sliding: Sliding, sizes: Sequence[Size] | None, filter: Shape, g: Shape) -> Sizes:
    """Two sizes stand for the spatial ones of an image."""
    if sizes is not None and len(sizes) == 2 and sliding.rank == 4:
        batch, channels = with_rank(g, 4, "gradient")[0], with_rank(filter, 4, "filter")[-2]
        sizes = sliding.shape(batch, sizes, channels)
    return with_rank(indices.as_shape(sizes), sliding.rank, "input")


def _sizes(x: Tensor) -> Tensor:
    return batching.joined(batching.sizes_of(x))


def _merged(batch: Batch, position: int, axis: int) -> Tensor:
    """An input with its rows laid end to end along `axis`."""
    rank, sizes = len(batch.attrs["strides"]), batch.sizes(position)
    order = [*range(1, axis + 1), 0, *range(axis + 1, rank + 1)]
    moved = transposing.transpose(batch.stacked(position), order)
    return movement.reshape(moved, _scaled(sizes, axis, batch.size))


def _scaled(sizes: Any, axis: int, factor: Any) -> Tensor:
    sizes = batching.joined(sizes, dtype=dtypes.int32)
    return batching.joined(sizes[:axis], [sizes[axis] * factor], sizes[axis + 1 :])


def _parted(batch: Batch, y: Tensor, axis: int, size: Any) -> Tensor:
    """Undoes `_merged` on a result whose rows have `size` elements along `axis`."""
    rank, sizes = len(batch.attrs["strides"]), batching.sizes_of(y)
    parted = batching.reshaped(y, sizes[:axis], [batch.size, size], sizes[axis + 1 :])
    return transposing.transpose(parted, [axis, *range(axis), *range(axis + 1, rank + 1)])


class Convolution:
    """A convolution op, and the ops that give its gradients for the input and for the filter."""

    def __init__(
        self,
        name: str,
        rank: int,
        attrs: Mapping[str, Any],
        *,
        allowed: frozenset[DType] = dtypes.FLOATS,
        depthwise: bool = False,
        version: str = "",
    ) -> None:
        self.rank, self.depthwise = rank, depthwise
        self._group_axis = rank - 2 if depthwise else rank - 1
        declare: Callable[..., Op] = functools.partial(
            Op,
            outputs="output: T",
            slides=True,
            types={"T": allowed},
            attrs={
                "strides": Attr("list(int)"),
                "padding": Attr("string"),
                "data_format": geometry.FORMATS[rank][0],
                "dilations": (1,) * rank,
                **attrs,
            },
        )
        self.op = declare(
            name,
            "input: T, filter: T",
            kernel=self._convolve,
            shape=self._shape,
            lower=self._lower,
            saves="input filter",
            gradient=self._gradient,
            batch=self._batch,
        )
        self.for_input = declare(
            f"{name}BackpropInput{version}",
            f"input_sizes: {'Tshape' if version else 'int32'}, filter: T, out_backprop: T",
            types={"T": allowed, **({"Tshape": dtypes.INDICES} if version else {})},
            kernel=self._to_input,
            shape=self._to_input_shape,
            lower=self._lower_to_input,
            saves="filter out_backprop",
            gradient=self._to_input_gradient,
            batch=self._batch_to_input,
        )
        self.for_filter = declare(
            f"{name}BackpropFilter{version}",
            "input: T, filter_sizes: int32, out_backprop: T",
            kernel=self._to_filter,
            shape=self._to_filter_shape,
            lower=self._lower_to_filter,
            saves="input out_backprop",
            gradient=self._to_filter_gradient,
            batch=self._batch_to_filter,
        )

    def _convolve(self, x: Array, w: Array, **attrs: Any) -> Array:
        sliding = geometry.sliding(self.rank, **attrs)
        output, grouped, axes = _plan(sliding, self.depthwise, x.shape, w.shape)
        if 0 in output or not x.size:
            return np.zeros(output, x.dtype)
        result = conv_kernels.convolve(_read(x, sliding), _widened(w).reshape(grouped), axes)
        return _written(result, sliding, x)

    def _to_input(self, sizes: Array, w: Array, g: Array, **attrs: Any) -> Array:
        sliding = geometry.sliding(self.rank, **attrs)
        if sizes.ndim != 1:
            raise ValueError("not a vector")
        image = _input_sizes(sliding, sizes.tolist(), w.shape, g.shape)
        output, grouped, axes = _plan(sliding, self.depthwise, image, w.shape)
        require_shape(g.shape, output, "gradient")
        if 0 in image or not g.size:
            return np.zeros(image, g.dtype)
        weights, channels = _widened(w).reshape(grouped), image[sliding.channel_axis]
        result = conv_kernels.input_gradient(_read(g, sliding), weights, channels, axes)
        return _written(result, sliding, g)

    def _to_filter(self, x: Array, sizes: Array, g: Array, **attrs: Any) -> Array:
        sliding = geometry.sliding(self.rank, **attrs)
        shape = tuple(sizes.tolist())
        output, grouped, axes = _plan(sliding, self.depthwise, x.shape, shape)
        require_shape(g.shape, output, "gradient")
        if not x.size or not g.size:
            return np.zeros(shape, g.dtype)
        result = conv_kernels.filter_gradient(_read(x, sliding), _read(g, sliding), grouped, axes)
        return result.reshape(shape).astype(g.dtype, copy=False)

    def _shape(self, x: Operand, w: Operand, **attrs: Any) -> Shape:
        return _output_shape(geometry.sliding(self.rank, **attrs), self.depthwise, x.shape, w.shape)

    def _to_input_shape(self, sizes: Operand, w: Operand, g: Operand, **attrs: Any) -> Shape:
        sliding = geometry.sliding(self.rank, **attrs)
        image = _input_sizes(sliding, indices.vector(sizes, "input_sizes"), w.shape, g.shape)
        require_shape(g.shape, _output_shape(sliding, self.depthwise, image, w.shape), "gradient")
        return image if g.shape is None else shapes.merge(image, (g.shape[0], *image[1:]))

    def _to_filter_shape(self, x: Operand, sizes: Operand, g: Operand, **attrs: Any) -> Shape:
        sliding = geometry.sliding(self.rank, **attrs)
        shape = indices.as_shape(indices.vector(sizes, "filter_sizes"))
        require_shape(g.shape, _output_shape(sliding, self.depthwise, x.shape, shape), "gradient")
        return with_rank(shape, self.rank, "filter")

    def _lower(self, m: Builder, x: Term, w: Term, **attrs: Any) -> Term:
        sliding = geometry.sliding(self.rank, **attrs)
        output = _output_shape(sliding, self.depthwise, x.shape, w.shape)
        w = m.reshape(w, _grouped(self.depthwise, w.shape))
        return lowerings.convolve(m, x, w, sliding, output)

    def _lower_to_input(self, m: Builder, sizes: Term, w: Term, g: Term, **attrs: Any) -> Term:
        sliding = geometry.sliding(self.rank, **attrs)
        image = _input_sizes(sliding, m.ints(sizes), w.shape, g.shape)
        w = m.reshape(w, _grouped(self.depthwise, w.shape))
        return lowerings.input_gradient(m, g, w, sliding, image)

    def _lower_to_filter(self, m: Builder, x: Term, sizes: Term, g: Term, **attrs: Any) -> Term:
        sliding, shape = geometry.sliding(self.rank, **attrs), tuple(m.ints(sizes))
        grouped = _grouped(self.depthwise, shape)
        return m.reshape(lowerings.filter_gradient(m, x, g, sliding, grouped), shape)

    def _gradient(self, forward: Forward, g: Tensor, needs: Sequence[bool]) -> Gradients:
        (x, w), attrs = forward.inputs, forward.attrs
        return [
            self.for_input(_sizes(x), w, g, **attrs) if needs[0] else None,
            self.for_filter(x, _sizes(w), g, **attrs) if needs[1] else None,
        ]

    def _to_input_gradient(self, forward: Forward, x: Tensor, needs: Sequence[bool]) -> Gradients:
        (_, w, g), attrs = forward.inputs, forward.attrs
        return [
            None,
            self.for_filter(x, _sizes(w), g, **attrs) if needs[1] else None,
            self.op(x, w, **attrs) if needs[2] else None,
        ]

    def _to_filter_gradient(self, forward: Forward, w: Tensor, needs: Sequence[bool]) -> Gradients:
        (x, _, g), attrs = forward.inputs, forward.attrs
        return [
            self.for_input(_sizes(x), w, g, **attrs) if needs[0] else None,
            None,
            self.op(x, w, **attrs) if needs[2] else None,
        ]

    # Rows that share a filter are more images. Rows with filters of their own are more groups.

    def _channel_axis(self, batch: Batch) -> int:
        return geometry.sliding(self.rank, **batch.attrs).channel_axis

    def _batch(self, batch: Batch) -> Any:
        if not batch.batched[1]:
            return batching.folded("input")(batch)
        axis, filter = self._channel_axis(batch), batch.sizes(1)
        y = batch.run(_merged(batch, 0, axis), _merged(batch, 1, self._group_axis))
        return _parted(batch, y, axis, filter[-1] * (filter[-2] if self.depthwise else 1))

    def _batch_to_input(self, batch: Batch) -> Tensor:
        sizes, w = batching.as_dtype(batch.shared(0), dtypes.int32), batch.inputs[1]
        if sizes._shape == (2,):
            sliding = geometry.sliding(self.rank, **batch.attrs)
            full = sliding.shape(batch.sizes(2)[0], [sizes[0], sizes[1]], batch.sizes(1)[-2])
            sizes = batching.joined(full)
        axis = 0
        if batch.batched[1]:
            axis, w = self._channel_axis(batch), _merged(batch, 1, self._group_axis)
        y = batch.run(_scaled(sizes, axis, batch.size), w, _merged(batch, 2, axis))
        return _parted(batch, y, axis, sizes[axis])

    def _batch_to_filter(self, batch: Batch) -> Tensor:
        sizes, axis = batch.shared(1), self._channel_axis(batch)
        grouped = _scaled(sizes, self._group_axis, batch.size)
        y = batch.run(_merged(batch, 0, axis), grouped, _merged(batch, 2, axis))
        return _parted(batch, y, self._group_axis, sizes[self._group_axis])


PLANAR = Convolution(
    "Conv2D",
    4,
    {"use_cudnn_on_gpu": True, "explicit_paddings": ()},
    allowed=dtypes.FLOATS | {dtypes.int32},
)
VOLUMETRIC = Convolution("Conv3D", 5, {}, version="V2")
DEPTHWISE = Convolution("DepthwiseConv2dNative", 4, {"explicit_paddings": ()}, depthwise=True)
