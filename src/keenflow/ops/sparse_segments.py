"""Sums and means over segments of chosen rows: a gather and a sorted reduction in one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, Size, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import broadcasting, gathering, indexed_slices, indices, measures, places
from keenflow.ops.distinct import Unique
from keenflow.ops.indices import Gradients
from keenflow.ops.segments import averaged, sizes_per_row, sorted_count
from keenflow.ops.transcendental import sqrt

__all__ = ["sparse_segment_mean", "sparse_segment_sqrt_n", "sparse_segment_sum"]

_TYPES = {"T": dtypes.FLOATS, "Tidx": dtypes.INDICES, "Tsegmentids": dtypes.INDICES}
_PICKS = "indices: Tidx, segment_ids: Tsegmentids"
# The ops that take the number of segments from the last id.
UNCOUNTED: list[Op] = []


def _result_shape(data: Shape, chosen: Shape, ids: Shape, count: Size) -> Shape:
    if data == () or not (shapes.compatible(chosen, ids) and len(chosen or ids or [0]) == 1):
        raise invalid(
            f"The data {show(data)} must have rows, and the indices {show(chosen)} and segment "
            f"ids {show(ids)} must be vectors of one length"
        )
    if () in (chosen, ids):
        raise invalid("The indices and the segment ids must be vectors, not scalars")
    return None if data is None else indices.as_shape((count, *data[1:]))


def _shape(data: Operand, chosen: Operand, ids: Operand, *count: Operand, **_: Any) -> Shape:
    rows = indices.single(count[0], "The number of rows") if count else None
    return _result_shape(data.shape, chosen.shape, ids.shape, rows)


def _declare_gradient(kind: str) -> Op:
    def kernel(upstream: Array, chosen: Array, ids: Array, count: Array) -> Array:
        sizes = _result_shape(upstream.shape, chosen.shape, ids.shape, count.item()) or ()
        places.check(chosen, sizes[0], "indices")
        places.check(ids, len(upstream), "segment_ids")
        matrix = places.as_matrix(upstream, 1)
        if kind != "Sum":
            matrix = averaged(matrix, ids, kind == "SqrtN")
        return places.summed_at(sizes[0], chosen, matrix.take(ids, 0)).reshape(sizes)

    def gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
        _, chosen, ids, _ = forward.inputs
        count = broadcasting.input_shape(forward, 0)[0]
        totals = gathering.unsorted_segment_sum(gathering.gather(upstream, chosen), ids, count)
        if kind != "Sum":
            sizes = sizes_per_row(ids, count, totals)
            totals = totals / (sqrt(sizes) if kind == "SqrtN" else sizes)
        return [totals, None, None, None]

    return Op(
        f"SparseSegment{kind}Grad",
        f"grad: T, {_PICKS}, output_dim0: int32",
        "output: T",
        types=_TYPES,
        kernel=kernel,
        shape=_shape,
        saves="indices segment_ids",
        gradient=gradient,
    )


def _declare(kind: str, transposed: Op, counted: bool) -> Op:
    def kernel(
        data: Array, chosen: Array, ids: Array, *given: Array, sparse_gradient: bool
    ) -> Array:
        if not data.ndim or ids.ndim != 1 or chosen.shape != ids.shape:
            raise ValueError
        needed = sorted_count(ids)
        count = given[0].item() if given else needed
        if count < needed:
            raise invalid(f"num_segments = {count} is too few for ids that need {needed}")
        places.check(chosen, len(data), "indices")
        if kind != "Sum" and data.dtype in dtypes.NUMPY_HALVES:
            # The sum may overflow where its quotient does not.
            data, chosen = data.take(chosen, 0).astype(np.float32), np.arange(len(chosen))
        totals = places.summed_runs(count, ids, data, chosen)
        if kind != "Sum":
            totals = averaged(totals, ids, kind == "SqrtN")
        return totals.reshape(count, *data.shape[1:])

    def gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
        chosen, ids = forward.inputs[1:3]
        sizes = broadcasting.input_shape(forward, 0)
        result: Any
        if forward.attrs["sparse_gradient"]:
            rows, numbers = Unique(chosen)
            values = transposed(upstream, numbers, ids, measures.size(rows))
            result = indexed_slices.of_rows(values, rows, sizes)
        else:
            result = transposed(upstream, chosen, ids, sizes[0])
        return [result, *[None] * (len(needs) - 1)]

    types = {**_TYPES, "T": dtypes.REALS if kind == "Sum" else dtypes.FLOATS}
    return Op(
        f"SparseSegment{kind}{'WithNumSegments' * counted}",
        f"data: T, {_PICKS}{', num_segments: Tnumsegments' * counted}",
        "output: T",
        types={**types, "Tnumsegments": dtypes.INDICES} if counted else types,
        attrs={"sparse_gradient": False},
        kernel=kernel,
        shape=_shape,
        saves="indices segment_ids",
        gradient=gradient,
    )


def _reduction(kind: str, name: str, result: str) -> Any:
    transposed = _declare_gradient(kind)
    plain, counted = _declare(kind, transposed, False), _declare(kind, transposed, True)
    UNCOUNTED.append(plain)

    def reduce(
        data: Any,
        indices: Any,
        segment_ids: Any,
        num_segments: Any = None,
        name: str | None = None,
        sparse_gradient: bool = False,
    ) -> Tensor:
        if num_segments is None:
            return plain(data, indices, segment_ids, sparse_gradient=sparse_gradient)
        return counted(data, indices, segment_ids, num_segments, sparse_gradient=sparse_gradient)

    reduce.__name__ = reduce.__qualname__ = f"sparse_segment_{name}"
    reduce.__doc__ = f"For each run of equal `segment_ids`, {result} of the rows `data[indices]`."
    return reduce


sparse_segment_sum = _reduction("Sum", "sum", "the sum")
sparse_segment_mean = _reduction("Mean", "mean", "the mean")
sparse_segment_sqrt_n = _reduction("SqrtN", "sqrt_n", "the sum over the root of the number")
