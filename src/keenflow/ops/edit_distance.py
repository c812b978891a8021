"""The Levenshtein distance between the sequences along the last axis of two sparse tensors."""

from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.errors import invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices
from keenflow.ops.flags import as_flag
from keenflow.ops.sparse import entries
from keenflow.ops.sparse.tensor import SparseTensor, checked


def _shape(*parts: Any, normalize: bool) -> Shape:
    ranks = {entries.measure(*side)[1] for side in (parts[:3], parts[3:])} - {None}
    if len(ranks) > 1 or ranks & {0, 1}:
        raise invalid(f"The hypothesis and the truth need one rank of 2 or more, not {ranks}")
    sizes = [indices.flat(x) if hasattr(x, "value") else x.tolist() for x in parts[2::3]]
    if sizes[0] is None or sizes[1] is None:
        return None
    return tuple(None if None in pair else max(pair) for pair in zip(*sizes, strict=True))[:-1]


def _padded(rows: Array, codes: Array, count: int) -> tuple[Array, Array]:
    """A matrix with one sequence in each row, and their lengths. `rows` is sorted."""
    lengths = np.bincount(rows, minlength=count)
    matrix = np.zeros((count, lengths.max(initial=0)), codes.dtype)
    matrix[rows, np.arange(len(rows)) - rows.searchsorted(rows)] = codes
    return matrix, lengths


def _kernel(*parts: Array, normalize: bool) -> Array:
    shape: Any = _shape(*parts, normalize=normalize)
    indices.check_room(shape, 4)
    for places, values, sizes in (parts[:3], parts[3:]):
        entries.check(places, values, sizes)
    cells = [entries.offsets(places[:, :-1], shape) for places in parts[::3]]
    if any((np.diff(x) < 0).any() for x in cells):
        raise invalid("The indices are out of order. tf.sparse.reorder sorts them.")
    used = np.union1d(*cells)
    (guesses, guessed), (truths, lengths) = [
        _padded(used.searchsorted(x), values, len(used))
        for x, values in zip(cells, parts[1::3], strict=True)
    ]
    # One row of the table of distances between prefixes, for every pair at once.
    columns = np.arange(truths.shape[1] + 1)
    row = np.tile(columns, (len(used), 1))
    for step, guess in enumerate(guesses.T):
        best = row + 1
        np.minimum(best[:, 1:], row[:, :-1] + (truths != guess[:, None]), out=best[:, 1:])
        best = np.minimum.accumulate(best - columns, axis=1) + columns
        np.copyto(row, best, where=(step < guessed)[:, None])
    distances = row[np.arange(len(used)), lengths]
    result = np.zeros(shape, np.float32)
    result.flat[used] = distances / lengths if normalize else distances
    return result


EditDistance = Op(
    "EditDistance",
    f"{entries.PARTS.format('hypothesis_')}, {entries.PARTS.format('truth_')}",
    "output: float32",
    types={"T": dtypes.ANY - dtypes.OPAQUE},
    attrs={"normalize": True},
    kernel=_kernel,
    shape=_shape,
    gradient=not_differentiable,
)


def edit_distance(
    hypothesis: SparseTensor,
    truth: SparseTensor,
    normalize: bool = True,
    name: str = "edit_distance",
) -> Tensor:
    """The fewest edits that turn each hypothesis into its truth, by default per true element."""
    given = map(checked, (hypothesis, truth))
    parts = [part for x in given for part in (x.indices, x.values, x.dense_shape)]
    distances: Tensor = EditDistance(*parts, normalize=as_flag(normalize, "normalize"))
    return distances
