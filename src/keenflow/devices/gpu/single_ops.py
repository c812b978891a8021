"""An eager op on a card is a graph of one node, so its kernels come from its lowering."""

from collections.abc import Mapping, Sequence
from typing import Any

from keenflow.core import dtypes, errors, precision, shapes
from keenflow.core.devices import Kernel
from keenflow.core.dtypes import DType
from keenflow.core.op import Op
from keenflow.core.shapes import is_index_list
from keenflow.devices.gpu import variables
from keenflow.devices.gpu.buffers import Uploads, to_host
from keenflow.devices.gpu.card import Card
from keenflow.devices.gpu.programs import CardProgram, layout_of
from keenflow.graph.ir import Graph, Node, Value
from keenflow.jit.patterns import Source
from keenflow.ops import random_counters

_MOST_PROGRAMS = 8192
_UNKNOWN: Any = object()
# In place of a program: there is one for each value of the small integers, such as axes.
_BY_VALUES: Any = object()


class SingleOps:
    def __init__(self, card: Card, uploads: Uploads) -> None:
        self._card, self._uploads = card, uploads
        self._programs: dict[Any, CardProgram | None] = {}

    def run(
        self, op: Op, attrs: Mapping[str, Any], buffers: Sequence[Any], kernel: Kernel | None = None
    ) -> list[Any] | None:
        """None if the card cannot do this call. Without `kernel`, also if it is the first such."""
        if "stream" in attrs:
            key: Any = (op, precision.settings, *random_counters.without_seeds(attrs).items())
        else:
            key = (op, precision.settings, *attrs.items())
        key += tuple(map(layout_of, buffers))
        program = self._programs.get(key, _UNKNOWN)
        if program is _UNKNOWN:
            if kernel is None:
                return None
            program = self._staged(kernel, buffers, ())
            has_lists = any(map(is_index_list, buffers))
            if has_lists and (program is None or program.waits):
                program = _BY_VALUES
            self._keep(key, program)
        if program is _BY_VALUES:
            known = {n: to_host(x) for n, x in enumerate(buffers) if is_index_list(x)}
            key += tuple([x.tobytes() for x in known.values()])
            program = self._programs.get(key, _UNKNOWN)
            if program is _UNKNOWN:
                if kernel is None:
                    return None
                program = self._staged(kernel, buffers, known)
                self._keep(key, program)
        return None if program is None else program(buffers, None, attrs)

    def _keep(self, key: Any, program: Any) -> None:
        if isinstance(program, CardProgram):
            program.load(self._card, self._uploads, may_replay=False)
        if len(self._programs) >= _MOST_PROGRAMS:
            self._programs.clear()
        self._programs[key] = program

    def _staged(self, kernel: Kernel, buffers: Sequence[Any], known: Any) -> CardProgram | None:
        if kernel.op.lower is None:
            return None
        graph = Graph(kernel.name)
        graph.inputs = [Value(dtype, None) for dtype in kernel.input_dtypes]
        graph.outputs = [Value(dtype, None) for dtype in kernel.output_dtypes]
        graph.nodes = [Node(kernel.op, graph.inputs, kernel.attrs, graph.outputs)]
        sources = list(map(_source, buffers, kernel.input_dtypes))
        for place in known:
            sources[place] = sources[place]._replace(elements=known[place])
        try:
            program = CardProgram(graph, sources)
        except errors.OpError:
            # The host's kernel raises it too, in the words that it always has.
            return None
        return program if program.is_one_plan else None


def _source(buffer: Any, dtype: DType) -> Source:
    if dtype is not dtypes.resource:
        return Source(dtype, buffer.shape)
    if variables.is_variable(buffer.item()):
        shape, held, _ = layout_of(buffer)
        if shapes.is_known(shape):
            return Source(held, shape)
    return Source(dtypes.string, ())
