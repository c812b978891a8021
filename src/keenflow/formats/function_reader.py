"""Sends the nodes of FunctionDefs and GraphDefs to the thread's context. Calls are inlined."""

import functools
import itertools
from collections import ChainMap
from collections.abc import Callable, Generator, Iterable, Mapping, MutableMapping, Sequence
from contextlib import nullcontext
from typing import Any, NamedTuple

from keenflow.core import dtypes, errors
from keenflow.core.device_spec import ANYWHERE, DeviceSpec
from keenflow.core.devices import checked_spec
from keenflow.core.errors import invalid
from keenflow.core.state import changed, switch_context
from keenflow.core.tensor import Tensor
from keenflow.formats.dataflow import Assumption, Block, Conditional, Loop, Step, too_deep
from keenflow.formats.limits import MOST_IN_LIST, MOST_READINGS, MOST_TENSORS
from keenflow.formats.linking import Callee
from keenflow.formats.nodes import FLAT, Node, Reference
from keenflow.formats.origins import Origin, Resources
from keenflow.formats.outlines import Outline, public_attrs, within
from keenflow.formats.reading import CALL_ATTRS, CALL_OPS, find_handler, find_op
from keenflow.formats.reading.confinement import confined
from keenflow.formats.reading.notes import annotated
from keenflow.formats.reading.sites import (
    Outputs,
    Site,
    as_tensor,
    attr_of,
    check_dtypes,
    flattened,
    makes_resource,
    run,
)
from keenflow.formats.reading.variables import variable_at
from keenflow.formats.tensors import read_shape
from keenflow.graph.ir import Graph, Value
from keenflow.graph.tracing import Tracer, replay
from keenflow.ops.resource import ANONYMOUS


class AbsentError(Exception):
    """A node is of an op or a function that there is not. The caller lists all such names."""


class Scope(NamedTuple):
    """Where steps are read. `made` has the outputs so far, by the node's name."""

    function: str
    origin: Any
    made: MutableMapping[str, Outputs]
    device: DeviceSpec = ANYWHERE


# It yields the reading of each call that it makes, so that deep calls do not use Python's stack.
_Reading = Generator[Any, Sequence[Any], Any]


def read_function(outline: Outline, callees: Mapping[str, Callee]) -> tuple[Graph, list[Tensor]]:
    """The graph, and the literals that are its last inputs."""
    tracer = Tracer(outline.name)
    try:
        inputs = [
            tracer.parameter(_parameter(outline, place), arg.name)
            for place, arg in enumerate(outline.inputs)
        ]
    except errors.OpError as error:
        raise within(error, outline.name) from None
    with switch_context(tracer):
        outputs = Reader().function(outline, Origin(callees.get), inputs)
    tracer.graph.outputs = list(map(tracer.value_of, outputs))
    return tracer.graph, tracer.captures


def _parameter(outline: Outline, place: int) -> Value:
    dtype: Any = outline.inputs[place].type
    proto = outline.proto
    if dtype is dtypes.resource:
        held = proto.signature.input_arg[place].handle_data
        return Value(dtype, (), held=read_shape(held[0].shape) if held else None)
    notes = proto.arg_attr[place].attr if place in proto.arg_attr else {}
    known = attr_of(notes, "_output_shapes", "list(shape)", ())
    return Value(dtype, known[0] if known else None)


class Reader:
    """With `resources`, a node that names a variable or a table means the one that is there."""

    def __init__(self, resources: Resources | None = None) -> None:
        self.resources = resources
        self._tensor_count = 0
        self._is_reading = False
        # How often the loops around the current node have had it read.
        self._readings = 1

    def function(self, outline: Outline, origin: Origin, inputs: Sequence[Tensor]) -> list[Tensor]:
        return self._finish(self._callee(outline, origin, inputs, ANYWHERE))

    def call(self, site: Site, name: str, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Reads a function that a control-flow op names."""
        return self._finish(self._callee(site.origin.find(name), site.origin, inputs, ANYWHERE))

    def block(self, scope: Scope, block: Block) -> list[Any]:
        return self._finish(self._steps(scope, block.steps, block.results))

    def repeatable(self, body: Callable[..., Any]) -> Callable[..., Any]:
        """A loop's body, which is refused if it is read too often."""
        outer, counts = self._readings, itertools.count(1)

        def read(*carried: Any) -> Any:
            if (readings := outer * next(counts)) > MOST_READINGS:
                raise invalid(f"The shapes of its loops do not settle in {MOST_READINGS} readings")
            self._readings = readings
            try:
                return body(*carried)
            finally:
                self._readings = outer

        return read

    def _finish(self, reading: _Reading) -> list[Any]:
        stack = [reading]
        results: Any = None
        is_inner, self._is_reading = self._is_reading, True
        try:
            while stack:
                try:
                    stack.append(stack[-1].send(results))
                    results = None
                except StopIteration as done:
                    stack.pop()
                    results = done.value
        except RecursionError:
            # It passes the inner levels, each of which would add its place to an error of ours.
            if is_inner:
                raise
            raise too_deep() from None
        finally:
            self._is_reading = is_inner
        return list(results)

    def _callee(
        self, callee: Callee | None, origin: Origin, inputs: Sequence[Tensor], device: DeviceSpec
    ) -> _Reading:
        if callee is None:
            raise AbsentError
        signature = callee if isinstance(callee, Outline) else callee.as_op[0]
        check_dtypes("The inputs", inputs, [arg.type for arg in signature.inputs])
        if not isinstance(callee, Outline):
            with changed(inner_device=device):
                return replay(callee.graph, [*inputs, *callee.captures])
        made: dict[str, Outputs] = {
            arg.name: {None: [x]} for arg, x in zip(callee.inputs, inputs, strict=True)
        }
        scope = Scope(callee.name, origin, made, device)
        return (yield self._steps(scope, callee.steps, callee.results, callee))

    def _steps(
        self,
        scope: Scope,
        steps: Sequence[Step],
        results: Sequence[Reference],
        outline: Outline | None = None,
    ) -> _Reading:
        node = None
        try:
            for step in steps:
                node = step if type(step) is Node else None
                if node is None:
                    self._control(scope, step)
                    continue
                inputs = gather(scope.made, node.inputs)
                outputs = scope.made[node.name] = yield from self._node(scope, node, inputs)
                self._tensor_count += len(inputs) + sum(map(len, outputs.values()))
                if self._tensor_count > MOST_TENSORS:
                    raise invalid(f"The nodes have over {MOST_TENSORS} inputs and outputs")
            node = None
            found = gather(scope.made, results)
            if outline is not None:
                check_dtypes("The outputs", found, [arg.type for arg in outline.outputs])
        except errors.OpError as error:
            raise within(error, scope.function, node) from None
        except (TypeError, ValueError, LookupError, ArithmeticError, AttributeError) as failure:
            # Tracing raises the first two, and a rule may raise any on absurd attributes or inputs.
            raise within(invalid(str(failure)), scope.function, node) from None
        return found

    def _control(self, scope: Scope, step: Any) -> None:
        from keenflow.formats.reading import control  # Few graphs need it.

        def inner(block: Block, names: Sequence[str], *values: Any) -> list[Any]:
            own: dict[str, Outputs] = _named(names, values)
            return self.block(scope._replace(made=ChainMap(own, scope.made)), block)

        if isinstance(step, Loop):
            initial = gather(scope.made, step.initial)
            test, turn = [functools.partial(inner, x, step.merges) for x in (step.cond, step.body)]
            scope.made[step.name] = {"output": control.loop(initial, test, self.repeatable(turn))}
            return
        selector = as_tensor(gather(scope.made, [step.selector])[0])
        if isinstance(step, Conditional):
            branches = [functools.partial(inner, block, ()) for block in step.branches]
            scope.made.update(_named(step.merges, control.conditional(selector, branches)))
        elif isinstance(step, Assumption):
            holds = run("Equal", run("Cast", selector, DstT=dtypes.int32), step.taken)
            run("Assert", holds, "A fetched tensor is in a branch that is not taken")

    def _node(self, scope: Scope, node: Node, inputs: Sequence[Any]) -> _Reading:
        site = Site(node, scope.function, node.origin or scope.origin, self)
        device = scope.device
        if node.device and not site.is_model:
            device = device.make_merged_spec(checked_spec(node.device))
        if node.op not in CALL_OPS:
            with changed(inner_device=device) if any(device) else nullcontext():
                outputs = self._op(site, inputs)
            if outputs is not None:
                return annotated(site, outputs, scope.made)
        is_by_name = node.op not in CALL_OPS
        if is_by_name and site.origin.find(node.op) is None:
            raise AbsentError
        inputs = list(map(as_tensor, inputs))
        site.refuse_other_attrs(() if is_by_name else CALL_ATTRS)
        if not is_by_name and (others := public_attrs(node.attr["f"].func.attr)):
            raise invalid(f"There is no attribute {', '.join(map(repr, others))}")
        callee = site.origin.find(node.op if is_by_name else node.attr["f"].func.name)
        results = yield from self._callee(callee, site.origin, inputs, device)
        if is_by_name:
            signature = callee if isinstance(callee, Outline) else callee.as_op[0]
            return {arg.name: [x] for arg, x in zip(signature.outputs, results, strict=True)}
        check_dtypes("The inputs", inputs, site.attr("Tin", "list(type)"))
        check_dtypes("The outputs", results, site.attr("Tout", "list(type)"))
        return {"output": results}

    def _op(self, site: Site, inputs: Sequence[Any]) -> Outputs | None:
        """None if the node is of no op."""
        name, resources = site.node.op, self.resources
        handler = getattr(site.origin, "handler", None) or find_handler(name)
        if resources is not None:
            handler = resources.overrides.get(name, handler)
        if handler is None or not handler.takes_references:
            inputs = list(map(as_tensor, inputs))
        if handler is not None:
            flat = handler.read(site, *inputs)
            if len(handler.outputs) == 1:
                return {handler.outputs[0]: flat}
            return {arg: [x] for arg, x in zip(handler.outputs, flat, strict=True)}
        op = find_op(name, site.is_model)
        if op is None:
            return None
        if resources is None or not makes_resource(op):
            return site.execute(op, confined(site, op, inputs))
        if site.attr("shared_name", "string", "") == ANONYMOUS:
            return site.execute(op, inputs)
        if name == "VarHandleOp":
            return {"resource": [variable_at(site).handle]}
        # Without a name, it is private to these resources, and is freed with them.
        unnamed = {"shared_name": "", "use_node_name_sharing": False}
        make = functools.partial(
            site.execute, op, inputs, **{x: y for x, y in unnamed.items() if x in op.attrs}
        )
        return resources.once((op.name, *site.resource_key()), make)


def _named(merges: Sequence[str], values: Sequence[Any]) -> dict[str, Outputs]:
    return {name: {"output": [x]} for name, x in zip(merges, values, strict=True)}


def gather(made: Mapping[str, Outputs], references: Iterable[Reference]) -> list[Any]:
    tensors: list[Any] = []
    for source, output, member in references:
        outputs = made[source]
        members = flattened(outputs) if output == FLAT else outputs.get(output)
        if members is None:
            raise invalid(f"{source!r} has no output named {output!r}")
        if member is not None and member >= len(members):
            raise invalid(f"{source}:{output} has {len(members)} tensors, so none at {member}")
        tensors += members if member is None else [members[member]]
        if len(tensors) > MOST_IN_LIST:
            raise invalid(f"There are over {MOST_IN_LIST} inputs")
    return tensors
