"""The choices of terms that suit a card, where they differ from those for a processor."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import DType
from keenflow.core.lowering import Combiner, NotLowered
from keenflow.core.shapes import FEW_ELEMENTS, Shape
from keenflow.graph.ir import Graph, Node, Value
from keenflow.jit import staging
from keenflow.jit.builder import NATIVE_DTYPES
from keenflow.jit.cuda import blas, unfolding
from keenflow.jit.cuda.formulas import HALVES
from keenflow.jit.cuda.kernels import BUSY_THREADS
from keenflow.jit.extents import Scope, hint, same
from keenflow.jit.patterns import Source
from keenflow.jit.terms import Input, Shifted, Term, window

CARD_DTYPES = NATIVE_DTYPES | HALVES

# What a block of threads combines before a second pass is worth its launch.
_LEAST_FOR_A_BLOCK = 4096
_MOST_PIECES = 1024
_MOVES = frozenset({"copy", "select", "cast", "bitcast"})


def stage(graph: Graph, sources: Sequence[Source], scope: Scope) -> staging.Staged:
    return staging.stage(graph, sources, 1, scope, _CardStager)


def _is_at_hand(x: Term | None) -> bool:
    if x is None or x.dtype not in dtypes.INDICES:
        return False
    return x.constant is not None or (
        isinstance(x, Input) and len(x.shape) < 2 and x.size <= FEW_ELEMENTS
    )


class _CardStager(staging.Stager):
    """A 16-bit float is moved and multiplied as it is. Other arithmetic is in float32."""

    native_dtypes = CARD_DTYPES
    is_for_host = False
    _has_rounded = False

    convolve, correlate = unfolding.convolve, unfolding.correlate
    pool, unpool = unfolding.pool, unfolding.unpool

    @functools.cached_property
    def _deciding_shapes(self) -> set[Value]:
        """The integers that lead to an op whose results have no fixed shape."""
        found: set[Value] = set()
        for node in reversed(self.graph.nodes):
            if any(x in found or not shapes.is_known(x.shape) for x in node.outputs):
                found.update(x for x in node.inputs if x.dtype in dtypes.INDICES)
        return found

    def _walk(
        self, node: Node, inputs: Sequence[Term | None]
    ) -> tuple[Sequence[Shape], Sequence[Term] | None]:
        """A size that comes from the call's integers is worked out on the host, with no wait."""
        is_unknown = any(isinstance(x, Input) for x in inputs)
        is_size = not (self._deciding_shapes.isdisjoint(node.outputs) or node.op.effects)
        if is_size and is_unknown and all(map(_is_at_hand, inputs)):
            return self._output_shapes(node, inputs), None
        return super()._walk(node, inputs)

    def pieces(self, x: Term, axes: Sequence[int]) -> int:
        length = hint(math.prod(x.shape[axis] for axis in axes))
        outputs = hint(x.size) // length
        is_along_rows = all(same(size, 1) for size in x.shape[max(axes) + 1 :])
        # Down columns, a block takes up to a warp's width of them.
        width, lanes = (1, 256) if is_along_rows else (min(outputs, 32), 8)
        worthwhile = length * width // _LEAST_FOR_A_BLOCK
        return max(1, min(worthwhile, BUSY_THREADS // (outputs * lanes), _MOST_PIECES))

    def matmul(self, a: Term, b: Term) -> Term:
        batch: Any = shapes.broadcast(a.shape[:-2], b.shape[:-2])
        if blas.is_worth_it(a.dtype, (*batch, a.shape[-2], b.shape[-1]), a.shape[-1]):
            a, b = (self._for_blas(self.broadcast(x, (*batch, *x.shape[-2:]))) for x in (a, b))
        return super().matmul(a, b)

    def _for_blas(self, x: Term) -> Term:
        base, strides, _ = window(x)
        fits = not isinstance(base, Shifted) and blas.layout_of(x.shape, strides)
        return x if fits else self.copy(x)

    def _widened(self, x: Any) -> Any:
        if not (isinstance(x, Term) and x.dtype in HALVES):
            return x
        if x.constant is not None:
            return self.constant(x.constant.astype("float32"), dtypes.float32)
        return self.cast(x, dtypes.float32)

    def apply(self, primitive: str, *operands: Any, dtype: DType | None = None) -> Term:
        half = next((x.dtype for x in operands if getattr(x, "dtype", None) in HALVES), None)
        if half is None or primitive in _MOVES:
            return super().apply(primitive, *operands, dtype=dtype)
        self._has_rounded = True
        result = super().apply(primitive, *map(self._widened, operands))
        return result if result.dtype.is_bool else self.cast(result, half)

    def reduce(
        self, combiner: Combiner, x: Term, axes: Sequence[int], keep_dims: bool = False
    ) -> Term:
        self._has_rounded |= x.dtype in HALVES
        return self.cast(super().reduce(combiner, self._widened(x), axes, keep_dims), x.dtype)

    def scatter(self, combiner: Combiner | None, x: Term, indices: Term, parts: Term) -> Term:
        if combiner is None:
            return super().scatter(combiner, x, indices, parts)
        wide = super().scatter(combiner, self._widened(x), indices, self._widened(parts))
        return self.cast(wide, x.dtype)

    def _lowered(self, node: Node, inputs: Sequence[Any]) -> Sequence[Term] | None:
        """An op that computes on 16-bit floats is lowered for float32, and rounded only once."""
        op, given = node.op, [value.dtype for value in node.inputs]
        names_dtypes = any(isinstance(attr, DType) for attr in node.attrs.values())
        if HALVES.isdisjoint(given) or op.effects or names_dtypes or None in inputs:
            return super()._lowered(node, inputs)
        self._has_rounded, check_count = False, len(self.checks)
        terms = super()._lowered(node, inputs)
        if (terms is not None and not self._has_rounded) or dtypes.variant in given:
            return terms
        del self.checks[check_count:]
        wide = [Value(dtypes.float32 if x.dtype in HALVES else x.dtype, None) for x in node.outputs]
        widened = list(map(self._widened, inputs))
        terms = super()._lowered(Node(op, node.inputs, node.attrs, wide), widened)
        try:
            return terms and [
                self.cast(x, y.dtype) for x, y in zip(terms, node.outputs, strict=True)
            ]
        except NotLowered:
            return None
