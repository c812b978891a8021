"""The two control-flow ops. Eagerly they are Python's own `if` and `while`, around replays.

`Case(selector, *operands; branches)` runs `branches[selector]`, or the last branch if there is no
such index. A bool selector is an `if`: branch 0 is the false one. Every branch takes all operands.

`While(*carried, *fixed; cond, body)` replaces `carried` by `body(*carried, *fixed)` while
`cond(*carried, *fixed)` holds, and returns it. There are `len(Tout)` carried values, whose shape
invariants are the shapes of the body's first parameters. A limit on the turns is part of `cond`.

A selector or a condition has one element, of any rank. A subgraph refers to nothing outside
itself: handles and other captures are operands. An op has the effects of all its subgraphs.
"""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.attributes import REQUIRED
from keenflow.core.contexts import device_scope, running
from keenflow.core.device_spec import ANYWHERE
from keenflow.core.op import Effect, Op, Operand
from keenflow.core.shapes import Shape
from keenflow.core.state import local
from keenflow.core.tensor import Array, Tensor
from keenflow.function.control import lowering
from keenflow.function.control.regions import Subgraph
from keenflow.graph.tracing import Tracer
from keenflow.ops import checks


def record_case(selector: Tensor, inputs: Sequence[Tensor], branches: Sequence[Subgraph]) -> Any:
    """Runs `branches[selector]`, or the last one if there is none, in the thread's context."""
    outputs = branches[0].graph.outputs
    attrs = {"branches": tuple(branches), "Tout": tuple([value.dtype for value in outputs])}
    return _case_op(_effects(branches))(selector, *inputs, **attrs)


def record_while(inputs: Sequence[Tensor], cond: Subgraph, body: Subgraph) -> Any:
    """`body` returns new values for the first inputs, and the op returns their last values."""
    attrs = {"cond": cond, "body": body, "Tout": tuple([x.dtype for x in body.graph.outputs])}
    return _while_op(_effects([cond, body]))(*inputs, **attrs)


def _effects(subgraphs: Sequence[Subgraph]) -> Effect:
    # Never pure, so that no pass runs a loop ahead of time: it may be endless, or out of reach.
    effects = Effect.READ
    for subgraph in subgraphs:
        effects |= subgraph.effects
    return effects


def truth(predicate: Any) -> Any:
    """The one element of an eager predicate or index."""
    array = np.asarray(predicate)
    if array.size != 1:
        raise errors.invalid(
            f"A condition must have one element, but has the shape {shapes.show(array.shape)}"
        )
    return array.item()


def _chosen(selector: Any, branches: Sequence[Subgraph]) -> Subgraph:
    index = int(truth(selector))
    return branches[index if 0 <= index < len(branches) else -1]


def _run_case(selector: Array, *arrays: Array, branches: Sequence[Subgraph], Tout: Any) -> Any:
    return _chosen(selector, branches).program.call_on_any_handles(arrays)


def _case_shapes(*operands: Operand, branches: Sequence[Subgraph], Tout: Any) -> list[Shape]:
    columns = zip(*[branch.graph.outputs for branch in branches], strict=True)
    return [
        functools.reduce(shapes.generalize, [value.shape for value in column]) for column in columns
    ]


def _stage(
    op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any], subgraphs: Sequence[Subgraph]
) -> Sequence[Tensor]:
    """The graph also asks for the devices that the subgraphs do, or its call would not use them."""
    context: Any = local.state.context
    requests = dict.fromkeys(spec for each in subgraphs for spec in each.graph.devices.values())
    for spec in requests:
        with device_scope(spec):
            checks.NoOp()
    outputs: Sequence[Tensor] = context.execute(op, inputs, attrs)
    if requests and isinstance(context, Tracer):
        context.graph.devices.setdefault(context.graph.nodes[-1], ANYWHERE)
    return outputs


def _expand_case(op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> Sequence[Tensor]:
    context = local.state.context
    if context is None:
        return _chosen(inputs[0], attrs["branches"]).replay(inputs[1:])
    if not _tracked(inputs):
        return _stage(op, inputs, attrs, attrs["branches"])
    from keenflow.function.control.gradients import TapedCase  # It builds these ops.

    return TapedCase(attrs["branches"], _tracked(inputs[1:])).run(inputs)


def _run_while(*arrays: Array, cond: Subgraph, body: Subgraph, Tout: Any) -> Sequence[Array]:
    carried: Sequence[Array] = arrays[: len(Tout)]
    fixed = arrays[len(Tout) :]
    cancellation = running().cancellation
    # After one turn that has looked at the variables, the short way in is safe.
    test, step = cond.program.call_on_any_handles, body.program.call_on_any_handles
    while truth(test([*carried, *fixed])[0]):
        if cancellation is not None:
            cancellation.check()
        carried = step([*carried, *fixed])
        test, step = cond.program, body.program
    return carried


def _expand_while(op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> Sequence[Tensor]:
    context, cond, body = local.state.context, attrs["cond"], attrs["body"]
    if context is None:
        carried, fixed = inputs[: len(attrs["Tout"])], inputs[len(attrs["Tout"]) :]
        while truth(cond.replay([*carried, *fixed])[0]):
            carried = body.replay([*carried, *fixed])
        return carried
    if not _tracked(inputs):
        return _stage(op, inputs, attrs, [cond, body])
    from keenflow.function.control.gradients import TapedWhile

    return TapedWhile(cond, body, _tracked(inputs)).run(inputs)


def _tracked(inputs: Sequence[Tensor]) -> list[int]:
    watcher: Any = local.state.watcher
    return [place for place, x in enumerate(inputs) if watcher is not None and watcher.tracks(x)]


@functools.cache
def _case_op(effects: Effect) -> Op:
    return Op(
        "Case",
        "branch_index: Tindex, input: Tin*Tin?",
        "output: Tout*Tout",
        types={"Tindex": dtypes.INDICES | {dtypes.bool}, "Tin": dtypes.ANY, "Tout": dtypes.ANY},
        attrs={"branches": REQUIRED, "Tout": REQUIRED},
        effects=effects,
        kernel=_run_case,
        shape=_case_shapes,
        lower=lowering.lower_case,
        expand=_expand_case,
        listed=False,
    )


@functools.cache
def _while_op(effects: Effect) -> Op:
    return Op(
        "While",
        "input: T*T?",
        "output: Tout*Tout",
        types={"T": dtypes.ANY, "Tout": dtypes.ANY},
        attrs={"cond": REQUIRED, "body": REQUIRED, "Tout": REQUIRED},
        effects=effects,
        kernel=_run_while,
        shape=lambda *operands, cond, body, Tout: [x.shape for x in body.parameters[: len(Tout)]],
        lower=lowering.lower_while,
        expand=_expand_while,
        listed=False,
    )
