"""Ops that reorder a tensor's axes."""

import functools
from collections.abc import Callable, Sequence
from operator import methodcaller
from typing import Any

import numpy as np

from keenflow.core import dtypes, fastpath, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape, Size, normalize_axis, show
from keenflow.core.tensor import Array, EagerTensor, Tensor
from keenflow.ops import batching, comparison, indices, measures, ranges
from keenflow.ops.indices import Gradients, plain
from keenflow.ops.movement import Kernel, closures, declare

__all__ = ["invert_permutation", "transpose"]


def _permutation(order: Sequence[Size], rank: int) -> list[Any]:
    if len(order) != rank:
        raise invalid(f"The permutation {show(order)} does not fit a tensor of rank {rank}")
    axes = [None if axis is None else normalize_axis(int(axis), rank) for axis in order]
    named = [axis for axis in axes if axis is not None]
    if len(set(named)) != len(named):
        raise invalid(f"The permutation {show(order)} names an axis twice")
    return axes


def _transpose_kernel(perm: Array) -> Kernel:
    if perm.ndim != 1:
        raise ValueError
    return methodcaller("transpose", tuple(perm.tolist()))


def _conjugate_transpose_kernel(perm: Array) -> Kernel:
    move = _transpose_kernel(perm)
    return lambda x: move(x).conj() if x.dtype.kind == "c" else move(x)


def _transpose_shape(x: Operand, perm: Operand) -> Shape:
    order = indices.vector(perm, "perm")
    if order is None:
        return None if x.shape is None else (None,) * len(x.shape)
    sizes = (None,) * len(order) if x.shape is None else x.shape
    return tuple(None if axis is None else sizes[axis] for axis in _permutation(order, len(sizes)))


def _transposition(name: str, specialize: Callable[[Array], Kernel], conjugate: bool) -> Op:
    def gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
        perm = forward.inputs[1]
        order = indices.known(perm)
        inverse: Any
        if order is None:
            inverse = InvertPermutation(perm % measures.size(perm, perm._dtype))
        else:
            inverse = [0] * len(order)
            for position, axis in enumerate(order):
                inverse[axis] = position
        return [transpose(upstream, inverse, conjugate), None]

    return declare(
        name,
        "x: T, perm: Tperm",
        specialize,
        output="y",
        shape=_transpose_shape,
        lower=lambda m, x, perm: m.transpose(x, _permutation(m.ints(perm), len(x.shape))),
        saves="perm",
        gradient=gradient,
        batch=batching.mapped(axes="perm", prepend={"perm": 0}),
    )


Transpose = _transposition("Transpose", _transpose_kernel, False)
ConjugateTranspose = _transposition("ConjugateTranspose", _conjugate_transpose_kernel, True)
_transpose_by = closures(Transpose)


@functools.cache
def _reverse_axes(rank: int) -> fastpath.Unary:
    return _transpose_by(tuple(range(rank - 1, -1, -1)))


def transpose(a: Any, perm: Any = None, conjugate: bool = False, name: str = "transpose") -> Tensor:
    """Axis `i` of the result is axis `perm[i]` of `a`. By default the axes are reversed."""
    if not conjugate:
        if perm is None:
            if type(a) is EagerTensor:
                return _reverse_axes(a._value.ndim)(a)
        elif (key := plain(perm)) is not None:
            return _transpose_by(key)(a)
    a = to_tensor(a)
    if perm is None and a._shape is None:
        perm = ranges.range(measures.rank(a) - 1, -1, -1)
    elif perm is None:
        perm = tuple(range(len(a._shape) - 1, -1, -1))
    op = ConjugateTranspose if conjugate and a._dtype.is_complex else Transpose
    return op(a, indices.as_tensor(perm))


def _invert_permutation(x: Array) -> Array:
    inverse = np.full(x.size, -1, x.dtype)
    if x.ndim == 1 and x.size and x.min() >= 0 and x.max() < x.size:
        inverse[x] = np.arange(x.size, dtype=x.dtype)
    if x.ndim != 1 or inverse.min(initial=0) < 0:
        raise invalid(f"{x} is not a permutation of the integers from 0 to {x.size - 1}")
    return inverse


def _batch_invert_permutation(batch: batching.Batch) -> Tensor:
    """The rows side by side are one long permutation, unless one of them reaches outside itself."""
    x = batch.inputs[0]
    count, length = (batching.as_dtype(size, x._dtype) for size in (batch.size, batch.sizes(0)[0]))
    starts = (ranges.range(count) * length)[:, None]
    whole = comparison.where((x >= 0) & (x < length), x + starts, -1)
    inverse = batch.run(batching.reshaped(whole, [-1]))
    return batching.reshaped(inverse, batching.sizes_of(x)) - starts


InvertPermutation = Op(
    "InvertPermutation",
    "x: T",
    "y: T",
    types={"T": dtypes.INDICES},
    kernel=_invert_permutation,
    shape=lambda x: shapes.merge(x.shape, (None,)),
    lower=lambda m, x: m.literal(
        _invert_permutation(np.array([*map(int, m.ints(x))], np.int64)).tolist(), x.dtype
    ),
    gradient=not_differentiable,
    batch=_batch_invert_permutation,
)


def invert_permutation(x: Any, name: str | None = None) -> Tensor:
    """The vector `y` for which `y[x[i]] == i`."""
    return InvertPermutation(x)
