"""One op as a program of its own: what it costs, and its machine code for any long sizes."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from keenflow.core import dtypes
from keenflow.core.op import Op
from keenflow.core.shapes import Size, is_index_list
from keenflow.core.tensor import Array
from keenflow.graph.interpreter import Interpreter
from keenflow.graph.ir import Graph, Node, Value
from keenflow.jit.extents import Scope
from keenflow.jit.loops import Kernel
from keenflow.jit.patterns import Source
from keenflow.jit.staging import stage

_MOVES = frozenset({"load", "splat", "copy"})
_SERIES = frozenset(
    {"exp", "gaussian", "expm1", "log", "log1p", "tanh", "sin", "cos", "pow", "rem"}
)
_STEPS_OF_A_SERIES = 20
_STEPS_TO_COMBINE = 4
_MULTIPLICATIONS_PER_STEP = 4
# The multiplications in one matrix product that repay a call of BLAS.
_LEAST_FOR_BLAS = 4096
_LONG_ROW = 64


class Cost(NamedTuple):
    """Scalar steps for each element of the largest input: all, and those outside a product.

    `known` has the places of the inputs whose elements the lowering must know, such as axes.
    """

    steps: float
    own_steps: float
    known: frozenset[int]


def weigh(op: Op, attrs: Mapping[str, Any], arrays: Sequence[Array]) -> Cost | None:
    """None if the op has no lowering for these arrays, or if NumPy does the same as well."""
    lists = frozenset(place for place, x in enumerate(arrays) if is_index_list(x))
    for known in dict.fromkeys([frozenset[int](), lists]):
        graph, sources = _program(op, attrs, arrays, [x.shape for x in arrays], known)
        plans = [each.plan for each in stage(graph, sources, 1, Scope()).stages]
        if all(plans):
            kernels = [kernel for plan in plans if plan for kernel in plan.kernels]
            if not any(map(_computes, kernels)) or any(map(_follows_indices, kernels)):
                return None
            if _suits_blas(kernels, arrays) or _rereads_rows(kernels):
                return None
            size = max(x.size for x in arrays)
            own = sum(map(_own_steps, kernels))
            products = sum(math.prod(k.shape) * k.depth for k in kernels)
            return Cost((own + products / _MULTIPLICATIONS_PER_STEP) / size, own / size, known)
    return None


def _computes(kernel: Kernel) -> bool:
    if kernel.reduction or kernel.band:
        return True
    return any(step.primitive not in _MOVES for step in kernel.body)


def _follows_indices(kernel: Kernel) -> bool:
    return bool(kernel.indexed) or any(x.buffer and x.buffer.within for x in kernel.accesses)


def _suits_blas(kernels: Sequence[Kernel], arrays: Sequence[Array]) -> bool:
    """Whether the work is one bare product of float matrices that are not tiny."""
    only = kernels[0]
    if len(kernels) > 1 or only.product is None or len(only.body) > 1:
        return False
    *_, rows, columns = only.shape
    right = only.product.depth * columns
    return bool(
        only.body[0].dtype.is_floating
        and right == math.prod(arrays[-1].shape[-2:])
        and rows * right >= _LEAST_FOR_BLAS
    )


def _rereads_rows(kernels: Sequence[Kernel]) -> bool:
    """Whether the work is several cheap passes along long rows, where NumPy's kernel makes one."""
    passes = [
        k
        for k in kernels
        if k.reduction and k.reduction.axes == (len(k.shape) - 1,) and k.shape[-1] >= _LONG_ROW
    ]
    steps = [step.primitive for kernel in kernels for step in kernel.body]
    return len(passes) > 1 and _SERIES.isdisjoint(steps)


def _own_steps(kernel: Kernel) -> int:
    steps = sum(_STEPS_OF_A_SERIES if step.primitive in _SERIES else 1 for step in kernel.body)
    steps += _STEPS_TO_COMBINE * bool(kernel.reduction)
    steps += sum(map(_own_steps, kernel.band.kernels if kernel.band else ()))
    return int(math.prod(kernel.shape)) * steps


def _program(
    op: Op,
    attrs: Mapping[str, Any],
    arrays: Sequence[Array],
    shapes: Sequence[Sequence[Size]],
    known: frozenset[int],
) -> tuple[Graph, list[Source]]:
    """The op's graph, with the known inputs as constants, and what its compiler may assume."""
    graph = Graph(op.name)
    values = [Value(dtypes.as_dtype(x.dtype), None) for x in arrays]
    graph.inputs = [value for place, value in enumerate(values) if place not in known]
    graph.constants = {values[place]: arrays[place] for place in known}
    output_dtypes = op.output_dtypes(tuple(value.dtype for value in values), attrs)
    graph.outputs = [Value(dtype, None) for dtype in output_dtypes]
    graph.nodes = [Node(op, values, attrs, graph.outputs)]
    shape_of = dict(zip(values, map(tuple, shapes), strict=True))
    given = [*graph.inputs, *graph.constants]
    return graph, [Source(v.dtype, shape_of[v], graph.constants.get(v)) for v in given]


class SingleOp:
    """Code for arrays like these, in which every size above `longest_fixed` may be another."""

    def __init__(
        self,
        op: Op,
        attrs: Mapping[str, Any],
        arrays: Sequence[Array],
        known: frozenset[int],
        longest_fixed: int,
    ) -> None:
        # Imported here, so that an op can be weighed without loading LLVM.
        from keenflow.jit.executable import Executable

        self._scope = Scope()
        self._known = {place: arrays[place].tobytes() for place in known}
        # Equal sizes that would broadcast against each other share a symbol.
        places: dict[tuple[int, int], list[tuple[int, int]]] = {}
        for place, x in enumerate(arrays):
            for axis, size in enumerate(x.shape):
                if size > longest_fixed:
                    places.setdefault((axis - x.ndim, size), []).append((place, axis))
        self._places = list(places.values())
        shapes: list[list[Any]] = [list(x.shape) for x in arrays]
        for (_, size), members in places.items():
            symbol = self._scope.symbol(size)
            for place, axis in members:
                shapes[place][axis] = symbol
        graph, sources = _program(op, attrs, arrays, shapes, known)
        self._interpreter = Interpreter(graph)
        self._executable = Executable(graph, sources, self._scope)

    def bind(self, arrays: Sequence[Array]) -> Callable[..., Sequence[Array] | None] | None:
        """The code for arrays of these shapes, if it serves them. Short sizes must be its own."""
        sizes = [{arrays[place].shape[axis] for place, axis in members} for members in self._places]
        if any(len(alike) > 1 for alike in sizes):
            return None
        if any(arrays[place].tobytes() != known for place, known in self._known.items()):
            return None
        symbols = [size for (size,) in sizes]
        if not self._scope.admits(symbols):
            return None
        binding = self._executable.bind(self._interpreter, symbols)
        run = binding.direct or (lambda *given: binding(given))
        if not self._known:
            return run
        is_passed = [place not in self._known for place in range(len(arrays))]
        return lambda *given: run(*itertools.compress(given, is_passed))
