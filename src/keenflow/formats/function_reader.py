"""Turns a FunctionDef into a graph, by sending its nodes to a tracer. Calls are inlined."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

from keenflow.core import dispatch, dtypes, errors, schema
from keenflow.core.device_spec import ANYWHERE, DeviceSpec
from keenflow.core.devices import checked_spec
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import Op, all_ops
from keenflow.core.state import changed, switch_context
from keenflow.core.tensor import Tensor, literal
from keenflow.formats.attr_values import read_attr
from keenflow.formats.linking import CALL_OPS, STAND_INS, STRUCTURAL_OPS, Callee, callee_name
from keenflow.formats.messages import Message
from keenflow.formats.outlines import Outline, Reference, public_attrs, reference, within
from keenflow.formats.tensors import TensorReader, read_shape
from keenflow.graph.ir import Graph, Value
from keenflow.graph.tracing import Tracer, replay
from keenflow.ops.movement import Identity
from keenflow.ops.random_streams import Stream

# A few bytes can state a long list, so one list is limited, and so are all of them together.
MOST_IN_LIST = 100_000
MOST_TENSORS = 4_000_000

# The last three say only how TensorFlow is to schedule the call.
_CALL_ATTRS = ("f", "Tin", "Tout", "config", "config_proto", "executor_type")

# A node's tensors, by the name of its output argument.
_Outputs = dict[str | None, Sequence[Tensor]]


class _Call(NamedTuple):
    outline: Outline
    inputs: Sequence[Tensor]
    device: DeviceSpec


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
        outputs = _Reader(callees).run(_Call(outline, inputs, ANYWHERE))
    tracer.graph.outputs = list(map(tracer.value_of, outputs))
    return tracer.graph, tracer.captures


def _parameter(outline: Outline, place: int) -> Value:
    dtype, proto = _dtype_of(outline.inputs[place]), outline.proto
    if dtype is dtypes.resource:
        held = proto.signature.input_arg[place].handle_data
        return Value(dtype, (), held=read_shape(held[0].shape) if held else None)
    notes = proto.arg_attr[place].attr if place in proto.arg_attr else {}
    known = _attr(notes, "_output_shapes", "list(shape)") if "_output_shapes" in notes else ()
    return Value(dtype, known[0] if known else None)


class _Reader:
    def __init__(self, callees: Mapping[str, Callee]) -> None:
        self._callees = callees
        self._tensors = TensorReader()
        self._tensor_count = 0
        self._constants: dict[tuple[str, str], Tensor] = {}

    def run(self, call: _Call) -> Sequence[Tensor]:
        """A body yields each call that it makes, so that deep calls do not use Python's stack."""
        stack = [self._body(call)]
        results: Any = None
        while stack:
            try:
                stack.append(self._body(stack[-1].send(results)))
                results = None
            except StopIteration as done:
                stack.pop()
                results = done.value
        return list(results)

    def _body(self, call: _Call) -> Generator[_Call, Sequence[Tensor], Sequence[Tensor]]:
        outline = call.outline
        made: dict[str, _Outputs] = {
            arg.name: {None: [x]} for arg, x in zip(outline.inputs, call.inputs, strict=True)
        }
        node = None
        try:
            for node in outline.nodes:
                inputs = _gather(made, [reference(x) for x in node.input if x[:1] != "^"])
                device = call.device.make_merged_spec(checked_spec(node.device))
                name = callee_name(node)
                if name is None:
                    outputs = self._op(outline, node, inputs, device)
                else:
                    outputs = yield from self._call(node, self._callees[name], inputs, device)
                made[node.name] = outputs if name is not None else _guarded(node, outputs)
                self._tensor_count += len(inputs) + sum(map(len, outputs.values()))
                if self._tensor_count > MOST_TENSORS:
                    raise invalid(f"The nodes have over {MOST_TENSORS} inputs and outputs")
            node = None
            results = _gather(made, outline.results)
            _check_dtypes("The outputs", results, map(_dtype_of, outline.outputs))
        except errors.OpError as error:
            raise within(error, outline.name, node) from None
        except (TypeError, ValueError, LookupError, ArithmeticError) as failure:
            # Tracing raises the first two, and a shape rule may raise any on absurd attributes.
            raise within(invalid(str(failure)), outline.name, node) from None
        return results

    def _call(
        self, node: Message, callee: Callee, inputs: Sequence[Tensor], device: DeviceSpec
    ) -> Generator[_Call, Sequence[Tensor], _Outputs]:
        is_by_name = node.op not in CALL_OPS
        _refuse_other_attrs(node.attr, () if is_by_name else _CALL_ATTRS)
        if not is_by_name:
            _refuse_other_attrs(node.attr["f"].func.attr, ())
        signature = callee if isinstance(callee, Outline) else callee.as_op[0]
        _check_dtypes("The inputs", inputs, map(_dtype_of, signature.inputs))
        if isinstance(callee, Outline):
            results = yield _Call(callee, inputs, device)
        else:
            with changed(inner_device=device):
                results = replay(callee.graph, [*inputs, *callee.captures])
        if is_by_name:
            return {arg.name: [x] for arg, x in zip(signature.outputs, results, strict=True)}
        _check_dtypes("The inputs", inputs, _attr(node.attr, "Tin", "list(type)"))
        _check_dtypes("The outputs", results, _attr(node.attr, "Tout", "list(type)"))
        return {"output": results}

    def _op(
        self, outline: Outline, node: Message, inputs: Sequence[Tensor], device: DeviceSpec
    ) -> _Outputs:
        with changed(inner_device=device):
            if node.op not in STRUCTURAL_OPS:
                return _execute(node, inputs)
            # Only a device makes it worth keeping an Identity. A resource stays where it is.
            return {
                "output": [
                    Identity(x) if any(device) and x._dtype is not dtypes.resource else x
                    for x in self._passed_on(outline, node, inputs)
                ]
            }

    def _passed_on(
        self, outline: Outline, node: Message, inputs: Sequence[Tensor]
    ) -> Sequence[Tensor]:
        if node.op in ("Identity", "IdentityN"):
            _refuse_other_attrs(node.attr, ["T"])
            is_list = node.op == "IdentityN"
            stated = _attr(node.attr, "T", "list(type)" if is_list else "type")
            _check_dtypes("The inputs", inputs, stated if is_list else [stated])
            return inputs
        _check_dtypes("The inputs", inputs, ())
        _refuse_other_attrs(node.attr, () if node.op == "NoOp" else ("dtype", "value"))
        if node.op == "NoOp":
            return []
        key = outline.name, node.name
        if key not in self._constants:
            if "value" not in node.attr or not node.attr["value"].HasField("tensor"):
                raise invalid("The attribute 'value' must hold a tensor")
            self._constants[key] = literal(*self._tensors.read(node.attr["value"].tensor))
        _check_dtypes("The outputs", [self._constants[key]], [_attr(node.attr, "dtype", "type")])
        return [self._constants[key]]


def _execute(node: Message, inputs: Sequence[Tensor]) -> _Outputs:
    op = all_ops().get(node.op) or all_ops()[STAND_INS[node.op]]
    kinds = op.attr_kinds
    _refuse_other_attrs(node.attr, kinds)
    stated = {name: _attr(node.attr, name, kinds[name]) for name in public_attrs(node.attr)}
    given = {name: value for name, value in stated.items() if name in op.attrs}
    if "stream" in op.attrs:
        given["stream"] = Stream()
    attrs = op.complete(given)
    known = op.all_attrs([tensor._dtype for tensor in inputs], attrs)
    for name in stated.keys() - given.keys():
        if stated[name] != known[name]:
            raise invalid(
                f"The attribute {name!r} is {stated[name]!r}, "
                f"but the inputs make it {known[name]!r}"
            )
    for arg in op.outputs:
        if arg.length and not arg.is_mixed and not 0 <= known[arg.length] <= MOST_IN_LIST:
            raise invalid(f"{arg.length!r} is {known[arg.length]}, not from 0 to {MOST_IN_LIST}")
    flat = iter(dispatch.execute(op, inputs, attrs))
    return {arg.name: [next(flat) for _ in schema.member_dtypes(arg, known)] for arg in op.outputs}


def _gather(made: Mapping[str, _Outputs], references: Iterable[Reference]) -> list[Tensor]:
    tensors: list[Tensor] = []
    for source, output, member in references:
        members = made[source].get(output)
        if members is None:
            raise invalid(f"{source!r} has no output named {output!r}")
        if member is not None and member >= len(members):
            raise invalid(f"{source}:{output} has {len(members)} tensors, so none at {member}")
        tensors += members if member is None else [members[member]]
        if len(tensors) > MOST_IN_LIST:
            raise invalid(f"There are over {MOST_IN_LIST} inputs")
    return tensors


def _refuse_gradient(forward: Any, upstream: Any, needs: Sequence[bool]) -> NoReturn:
    raise LookupError(f"The gradient {forward.attrs['message']!r} is not in the FunctionDef.")


_ForeignGradient = Op(
    "_ForeignGradient",
    "input: T",
    "output: T",
    types={"T": dtypes.INEXACT},
    attrs={"message": ""},
    kernel=lambda x, message: x,
    shape=lambda x, message: x.shape,
    lower=lambda m, x, message: x,
    gradient=_refuse_gradient,
    listed=False,
)


def _guarded(node: Message, outputs: _Outputs) -> _Outputs:
    """A custom gradient stays behind in its Python program, and the op's own would be wrong."""
    if "_gradient_op_type" not in node.attr:
        return outputs
    name = _attr(node.attr, "_gradient_op_type", "string")
    return {
        arg: [_ForeignGradient(x, message=name) if x._dtype in dtypes.INEXACT else x for x in xs]
        for arg, xs in outputs.items()
    }


def _attr(attrs: Mapping[str, Message], name: str, kind: str) -> Any:
    if name not in attrs:
        raise invalid(f"The attribute {name!r} is missing")
    return read_attr(name, kind, attrs[name])


def _refuse_other_attrs(attrs: Mapping[str, Message], known: Iterable[str]) -> None:
    if others := sorted(set(public_attrs(attrs)).difference(known)):
        raise invalid(f"There is no attribute {', '.join(map(repr, others))}")


def _check_dtypes(what: str, tensors: Sequence[Tensor], wanted: Iterable[DType]) -> None:
    given, stated = [x._dtype.name for x in tensors], [dtype.name for dtype in wanted]
    if given != stated:
        raise invalid(f"{what} have the dtypes {given!s:.200}, but must have {stated!s:.200}")


def _dtype_of(arg: schema.Arg) -> DType:
    assert isinstance(arg.type, DType)
    return arg.type
