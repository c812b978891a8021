"""Declares an elementwise op from its scalar formula and one small rule per input's gradient."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import itemgetter
from typing import Any

import numpy as np

from keenflow.core import shapes
from keenflow.core.dtypes import COMPLEX, INDICES, DType
from keenflow.core.op import REGISTRY, Forward, Gradient, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, EagerTensor, Tensor
from keenflow.ops import batching
from keenflow.ops.broadcasting import unbroadcast
from keenflow.ops.complex_numbers import conj

Rule = Callable[..., Tensor]
_BoundRule = Callable[[Forward, Tensor], Tensor]

# An integer tensor longer than this is data, not a shape, and is not worth following in Python.
_LONGEST_SHAPE = 64


def elementwise(
    name: str,
    inputs: str,
    *,
    dtypes: frozenset[DType] | None,
    kernel: Callable[..., Any],
    element: Callable[..., Any] | None,
    gradient: Sequence[Rule | None] | None,
    output: str = "output: T",
    attrs: Mapping[str, Any] | None = None,
    broadcasts: bool = True,
    holomorphic: bool = True,
    on_sizes: Callable[..., Any] | None = None,
) -> Op:
    """An op whose inputs broadcast against each other, or else must have one shape.

    `dtypes` are the choices for `T`, or None if the op has no such attribute.
    `element(m, *inputs)` is the formula for the compilers.

    `gradient` has one rule per input, or is None if the op is not differentiable. A rule's first
    parameter is the upstream gradient. The others are named after the inputs, the attributes or
    `out`, and only the tensors that they name are kept by a tape. Broadcasting is undone after
    the rule. The rules of a `holomorphic` op get complex tensors conjugated, so that the formula
    for real numbers serves both. They also give its tangent.

    `on_sizes` is the op on Python or symbolic integers. With it, a shape that is computed from
    another one is known before the function runs.
    """
    names = [entry.partition(":")[0].strip() for entry in inputs.split(",")]
    rules = gradient or [None] * len(names)
    differentiate: Gradient = not_differentiable
    tangent = None
    if gradient:
        conjugates = holomorphic and bool(dtypes and dtypes & COMPLEX)
        bound = [rule and _bind(rule, names, conjugates) for rule in rules]
        differentiate = _gradient(bound, broadcasts)
        tangent = _tangent(rules, names, broadcasts) if holomorphic else None
    return Op(
        name,
        inputs,
        output,
        types={"T": dtypes} if dtypes else None,
        attrs=attrs,
        kernel=kernel,
        shape=_broadcast_shape if broadcasts else common_shape,
        partial=on_sizes and _partial(on_sizes),
        lower=element,
        saves={arg: " ".join(_reads(rule)) for arg, rule in zip(names, rules, strict=True)},
        gradient=differentiate,
        tangent=tangent,
        batch=batching.elementwise if broadcasts else batching.mapped(),
    )


def unchanged(g: Tensor) -> Tensor:
    """The rule for an input that is added to the result."""
    return g


def common_shape(*operands: Operand, **attrs: Any) -> Shape:
    """The shape rule of an op whose inputs and output all have one shape."""
    return reduce(shapes.merge, [operand.shape for operand in operands])


def _broadcast_shape(*operands: Operand, **attrs: Any) -> Shape:
    return reduce(shapes.broadcast, [operand.shape for operand in operands])


def _partial(on_sizes: Callable[..., Any]) -> Callable[..., Array | None]:
    def partial(*operands: Operand) -> Array | None:
        dtype = operands[0].dtype
        values = [operand.value for operand in operands if operand.value is not None]
        if dtype not in INDICES or len(values) < len(operands):
            return None
        if any(value.size > _LONGEST_SHAPE for value in values):
            return None
        elements = np.broadcast(*[value.astype(object) for value in values])
        result = np.empty(elements.size, object)
        for position, sizes in enumerate(elements):
            if all(size is not None for size in sizes):
                result[position] = _unless_undefined(on_sizes, sizes, dtype)
        known = all(type(size) is int for size in result)
        return (result.astype(dtype._numpy) if known else result).reshape(elements.shape)

    return partial


def _unless_undefined(on_sizes: Callable[..., Any], sizes: Sequence[Any], dtype: DType) -> Any:
    """None where Python's integers part from the kernel's, which fail or wrap around."""
    try:
        size = on_sizes(*sizes)
    except ZeroDivisionError:
        return None
    return None if type(size) is int and not dtype.min <= size <= dtype.max else size


def _reads(rule: Rule | None) -> tuple[str, ...]:
    return rule.__code__.co_varnames[1 : rule.__code__.co_argcount] if rule else ()


def _upstream(forward: Forward, upstream: Tensor) -> Tensor:
    return upstream


def _bind(rule: Rule, names: Sequence[str], conjugates: bool) -> _BoundRule:
    """`rule` as a function of the forward op. The usual signatures get a closure of their own."""
    reads = _reads(rule)
    special = COMPLEX if conjugates else frozenset()

    def general(forward: Forward, upstream: Tensor) -> Tensor:
        known = {**forward.attrs, **dict(zip(names, forward.inputs, strict=True))}
        arguments = [forward.output if name == "out" else known[name] for name in reads]
        if upstream._dtype in special:
            arguments = [conj(x) if isinstance(x, Tensor) else x for x in arguments]
        return rule(upstream, *arguments)

    def of_output(forward: Forward, upstream: Tensor) -> Tensor:
        if upstream._dtype in special:
            return general(forward, upstream)
        return rule(upstream, forward.output)

    def of_input(forward: Forward, upstream: Tensor) -> Tensor:
        if upstream._dtype in special:
            return general(forward, upstream)
        return rule(upstream, forward.inputs[position])

    def of_several(forward: Forward, upstream: Tensor) -> Tensor:
        if upstream._dtype in special:
            return general(forward, upstream)
        tensors = (*forward.inputs, forward.output) if "out" in reads else forward.inputs
        return rule(upstream, *pick(tensors))

    tensor_names = [*names, "out"]
    if rule is unchanged:
        return _upstream
    if not reads:
        return lambda forward, upstream: rule(upstream)
    if not set(reads) <= set(tensor_names):
        return general
    if reads == ("out",):
        return of_output
    position = tensor_names.index(reads[0])
    pick = itemgetter(*map(tensor_names.index, reads))
    return of_input if len(reads) == 1 else of_several


def _tangent(
    rules: Sequence[Rule | None], names: Sequence[str], broadcasts: bool
) -> Callable[..., Tensor | None]:
    """The Jacobian is diagonal, so the gradient's rules serve, with nothing conjugated."""

    def tangent(forward: Forward, *tangents: Tensor | None) -> Tensor | None:
        out = forward.output
        known = {**forward.attrs, **dict(zip(names, forward.inputs, strict=True)), "out": out}
        stretches = broadcasts and len(names) > 1
        total = None
        for rule, given in zip(rules, tangents, strict=True):
            if rule is None or given is None:
                continue
            if stretches and not (given._shape == out._shape and shapes.is_known(out._shape)):
                given = REGISTRY["BroadcastTo"](given, batching.joined(batching.sizes_of(out)))
            term = rule(given, *[known[name] for name in _reads(rule)])
            total = term if total is None else total + term
        return total

    return tangent


def _gradient(rules: Sequence[_BoundRule | None], broadcasts: bool) -> Gradient:
    if len(rules) == 1 and (only := rules[0]):
        return lambda forward, upstream, needs: (only(forward, upstream) if needs[0] else None,)
    if len(rules) == 2 and rules[0] and rules[1]:
        return _gradient_of_two(rules[0], rules[1], broadcasts)
    numbered = [(position, rule) for position, rule in enumerate(rules) if rule]

    def gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
        results: list[Tensor | None] = [None] * len(rules)
        for position, rule in numbered:
            if needs[position]:
                result = rule(forward, upstream)
                results[position] = unbroadcast(result, forward, position) if broadcasts else result
        return results

    return gradient


def _gradient_of_two(first: _BoundRule, second: _BoundRule, broadcasts: bool) -> Gradient:
    """The usual case, with no loop, and no call to undo broadcasting unless there was some."""

    def gradient(
        forward: Forward, upstream: Tensor, needs: Sequence[bool]
    ) -> Sequence[Tensor | None]:
        x, y = forward.inputs
        # No input's shape equals False, so a traced gradient always goes to `unbroadcast`.
        shape = type(upstream) is EagerTensor and upstream._value.shape
        dx = dy = None
        if needs[0]:
            dx = upstream if first is _upstream else first(forward, upstream)
            if broadcasts and (x if type(x) is tuple else x._shape) != shape:
                dx = unbroadcast(dx, forward, 0)
        if needs[1]:
            dy = upstream if second is _upstream else second(forward, upstream)
            if broadcasts and (y if type(y) is tuple else y._shape) != shape:
                dy = unbroadcast(dy, forward, 1)
        return dx, dy

    return gradient
