"""The ops that cut strings into pieces."""

from collections.abc import Callable
from itertools import chain
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops.indices import require_scalar
from keenflow.ops.ragged.ops import columns_of, splits_of
from keenflow.ops.ragged.tensor import RaggedTensor
from keenflow.ops.sparse.entries import part_shapes
from keenflow.ops.strings.elements import run

# All the pieces, and how many each string has.
_Pieces = tuple[Array, list[int]]
_BYTES = np.array([bytes([byte]) for byte in range(256)], object)


def _shapes(x: Any, separator: Any, **attrs: Any) -> list[Shape]:
    require_scalar(separator.shape, "The separator")
    if not shapes.compatible(x.shape, (None,)):
        raise invalid(f"The input must be a vector, but has shape {show(x.shape)}")
    return part_shapes(2)


def _flattened(rows: list[list[bytes]]) -> _Pieces:
    lengths = [*map(len, rows)]
    return np.fromiter(chain.from_iterable(rows), object, sum(lengths)), lengths


def _by_any(strings: list[bytes], delimiters: bytes, skip_empty: bool) -> _Pieces:
    """Each byte is a delimiter. With none, each byte of the strings is a piece."""
    if not delimiters:
        return _BYTES.take(np.frombuffer(b"".join(strings), np.uint8)), [*map(len, strings)]
    first = delimiters[:1]
    if len(delimiters) > 1:
        table = bytes.maketrans(delimiters, first * len(delimiters))
        strings = [text.translate(table) for text in strings]
    rows = [text.split(first) if text else [] for text in strings]
    if skip_empty:
        rows = [[*filter(None, row)] if b"" in row else row for row in rows]
    return _flattened(rows)


def _by_whole(strings: list[bytes], separator: bytes, maxsplit: int) -> _Pieces:
    if not maxsplit:
        return _flattened([[text] for text in strings])
    rows = [text.split(separator or None, maxsplit) for text in strings]
    if not separator and maxsplit > 0:
        # Unlike Python, TensorFlow keeps what follows the last split even if it is empty.
        rows = [[*row, b""] if len(row) == maxsplit else row for row in rows]
    return _flattened(rows)


def _declare(name: str, separator: str, cut: Callable[..., Any], **attrs: Any) -> Op:
    def kernel(x: Array, between: Array, **given: Any) -> list[Array]:
        if x.ndim != 1 or between.ndim:
            raise ValueError
        pieces, counts = cut(x.tolist(), between.item(), **given)
        lengths, places = np.array(counts, np.int64), np.empty((len(pieces), 2), np.int64)
        places[:, 0] = np.arange(len(x)).repeat(lengths)
        places[:, 1] = columns_of(splits_of(lengths))
        return [places, pieces, np.array([len(x), max(counts, default=0)])]

    return Op(
        name,
        f"input: string, {separator}: string",
        "indices: int64, values: string, shape: int64",
        attrs=attrs,
        kernel=kernel,
        shape=_shapes,
        gradient=not_differentiable,
    )


StringSplit = _declare("StringSplit", "delimiter", _by_any, skip_empty=True)
StringSplitV2 = _declare("StringSplitV2", "sep", _by_whole, maxsplit=-1)


def with_new_axis(cut: Callable[[Tensor], RaggedTensor], strings: Any) -> Any:
    """Applies to strings of any shape a function that makes a ragged row of each in a vector."""
    if isinstance(strings, RaggedTensor):
        return strings.with_flat_values(with_new_axis(cut, strings.flat_values))
    x = to_tensor(strings, dtypes.string)
    if x._shape is None:
        raise ValueError("The rank of the strings must be known.")
    if len(x._shape) > 1:
        return with_new_axis(cut, RaggedTensor.from_tensor(x))
    return cut(x) if x._shape else cut(x[None]).values


def _ragged(strings: Tensor, sparse: list[Tensor]) -> RaggedTensor:
    places, pieces, sizes = sparse
    count = strings.shape[0] or sizes[0]
    rows: RaggedTensor = RaggedTensor.from_value_rowids(pieces, places[:, 0], count, validate=False)
    return rows


def split(input: Any, sep: Any = None, maxsplit: int = -1, name: str | None = None) -> Any:
    """The pieces between each `sep`, or by default between runs of white space, on a new axis."""
    separator = "" if sep is None else sep
    return with_new_axis(
        lambda x: _ragged(x, run(StringSplitV2, x, separator, maxsplit=maxsplit)), input
    )


def bytes_split(input: Any, name: str | None = None) -> Any:
    """The single bytes of each string, on a new axis."""
    return with_new_axis(lambda x: _ragged(x, StringSplit(x, "")), input)
