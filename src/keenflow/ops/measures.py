"""The ops that give a tensor's shape, size and rank as tensors."""

from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.composite_tensors import CompositeTensor, NotDense
from keenflow.core.convert import to_tensor
from keenflow.core.copying import place_constant
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.errors import invalid
from keenflow.core.op import REGISTRY, Op, Operand, not_differentiable
from keenflow.core.tensor import Array, Tensor, literal
from keenflow.ops import batching, cast, indices

__all__ = ["rank", "shape", "size"]


def _sizes_as(sizes: Any, out_type: DType) -> Array:
    try:
        return np.array(sizes, out_type._numpy)
    except OverflowError:
        raise invalid(f"The size {sizes} does not fit in {out_type.name}") from None


def _measure(name: str, measure: Any, of_sizes: Any, result_shape: Any, typed: bool = True) -> Op:
    """Declares an op whose result is `measure` of the input's shape: `of_sizes`, for a tensor."""

    def partial(x: Operand, out_type: DType = dtypes.int32) -> Array | None:
        sizes = None if x.shape is None else measure(x.shape)
        return None if sizes is None else indices.settled(sizes, out_type)

    def batch_rule(batch: batching.Batch) -> batching.Shared:
        out_type = batch.attrs.get("out_type", dtypes.int32)
        sizes = batch.shapes[0]
        if shapes.is_known(sizes):
            return batching.Shared(literal(_sizes_as(measure(sizes), out_type), out_type))
        return batching.Shared(of_sizes(ShapeOp(batch.inputs[0], out_type=out_type)[1:]))

    return Op(
        name,
        "input: T",
        "output: out_type" if typed else "output: int32",
        types={"T": dtypes.ANY, "out_type": dtypes.INDICES} if typed else {"T": dtypes.ANY},
        attrs={"out_type": dtypes.int32} if typed else None,
        kernel=lambda x, out_type=dtypes.int32: _sizes_as(measure(x.shape), out_type),
        shape=lambda x, **_: result_shape(x.shape),
        partial=partial,
        lower=lambda m, x, out_type=dtypes.int32: m.literal(measure(x.shape), out_type),
        gradient=not_differentiable,
        batch=batch_rule,
    )


ShapeOp: Op = _measure(
    "Shape", list, lambda sizes: sizes, lambda sizes: (None if sizes is None else len(sizes),)
)
SizeOp: Op = _measure(
    "Size", shapes.element_count, lambda sizes: REGISTRY["Prod"](sizes, 0), lambda sizes: ()
)
Rank = _measure("Rank", len, lambda sizes: SizeOp(sizes), lambda sizes: (), typed=False)


def _measured(op: Op, x: Tensor, answer: Any, out_type: Any) -> Tensor:
    """`answer` as a constant if it is known already, else the result of `op`."""
    out_type = dtypes.int32 if out_type is None else as_dtype(out_type)
    if answer is not None and out_type in dtypes.INDICES:
        try:
            return place_constant(literal(np.array(answer, out_type._numpy), out_type))
        except OverflowError:
            pass
    return op(x, out_type=out_type)


def shape(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The sizes of `input` as a vector, also those that a trace does not know yet."""
    if isinstance(input, CompositeTensor):
        dtype = dtypes.int32 if out_type is None else as_dtype(out_type)
        try:
            return cast.cast(input._sizes(), dtype)
        except NotDense as refusal:
            return refusal.retry("shape", input, dtype)
    x = to_tensor(input)
    sizes = x._shape
    return _measured(ShapeOp, x, None if sizes is None or None in sizes else sizes, out_type)


def size(input: Any, out_type: Any = None, name: str | None = None) -> Tensor:
    """The number of elements of `input`."""
    if isinstance(input, CompositeTensor):
        return cast.cast(input._size(), dtypes.int32 if out_type is None else out_type)
    x = to_tensor(input)
    if out_type is not None and as_dtype(out_type) in dtypes.NUMBERS - dtypes.INDICES:
        return cast.cast(size(x, dtypes.int64), out_type)
    return _measured(SizeOp, x, shapes.element_count(x._shape), out_type)


def rank(input: Any, name: str | None = None) -> Tensor:
    """The number of axes of `input`."""
    if isinstance(input, CompositeTensor):
        return size(input._sizes()) if input._shape is None else to_tensor(len(input._shape))
    x = to_tensor(input)
    return Rank(x) if x._shape is None else place_constant(to_tensor(len(x._shape)))


def size_of(x: Tensor, axis: int) -> Any:
    """The size of an axis: an int if it is known, else an int32 scalar."""
    size = None if x._shape is None else x._shape[axis]
    return shape(x)[axis] if size is None else size
