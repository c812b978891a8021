"""Which matrix products go to cuBLAS, and how it is told of their operands."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from keenflow.core.dtypes import DType
from keenflow.core.shapes import Size
from keenflow.jit.cuda.writer import Address
from keenflow.jit.loops import Access, Axis, Kernel, merge_axes

# Up to both of these, a kernel of our own takes less than the launch that fusing into it saves.
_FEW_MULTIPLICATIONS = 1 << 21
_SHALLOW = 256
_MOST_ELEMENTS = 2**31 - 1


class Layout(NamedTuple):
    """`leading` elements lie between rows, or between columns if the matrix is transposed."""

    is_transposed: bool
    leading: int
    between_matrices: int


class Gemm(NamedTuple):
    """`batch` products, each `[rows, depth] @ [depth, columns]`, to a contiguous target."""

    dtype: DType
    batch: int
    rows: int
    columns: int
    depth: int
    layouts: tuple[Layout, Layout]
    operands: tuple[Address, Address]


def is_worth_it(dtype: DType, shape: Sequence[Size], depth: Size) -> bool:
    sizes = (*shape, depth)
    if not dtype.is_floating or not all(type(size) is int for size in sizes):
        return False
    is_small = math.prod(sizes) <= _FEW_MULTIPLICATIONS and depth <= _SHALLOW
    return not is_small and max(math.prod(shape[:-2]), *sizes) <= _MOST_ELEMENTS


def layout_of(shape: Sequence[Size], strides: Sequence[Size]) -> Layout | None:
    if not all(type(number) is int for number in (*shape, *strides)):
        return None
    batch = merge_axes([Axis(n, (step,)) for n, step in zip(shape[:-2], strides, strict=False)])
    between = batch[0].strides[0] if batch else 0
    if len(batch) > 1 or between < 0:
        return None
    lines = list(zip(shape[-2:], strides[-2:], strict=True))
    for is_transposed in (False, True):
        (count, leading), (length, step) = lines[::-1] if is_transposed else lines
        leading = length if count == 1 else leading
        if (step == 1 or length == 1) and length <= leading <= _MOST_ELEMENTS:
            return Layout(is_transposed, leading, between)
    return None


def gemm_of(kernel: Kernel) -> Gemm | None:
    if kernel.product is None:
        return None
    (a, b, depth), (*batch, rows, columns) = kernel.product, kernel.shape
    if not is_worth_it(a.dtype, kernel.shape, depth):
        return None
    left = layout_of((*batch, rows, depth), a.strides)
    right = layout_of((*batch, depth, columns), b.strides)
    first, second = address_of(a), address_of(b)
    if left is None or right is None or first is None or second is None:
        return None
    return Gemm(a.dtype, math.prod(batch), rows, columns, depth, (left, right), (first, second))


def address_of(access: Access) -> Address | None:
    """None if only the card knows it."""
    if access.buffer is None or access.buffer.within is not None:
        return None
    return Address(access.buffer, access.offset * access.dtype.size)
