"""Lines up an operand with the flat values of a ragged tensor."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.ops import batching, measures, piecewise
from keenflow.ops.cast import cast
from keenflow.ops.nd_indexing import gather_nd
from keenflow.ops.ragged.ops import RaggedTensorToSparse
from keenflow.ops.ragged.rows import require
from keenflow.ops.reduce import reduce_all


def check_same_rows(a: Any, b: Any) -> None:
    if a.ragged_rank != b.ragged_rank:
        raise ValueError(f"Ragged tensors of shapes {a.shape} and {b.shape} do not line up.")
    for mine, theirs in zip(a.nested_row_splits, b.nested_row_splits, strict=True):
        check_same_splits(mine, theirs)


def check_same_splits(mine: Any, theirs: Any) -> None:
    if mine is not theirs:
        same: Any = measures.size(mine) == measures.size(theirs)
        same &= reduce_all(cast(mine, dtypes.int64) == cast(theirs, dtypes.int64))
        require(same, "The ragged tensors must have rows of the same lengths.")


def flat(operand: Any, ragged: Any) -> Any:
    """What stands for `operand` in an elementwise op on `ragged.flat_values`."""
    if isinstance(operand, type(ragged)):
        if len({operand.shape.rank, ragged.shape.rank} - {None}) > 1:
            raise ValueError(f"The shapes {operand.shape} and {ragged.shape} do not line up.")
        check_same_splits(operand.row_splits, ragged.row_splits)
        return flat(operand.values, ragged.values) if ragged.ragged_rank > 1 else operand.values
    dense = to_tensor(operand, hint=ragged.dtype)
    if dense._shape == ():
        return dense
    if dense._shape is None or ragged._shape is None or len(dense._shape) > len(ragged._shape):
        raise ValueError(
            f"Cannot broadcast shape {dense.shape} to the ragged shape {ragged.shape}."
        )
    if len(dense._shape) < len(ragged.flat_values._shape):
        return dense
    missing = [1] * (len(ragged._shape) - len(dense._shape))
    dense = batching.reshaped(dense, missing, batching.sizes_of(dense))
    sizes = measures.shape(dense, dtypes.int64)[: ragged.ragged_rank + 1]
    for axis, lengths in enumerate([ragged.nrows(), *ragged.nested_row_lengths()]):
        fits = (sizes[axis] == 1) | (cast(lengths, dtypes.int64) == sizes[axis])
        require(fits, f"The dense operand does not fit the ragged rows along axis {axis}.")
    return gather_nd(dense, piecewise.minimum(places_of(ragged), sizes - 1))


def places_of(ragged: Any) -> Any:
    """For each flat value, its index along the first axis and along each ragged one."""
    stand_in = batching.ones(measures.shape(ragged.flat_values)[0])
    return RaggedTensorToSparse(*ragged.nested_row_splits, stand_in)[0]
