"""Work on a network's weights alone, such as packing filters and folding a batch norm's statistics.

It becomes a native call of its own, which runs again only when one of its arrays is another. The
array that a variable has lent to a reader is never written again, so a new value is a new array.
"""

import copy
import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.core.resources import aligned_empty
from keenflow.core.tensor import Array
from keenflow.jit.extents import Extent
from keenflow.jit.fusion import owner
from keenflow.jit.terms import (
    Assemble,
    Input,
    Map,
    MatMul,
    Ramp,
    RoomCheck,
    Sliding,
    Splat,
    Term,
    View,
    reachable,
)

# Several networks may take turns in one function, as a learner and its target do.
_SETS_KEPT = 4


def worth_keeping(roots: Sequence[Term], is_steady: Callable[[int], bool]) -> list[Term]:
    """The last terms on the way to the roots that read only the inputs in steady slots."""
    terms = reachable(roots)
    if not any(isinstance(term, Sliding) for term in terms):
        return []
    # For each term that is the same in every call, whether it reads any array.
    reads: dict[Term, bool] = {}
    kept: dict[Term, None] = {}
    for term in terms:
        if isinstance(term, Input):
            if is_steady(term.slot) and _has_no_symbols(term):
                reads[term] = True
        elif _is_movable(term) and all(arg in reads for arg in term.args):
            reads[term] = any(reads[arg] for arg in term.args)
        else:
            for base in map(owner, term.args):
                if reads.get(base) and not isinstance(base, Input):
                    kept[base] = None
    return list(kept)


def _is_movable(term: Term) -> bool:
    if isinstance(term, RoomCheck):
        return False
    return isinstance(term, Map | MatMul | View | Assemble | Splat | Ramp) and _has_no_symbols(term)


def _has_no_symbols(term: Term) -> bool:
    def is_fixed(field: Any) -> bool:
        if isinstance(field, tuple):
            return all(map(is_fixed, field))
        return not isinstance(field, Extent)

    return all(map(is_fixed, vars(term).values()))


def substitution(roots: Sequence[Term], inputs: Mapping[Term, Term]) -> Callable[[Term], Term]:
    """What gives each root anew, reading the values of `inputs` in place of its keys."""
    twins = dict(inputs)
    for term in reachable(roots):
        if term not in twins and any(arg in twins for arg in term.args):
            twins[term] = twin = copy.copy(term)
            twin.args = tuple(twins.get(arg, arg) for arg in term.args)
    return lambda root: twins.get(root, root)


class Kept:
    """A native call that repeats its results for the same arrays, while all of those live."""

    def __init__(
        self, native: Callable[..., tuple[Array, ...] | None], takes_symbols: bool
    ) -> None:
        self._native = native
        # The symbols' values come first. They do not change the results.
        self._first = int(takes_symbols)
        # By the arrays' identities: weak references to them, and the results.
        self._known: dict[tuple[int, ...], tuple[list[Any], tuple[Array, ...]]] = {}

    def __call__(self, *arguments: Array) -> tuple[Array, ...] | None:
        arrays = arguments[self._first :]
        identities = tuple(map(id, arrays))
        if (known := self._known.get(identities)) is not None:
            return known[1]
        for oldest in list(self._known)[: 1 - _SETS_KEPT]:
            self._known.pop(oldest, None)
        dense = [np.require(x, requirements=("C", "A")) for x in arguments]
        results = list(self._native(*dense) or ())
        del dense
        if not results:
            return None
        # One at a time, so that only one is ever held twice.
        for place, result in enumerate(results):
            results[place] = aligned_empty(result.shape, result.dtype)
            results[place][...] = result
        forget = functools.partial(_forget, weakref.ref(self), identities)
        self._known[identities] = known = [weakref.ref(x, forget) for x in arrays], tuple(results)
        return known[1]


def _forget(kept: "weakref.ref[Kept]", identities: tuple[int, ...], dead: Any) -> None:
    if (owner := kept()) is not None:
        owner._known.pop(identities, None)
