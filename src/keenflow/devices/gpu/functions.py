"""A function on a card. It is compiled at its first call with each set of shapes."""

import functools
from collections.abc import Sequence
from typing import Any

from keenflow.core import dispatch, dtypes, errors, precision
from keenflow.core.device_tensors import DeviceTensor
from keenflow.core.devices import Kernel
from keenflow.core.executors import Executor
from keenflow.core.function_placement import in_call
from keenflow.core.launch import buffer_on
from keenflow.core.state import local
from keenflow.devices.gpu.buffers import Uploads
from keenflow.devices.gpu.card import Card
from keenflow.devices.gpu.programs import CardProgram, layout_of
from keenflow.function.call_ops import GraphBody
from keenflow.function.calls import GraphFunction
from keenflow.function.runner import Runner
from keenflow.graph.ir import Graph, Node
from keenflow.jit import patterns
from keenflow.jit.cuda.script import source_of

# Each may hold the memory of a recorded graph.
_MOST_PROGRAMS = 16


class CardFunction:
    def __init__(self, card: Card, uploads: Uploads, body: GraphBody) -> None:
        self._card, self._uploads, self._body = card, uploads, body
        self._programs: dict[Any, CardProgram | None] = {}
        self._captured = {
            id(x): uploads.buffer(x, dtypes.as_dtype(x.dtype)) for x in body.program.captured
        }

    def __call__(self, kernel: Kernel, buffers: Sequence[Any]) -> Sequence[Any]:
        runner, arrays = self._body.program.bind(buffers)
        if self._captured:
            arrays = [self._captured.get(id(x), x) for x in arrays]
        key = (runner, precision.settings, *map(layout_of, arrays))
        # Taken out and put back, so that the one used least lately comes first.
        program = self._programs.pop(key, None)
        if program is None:
            self._body.check_shapes(buffers)
            program = self._compiled(runner, arrays)
        self._programs[key] = program
        for oldest in list(self._programs)[:-_MOST_PROGRAMS]:
            self._programs.pop(oldest, None)
        state = local.state
        outer, state.kernel = state.kernel, kernel
        try:
            run_node = functools.partial(_run_node, kernel)
            if program is None:
                return _run_each(runner.graph, arrays, run_node, self._uploads)
            return program(arrays, run_node) or ()
        finally:
            state.kernel = outer

    def _compiled(self, runner: Runner, arrays: Sequence[Any]) -> CardProgram | None:
        try:
            program = staged(runner.graph, arrays)
        except errors.OpError:
            # The op raises it, at the right point among the effects.
            return None
        program.load(self._card, self._uploads, may_replay=True)
        return program


def staged(graph: Graph, arrays: Sequence[Any]) -> CardProgram:
    contents = patterns.contents(graph, arrays)
    pattern = patterns.Pattern([patterns.signature_of(graph, contents)])
    return CardProgram(graph, pattern.sources(graph, contents))


def _run_node(kernel: Kernel, node: Node, buffers: list[Any]) -> list[Any]:
    """As an eager op, which goes to the CPU if it must."""
    device = kernel.device
    inputs = [DeviceTensor(device, x, y.dtype) for x, y in zip(buffers, node.inputs, strict=True)]
    with kernel.context.executor_scope(Executor(asynchronous=False)), in_call(kernel):
        outputs: Any = dispatch.execute(node.op, inputs, node.attrs)
    return [x._value if x._dtype in dtypes.OPAQUE else buffer_on(device, x) for x in outputs]


def _run_each(graph: Graph, arrays: Sequence[Any], run_node: Any, uploads: Uploads) -> list[Any]:
    buffers = dict(zip(graph.inputs, arrays, strict=True))
    buffers |= {value: uploads.buffer(x, value.dtype) for value, x in graph.constants.items()}
    for node in graph.nodes:
        results = run_node(node, [buffers[value] for value in node.inputs])
        buffers.update(zip(node.outputs, results, strict=True))
    return [buffers[value] for value in graph.outputs]


def cuda_source(function: GraphFunction, parameters: Sequence[Any]) -> str:
    """The kernels of a call on these arrays, in one file."""
    runner, arrays = function.program.bind(parameters)
    return source_of(launch.source for launch in staged(runner.graph, arrays).launches)
