"""The ops that find likely label sequences in the logits of a model trained with CTC."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.errors import FailedPreconditionError, invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array
from keenflow.ops.ctc import check_lengths, logits_shape

Labels = tuple[int, ...]

_SPARSE_SHAPES: list[Shape] = [(None, 2), (None,), (2,)]


def _sparse(kept: Array, labels: Array) -> list[Array]:
    """The parts of a sparse tensor whose rows hold the kept labels, moved to the left."""
    rows, columns = kept.nonzero()[0], (kept.cumsum(1) - 1)[kept]
    shape = [len(kept), columns.max(initial=-1) + 1]
    return [np.stack([rows, columns], 1), labels[kept], np.array(shape)]


def _greedy(logits: Array, lengths: Array, merge_repeated: bool, blank_index: int) -> list[Array]:
    check_lengths(logits, lengths, FailedPreconditionError)
    steps, _, classes = logits.shape
    if not -classes <= blank_index < classes:
        raise invalid(f"blank_index must be in [{-classes}, {classes}), not {blank_index}")
    live, best = np.arange(steps) < lengths[:, None], logits.argmax(2).T
    kept = live & (best != blank_index % classes)
    if merge_repeated:
        kept[:, 1:] &= best[:, 1:] != best[:, :-1]
    return [*_sparse(kept, best), -np.where(live, logits.max(2).T, 0).sum(1, keepdims=True)]


def _search(logs: Array, width: int) -> tuple[list[Labels], Array]:
    """The likeliest prefixes in order, and their log probabilities. The last class is the blank."""
    prefixes: list[Labels] = [()]
    on_blank, on_label = np.zeros(1), np.full(1, -np.inf)
    for step in logs:
        count, total = len(prefixes), np.logaddexp(on_blank, on_label)
        last = np.array([prefix[-1] if prefix else -1 for prefix in prefixes])
        # A label can follow itself only after a blank.
        repeats = last[:, None] == np.arange(len(step) - 1)
        grown = np.where(repeats, on_blank[:, None], total[:, None]) + step[:-1]
        on_blank, on_label = total + step[-1], on_label + step[last]
        places = {prefix: place for place, prefix in enumerate(prefixes)}
        for place, prefix in enumerate(prefixes):
            if prefix and prefix[:-1] in places:
                same = places[prefix[:-1]], prefix[-1]
                on_label[place], grown[same] = np.logaddexp(on_label[place], grown[same]), -np.inf
        on_label = np.append(on_label, grown)
        on_blank = np.append(on_blank, np.full(grown.size, -np.inf))
        total = np.logaddexp(on_blank, on_label)
        best = np.argsort(-total, kind="stable")[: min(width, max((total > -np.inf).sum(), 1))]
        on_blank, on_label = on_blank[best], on_label[best]
        extended = [divmod(place - count, max(grown.shape[1], 1)) for place in best.tolist()]
        prefixes = [
            prefixes[place] if place < count else (*prefixes[parent], label)
            for place, (parent, label) in zip(best, extended, strict=True)
        ]
    return prefixes, np.logaddexp(on_blank, on_label)


def _packed(rows: Sequence[Labels], merge_repeated: bool) -> list[Array]:
    labels = np.full((len(rows), max(map(len, rows), default=0)), -1)
    for target, row in zip(labels, rows, strict=True):
        merged = [label for label, _ in groupby(row)] if merge_repeated else row
        target[: len(merged)] = merged
    return _sparse(labels >= 0, labels)


def _beam_shapes(logits: Any, lengths: Any, beam_width: int, top_paths: int, **_: Any) -> Any:
    if not 1 <= top_paths <= beam_width:
        raise invalid(f"top_paths must be in [1, {beam_width}], the beam's width, not {top_paths}")
    parts = [shape for shape in _SPARSE_SHAPES for _ in range(top_paths)]
    return [*parts, (logits_shape(logits, lengths)[1], top_paths)]


def _beam(logits: Array, lengths: Array, **attrs: Any) -> list[Array]:
    shape = _beam_shapes(logits, lengths, **attrs)[-1]
    check_lengths(logits, lengths, FailedPreconditionError)
    logs = logits - np.logaddexp.reduce(logits, 2, np.float64, keepdims=True)
    found = [_search(logs[:length, row], attrs["beam_width"]) for row, length in enumerate(lengths)]
    wanted = attrs["top_paths"]
    if any(len(prefixes) < wanted for prefixes, _ in found):
        raise invalid(f"A row has fewer than {wanted} possible paths")
    paths = [
        _packed([prefixes[rank] for prefixes, _ in found], attrs["merge_repeated"])
        for rank in range(wanted)
    ]
    scores = np.reshape([scores[:wanted] for _, scores in found], shape)
    return [*[path[part] for part in range(3) for path in paths], scores]


def _declare(name: str, repeated: str, **rules: Any) -> Op:
    parts = [f"decoded_{part}: {repeated}int64" for part in ("indices", "values", "shape")]
    return Op(
        name,
        "inputs: T, sequence_length: int32",
        ", ".join([*parts, "log_probability: T"]),
        types={"T": dtypes.WIDE_FLOATS},
        gradient=not_differentiable,
        **rules,
    )


CTCGreedyDecoder = _declare(
    "CTCGreedyDecoder",
    "",
    attrs={"merge_repeated": False, "blank_index": -1},
    kernel=_greedy,
    shape=lambda x, lengths, **attrs: [*_SPARSE_SHAPES, (logits_shape(x, lengths)[1], 1)],
)
CTCBeamSearchDecoder = _declare(
    "CTCBeamSearchDecoder",
    "top_paths*",
    attrs={"beam_width": Attr("int"), "top_paths": Attr("int"), "merge_repeated": True},
    kernel=_beam,
    shape=_beam_shapes,
)
