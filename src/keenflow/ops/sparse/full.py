"""Forms of the ops whose sizes depend on data, for the data of which nothing is missing.

A model with feature columns turns a dense column into a sparse tensor and back, and most columns
have exactly one value in each row. The sizes then follow from the shapes, so these forms can be
compiled. Each checks its assumption, and fails where the op that it stands for must run instead.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import Op
from keenflow.core.shapes import Shape, element_count
from keenflow.core.tensor import Array
from keenflow.ops import comparison, distinct, gathering, place_lowerings, sparse_segments
from keenflow.ops.sparse import layout_ops
from keenflow.ops.sparse.entries import measure, part_shapes


def _form(op: Op, kernel: Callable[..., Any], shape: Callable[..., Any], lower: Any) -> Op:
    rules = {"kernel": kernel, "shape": shape, "lower": lower, "attrs": op.attrs}
    return Op(f"_Full{op.name}", op.inputs, op.outputs, types=op.types, listed=False, **rules)


def _assume(holds: Any) -> None:
    if not holds:
        raise invalid("The rows do not all have one value")


def _counts_up(numbers: Array) -> bool:
    return np.array_equal(numbers, np.arange(len(numbers)))


def _check_counts_up(m: Builder, numbers: Term) -> None:
    m.check(m.equal(numbers, m.iota(numbers.shape, 0, numbers.dtype)))


# Where, of a condition that holds everywhere


def _everywhere(condition: Array) -> Any:
    _assume(condition.all())
    return comparison.Where.kernel(condition)


def _everywhere_shape(condition: Any) -> Shape:
    return element_count(condition.shape), len(condition.shape)


def _lower_everywhere(m: Builder, condition: Term) -> Term:
    m.check(m.cast(condition, dtypes.bool))
    sizes = condition.shape
    columns = [m.iota(sizes, axis, dtypes.int64) for axis in range(len(sizes))]
    return m.concat([m.reshape(column, (math.prod(sizes), 1)) for column in columns], 1)


# SparseFillEmptyRows, of one entry in each row


def _filled(places: Array, values: Array, sizes: Array, default: Array) -> Any:
    _assume(len(places) == sizes[0] and _counts_up(places[:, 0]))
    return layout_ops.SparseFillEmptyRows.kernel(places, values, sizes, default)


def _filled_shapes(places: Any, values: Any, sizes: Any, default: Any) -> list[Shape]:
    count, rank = measure(places, values, sizes)
    return [*part_shapes(rank, count)[:2], (count,), (count,)]


def _lower_filled(m: Builder, places: Term, values: Term, sizes: Term, default: Term) -> list[Term]:
    count, rank = places.shape
    if default.shape or rank == 0:
        raise NotLowered
    m.check(m.equal(m.slice(sizes, [0], [1], [1]), count))
    _check_counts_up(m, m.slice(places, [0, 0], [count, 1], [1, 1]))
    is_empty = m.broadcast(m.literal(False, dtypes.bool), (count,))
    return [places, values, is_empty, m.iota((count,), 0, dtypes.int64)]


# A sum or a mean over segments of one row each. Adding to zero makes -0.0 positive.


def _alone(data: Array, chosen: Array, ids: Array, **attrs: Any) -> Any:
    _assume(ids.ndim == 1 and chosen.shape == ids.shape and _counts_up(ids))
    return gathering.gather_rows(data, chosen) + data.dtype.type(0)


def _alone_shape(data: Any, chosen: Any, ids: Any, **attrs: Any) -> Shape:
    if data.shape is None or chosen.shape is None:
        return None
    _assume(data.shape and len(chosen.shape) == 1 and ids.shape in (None, chosen.shape))
    return (*chosen.shape, *data.shape[1:])


def _lower_alone(m: Builder, data: Term, chosen: Term, ids: Term, **attrs: Any) -> Term:
    _check_counts_up(m, ids)
    return place_lowerings.gather(m, data, chosen, 0, 0) + 0


SEGMENT_OPS = frozenset(sparse_segments.UNCOUNTED)

FORMS: dict[Op, Op] = {
    comparison.Where: _form(
        comparison.Where,
        _everywhere,
        lambda x: (None, None) if x.shape is None else _everywhere_shape(x),
        _lower_everywhere,
    ),
    layout_ops.SparseFillEmptyRows: _form(
        layout_ops.SparseFillEmptyRows, _filled, _filled_shapes, _lower_filled
    ),
    **{op: _form(op, _alone, _alone_shape, _lower_alone) for op in SEGMENT_OPS},
}

# It keeps the repeats, so it serves only where `y` is not seen but through `idx`.
KeptRepeats = _form(
    distinct.Unique,
    lambda x, out_idx: [x, np.arange(len(x))],
    lambda x, out_idx: [x.shape, x.shape],
    lambda m, x, out_idx: [x, m.iota(x.shape, 0, out_idx)],
)
