"""Moves blocks of an image's pixels into its channels or its batch, and back."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from keenflow.core import dtypes, errors, shapes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, Size, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, creation, indices, joining, measures, padding
from keenflow.ops.indices import Gradients, int_attribute
from keenflow.ops.padding import Margins

__all__ = [
    "batch_to_space",
    "depth_to_space",
    "required_space_to_batch_paddings",
    "space_to_batch",
    "space_to_depth",
]


class _Shuffle(NamedTuple):
    """Reshape to `cut`, transpose by `order`, and reshape to `shape`."""

    cut: Sequence[Size]
    order: Sequence[int]
    shape: tuple[Size, ...]

    def of_array(self, x: Array) -> Array:
        return x.reshape(self.cut).transpose(self.order).reshape(self.shape)

    def of_term(self, m: Builder, x: Term) -> Term:
        return m.reshape(m.transpose(m.reshape(x, self.cut), self.order), self.shape)


def _times(*sizes: Size) -> Size:
    return None if any(size is None for size in sizes) else math.prod(sizes)


def _over(size: Size, block: Size) -> Size:
    if size is None or block is None:
        return None
    if size % block != 0:
        raise invalid(f"A size of {size} is not divisible by the block's {block}")
    return size // block


# SpaceToDepth and DepthToSpace


def _image(shape: Shape, block_size: int, data_format: str) -> tuple[Size, ...]:
    """The sizes in the order NHWC."""
    if block_size < 2:
        raise invalid(f"block_size must be at least 2, not {block_size}")
    if data_format not in ("NHWC", "NCHW"):
        raise errors.UnimplementedError(None, None, f"The format {data_format!r} is not built")
    if shape is not None and len(shape) != 4:
        raise invalid(f"The input must have rank 4, but has shape {show(shape)}")
    return tuple(None if shape is None else shape[data_format.index(axis)] for axis in "NHWC")


def _to_depth(shape: Shape, block_size: int, data_format: str) -> _Shuffle:
    (n, h, w, c), b = _image(shape, block_size, data_format), block_size
    h, w, depth = _over(h, b), _over(w, b), _times(c, b * b)
    if data_format == "NHWC":
        return _Shuffle((n, h, b, w, b, c), (0, 1, 3, 2, 4, 5), (n, h, w, depth))
    return _Shuffle((n, c, h, b, w, b), (0, 3, 5, 1, 2, 4), (n, depth, h, w))


def _from_depth(shape: Shape, block_size: int, data_format: str) -> _Shuffle:
    (n, h, w, c), b = _image(shape, block_size, data_format), block_size
    c, height, width = _over(c, b * b), _times(h, b), _times(w, b)
    if data_format == "NHWC":
        return _Shuffle((n, h, w, b, b, c), (0, 1, 3, 2, 4, 5), (n, height, width, c))
    return _Shuffle((n, b, b, c, h, w), (0, 3, 4, 1, 5, 2), (n, c, height, width))


def _depth_op(name: str, plan: Callable[..., _Shuffle], inverse: Callable[[], Op]) -> Op:
    return Op(
        name,
        "input: T",
        "output: T",
        types={"T": dtypes.PLAIN},
        attrs={"block_size": Attr("int"), "data_format": "NHWC"},
        kernel=lambda x, **attrs: plan(x.shape, **attrs).of_array(x),
        shape=lambda x, **attrs: plan(x.shape, **attrs).shape,
        lower=lambda m, x, **attrs: plan(x.shape, **attrs).of_term(m, x),
        gradient=lambda forward, upstream, needs: [inverse()(upstream, **forward.attrs)],
        batch=batching.folded(),
    )


SpaceToDepth: Op = _depth_op("SpaceToDepth", _to_depth, lambda: DepthToSpace)
DepthToSpace: Op = _depth_op("DepthToSpace", _from_depth, lambda: SpaceToDepth)


def space_to_depth(
    input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """Makes each square of `block_size` pixels one pixel, with all their channels."""
    size = int_attribute(block_size, "block_size")
    return SpaceToDepth(input, block_size=size, data_format=data_format)


def depth_to_space(
    input: Any, block_size: int, data_format: str = "NHWC", name: str | None = None
) -> Tensor:
    """The inverse of `space_to_depth`."""
    size = int_attribute(block_size, "block_size")
    return DepthToSpace(input, block_size=size, data_format=data_format)


# SpaceToBatchND and BatchToSpaceND, and their forms for square blocks of images


def _around(shape: Sequence[Size], block: Sequence[Size], margins: Margins) -> Margins:
    """The margins of every axis."""
    if any(size is not None and size < 1 for size in block):
        raise invalid(f"The block's sizes must be positive: {show(block)}")
    if len(shape) <= len(block):
        raise invalid(f"The input {show(shape)} needs a batch axis before a block of {show(block)}")
    return [(0, 0), *margins, *[(0, 0)] * (len(shape) - len(block) - 1)]


def _to_batch(shape: Sequence[Size], block: Sequence[Size]) -> _Shuffle:
    count = len(block)
    n, grid, rest = shape[0], [*map(_over, shape[1:], block)], shape[count + 1 :]
    cut = [n, *[size for pair in zip(grid, block, strict=True) for size in pair], *rest]
    end = 2 * count + 1
    order = [*range(2, end, 2), 0, *range(1, end, 2), *range(end, len(cut))]
    return _Shuffle(cut, order, (_times(n, *block), *grid, *rest))


def _from_batch(shape: Sequence[Size], block: Sequence[Size]) -> _Shuffle:
    count = len(block)
    cut = [*block, _over(shape[0], _times(*block)), *shape[1:]]
    pairs = [axis for each in range(count) for axis in (count + 1 + each, each)]
    order = [count, *pairs, *range(2 * count + 1, len(cut))]
    return _Shuffle(cut, order, (cut[count], *map(_times, shape[1:], block), *shape[count + 1 :]))


def _batched_shape(shape: Sequence[Size], block: Sequence[Size], margins: Margins) -> Shape:
    return _to_batch(padding.grown(shape, margins), block).shape


def _unbatched_shape(shape: Sequence[Size], block: Sequence[Size], margins: Margins) -> Shape:
    return indices.as_shape(padding.grown(_from_batch(shape, block).shape, margins, -1))


def _batched(x: Array, block: Sequence[int], margins: Margins) -> Array:
    padded = padding.framed(x, margins)
    return _to_batch(padded.shape, block).of_array(padded)


def _unbatched(x: Array, block: Sequence[int], margins: Margins) -> Array:
    sizes = _unbatched_shape(x.shape, block, margins) or ()
    return _from_batch(x.shape, block).of_array(x)[tuple(padding.inside(sizes, margins))]


def _lower_batched(m: Builder, x: Term, block: Sequence[Size], margins: Margins) -> Term:
    padded = padding.lower_frame(m, x, margins)
    return _to_batch(padded.shape, block).of_term(m, padded)


def _lower_unbatched(m: Builder, x: Term, block: Sequence[Size], margins: Margins) -> Term:
    sizes = _unbatched_shape(x.shape, block, margins) or ()
    whole = _from_batch(x.shape, block).of_term(m, x)
    return m.slice(whole, [at for at, _ in margins], sizes, [1] * len(sizes))


def _batch_op(name: str, inputs: str, rules: Sequence[Any], inverse: Callable[[], Op]) -> Op:
    """Without a `block_shape` among its inputs, the op has the attribute `block_size`."""
    of_shape, of_array, of_term = rules
    arguments = dict(entry.split(": ") for entry in inputs.split(", "))
    margins_name = [*arguments][-1]

    def square(shape: Shape, block_size: int) -> list[int]:
        _image(shape, block_size, "NHWC")
        return [block_size] * 2

    def kernel(x: Array, *given: Array, **attrs: int) -> Array:
        if len(given) == 2 and given[0].ndim != 1:
            raise ValueError
        block = square(x.shape, **attrs) if attrs else given[0].tolist()
        margins = padding.margins_of(given[-1], len(block), margins_name) or []
        result: Array = of_array(x, block, _around(x.shape, block, margins))
        return result

    def shape(x: Operand, *given: Operand, **attrs: int) -> Shape:
        block = square(x.shape, **attrs) if attrs else indices.vector(given[0], "block_shape")
        sizes = x.shape if x.shape is not None or not attrs else (None,) * 4
        margins = padding.margins_of(given[-1], None if block is None else len(block), margins_name)
        if sizes is None or block is None or margins is None:
            return sizes and (None,) * len(sizes)
        result: Shape = of_shape(sizes, block, _around(sizes, block, margins))
        return result

    def lower(m: Builder, x: Term, *given: Term, **attrs: int) -> Term:
        block = square(x.shape, **attrs) if attrs else [*map(int, m.ints(given[0]))]
        margins = _around(x.shape, block, padding.paired(m.ints(given[-1])))
        result: Term = of_term(m, x, block, margins)
        return result

    def gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
        given = forward.inputs[1:]
        return [inverse()(upstream, *given, **forward.attrs), *[None] * len(given)]

    return Op(
        name,
        f"input: T, {inputs}",
        "output: T",
        types={"T": dtypes.PLAIN, **dict.fromkeys(arguments.values(), dtypes.INDICES)},
        attrs=None if "block_shape" in arguments else {"block_size": Attr("int")},
        kernel=kernel,
        shape=shape,
        lower=lower,
        saves=" ".join(arguments),
        gradient=gradient,
    )


_INTO = _batched_shape, _batched, _lower_batched
_OUT_OF = _unbatched_shape, _unbatched, _lower_unbatched
_BLOCK = "block_shape: Tblock_shape"

SpaceToBatchND: Op = _batch_op(
    "SpaceToBatchND", f"{_BLOCK}, paddings: Tpaddings", _INTO, lambda: BatchToSpaceND
)
BatchToSpaceND: Op = _batch_op(
    "BatchToSpaceND", f"{_BLOCK}, crops: Tcrops", _OUT_OF, lambda: SpaceToBatchND
)
SpaceToBatch: Op = _batch_op("SpaceToBatch", "paddings: Tpaddings", _INTO, lambda: BatchToSpace)
BatchToSpace: Op = _batch_op("BatchToSpace", "crops: Tidx", _OUT_OF, lambda: SpaceToBatch)


def space_to_batch(input: Any, block_shape: Any, paddings: Any, name: str | None = None) -> Tensor:
    """Pads the axes after the first, and makes each place within a block a batch of its own."""
    return SpaceToBatchND(input, block_shape, paddings)


def batch_to_space(input: Any, block_shape: Any, crops: Any, name: str | None = None) -> Tensor:
    """The inverse of `space_to_batch`. An int as `block_shape` is a square."""
    return BatchToSpaceND(
        input, [block_shape] * 2 if type(block_shape) is int else block_shape, crops
    )


def required_space_to_batch_paddings(
    input_shape: Any, block_shape: Any, base_paddings: Any = None, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """The paddings that make each size a multiple of its block, and the crops that undo them."""
    sizes, block = to_tensor(input_shape, dtypes.int32), to_tensor(block_shape, dtypes.int32)
    if not (
        shapes.compatible(block._shape, (None,)) and sizes.shape.is_compatible_with(block.shape)
    ):
        raise ValueError(f"Expected two vectors of one length, not {sizes.shape} and {block.shape}")
    if base_paddings is None:
        base_paddings = creation.zeros([measures.size(block), 2], dtypes.int32)
    before, after = (to_tensor(base_paddings, dtypes.int32)[:, side] for side in (0, 1))
    extra = -(sizes + before + after) % block
    crops = joining.stack([creation.zeros_like(extra), extra], 1)
    return joining.stack([before, after + extra], 1), crops
