"""The functions of `tf.nn` that take or give sparse tensors: embeddings of bags, and decoders."""

from typing import Any

from keenflow.core import dtypes
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, creation, measures
from keenflow.ops.arithmetic import divide_no_nan
from keenflow.ops.cast import cast
from keenflow.ops.comparison import where
from keenflow.ops.ctc_decoding import CTCBeamSearchDecoder, CTCGreedyDecoder
from keenflow.ops.embeddings import embedding_lookup
from keenflow.ops.indices import int_attribute
from keenflow.ops.ragged.tensor import RaggedTensor
from keenflow.ops.reduce import reduce_prod
from keenflow.ops.segments import segment_sum
from keenflow.ops.sparse import layout
from keenflow.ops.sparse.tensor import SparseTensor, checked
from keenflow.ops.transcendental import sqrt


def _sparse(x: Any) -> SparseTensor:
    return x.to_sparse() if isinstance(x, RaggedTensor) else checked(x)


def _beside(vector: Tensor, rows: Tensor) -> Tensor:
    """`vector` with axes of one, so that each element meets one of the `rows`."""
    rank = measures.rank(rows) if rows._shape is None else len(rows._shape)
    return batching.reshaped(vector, [-1], batching.ones(rank - 1))


def embedding_lookup_sparse(
    params: Any,
    sp_ids: Any,
    sp_weights: Any,
    combiner: str | None = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """For each row of ids, the weighted "sum", "mean" or "sqrtn" of their rows in a table.

    The result ends at the last row that has an id.
    """
    if combiner not in (None, "mean", "sqrtn", "sum"):
        raise ValueError(f"`combiner` must be 'mean', 'sqrtn' or 'sum', not {combiner!r}")
    ids = _sparse(sp_ids)
    bags, rows = ids.indices[:, 0], embedding_lookup(params, ids.values, max_norm)
    dtype = rows._dtype
    rows = cast(rows, dtypes.float32) if dtype.is_floating and dtype.size == 2 else rows
    if sp_weights is None:
        weights = _beside(creation.ones_like(bags, rows._dtype), rows)
    else:
        given = _sparse(sp_weights).values
        given.shape.assert_is_compatible_with(ids.values.shape)
        weights = _beside(cast(given, rows._dtype), rows)
        rows = rows * weights
    totals = segment_sum(rows, bags)
    if combiner == "sqrtn":
        totals = divide_no_nan(totals, sqrt(segment_sum(weights * weights, bags)))
    elif combiner != "sum":
        totals = divide_no_nan(totals, segment_sum(weights, bags))
    return cast(totals, dtype)


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str | None = "mean",
    default_id: Any = None,
    max_norm: Any = None,
    name: str | None = None,
    allow_fast_lookup: bool = False,
) -> Tensor:
    """`embedding_lookup_sparse` along the last axis, with a result for every row.

    Negative ids are left out, and so are weights that are not positive, unless they are summed. A
    row with no ids gives the embedding of `default_id`, or zeros.
    """
    given = _sparse(sparse_ids)
    outer = given.dense_shape[:-1]
    ids = layout.reshape(given, [reduce_prod(outer), given.dense_shape[-1]])
    weights, kept = None, ids.values >= 0
    if sparse_weights is not None:
        weights = ids.with_values(_sparse(sparse_weights).values)
        kept = kept if combiner == "sum" else kept & (weights.values > 0)
        weights = layout.fill_empty_rows(layout.retain(weights, kept), 1)[0]
    default = 0 if default_id is None else default_id
    ids, was_empty = layout.fill_empty_rows(layout.retain(ids, kept), default)
    rows = embedding_lookup_sparse(embedding_weights, ids, weights, combiner, max_norm)
    if default_id is None:
        rows = where(_beside(was_empty, rows), creation.zeros((), rows._dtype), rows)
    result: Any = batching.reshaped(rows, outer, measures.shape(rows)[1:])
    result.set_shape(given.shape[:-1].concatenate(rows.shape[1:]))
    return result


def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True, blank_index: int | None = None
) -> tuple[list[SparseTensor], Tensor]:
    """The labels of the best class at each step, and the negated sum of those logits."""
    blank = -1 if blank_index is None else int_attribute(blank_index, "blank_index")
    *parts, scores = CTCGreedyDecoder(
        inputs, sequence_length, merge_repeated=bool(merge_repeated), blank_index=blank
    )
    return [SparseTensor(*parts)], scores


def ctc_beam_search_decoder(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> tuple[list[SparseTensor], Tensor]:
    """The `top_paths` likeliest label sequences, and their log probabilities."""
    *parts, scores = CTCBeamSearchDecoder(
        inputs, sequence_length, beam_width=beam_width, top_paths=top_paths, merge_repeated=False
    )
    return [SparseTensor(*parts[path::top_paths]) for path in range(top_paths)], scores
