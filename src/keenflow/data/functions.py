"""The user's functions in a pipeline: traced once, and then run on rows."""

import copy
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, nest, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.op import Effect
from keenflow.core.tensor import Array
from keenflow.core.tensor_spec import TensorSpec
from keenflow.data import elements
from keenflow.data.elements import Row
from keenflow.data.pipeline import Pipeline, Run
from keenflow.data.stages import RowFunction
from keenflow.function import autograph
from keenflow.function.control import callbacks
from keenflow.function.control.regions import Region, Subgraph, close
from keenflow.graph.ir import Node, Value
from keenflow.graph.tracing import _own_state


class Traced:
    """A function of elements that fit `spec`. A plain tuple is spread over its parameters."""

    def __init__(self, function: Callable[..., Any], spec: Any, action: str) -> None:
        if not callable(function):
            raise TypeError(f"`{action}` needs a function, but got {function!r}.")
        region = Region(f"Dataset_{action}")
        inputs = [region.add(Value(x.dtype, elements.shape_of(x))) for x in elements.parts(spec)]
        with region.entered():
            element = elements.pack(spec, inputs)
            arguments = element if type(element) is tuple else (element,)
            returned = autograph.convert(function)(*arguments)
            try:
                result = elements.normalized(
                    tuple(returned) if type(returned) is list else returned
                )
            except (TypeError, ValueError) as error:
                raise TypeError(
                    f"The function of `{action}` returned no element. {error}"
                ) from None
            self.spec = elements.spec_of(result)
            region.returns(elements.parts(result))
        (self.body,), self.captures = close(region)

    def expect(self, dtype: dtypes.DType, name: str) -> "Traced":
        if not TensorSpec((), dtype).is_compatible_with(self.spec):
            raise ValueError(f"`{name}` must return a {dtype.name} scalar, not {self.spec!r}.")
        return self


def bind(body: Subgraph, *captures: Array) -> RowFunction:
    is_seeded = any(
        Effect.RANDOM in node.op.effects and (node.attrs.get("seed") or node.attrs.get("seed2"))
        for node in body.graph.nodes
    )

    def for_run(run: Run) -> Callable[[Row], Row]:
        if body not in run:
            run[body] = _restarted(body) if is_seeded else body
        program = run[body].program

        def call(row: Row) -> Row:
            try:
                results: Row = program([*row, *captures])
            except errors.OutOfRangeError as error:
                # It must not pass for the end of the dataset.
                raise errors.invalid(f"A dataset's function went out of range: {error}") from None
            return results

        return call

    return for_run


def _restarted(body: Subgraph) -> Subgraph:
    """As in TensorFlow, each new iterator draws a function's seeded numbers from the start."""
    graph = copy.copy(body.graph)
    graph.nodes = [Node(x.op, x.inputs, _own_state(x.attrs), x.outputs) for x in graph.nodes]
    return Subgraph(graph, body.literals)


def traced_with_state(
    function: Callable[..., Any], state: Any, spec: Any, action: str, state_of: Callable[[Any], Any]
) -> tuple[Traced, Any]:
    """Traces `function(state, element)` until the state's spec covers what comes back as well."""
    while True:
        traced = Traced(function, (state, spec), action)
        wider = elements.covering(state, state_of(traced.spec))
        if wider == state:
            return traced, state
        state = wider


def generated(generator: Callable[..., Any], spec: Any, casts: bool, arguments: Row) -> Pipeline:
    """With `casts`, values are converted as NumPy does it, which lets a float be an integer."""
    leaves, end = elements.leaves(spec), object()

    def arrays(value: Any, leaf: Any) -> Sequence[Array]:
        if not isinstance(leaf, TensorSpec):
            if not (isinstance(value, nest.Composite) and leaf.is_compatible_with(value)):
                raise TypeError(f"The generator yielded {value!r:.300} for a {leaf!r}")
            return [part._value for part in elements.parts(value)]
        if casts and leaf.dtype is not dtypes.string:
            value = np.asarray(value, leaf.dtype._numpy)
        array: Array = to_tensor(value, leaf.dtype)._value  # type: ignore[attr-defined]
        if not shapes.compatible(array.shape, leaf.shape._dims):
            raise TypeError(f"The generator yielded the shape {array.shape} for {leaf.shape}")
        return (array,)

    def step(values: Iterator[Any]) -> list[Row | None]:
        value = next(values, end)
        if value is end:
            return [None]
        found = map(arrays, elements.leaves_up_to(spec, value), leaves)
        return [[array for each in found for array in each]]

    def begin() -> list[Iterator[Any]]:
        return [iter(generator(*[x.copy() if x.ndim else x[()] for x in arguments]))]

    def rounds() -> Iterator[Iterator[Row]]:
        values = callbacks._call(begin, (), 1)
        yield iter(lambda: callbacks._call(step, values, 1)[0], None)

    return Pipeline(lambda run: itertools.chain.from_iterable(rounds()))
