"""The small array language in which an op tells a compiler what it computes.

An op's `lower(m, *inputs, **attrs)` gets a `Builder` and returns `Term`s. A back end implements
these kinds of operation (elementwise, reduction, movement, contraction, sliding windows,
indexing, lists, control flow) and knows no op by name.

The shape rule has accepted the inputs before `lower` runs. Ranks are known. A size is an int or
a symbolic integer, on which arithmetic and comparison work; `int(size)` works too, but ties the
compiled code to that one size. Operands broadcast, and have equal dtypes. A Python number takes
the dtype of the term beside it.
"""

from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape, Size
from keenflow.core.tensor import Array

Combiner: TypeAlias = Literal["add", "mul", "max", "min"]
Scalar: TypeAlias = "Term | float"


class NotLowered(Exception):
    """This use of the op has no lowering, so its NumPy kernel runs between native calls."""


class Window(NamedTuple):
    """`count` windows along an axis, on which the image's elements lie `spread` apart.

    Tap `t` of window `i` is at `i * stride + t * dilation - before`. It may miss the image.
    """

    taps: Size
    stride: int
    dilation: int
    before: Size
    count: Size
    spread: int = 1

    def transposed(self, size: Size) -> "Window":
        """The windows over the result whose reversed taps meet each of `size` elements."""
        before = (self.taps - 1) * self.dilation - self.before
        return Window(self.taps, self.spread, self.dilation, before, size, self.stride)


class Term(Protocol):
    """An array being compiled. Integer arithmetic wraps; integer `/` rounds toward zero."""

    @property
    def dtype(self) -> DType: ...
    @property
    def shape(self) -> tuple[Size, ...]: ...
    def __add__(self, other: Scalar) -> "Term": ...
    def __radd__(self, other: Scalar) -> "Term": ...
    def __sub__(self, other: Scalar) -> "Term": ...
    def __rsub__(self, other: Scalar) -> "Term": ...
    def __mul__(self, other: Scalar) -> "Term": ...
    def __rmul__(self, other: Scalar) -> "Term": ...
    def __truediv__(self, other: Scalar) -> "Term": ...
    def __rtruediv__(self, other: Scalar) -> "Term": ...
    def __neg__(self) -> "Term": ...
    def __lt__(self, other: Scalar) -> "Term": ...
    def __le__(self, other: Scalar) -> "Term": ...
    def __gt__(self, other: Scalar) -> "Term": ...
    def __ge__(self, other: Scalar) -> "Term": ...
    def __and__(self, other: Scalar) -> "Term": ...
    def __or__(self, other: Scalar) -> "Term": ...
    def __xor__(self, other: Scalar) -> "Term": ...
    def __invert__(self) -> "Term": ...

    def fma(self, factor: Scalar, addend: Scalar) -> "Term":
        """`self * factor + addend`, rounded once or twice. It is for an op's own formula."""


class Items(Term, Protocol):
    """A list of tensors, which checks its own indices. A `shape` is what a reader knows of them.

    Indices and lengths are int32. `+` adds two lists element by element.
    """

    @property
    def length(self) -> Term: ...

    def get(self, index: Term, dtype: DType, shape: Shape) -> Term:
        """One element for a scalar index, or several, stacked, for a vector."""

    def stacked(self, dtype: DType, shape: Shape, count: Size | None) -> Term: ...
    def set(self, index: Term, item: Term, extends: bool) -> "Items": ...
    def scattered(self, indices: Term, items: Term) -> "Items": ...
    def pushed(self, item: Term) -> "Items": ...
    def popped(self) -> "Items": ...
    def resized(self, length: Term) -> "Items": ...
    def zeros_like(self) -> "Items": ...


class Builder(Protocol):
    # Values

    def literal(self, values: Any, dtype: DType) -> Term:
        """A number, a size, or a list of them, as a term."""

    def iota(self, shape: Sequence[Size], axis: int, dtype: DType) -> Term:
        """Each element's index along `axis`."""

    def ints(self, x: Term) -> list[Size]:
        """The elements of a shape or an axis list, flat. `NotLowered` if they depend on data."""

    def check(self, condition: Term) -> None:
        """Unless `condition` holds everywhere, the NumPy kernels run and raise the error."""

    # Elementwise, on any dtype

    def cast(self, x: Term, dtype: DType) -> Term:
        """A float out of an integer's range, or NaN, gives what NumPy's `astype` gives."""

    def bitcast(self, x: Term, dtype: DType) -> Term:
        """The same bits, as another dtype of their width."""

    def select(self, condition: Term, x: Scalar, y: Scalar) -> Term: ...
    def equal(self, x: Scalar, y: Scalar) -> Term: ...
    def not_equal(self, x: Scalar, y: Scalar) -> Term: ...
    def abs(self, x: Term) -> Term: ...

    def maximum(self, x: Scalar, y: Scalar) -> Term:
        """NaN if either is NaN, as is `minimum`."""

    def minimum(self, x: Scalar, y: Scalar) -> Term: ...

    def rem(self, x: Scalar, y: Scalar) -> Term:
        """The remainder with the sign of `x`, as C's. Integer `rem` and `/` by zero do not trap."""

    def pow(self, x: Scalar, y: Scalar) -> Term:
        """An integer exponent must not be negative."""

    # Elementwise, on floats

    def sqrt(self, x: Term) -> Term: ...
    def exp(self, x: Term) -> Term: ...
    def expm1(self, x: Term) -> Term: ...
    def log(self, x: Term) -> Term: ...
    def log1p(self, x: Term) -> Term: ...
    def tanh(self, x: Term) -> Term: ...
    def sin(self, x: Term) -> Term: ...
    def cos(self, x: Term) -> Term: ...
    def floor(self, x: Term) -> Term: ...
    def ceil(self, x: Term) -> Term: ...
    def copysign(self, magnitude: Scalar, sign: Scalar) -> Term: ...

    def gaussian(self, x: Term) -> Term:
        """`exp(-x * x)`, without the error of rounding the square."""

    def round(self, x: Term) -> Term:
        """To the nearest integer, halves to even."""

    # Reduction and contraction

    def reduce(
        self, combiner: Combiner, x: Term, axes: Sequence[int], keep_dims: bool = False
    ) -> Term:
        """`axes` are distinct and not negative. On bool, "max" is any and "min" is all."""

    def matmul(self, a: Term, b: Term) -> Term:
        """The product over the last two axes. The others broadcast."""

    # Sliding windows. An image is `[batch, *sizes, channels]`, with a `Window` for each size.
    # Stride and spread are not both above 1, and no operand or result is empty.

    def convolve(self, x: Term, w: Term, windows: Sequence[Window]) -> Term:
        """The filter `w` is `[*taps, channels per group, outputs]`. A tap that misses reads 0."""

    def correlate(self, x: Term, y: Term, windows: Sequence[Window], groups: int) -> Term:
        """The filter whose every weight is the sum of what it would read in `x`, times `y`."""

    def pool(self, combiner: Literal["add", "max"], x: Term, windows: Sequence[Window]) -> Term:
        """Combines the taps that meet the image. The dilation is 1, as in `unpool`."""

    def unpool(self, x: Term, y: Term, windows: Sequence[Window]) -> Term:
        """Zeros like `x`, with each element of `y` added at its window's first maximum or NaN."""

    # Movement

    def reshape(self, x: Term, shape: Sequence[Size]) -> Term:
        """`shape` has no -1."""

    def transpose(self, x: Term, permutation: Sequence[int]) -> Term: ...
    def broadcast(self, x: Term, shape: Sequence[Size]) -> Term: ...
    def concat(self, parts: Sequence[Term], axis: int) -> Term: ...

    def slice(
        self, x: Term, starts: Sequence[Size], sizes: Sequence[Size], steps: Sequence[int]
    ) -> Term:
        """Along each axis, `size` elements at `start + i * step`, all of them in bounds."""

    def embed(
        self, x: Term, shape: Sequence[Size], starts: Sequence[Size], steps: Sequence[int]
    ) -> Term:
        """Zeros of `shape`, with `x` where the matching `slice` would find it."""

    # Indices that are data. One that is out of range is harmless, and the op must `check` for it.

    def entries(self, x: Term) -> "list[Size | Term]":
        """The elements of a vector of integers: sizes where they are known, and else scalars."""

    def gather(self, x: Term, axis: int, indices: Term) -> Term:
        """The slices along `axis`, whose place the axes of `indices` take."""

    def put(self, x: Term, axis: int, index: Term, part: Term) -> Term:
        """`x` with one slice along `axis` replaced."""

    def scatter(self, combiner: Combiner | None, x: Term, indices: Term, parts: Term) -> Term:
        """`x` with each part in turn combined into its row, or written. A bad index is skipped."""

    # Lists

    def new_list(self, dtype: DType, shape: Shape, length: Term | None, limit: Size = -1) -> Items:
        """Elements that read as zeros until they are written, or none and at most `limit`."""

    def list_of(self, x: Term, shape: Shape) -> Items: ...

    def items(self, x: Term) -> Items:
        """The list that a variant is. `NotLowered` if a kernel has made it."""

    # Control flow. The functions may be called several times.

    def call(self, graph: Any, inputs: Sequence[Term], captured: Sequence[Array]) -> list[Term]:
        """The outputs of a graph whose inputs are these terms, and then these arrays."""

    def choose(
        self, index: Term, branches: Sequence[Callable[[], Sequence[Term]]]
    ) -> Sequence[Term]:
        """What the branch with that index gives, or the last if there is none."""

    def loop(
        self,
        test: Callable[[Sequence[Term]], Term],
        step: Callable[[Sequence[Term]], Sequence[Term]],
        carried: Sequence[Term],
    ) -> Sequence[Term]:
        """Replaces `carried` by `step(carried)` while `test(carried)` holds."""

    # Variables

    def own_variable(self, handle: Array, dtype: DType, shape: Sequence[Size]) -> Term:
        """The handle of state that an op keeps for itself, and that the graph does not show."""

    def read_in_part(self, handle: Term) -> Term:
        """As `read`, for an op that takes only a few slices."""

    def read(self, handle: Term) -> Term: ...
    def write(self, handle: Term, value: Term) -> None: ...
