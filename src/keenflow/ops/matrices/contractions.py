"""`einsum` and `tensordot`, which turn their arguments into Einsum ops and matrix products."""

import functools
import itertools
import math
import re
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import dtype_among, to_tensor
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor
from keenflow.ops import batching, comparison, gathering, indices, measures, movement, ranges
from keenflow.ops.linalg import matmul
from keenflow.ops.matrices.einsum_op import Einsum
from keenflow.ops.reduce import reduce_all, reduce_prod
from keenflow.ops.transposing import transpose

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
# What the search for a cheap order takes an unknown size to be.
_TYPICAL_SIZE = 32


def einsum(equation: str, *inputs: Any, **kwargs: Any) -> Tensor:
    """The sum of products that `equation` describes, such as `"bij,bjk->bik"`.

    More than two operands are contracted in pairs, the pair with the smallest result first.
    `optimize` is accepted, since the order changes only the rounding.
    """
    if unknown := sorted(kwargs.keys() - {"name", "optimize"}):
        raise TypeError(f"einsum has no keyword arguments {unknown}")
    dtype = dtype_among(inputs)
    operands = [to_tensor(x, hint=dtype) for x in inputs]
    if len(operands) <= 2:
        terms, output = _resolve(equation, len(operands))
        result: Tensor = Einsum(*operands, equation=f"{','.join(terms)}->{output}")
        return result
    for first, second, step in _order(equation, tuple(x._shape for x in operands)):
        y, x = operands.pop(second), operands.pop(first)
        operands.append(Einsum(x, y, equation=step))
    return operands[0]


@functools.lru_cache(indices.KEPT)
def _resolve(equation: str, count: int) -> tuple[Sequence[str], str]:
    """The subscripts of the inputs, and those of the output, which may be implicit."""
    given, arrow, output = "".join(equation.split()).partition("->")
    terms = given.split(",")
    if not all(map(_TERM.fullmatch, [*terms, output])):
        raise ValueError(f"The subscripts of {equation!r} must be letters and at most one '...'")
    if len(terms) != count:
        raise ValueError(f"The equation {equation!r} has {len(terms)} inputs, but got {count}")
    if not arrow:
        single = [label for label in given if label.isalpha() and given.count(label) == 1]
        return terms, "..." * ("..." in given) + "".join(sorted(single))
    for label in output.replace("...", ""):
        if label not in given or output.count(label) > 1:
            raise ValueError(
                f"In {equation!r}, {label!r} must be in an input, and only once in the output"
            )
    return terms, output


@functools.lru_cache(indices.KEPT)
def _order(equation: str, given: tuple[Shape, ...]) -> list[tuple[int, int, str]]:
    """Each step takes two operands out of the list, and appends their contraction."""
    resolved, output = _resolve(equation, len(given))
    terms = list(resolved)
    sizes: dict[str, int] = {}
    for term, shape in zip(terms, given, strict=True):
        before, _, after = term.partition("...")
        for labels, found in ((before, shape or ()), (after[::-1], (shape or ())[::-1])):
            sizes.update(pair for pair in zip(labels, found, strict=False) if pair[1] is not None)

    def result_of(pair: tuple[int, ...]) -> str:
        if len(terms) == 2:
            return output
        joint = terms[pair[0]] + terms[pair[1]]
        needed = output + "".join(term for i, term in enumerate(terms) if i not in pair)
        kept = [label for label in dict.fromkeys(joint) if label != "." and label in needed]
        return "..." * ("..." in joint) + "".join(kept)

    def cost(pair: tuple[int, ...]) -> int:
        return math.prod(sizes.get(label, _TYPICAL_SIZE) for label in set(result_of(pair)))

    steps = []
    while len(terms) > 1:
        first, second = pair = min(itertools.combinations(range(len(terms)), 2), key=cost)
        result = result_of(pair)
        steps.append((first, second, f"{terms[first]},{terms[second]}->{result}"))
        terms = [term for i, term in enumerate(terms) if i not in pair] + [result]
    return steps


def tensordot(a: Any, b: Any, axes: Any, name: str | None = None) -> Tensor:
    """The sum of products over some axes of `a` and as many of `b`.

    `axes` is a pair of axes or of lists of them, or a count: the last of `a` and the first of `b`.
    """
    a = to_tensor(a)
    b = to_tensor(b, hint=a._dtype)
    left, right = _paired_axes(axes, a._shape)
    if a._shape is None or b._shape is None or not (type(left) is type(right) is tuple):
        x, rows = _as_matrix(a, left)
        y, columns = _as_matrix(b, right)
        return batching.reshaped(matmul(x, y, transpose_b=True), rows, columns)
    result: Tensor = Einsum(a, b, equation=_equation(len(a._shape), len(b._shape), left, right))
    return result


def _paired_axes(axes: Any, shape: Shape) -> tuple[Any, Any]:
    """Two tuples of axes or, where only a call can tell, two tensors."""
    if isinstance(axes, int | np.integer):
        if axes < 0 or (shape is not None and axes > len(shape)):
            raise ValueError(f"`axes` must be from 0 to the rank of `a`, not {axes}")
        return tuple(range(-axes, 0)), tuple(range(axes))
    if not isinstance(axes, list | tuple):
        axes = to_tensor(axes)
    elif len(axes) != 2:
        raise ValueError(f"`axes` must be an int or a pair, not {axes!r}")
    left, right = _axis_list(axes[0]), _axis_list(axes[1])
    if type(left) is type(right) is tuple and len(left) != len(right):
        raise ValueError(f"The axes {left} of `a` and {right} of `b` must be equal in number")
    return left, right


def _axis_list(axes: Any) -> Any:
    listed = (axes,) if type(axes) is int else indices.plain(axes)
    if listed is not None:
        return listed
    tensor = to_tensor(axes, dtypes.int32)
    known = indices.known(tensor)
    return movement.reshape(tensor, [-1]) if known is None else tuple(known)


@functools.lru_cache(indices.KEPT)
def _equation(rank_a: int, rank_b: int, left: tuple[int, ...], right: tuple[int, ...]) -> str:
    letters = string.ascii_letters + "".join(map(chr, range(0x100, 0x180)))
    first, second = letters[:rank_a], list(letters[rank_a : rank_a + rank_b])
    for mine, theirs in zip(left, right, strict=True):
        if not (-rank_a <= mine < rank_a and -rank_b <= theirs < rank_b):
            raise IndexError(f"The axes {mine} and {theirs} exceed the ranks {rank_a} and {rank_b}")
        second[theirs] = first[mine]
    if len(set(first) & set(second)) != len(left):
        raise ValueError(f"`axes` names an axis twice in {left} or {right}")
    both = first + "".join(second)
    return f"{first},{both[rank_a:]}->{''.join(x for x in both if both.count(x) == 1)}"


def _as_matrix(x: Tensor, axes: Any) -> tuple[Tensor, Tensor]:
    """`x` with `axes` as its columns, and the sizes of the other axes."""
    rank, sizes = measures.rank(x), measures.shape(x)
    axes = to_tensor(axes, dtypes.int32)
    axes = comparison.where(axes < 0, axes + rank, axes)
    every = ranges.range(rank)
    free = gathering.boolean_mask(every, reduce_all(comparison.not_equal(every[:, None], axes), 1))
    outer, inner = gathering.gather(sizes, free), gathering.gather(sizes, axes)
    arranged = transpose(x, batching.joined(free, axes))
    return batching.reshaped(arranged, [reduce_prod(outer), reduce_prod(inner)]), outer
