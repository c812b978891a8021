"""N-grams: each run of neighbouring strings in a row, joined."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, measures
from keenflow.ops.ragged.ops import check_splits, splits_of
from keenflow.ops.ragged.tensor import RaggedTensor
from keenflow.ops.reduce import reduce_prod
from keenflow.ops.strings.elements import as_bytes, run


def _ngrams(
    data: Array,
    splits: Array,
    separator: str,
    ngram_widths: tuple[int, ...],
    left_pad: str,
    right_pad: str,
    pad_width: int,
    preserve_short_sequences: bool,
) -> list[Array]:
    if data.ndim != 1 or min(ngram_widths, default=1) < 1:
        raise invalid("The data must be a vector, and the widths must be positive")
    check_splits(splits, len(data))
    if not len(data):  # TensorFlow pads an empty row only if some other row has a string.
        return [data, splits]
    join, left, right = as_bytes(separator).join, [as_bytes(left_pad)], [as_bytes(right_pad)]
    words, lengths = data.tolist(), []
    grams: list[bytes] = []
    for start, stop in pairwise(splits.tolist()):
        row, before = words[start:stop], len(grams)
        for width in ngram_widths:
            pad = width - 1 if pad_width < 0 else min(pad_width, width - 1)
            padded = left * pad + row + right * pad if pad else row
            if width <= len(padded):
                grams += map(join, zip(*[padded[shift:] for shift in range(width)], strict=False))
        if preserve_short_sequences and row and len(grams) == before:
            grams.append(join(left * pad_width + row + right * pad_width))
        lengths.append(len(grams) - before)
    return [np.fromiter(grams, object, len(grams)), splits_of(lengths)]


StringNGrams = Op(
    "StringNGrams",
    "data: string, data_splits: Tsplits",
    "ngrams: string, ngrams_splits: Tsplits",
    types={"Tsplits": dtypes.INDICES},
    attrs={
        **dict.fromkeys(["separator", "left_pad", "right_pad"], Attr("string")),
        "ngram_widths": Attr("list(int)"),
        "pad_width": Attr("int"),
        "preserve_short_sequences": Attr("bool"),
    },
    kernel=_ngrams,
    shape=lambda data, splits, **_: [(None,), shapes.merge(splits.shape, (None,))],
    gradient=not_differentiable,
)


def ngrams(
    data: Any,
    ngram_width: Any,
    separator: str = " ",
    pad_values: Any = None,
    padding_width: int | None = None,
    preserve_short_sequences: bool = False,
    name: str | None = None,
) -> Any:
    """Joins each run of `ngram_width` strings along the last axis. A list gives several widths."""
    widths = list(ngram_width) if isinstance(ngram_width, Iterable) else [ngram_width]
    if min(widths, default=0) < 1 or (padding_width is not None and padding_width < 1):
        raise ValueError("`ngram_width` and `padding_width` must be positive.")
    if padding_width is not None and pad_values is None:
        raise ValueError("`padding_width` needs `pad_values`.")
    left, right = pad_values if isinstance(pad_values, list | tuple) else [pad_values or ""] * 2
    attrs = {
        "separator": separator,
        "ngram_widths": widths,
        "left_pad": left,
        "right_pad": right,
        "pad_width": 0 if pad_values is None else padding_width or -1,
        "preserve_short_sequences": bool(preserve_short_sequences),
    }
    return _ngrams_of(data if isinstance(data, RaggedTensor) else to_tensor(data), attrs)


def _ngrams_of(x: Any, attrs: dict[str, Any]) -> Any:
    if not x.shape.rank:
        raise ValueError(f"The data must have a known rank of at least 1, not shape {x.shape}.")
    if isinstance(x, Tensor):
        sizes = measures.shape(x)
        matrix = batching.reshaped(x, [reduce_prod(sizes[:-1]), sizes[-1]])
        dense = _ngrams_of(RaggedTensor.from_tensor(matrix), attrs).to_tensor()
        return batching.reshaped(dense, sizes[:-1], measures.shape(dense)[1:])
    if x.shape.rank > 2:
        return x.with_values(_ngrams_of(x.values, attrs))
    grams, splits = run(StringNGrams, x.values, x.row_splits, **attrs)
    return RaggedTensor.from_row_splits(grams, splits, validate=False)
