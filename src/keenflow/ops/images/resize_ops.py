"""The ops that resize a batch of images. Each is a matrix on the rows and one on the columns."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, require_shape, with_rank
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, indices, measures
from keenflow.ops.cast import cast
from keenflow.ops.images import weights

PIXELS = dtypes.REALS - {dtypes.uint32, dtypes.uint64}
_ALIGNMENT = {"align_corners": False, "half_pixel_centers": False}
_FILTER = {"kernel_type": "lanczos3", "antialias": True}


def resized_shape(images: Operand, size: Operand, *more: Operand, **attrs: Any) -> Shape:
    count, _, _, channels = with_rank(images.shape, 4, "images")
    require_shape(size.shape, (2,), "size")
    return indices.as_shape([count, *(indices.flat(size) or [None, None]), channels])


def checked_size(images: Array, size: Array, **attrs: Any) -> list[int]:
    """The new height and width."""
    count, height, width, channels = images.shape
    rows, columns = size[:].tolist()
    if attrs.get("align_corners") and attrs.get("half_pixel_centers"):
        raise invalid("If half_pixel_centers is True, align_corners must be False")
    if min(rows, columns) <= 0:
        raise invalid(f"The output dimensions must be positive, not {[rows, columns]}")
    if min(height, width, channels) <= 0:
        raise invalid(f"The images must not be empty, but have shape {shapes.show(images.shape)}")
    indices.check_room([max(count, 1), rows, columns, channels], 16)
    return [rows, columns]


def _multiplied(images: Array, matrices: Sequence[Any], dtype: Any = np.float32) -> Array:
    # The matrix that shrinks more goes first, which leaves less for the other.
    growth = [matrix.shape[0] / matrix.shape[1] for matrix in matrices]
    for axis in (1, 2) if growth[0] <= growth[1] else (2, 1):
        moved = np.moveaxis(images, axis, 0).astype(dtype, "C", copy=False)
        product = matrices[axis - 1] @ moved.reshape(len(moved), moved[0].size)
        images = np.moveaxis(product.reshape(len(product), *moved.shape[1:]), 0, axis)
    return np.ascontiguousarray(images)


def _matrices(make: Any, images: Array, size: Array, *pairs: Array, **attrs: Any) -> list[Any]:
    """`pairs` are further inputs with an entry for the rows and one for the columns."""
    for pair in pairs:
        require_shape(pair.shape, (2,), "scale and translation")
    axes = zip(images.shape[1:3], checked_size(images, size, **attrs), *pairs, strict=True)
    return [make(*axis, **attrs) for axis in axes]


def _forward(make: Any, images: Array, *inputs: Array, **attrs: Any) -> Array:
    return _multiplied(images, _matrices(make, images, *inputs, **attrs))


def _backward(make: Any, grads: Array, images: Array, *pairs: Array, **attrs: Any) -> Array:
    _original_shape(grads, images)
    matrices = _matrices(make, images, np.array(grads.shape[1:3]), *pairs, **attrs)
    wide = np.float64 if grads.dtype == np.float64 else np.float32
    return _multiplied(grads, [x.T for x in matrices], wide).astype(images.dtype, copy=False)


def _original_shape(grads: Any, images: Any, *pairs: Any, **attrs: Any) -> Shape:
    count, _, _, channels = with_rank(grads.shape, 4, "gradient")
    return shapes.merge(images.shape, (count, None, None, channels))


@functools.lru_cache(32)
def _bilinear_plan(
    shape: tuple[int, ...], rows: int, columns: int, **attrs: bool
) -> tuple[list[Array], Array, list[tuple[Any, ...]]]:
    """The two sources of each element of a row and their shares, then the same for the rows.

    Those come in pieces, each with the input rows that it needs.
    """
    count, height, width, channels = shape
    above, below, down = weights.bilinear_pixels(height, rows, **attrs)
    left, right, across = weights.bilinear_pixels(width, columns, **attrs)
    sides = [(side[:, None] * channels + np.arange(channels)).ravel() for side in (left, right)]
    # The two input rows of each output row, counted through the whole batch.
    firsts = height * np.arange(count)[:, None]
    sources = np.array([(side + firsts).ravel() for side in (above, below)])
    down, pieces = np.tile(down, count)[:, None], []
    for part in weights.pieces(count * rows, columns * channels):
        needed = np.unique(sources[:, part])
        is_run = needed[-1] - needed[0] < len(needed)
        taken = slice(needed[0], needed[-1] + 1) if is_run else needed
        pieces.append((part, taken, *needed.searchsorted(sources[:, part]), down[part]))
    return sides, across.repeat(channels), pieces


def _bilinear(images: Array, size: Array, **attrs: bool) -> Array:
    rows, columns = checked_size(images, size, **attrs)
    count, height, width, channels = images.shape
    sides, across, pieces = _bilinear_plan(images.shape, rows, columns, **attrs)
    lines = images.reshape(count * height, width * channels)
    result = np.empty((count * rows, columns * channels), np.float32)
    for part, needed, upper, lower, down in pieces:
        used = lines[needed]
        start, end = [used.take(x, 1, mode="wrap").astype(np.float32, copy=False) for x in sides]
        resized = weights.between(start, end, across)
        resized.take(lower, 0, result[part], "wrap")
        weights.between(resized.take(upper, 0), result[part], down)
    return result.reshape(count, rows, columns, channels)


def _nearest(images: Array, size: Array, **attrs: bool) -> Array:
    rows, columns = _matrices(weights.nearest_pixels, images, size, **attrs)
    if len(rows) < images.shape[1]:
        return images.take(rows, 1).take(columns, 2)
    return images.take(columns, 2).take(rows, 1)


def _nearest_backward(grads: Array, size: Array, **attrs: bool) -> Array:
    shape = (len(grads), *checked_size(grads, size), grads.shape[3])
    images = np.broadcast_to(np.zeros((), grads.dtype), shape)
    return _backward(weights.nearest, grads, images, **attrs)


def _size_of(images: Tensor) -> Tensor:
    return measures.shape(images)[1:3]


def _with_gradient(
    name: str, make: Any, attrs: dict[str, Any], more: str = "", kernel: Any = None
) -> Op:
    """Declares an op and its transpose, each of which is the other's gradient."""

    def gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> indices.Gradients:
        images, _, *pairs = forward.inputs
        original = cast(images, dtypes.float32) if more else images
        result = cast(backward(g, original, *pairs, **forward.attrs), images._dtype)
        return [result, *[None] * (len(needs) - 1)]

    def second(forward: Forward, g: Tensor, needs: Sequence[bool]) -> indices.Gradients:
        grads, _, *pairs = forward.inputs
        return [op(g, _size_of(grads), *pairs, **forward.attrs), *[None] * (len(needs) - 1)]

    op = Op(
        name,
        f"images: T, size: int32{more}",
        "resized_images: float32",
        types={"T": PIXELS},
        attrs=attrs,
        kernel=kernel or functools.partial(_forward, make),
        shape=resized_shape,
        saves="images scale translation",
        gradient=gradient,
        batch=batching.folded("images"),
    )
    backward = Op(
        f"{name}Grad",
        f"grads: {'T' if more else 'float32'}, original_image: T{more}",
        "output: T",
        types={"T": frozenset({dtypes.float32}) if more else dtypes.FLOATS},
        attrs=attrs,
        kernel=functools.partial(_backward, make),
        shape=_original_shape,
        saves="grads scale translation",
        gradient=second,
        batch=batching.folded("grads original_image"),
    )
    return op


ResizeBilinear = _with_gradient("ResizeBilinear", weights.bilinear, _ALIGNMENT, kernel=_bilinear)
ResizeBicubic = _with_gradient("ResizeBicubic", weights.bicubic, _ALIGNMENT)
ScaleAndTranslate = _with_gradient(
    "ScaleAndTranslate", weights.filtered, _FILTER, ", scale: float32, translation: float32"
)
ResizeArea = Op(
    "ResizeArea",
    "images: T, size: int32",
    "resized_images: float32",
    types={"T": PIXELS},
    attrs={"align_corners": False},
    kernel=functools.partial(_forward, weights.area),
    shape=resized_shape,
    batch=batching.folded("images"),
)


def _nearest_op(name: str, data: str, output: str, kernel: Any, other: Callable[[], Op]) -> Op:
    def gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> indices.Gradients:
        return [other()(g, _size_of(forward.inputs[0]), **forward.attrs), None]

    return Op(
        name,
        f"{data}: T, size: int32",
        f"{output}: T",
        types={"T": PIXELS},
        attrs=_ALIGNMENT,
        kernel=kernel,
        shape=resized_shape,
        saves=data,
        gradient=gradient,
        batch=batching.folded(data),
    )


ResizeNearestNeighbor: Op = _nearest_op(
    "ResizeNearestNeighbor", "images", "resized_images", _nearest, lambda: _NearestGrad
)
_NearestGrad: Op = _nearest_op(
    "ResizeNearestNeighborGrad", "grads", "output", _nearest_backward, lambda: ResizeNearestNeighbor
)
