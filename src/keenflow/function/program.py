"""A traced graph made ready to run on arrays, with its captures bound."""

from collections.abc import Sequence

from keenflow.core import debug, dtypes
from keenflow.core.tensor import Array
from keenflow.function.compiling import Compiler
from keenflow.function.runner import Runner
from keenflow.graph import passes
from keenflow.graph.inference import complete_value
from keenflow.graph.ir import Graph
from keenflow.graph.printing import render


class Program:
    """Small captures become constants. `captured` has the arrays of those that remain inputs."""

    def __init__(
        self, graph: Graph, captures: Sequence[Array], compiler: Compiler, depth: int = 0
    ) -> None:
        count = len(graph.inputs) - len(captures)
        arrays = dict(zip(graph.inputs[count:], captures, strict=True))
        rewrite = passes.Rewrite(graph)
        for value, array in arrays.items():
            if complete_value(value) is not None:
                rewrite.make_constant(value, array)
        rewrite.graph.nodes = list(map(rewrite.updated, graph.nodes))
        graph = passes.optimize(rewrite.finish())
        used = {value for node in graph.nodes for value in node.inputs}.union(graph.outputs)
        graph.inputs[count:] = [value for value in arrays if value in used]
        if debug.LEVEL >= 3:
            debug.log(3, render(graph))

        self.captured = [arrays[value] for value in graph.inputs[count:]]
        self.runner = Runner(graph, compiler, depth)
        self._graph = graph
        self._compiler = compiler
        self._depth = depth
        handles = [i for i, value in enumerate(graph.inputs) if value.dtype is dtypes.resource]
        self._may_alias = handles if len(handles) > 1 and handles[0] < count else []
        self._aliased: dict[tuple[tuple[int, int], ...], Runner] = {}

    def __call__(self, parameters: Sequence[Array]) -> Sequence[Array]:
        runner, arrays = self.bind(parameters)
        results = runner.run(*arrays)
        return runner(arrays) if results is None else results

    def call_on_any_handles(self, parameters: Sequence[Array]) -> Sequence[Array]:
        """For a caller that may pass variables of other dtypes than it did before."""
        runner, arrays = self.bind(parameters)
        return runner(arrays)

    def compiler_ir(self, parameters: Sequence[Array], stage: str) -> str:
        runner, arrays = self.bind(parameters)
        return runner.compiler_ir(arrays, stage)

    def bind(self, parameters: Sequence[Array]) -> tuple[Runner, list[Array]]:
        """A runner and its inputs. It never gets two handles to one variable."""
        arrays = [*parameters, *self.captured]
        if not self._may_alias:
            return self.runner, arrays
        first: dict[int, int] = {}
        repeats = {
            place: earlier
            for place in self._may_alias
            if (earlier := first.setdefault(id(arrays[place].item()), place)) != place
        }
        if not repeats:
            return self.runner, arrays
        pattern = tuple(repeats.items())
        if pattern not in self._aliased:
            merged = _merge_inputs(self._graph, repeats)
            self._aliased[pattern] = Runner(merged, self._compiler, self._depth)
        return self._aliased[pattern], [x for place, x in enumerate(arrays) if place not in repeats]


def _merge_inputs(graph: Graph, repeats: dict[int, int]) -> Graph:
    rewrite = passes.Rewrite(graph)
    rewrite.replaced = {graph.inputs[place]: graph.inputs[same] for place, same in repeats.items()}
    rewrite.graph.inputs = [value for value in graph.inputs if value not in rewrite.replaced]
    rewrite.graph.nodes = list(map(rewrite.updated, graph.nodes))
    return rewrite.finish()
