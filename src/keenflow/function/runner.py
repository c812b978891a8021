"""Runs one graph: interpreted at first, then through the machine code for its shapes."""

import functools
import time
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING

from keenflow.core import debug, dtypes, shapes
from keenflow.core.tensor import Array
from keenflow.function import compiling, payoff
from keenflow.graph.interpreter import Interpreter
from keenflow.graph.ir import Graph
from keenflow.graph.printing import render
from keenflow.jit import patterns

if TYPE_CHECKING:
    from keenflow.function.assuming import Assuming
    from keenflow.jit.executable import Binding, Executable
    from keenflow.jit.parts import Extractor, Part

Run = Callable[..., Sequence[Array] | None]

_BINDINGS_KEPT = 1024
# Each level of parts within parts takes some of Python's stack, and a pass over the nodes.
_DEEPEST_PART = 8


def _decline(*arrays: Array) -> None:
    return None


class Inner:
    """A graph in an attribute of a control-flow op, which that op's kernel runs."""

    @property
    def runner(self) -> "Runner":
        raise NotImplementedError


class Runner:
    """Takes the arrays of the parameters, then those of the captures. `graph` is optimised.

    `run(*arrays)` is the short way in for the shapes of the last compiled call. If it returns
    None, it has done nothing, and the runner itself is to be called.

    `depth` is 0 for a function, and for a part of a graph one more than that graph's.
    """

    def __init__(self, graph: Graph, compiler: compiling.Compiler, depth: int = 0) -> None:
        self._shown = graph
        self.graph = graph = patterns.unshare_constants(graph)
        self.run: Run = _decline
        self._compiler = compiler
        self._interpreter = Interpreter(graph)
        self._compiles = compiling.enabled()
        self._calls_waited = 0 if compiler.waits and not depth else None
        self._families: dict[Hashable, compiling.Family] = {}
        self._bindings: dict[Hashable, tuple[Binding, Run]] = {}
        self._depth = depth
        self._assuming: Assuming | None = None
        self._may_assume = not depth and any(node.op.lower is None for node in graph.nodes)
        self._parts: dict[Part, Callable[[Sequence[Array]], Sequence[Array]]] = {}
        self._sizes = [(n, x) for n, x in enumerate(graph.inputs) if type(x) is patterns.Sizes]
        # The short way in looks neither at the shapes of variables nor at any elements.
        handles = [value for value in graph.inputs if value.dtype is dtypes.resource]
        is_fixed = not self._sizes and all(shapes.is_known(value.held) for value in handles)
        self._has_short_way = debug.LEVEL < 2 and is_fixed

    def __call__(self, arrays: Sequence[Array]) -> list[Array]:
        if self._assuming is not None and (results := self._assuming(arrays)) is not None:
            return results
        binding = self._binding(arrays) if self._compiles and self._is_due(arrays) else None
        if binding is not None and self._may_assume and (results := self._assume(arrays)):
            return results
        if debug.LEVEL < 2:
            return (binding or self._interpreter)(arrays)
        started = time.perf_counter()
        results = (binding or self._interpreter)(arrays)
        took = 1e6 * (time.perf_counter() - started)
        debug.log(2, f"{'ran' if binding else 'interpreted'} {self.graph.name} in {took:.1f} us")
        return results

    def _is_due(self, arrays: Sequence[Array]) -> bool:
        """Reckoning takes as long as a small call, so it is done each time the calls double."""
        if self._calls_waited is not None:
            calls = self._calls_waited = self._calls_waited + 1
            if calls < 2 or calls.bit_count() > 1:
                return False
            if payoff.would_have_repaid(self.graph, patterns.contents(self.graph, arrays), calls):
                self._calls_waited = None
        return self._calls_waited is None

    def _assume(self, arrays: Sequence[Array]) -> list[Array] | None:
        """Called once the graph has proved worth compiling."""
        from keenflow.function.assuming import Assuming  # It loads the sparse ops.

        runner = functools.partial(Runner, compiler=self._compiler, depth=1)
        self._may_assume, self.run = False, _decline
        self._assuming = Assuming(self._interpreter, runner)
        return self._assuming(arrays)

    def _binding(self, arrays: Sequence[Array]) -> "Binding | None":
        contents = patterns.contents(self.graph, arrays)
        key: Hashable = tuple([(array.shape, array.dtype) for array in contents])
        if self._sizes:
            key = key, *[x.tobytes() for x in self._size_lists(contents).values()]
        entry = self._bindings.get(key)
        if entry is None:
            found = self._find(contents, self._compiler.at_once)
            if found is None:
                return None
            if len(self._bindings) >= _BINDINGS_KEPT:
                self._bindings.clear()
            self._hasten_subgraphs()
            binding = found[0].bind(self._interpreter, found[1], self._part)
            entry = self._bindings[key] = binding, binding.direct or _checked(binding, arrays)
        if self._has_short_way:
            self.run = entry[1]
        return entry[0]

    def _hasten_subgraphs(self) -> None:
        """This graph is compiled, so a loop that it leaves to Python will not be compiled whole."""
        for runner in self._inner_runners:
            runner._calls_waited = None

    @functools.cached_property
    def _inner_runners(self) -> list["Runner"]:
        attrs = [x for node in self.graph.nodes if node.op.expand for x in node.attrs.values()]
        flat = [x for attr in attrs for x in (attr if type(attr) is tuple else (attr,))]
        return [x.runner for x in flat if isinstance(x, Inner)]

    def _size_lists(self, contents: Sequence[Array]) -> dict[int, Array]:
        return {n: contents[n] for n, x in self._sizes if patterns.lists_sizes(x, contents[n])}

    def _part(self, part: "Part") -> Callable[[Sequence[Array]], Sequence[Array]] | None:
        from keenflow.function.program import Program  # It imports this module.

        if part not in self._parts and self._depth < _DEEPEST_PART:
            graph = self._extractor.graph_of(part)
            program = Program(graph, (), self._compiler, self._depth + 1)
            has_handles = any(value.dtype is dtypes.resource for value in graph.inputs)
            self._parts[part] = program.call_on_any_handles if has_handles else program
        return self._parts.get(part)

    @functools.cached_property
    def _extractor(self) -> "Extractor":
        from keenflow.jit.parts import Extractor

        return Extractor(self.graph)

    def _find(self, contents: Sequence[Array], now: bool) -> tuple["Executable", list[int]] | None:
        # The graph does not say what dtype is behind a handle.
        types: Hashable = tuple((array.ndim, array.dtype) for array in contents)
        types = types, *((place, x.size) for place, x in self._size_lists(contents).items())
        if types not in self._families:
            self._families[types] = self._compiler.family(patterns.structure_of(self.graph), types)
        signature = patterns.signature_of(self.graph, contents)
        family = self._families[types]
        if self._depth:
            # The graph around it is compiled, so it is known to be worth it.
            family.start(self.graph, contents, signature)
        return family.find(self.graph, contents, signature, now)

    def compiler_ir(self, arrays: Sequence[Array], stage: str) -> str:
        """The graph, or the code that a call on these arrays runs once it is compiled."""
        if stage == "graph":
            return render(self._shown)
        found = self._find(patterns.contents(self.graph, arrays), now=True)
        if found is None:
            raise ValueError(
                f"{self.graph.name} has no machine code for these arguments, since an op rejects "
                "their shapes or a result is too large. Call it to see the error."
            )
        return found[0].llvm_ir() if stage == "llvm" else found[0].assembly()


def _checked(binding: "Binding", model: Sequence[Array]) -> Run:
    expected = [array.shape for array in model]

    def run(*arrays: Array) -> list[Array] | None:
        return binding(arrays) if [array.shape for array in arrays] == expected else None

    return run
