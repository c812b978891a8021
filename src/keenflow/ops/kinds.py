"""Declares an elementwise op from its scalar formula and one small rule per input's gradient."""

from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from operator import itemgetter
from typing import Any

from keenflow.core import shapes
from keenflow.core.dtypes import DType
from keenflow.core.op import Forward, Gradient, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor

Rule = Callable[..., Tensor]


def elementwise(
    name: str,
    inputs: str,
    *,
    dtypes: frozenset[DType],
    kernel: Callable[..., Any],
    element: Callable[..., Any] | None,
    gradient: Sequence[Rule | None] | None,
    output: str = "output: T",
    attrs: Mapping[str, Any] | None = None,
) -> Op:
    """An op whose inputs broadcast against each other.

    `element(m, *inputs)` is the formula for the compilers. `gradient` has one rule per input, or
    is None if the op is not differentiable. A rule's first parameter is the upstream gradient.
    The others are named after the inputs, the attributes or `out`, and only the tensors that
    they name are kept by a tape. Broadcasting is undone after the rule.
    """
    names = [entry.partition(":")[0].strip() for entry in inputs.split(",")]
    rules = gradient or [None] * len(names)
    reads = [_parameters(rule) for rule in rules]
    return Op(
        name,
        inputs,
        output,
        types={"T": dtypes},
        attrs=attrs,
        kernel=kernel,
        shape=_broadcast_shape,
        lower=element,
        saves={arg: " ".join(read) for arg, read in zip(names, reads, strict=True)},
        gradient=_gradient(names, rules, reads) if gradient else not_differentiable,
    )


def _broadcast_shape(*operands: Operand, **attrs: Any) -> Shape:
    return reduce(shapes.broadcast, [operand.shape for operand in operands])


def _parameters(rule: Rule | None) -> tuple[str, ...]:
    return rule.__code__.co_varnames[1 : rule.__code__.co_argcount] if rule else ()


def _getter(name: str, names: Sequence[str]) -> Callable[[Forward], Any]:
    if name == "out":
        return lambda forward: forward.output
    if name in names:
        pick = itemgetter(names.index(name))
        return lambda forward: pick(forward.inputs)
    return lambda forward: forward.attrs[name]


def _gradient(
    names: Sequence[str], rules: Sequence[Rule | None], reads: Sequence[Sequence[str]]
) -> Gradient:
    getters = [[_getter(name, names) for name in read] for read in reads]

    def gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
        from keenflow.ops.broadcasting import unbroadcast

        results: list[Tensor | None] = []
        for position, rule in enumerate(rules):
            if rule is None or not needs[position]:
                results.append(None)
                continue
            result = rule(upstream, *[get(forward) for get in getters[position]])
            results.append(unbroadcast(result, forward, position) if len(names) > 1 else result)
        return results

    return gradient
