"""Assertions on ranks and sizes: `ValueError` if static shapes tell, else checked in the run."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.nest import Composite
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.ops import assertions, measures
from keenflow.ops.comparison import equal
from keenflow.ops.joining import concat
from keenflow.ops.reduce import reduce_any
from keenflow.ops.type_assertions import prefixed


def _shape_of(x: Any) -> tuple[Sequence[int | None] | None, Callable[[], Tensor]]:
    """The static shape, and a way to the sizes. A sparse value has those without being dense."""
    if isinstance(x, Composite) and getattr(x, "dense_shape", None) is not None:
        sparse: Any = x
        static = None if sparse.shape.rank is None else sparse.shape.as_list()
        return static, lambda: to_tensor([sparse.dense_shape], dtypes.int32)[0]
    tensor = to_tensor(x)
    return tensor._shape, lambda: measures.shape(tensor)


def _rank_argument(rank: Any) -> Tensor:
    tensor = to_tensor(rank)
    if tensor._dtype is not dtypes.int32:
        raise TypeError(f"A rank must be of type tf.int32; got {tensor._dtype!r}")
    if tensor._shape not in ((), None):
        raise ValueError(f"Rank must be a scalar, but has shape {tensor.shape}")
    return tensor


def _check_rank(
    x: Any, ranks: Sequence[Any], fits: Callable[[Any, Any], Any], words: str, message: Any
) -> None:
    static, sizes = _shape_of(x)
    wanted = [_rank_argument(rank) for rank in ranks]
    known = [int(rank._known) for rank in wanted if rank._known is not None]
    if static is None or len(known) < len(wanted):
        allowed = to_tensor(wanted, dtypes.int32)
        holds = reduce_any(fits(measures.size(sizes()), allowed))
        claim = f"Tensor must have rank {words}".rstrip()
        assertions.require(holds, claim, message, -1, rank=allowed, shape=sizes())
    elif not any(fits(len(static), rank) for rank in known):
        text = f"Tensor must have rank {words}{', '.join(map(str, known))}.  "
        text += f"Received rank {len(static)}, shape {tuple(static)}"
        raise ValueError(prefixed(message, text))


def assert_rank(x: Any, rank: Any, message: Any = None, name: Any = None) -> None:
    """Asserts that `x` has this rank."""
    _check_rank(x, [rank], operator.eq, "", message)


def assert_rank_at_least(x: Any, rank: Any, message: Any = None, name: Any = None) -> None:
    """Asserts that `x` has this rank or a higher one."""
    _check_rank(x, [rank], operator.ge, "at least ", message)


def assert_rank_in(x: Any, ranks: Any, message: Any = None, name: Any = None) -> None:
    """Asserts that `x` has one of these ranks."""
    _check_rank(x, list(ranks), operator.eq, "in ", message)


def assert_scalar(tensor: Any, message: Any = None, name: Any = None) -> None:
    """Raises `ValueError` unless `tensor` is known to have rank 0."""
    x = to_tensor(tensor)
    if x._shape != ():
        raise ValueError(prefixed(message, f"Expected scalar shape, saw shape: {x.shape}."))


def _parsed(pattern: Any) -> tuple[bool, list[Any]]:
    """Whether any axes may come first, and for each of the others a size, a symbol or None."""
    if not hasattr(pattern, "__iter__"):
        raise ValueError(f"A specified shape must be iterable, not {pattern!r}")
    entries = [_entry(entry) for entry in pattern]
    is_open = bool(entries) and entries[0] is ...
    if any(entry is ... for entry in entries[1:]):
        raise ValueError(f"`...` or '*' may only be the first entry of a shape, unlike {pattern!r}")
    return is_open, entries[is_open:]


def _entry(entry: Any) -> Any:
    if isinstance(entry, TensorLike):
        tensor = to_tensor([entry], dtypes.int32)[0]
        return tensor if tensor._known is None else int(tensor._known)
    if isinstance(entry, str) and entry in ("*", "."):
        return ... if entry == "*" else None
    try:
        return int(entry)
    except (TypeError, ValueError):
        return entry


def assert_shapes(
    shapes: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
) -> None:
    """Asserts that each of the pairs `(tensor, shape)` fits, with one size for each symbol.

    An entry of a shape is a size, a symbol such as "N", or None or "." for any size. A leading
    `...` or "*" stands for any axes. A scalar counts as a vector of one element.
    """
    symbols: dict[Any, Any] = {}
    for x, pattern in shapes.items() if isinstance(shapes, Mapping) else shapes:
        if pattern is None:
            continue
        is_open, entries = _parsed(pattern)
        if len(entries) > 1:
            (assert_rank_at_least if is_open else assert_rank)(x, len(entries), message)
        elif not is_open:
            assert_rank_in(x, (0, 1), message)
            entries = entries or [1]
        static, sizes = _shape_of(x)
        for axis, entry in enumerate(entries, -len(entries)):
            if entry is None:
                continue
            size: Any = None if static is None else (1, *static)[axis]
            if size is None:
                # The padding serves a scalar, and lets a wrong rank fail in its own assertion.
                size = concat([[1] * len(entries), sizes()], 0)[axis]
            is_symbol = not isinstance(entry, int | Tensor)
            wanted = symbols.setdefault(entry, size) if is_symbol else entry
            claim = f"Dimension {axis} of a tensor specified as {pattern!r} must have size"
            if type(size) is int and type(wanted) is int:
                if size != wanted:
                    text = f"{claim} {wanted}.  Received size {size}, shape {static}"
                    raise ValueError(prefixed(message, text))
            elif size is not wanted:
                shown = [prefixed(message, claim), wanted, "Received shape:", sizes()]
                assertions.Assert(equal(size, wanted), shown if data is None else data, summarize)
