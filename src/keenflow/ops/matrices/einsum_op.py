"""The Einsum op: one or two operands, contracted by a matrix product where there is one."""

import functools
import math
import string
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.attributes import Attr
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Forward, Op
from keenflow.core.shapes import Shape, Size
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import accumulate, batching, broadcasting, complex_numbers, creation, indices

# An axis is named by a letter or, under an ellipsis, by its distance from the ellipsis's end.
Labels = tuple[str | int, ...]


@functools.lru_cache(indices.KEPT)
def _parse(equation: str, count: int) -> tuple[list[str], str]:
    given, arrow, output = equation.partition("->")
    terms = given.split(",")
    if not arrow or len(terms) > 2:
        raise invalid(f"The equation {equation!r} needs one or two inputs, then '->'")
    if len(terms) != count:
        raise invalid(f"The equation {equation!r} has {len(terms)} inputs, but got {count}")
    for term in (*terms, output):
        if set(term.replace("...", "", 1)) & set(".,->"):
            raise invalid(f"The subscripts {term!r} of the equation {equation!r} are malformed")
    for label in set(output) - set(given) - {"."}:
        raise invalid(f"The output's label {label!r} is in no input of the equation {equation!r}")
    return terms, output


def _spread(term: str, rank: int) -> int:
    """How many axes the term's ellipsis stands for."""
    spare = rank - len(term.replace("...", ""))
    if spare < 0 or (spare and "..." not in term):
        raise invalid(f"The subscripts {term!r} do not fit an input of rank {rank}")
    return spare


def _labels(term: str, spread: int) -> Labels:
    before, _, after = term.partition("...")
    return (*before, *range(spread, 0, -1), *after)


def _result_shape(equation: str, given: Sequence[Shape]) -> Shape:
    terms, output = _parse(equation, len(given))
    sizes: dict[Any, Size] = {}
    batch: Shape = ()
    for term, shape in zip(terms, given, strict=True):
        if shape is None:
            batch = None if "..." in term else batch
            continue
        pairs = list(zip(_labels(term, _spread(term, len(shape))), shape, strict=True))
        batch = shapes.broadcast(batch, tuple(n for label, n in pairs if type(label) is int))
        for label, size in pairs:
            if type(label) is str and size is not None and sizes.setdefault(label, size) != size:
                raise invalid(f"The label {label!r} has the sizes {sizes[label]} and {size}")
    before, ellipsis, after = output.partition("...")
    if not ellipsis:
        if batch:
            raise invalid(f"The output {output!r} has no ellipsis for the axes that broadcast")
        batch = ()
    return None if batch is None else (*map(sizes.get, before), *batch, *map(sizes.get, after))


@functools.lru_cache(indices.KEPT)
def _layout(equation: str, ranks: tuple[int, ...]) -> tuple[list[Labels], Labels]:
    terms, output = _parse(equation, len(ranks))
    spreads = list(map(_spread, terms, ranks))
    return list(map(_labels, terms, spreads)), _labels(output, max(spreads))


class _Arrays:
    """The steps of a contraction, on NumPy."""

    transpose = staticmethod(np.ndarray.transpose)
    reshape = staticmethod(np.ndarray.reshape)
    matmul = staticmethod(np.matmul)

    def total(self, x: Array, axes: Sequence[int]) -> Array:
        return np.asarray(accumulate.total(x.shape, x.dtype, tuple(axes), False)(x))

    def diagonal(self, x: Array) -> Array:
        """Merges the last two axes."""
        return x.diagonal(0, -2, -1)

    def inflate(self, x: Array) -> Array:
        """Puts the last axis on the diagonal of two."""
        result = indices.zeros((*x.shape, x.shape[-1]), x.dtype)
        np.einsum("...ii->...i", result)[...] = x
        return result


class _Terms:
    """The same steps, for a compiler."""

    def __init__(self, m: Builder) -> None:
        self.m, self.transpose, self.reshape, self.matmul = m, m.transpose, m.reshape, m.matmul

    def total(self, x: Term, axes: Sequence[int]) -> Term:
        return self.m.reduce("add", x, axes)

    def diagonal(self, x: Term) -> Term:
        return self.total(self._masked(x, x.shape[-1]), [len(x.shape) - 1])

    def inflate(self, x: Term) -> Term:
        return self._masked(self.reshape(x, [*x.shape, 1]), x.shape[-1])

    def _masked(self, x: Term, size: Size) -> Term:
        row, column = (self.m.iota([size, size], axis, dtypes.int32) for axis in (0, 1))
        return self.m.select(self.m.equal(row, column), x, 0)


def _arranged(steps: Any, x: Any, labels: Sequence[Any], wanted: Sequence[Any]) -> Any:
    """Transposes `x`. Equal labels keep their order."""
    if tuple(labels) == tuple(wanted):
        return x
    axes = list(labels)
    order = []
    for label in wanted:
        order.append(axes.index(label))
        axes[order[-1]] = None
    return steps.transpose(x, order)


def _simplified(steps: Any, x: Any, labels: Labels, needed: Labels) -> tuple[Any, Labels]:
    """Takes diagonals until no label repeats, and sums over the labels that nothing needs."""
    while len(set(labels)) < len(labels):
        twice = next(label for label in labels if labels.count(label) > 1)
        rest = list(labels)
        rest.remove(twice)
        rest.remove(twice)
        x = steps.diagonal(_arranged(steps, x, labels, [*rest, twice, twice]))
        labels = (*rest, twice)
    summed = [axis for axis, label in enumerate(labels) if label not in needed]
    if not summed:
        return x, labels
    return steps.total(x, summed), tuple(label for label in labels if label in needed)


def _product(
    steps: Any, x: Any, left: Labels, y: Any, right: Labels, output: Labels
) -> tuple[Any, Labels]:
    batch = [label for label in left if label in right and label in output]
    inner = [label for label in left if label not in output]
    rows = [label for label in left if label not in right]
    columns = [label for label in right if label not in left]

    def as_matrices(z: Any, labels: Labels, first: list[Any], second: list[Any]) -> Any:
        size = dict(zip(labels, z.shape, strict=True)).__getitem__
        shape = [*map(size, batch), math.prod(map(size, first)), math.prod(map(size, second))]
        return steps.reshape(_arranged(steps, z, labels, batch + first + second), shape)

    a, b = as_matrices(x, left, rows, inner), as_matrices(y, right, inner, columns)
    product = steps.matmul(a, b) if inner else a * b
    free = [x.shape[left.index(label)] for label in rows]
    free += [y.shape[right.index(label)] for label in columns]
    return steps.reshape(product, [*product.shape[:-2], *free]), (*batch, *rows, *columns)


def _contract(steps: Any, operands: Sequence[Any], equation: str) -> Any:
    terms, output = _layout(equation, tuple(len(x.shape) for x in operands))
    if len(operands) == 1:
        result, labels = _simplified(steps, operands[0], terms[0], output)
    else:
        first = _simplified(steps, operands[0], terms[0], terms[1] + output)
        second = _simplified(steps, operands[1], terms[1], terms[0] + output)
        result, labels = _product(steps, *first, *second, output)
    while len(labels) < len(output):
        twice = next(label for label in output if labels.count(label) < output.count(label))
        rest = list(labels)
        rest.remove(twice)
        result = steps.inflate(_arranged(steps, result, labels, [*rest, twice]))
        labels = (*rest, twice, twice)
    return _arranged(steps, result, labels, output)


_checked_shape = functools.lru_cache(indices.KEPT)(_result_shape)


def _kernel(*arrays: Array, equation: str) -> Any:
    if arrays[0].dtype in accumulate.HALVES:
        return accumulate.in_float32(functools.partial(_kernel, equation=equation), *arrays)
    _checked_shape(equation, tuple(x.shape for x in arrays))
    return _contract(_Arrays(), arrays, equation)


def _unused_letters(equation: str, count: int) -> str:
    letters = [letter for letter in string.ascii_letters if letter not in equation]
    letters += [chr(code) for code in range(0x100, 0x180) if chr(code) not in equation]
    return "".join(letters[:count])


def _gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    return [_operand_gradient(forward, g, i) if needed else None for i, needed in enumerate(needs)]


def _operand_gradient(forward: Forward, g: Tensor, position: int) -> Tensor:
    equation, x = forward.attrs["equation"], forward.inputs[position]
    terms, output = _parse(equation, len(forward.inputs))
    own = terms[position]
    others = [complex_numbers.conj(y) for i, y in enumerate(forward.inputs) if i != position]
    given = ",".join([output, *terms[:position], *terms[position + 1 :]])
    if "..." not in own and g._shape is not None:
        # Named, the batch axes are summed inside the product, not after a stack of products.
        given = given.replace("...", _unused_letters(equation, _spread(output, len(g._shape))))
    kept = "".join(label for label in dict.fromkeys(own) if label != "." and label in given)
    has_all = set(own) <= {*kept, "."}
    broadcasts = "..." in given.partition(",")[2]
    if has_all and not broadcasts:
        return Einsum(g, *others, equation=f"{given}->{own}")
    part = Einsum(g, *others, equation=f"{given}->...{kept}")
    if broadcasts:
        before, ellipsis, after = own.partition("...")
        batch = batching.sizes_of(x)[len(before) : -len(after) or None] if ellipsis else ()
        named = batching.sizes_of(part)[-len(kept) :] if kept else ()
        target = batching.joined(batch, named)
        part = broadcasting.sum_to_shape(part, indices.known(target) or target)
    if has_all:
        return Einsum(part, equation=f"...{kept}->{own}")
    return Einsum(part, creation.ones_like(x), equation=f"...{kept},{own}->{own}")


def _batch(batch: batching.Batch) -> Tensor:
    equation = batch.attrs["equation"]
    terms, output = _parse(equation, len(batch.inputs))
    row = _unused_letters(equation, 1)
    terms = [row * batched + term for term, batched in zip(terms, batch.batched, strict=True)]
    result: Tensor = batch.run(*batch.inputs, equation=f"{','.join(terms)}->{row}{output}")
    return result


Einsum: Op = Op(
    "Einsum",
    "inputs: N*T",
    "output: T",
    types={"T": dtypes.NUMBERS},
    attrs={"equation": Attr("string")},
    kernel=_kernel,
    shape=lambda *inputs, equation: _result_shape(equation, [x.shape for x in inputs]),
    lower=lambda m, *inputs, equation: _contract(_Terms(m), inputs, equation),
    saves="inputs",
    gradient=_gradient,
    batch=_batch,
)
