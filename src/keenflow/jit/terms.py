"""The arrays of a function being compiled: a graph over a few kinds of operation."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from keenflow.core.dtypes import DType
from keenflow.core.lowering import Combiner, Window
from keenflow.core.shapes import Size
from keenflow.core.tensor import Array

if TYPE_CHECKING:
    from keenflow.jit.builder import TermBuilder

next_serial = itertools.count().__next__


def row_major(shape: Sequence[Size]) -> tuple[Size, ...]:
    """The strides, in elements, of a contiguous array."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _operator(primitive: str, reflected: bool = False) -> Callable[..., "Term"]:
    def apply(*operands: Any) -> "Term":
        builder: TermBuilder = operands[0].builder
        return builder.apply(primitive, *(operands[::-1] if reflected else operands))

    return apply


class Term:
    """An array. A term is made after its `args`, so `serial` is a topological order."""

    # The elements, if they are the same in every call.
    constant: Array | None = None

    def __init__(
        self, builder: "TermBuilder", dtype: DType, shape: Sequence[Size], *args: "Term"
    ) -> None:
        self.builder = builder
        self.dtype = dtype
        self.shape = tuple(shape)
        self.args = args
        self.serial = next_serial()

    @property
    def size(self) -> Size:
        return math.prod(self.shape)

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __lt__, __gt__ = _operator("less"), _operator("less", True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", True)
    __and__, __or__, __xor__ = _operator("and"), _operator("or"), _operator("xor")
    __neg__, __invert__ = _operator("neg"), _operator("not")
    fma = _operator("fma")


class Input(Term):
    """An array that the caller passes, found in the run's list of arrays at `slot`."""

    slot: int


class Splat(Term):
    """One number, or one symbolic size, in every element."""

    value: Any


class Blank(Splat):
    """Zeros that nobody relies on, so that a copy of them need not be written."""


class Parameter(Term):
    """An array that a block of a `Flow` gets from outside, or from the turn before."""


class Ramp(Term):
    """The endless array 0, 1, 2, ..., which takes no memory. It is only seen through views."""


class View(Term):
    """A strided window on the memory of its one argument, which is never itself a view."""

    strides: tuple[Size, ...]
    offset: Size


class Map(Term):
    """A scalar primitive applied to arguments that all have this term's shape."""

    primitive: str


class Reduce(Term):
    """Its argument combined along `axes`, which leave the shape.

    If `pieces` is above 1, the first reduced axis is cut into that many ranges, and the result has
    a leading axis with one entry per range. Threads can then share a reduction over rows.
    """

    combiner: Combiner
    axes: tuple[int, ...]
    pieces: int


class MatMul(Term):
    """The product of two arguments that have the same batch axes."""


class Sliding(Term):
    """What windows make of the image that is its first argument. `jit/windows.py` has the rules."""

    rule: str
    windows: tuple[Window, ...]


class Assemble(Term):
    """Its arguments written in turn, each at its (strides, offset) in `places`."""

    places: tuple[tuple[tuple[Size, ...], Size], ...]


class Shifted(Term):
    """The memory of its first argument, from `stride` times the index that is its second one on.

    The index is kept within `range(count)`. A view of this term may reach beyond its shape.
    """

    stride: Size
    count: Size


class Put(Term):
    """Of an array, an index and a slice: the array with that slice at the index along `axis`."""

    axis: int


class Gather(Term):
    """Of a table `[outer, count, inner]` and indices: its slices along the middle axis."""


class Scatter(Term):
    """Of an array, indices and a matrix: the array with each row combined in, or written."""

    combiner: Combiner | None


class RoomCheck(Map):
    """A condition that more room for lists would make true."""


class Block(NamedTuple):
    """The new values of some state, unless one of the checks fails. It reads only parameters."""

    writes: dict[Parameter, Term]
    checks: list[Term]

    @property
    def roots(self) -> list[Term]:
        return [*self.writes.values(), *self.checks]


class Flow(Term):
    """Runs the block that `selector` numbers or, if it `repeats`, its one block while that holds.

    Its arguments are the first values of `parameters`, which begin with the `state`, and then the
    checks that must pass before it runs. A `hurried` loop is given up if it takes long.
    """

    parameters: tuple[Parameter, ...]
    state: tuple[Parameter, ...]
    selector: Parameter
    blocks: list[Block]
    repeats = False
    hurried = False
    # How often it repeats, if that is known.
    turns: Size | None = None


class Outcome(Term):
    """The last value of some state of the flow that is its argument."""

    parameter: Parameter


class Trimmed(Term):
    """As many rows of its first argument as its second one says. Only a run can tell its shape."""


def is_computed(term: Term) -> bool:
    return not isinstance(term, Input | Parameter | Splat | Ramp | View)


def has_own_buffer(term: Term) -> bool:
    return not isinstance(term, View | Splat | Shifted)


def window(term: Term) -> tuple[Term, tuple[Size, ...], Size]:
    """The term that owns this one's elements, with the strides and offset that find them."""
    if isinstance(term, View):
        return term.args[0], term.strides, term.offset
    if isinstance(term, Splat):
        return term, (0,) * len(term.shape), 0
    return term, row_major(term.shape), 0


def reachable(roots: Iterable[Term], since: int = -1) -> list[Term]:
    """The roots and all that they depend on, in topological order, above the serial `since`."""
    found = {root for root in roots if root.serial > since}
    pending = list(found)
    while pending:
        for arg in pending.pop().args:
            if arg.serial > since and arg not in found:
                found.add(arg)
                pending.append(arg)
    return sorted(found, key=lambda term: term.serial)
