"""Moves the matrix products that do not depend on a loop's state out of it, as few large ones."""

import copy
import math
from collections import Counter
from collections.abc import Collection
from typing import TYPE_CHECKING

from keenflow.core import dtypes
from keenflow.jit.extents import hint
from keenflow.jit.flow import blocks
from keenflow.jit.flow.counting import Counting
from keenflow.jit.memory import ALIGNMENT
from keenflow.jit.terms import (
    Blank,
    Block,
    Map,
    MatMul,
    Parameter,
    Shifted,
    Term,
    next_serial,
    window,
)

if TYPE_CHECKING:
    from keenflow.jit.flow.builder import FlowBuilder

# The most memory that is spent on keeping one operand or result for all turns.
_MOST_BYTES = 64 << 20
_MOST_LAID_OUT_BYTES = 4 << 20
# A product this deep gains nothing from being made deeper.
_DEEP = 128
# Rows that are a multiple of this apart crowd into few sets of the cache.
_CROWDED_BYTES = 512


class Products:
    """Changes `block`, and adds to `initial`. `varying` has the terms that differ between turns."""

    def __init__(
        self,
        m: "FlowBuilder",
        start: int,
        initial: dict[Parameter, Term],
        block: Block,
        counting: Counting,
    ) -> None:
        self.m, self.start, self.initial, self.block = m, start, initial, block
        self.counting = counting
        self.varying: Collection[Term] = blocks.varying(start, block)
        self._stacks: dict[tuple[Term, Term], Parameter] = {}
        self._turn: Parameter | None = None

    def _fits(self, *terms: Term) -> bool:
        turns = self.counting.turns
        if turns is None or hint(turns) < 2:
            return False
        return all(turns * x.size * x.dtype.size <= _MOST_BYTES for x in terms)

    def _all_turns(self, x: Term) -> tuple[Term, Term] | None:
        """If each turn takes `x` from another row of an outer array: those rows, and the index."""
        row, strides, offset = window(x)
        if not isinstance(row, Shifted) or row.args[0] in self.varying:
            return None
        base, index = row.args
        if not self.counting.visits_all(index, row.count):
            return None
        return self.m.view(base, (row.count, *x.shape), (row.stride, *strides), offset), index

    # Before the loop

    def hoist(self) -> Block:
        """The block, with its products by weights either made beforehand or laid out for speed."""
        twins: dict[Term, Term] = {}
        for term in blocks.made_since(self.start, [self.block]):
            args = tuple(twins.get(arg, arg) for arg in term.args)
            is_product = isinstance(term, MatMul) and len(term.shape) == 2
            if is_product and term in self.varying and term.args[1] not in self.varying:
                if (row := self._made_beforehand(term)) is not None:
                    twins[term] = row
                    continue
                if self.m.is_for_host:
                    args = args[0], self._laid_out(args[1])
            if args != term.args:
                twins[term] = twin = copy.copy(term)
                twin.args, twin.serial = args, next_serial()
        return blocks.mapped(self.block, lambda term: twins.get(term, term))

    def _made_beforehand(self, product: Term) -> Term | None:
        m, (a, b) = self.m, product.args
        found = self._all_turns(a) if self._fits(a, product) else None
        if found is None:
            return None
        rows, index = found
        whole = m.matmul(m.reshape(rows, (math.prod(rows.shape[:2]), a.shape[1])), b)
        row = m.take(m.reshape(whole, (rows.shape[0], *product.shape)), 0, index)
        return row if isinstance(row, Shifted) else None

    def _laid_out(self, b: Term) -> Term:
        """With contiguous rows that start on cache lines, so that no turn has to pack them."""
        line, (depth, columns) = ALIGNMENT // b.dtype.size, b.shape
        if not isinstance(columns, int) or hint(b.size) * b.dtype.size > _MOST_LAID_OUT_BYTES:
            return b
        width = -(-columns // line) * line
        width += line * (width * b.dtype.size % _CROWDED_BYTES == 0)
        padded = self.m.embed(b, (depth, width), (0, 0), (1, 1))
        return self.m.slice(padded, (0, 0), b.shape, (1, 1))

    # After the loop

    def sink(self) -> dict[Parameter, list[Term]]:
        """For each state that only adds up shallow products, the operands of all turns.

        Each is an outer array, or new state that keeps them. The second axis is the depth.
        """
        terms = blocks.made_since(self.start, [self.block])
        users = Counter([*self.block.roots, *(arg for term in terms for arg in term.args)])
        sums = {}
        for total, value in list(self.block.writes.items()):
            if not (isinstance(value, Map) and value.primitive == "add" and value.args[0] is total):
                continue
            product = value.args[1]
            if not isinstance(product, MatMul) or len(product.shape) != 2:
                continue
            operands = self.m.transpose(product.args[0], (1, 0)), product.args[1]
            is_private = users[total] == users[value] == users[product] == 1
            if is_private and hint(operands[1].shape[0]) < _DEEP and self._fits(*operands):
                sums[total] = self._kept(operands)
                del self.block.writes[total]
        return sums

    def _kept(self, operands: tuple[Term, Term]) -> list[Term]:
        found = [self._all_turns(x) for x in operands]
        index = next((each[1] for each in found if each), None) or self._turn_number()
        return [
            each[0] if each and each[1] is index else self._stack(x, index)
            for x, each in zip(operands, found, strict=True)
        ]

    def _add_state(self, first: Term) -> Parameter:
        parameter = blocks.parameter_like(first)
        self.initial[parameter] = first
        return parameter

    def _turn_number(self) -> Term:
        if self._turn is None:
            self._turn = self._add_state(self.m.splat(0, dtypes.int64))
            self.block.writes[self._turn] = self._turn + 1
        return self._turn

    def _stack(self, x: Term, index: Term) -> Parameter:
        if (x, index) not in self._stacks:
            blank = self.m.make(Blank, x.dtype, (self.counting.turns, *x.shape), value=0)
            stack = self._stacks[x, index] = self._add_state(blank)
            self.block.writes[stack] = self.m.put(stack, 0, index, x)
        return self._stacks[x, index]


def summed(m: "FlowBuilder", a: Term, b: Term) -> Term:
    """The sum of the products of all turns, from what `Products.sink` has kept."""
    a, b = (m.reshape(x, (math.prod(x.shape[:2]), x.shape[2])) for x in (a, b))
    return m.matmul(m.transpose(a, (1, 0)), b)
