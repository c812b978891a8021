"""Conditionals and loops, of either version, as keenflow's two control-flow ops."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core import dtypes, shapes
from keenflow.core.errors import invalid
from keenflow.core.shapes import Shape
from keenflow.core.tensor import EagerTensor, Tensor, literal
from keenflow.formats.origins import stand_in
from keenflow.formats.outlines import Outline
from keenflow.formats.reading import FUNCTION_ATTRS, handles
from keenflow.formats.reading.sites import Site, VariableReference, as_tensor, run
from keenflow.function.control.regions import Region, close
from keenflow.function.control.structured import record_case, record_while, truth
from keenflow.graph.inference import complete_value
from keenflow.graph.ir import Value
from keenflow.graph.traced_tensor import TracedTensor

# Takes the carried values, if any, and sends its ops to the thread's context.
Body = Callable[..., Sequence[Any]]


def conditional(selector: Tensor, branches: Sequence[Body]) -> Sequence[Any]:
    """If the selector is known, the other branches are not read."""
    known = complete_value(selector._ir) if isinstance(selector, TracedTensor) else selector._known
    if known is not None:
        index = int(truth(known))
        return branches[index if 0 <= index < len(branches) else -1]()
    regions = [Region(f"branch_{index}") for index in range(len(branches))]
    for region, branch in zip(regions, branches, strict=True):
        with region.entered():
            region.returns(list(map(as_tensor, branch())))
    if len({tuple(x.dtype for x in region.graph.outputs) for region in regions}) > 1:
        raise invalid("The branches give different dtypes")
    subgraphs, captures = close(*regions)
    return list(record_case(selector, captures, subgraphs))


def loop(initial: Sequence[Any], test: Body, step: Body, fixed: Sequence[bool] = ()) -> list[Any]:
    """The values that are `fixed`, and handles, are not carried.

    A carried value has its first shape, made more general until a turn keeps it.
    """
    places = [
        place
        for place, (x, is_fixed) in enumerate(
            zip(initial, fixed or [False] * len(initial), strict=True)
        )
        if not is_fixed and isinstance(x, Tensor) and x._dtype is not dtypes.resource
    ]
    likes = [Value(initial[place]._dtype, initial[place]._shape) for place in places]

    def filled(carried: Sequence[Tensor]) -> list[Any]:
        by_place = dict(zip(places, carried, strict=True))
        return [by_place.get(place, x) for place, x in enumerate(initial)]

    while True:
        body = Region("while_body")
        with body.entered():
            returned = step(*filled([*map(body.add, likes)]))
            if len(returned) != len(initial):
                raise invalid(f"A turn of the loop gives {len(returned)} of {len(initial)} values")
            body.returns([as_tensor(returned[place]) for place in places])
        pairs = list(zip(likes, body.graph.outputs, strict=True))
        if any(before.dtype is not after.dtype for before, after in pairs):
            raise invalid("A turn of the loop changes the dtype of a value")
        if all(shapes.covers(before.shape, after.shape) for before, after in pairs):
            break
        likes = [Value(x.dtype, shapes.generalize(x.shape, y.shape)) for x, y in pairs]
    for place in set(range(len(initial))).difference(places):
        if not (fixed and fixed[place]) and not _is_same(initial[place], returned[place]):
            raise invalid("A loop that replaces one resource by another is not built")
    cond = Region("while_cond")
    with cond.entered():
        (holds,) = test(*filled([*map(cond.add, likes)]))
        cond.returns([as_predicate(as_tensor(holds))])
    subgraphs, captures = close(cond, body)
    return filled(record_while([*[initial[place] for place in places], *captures], *subgraphs))


def _is_same(first: Any, second: Any) -> bool:
    if type(first) is type(second) is VariableReference:
        return first.handle is second.handle
    return first is second


def as_predicate(x: Tensor) -> Tensor:
    """TensorFlow takes a scalar as true unless it is zero, and another tensor unless empty."""
    if x._shape:
        return run("Size", x) > 0
    if x._dtype is dtypes.bool:
        return x
    return run("NotEqual", x, run("ZerosLike", x))


def _function_names(site: Site) -> list[str]:
    names = []
    for attr in FUNCTION_ATTRS[site.node.op]:
        if attr not in site.node.attr:
            raise invalid(f"The attribute {attr!r} is missing")
        held = site.node.attr[attr]
        names += [function.name for function in held.list.func or [held.func]]
    return names


def _claimed(site: Site, results: Sequence[Any]) -> Sequence[Any]:
    """The shapes that the exporter knew, perhaps only from `set_shape`."""
    stated: Sequence[Shape] = site.attr("output_shapes", "list(shape)", ())
    for x, shape in zip(results, stated, strict=False):
        if isinstance(x, TracedTensor) and shapes.compatible(x._shape, shape):
            x.set_shape(shape)
    return results


@handles("If StatelessIf Case StatelessCase")
def _case(site: Site, selector: Tensor, *inputs: Tensor) -> Sequence[Any]:
    branches = [functools.partial(site.reader.call, site, x, inputs) for x in _function_names(site)]
    if site.node.op.endswith("If"):
        selector = as_predicate(selector)
    return conditional(selector, branches)


@handles("While StatelessWhile")
def _while(site: Site, *inputs: Tensor) -> Sequence[Any]:
    cond, body = _function_names(site)
    outline = site.origin.find(body)
    return loop(
        inputs,
        lambda *carried: site.reader.call(site, cond, carried),
        site.reader.repeatable(
            lambda *carried: _claimed(site, site.reader.call(site, body, carried))
        ),
        _passed_through(outline) if isinstance(outline, Outline) else (),
    )


def _passed_through(body: Outline) -> list[bool]:
    """For each input, whether the body returns it as it is."""
    identities = {x.name: x.inputs[0] for x in body.nodes if x.op == "Identity" and x.inputs}
    found = []
    for arg, result in zip(body.inputs, body.results, strict=True):
        while result.source in identities:
            result = identities[result.source]
        found.append(result.source == arg.name)
    return found


@handles("FakeParam")
def _fake(site: Site) -> Sequence[EagerTensor]:
    """What a branch gives in place of a value that only the other one has. Nothing reads it."""
    dtype, shape = site.attr("dtype", "type"), site.attr("shape", "shape")
    return [literal(stand_in(dtype, shape), dtype)]
