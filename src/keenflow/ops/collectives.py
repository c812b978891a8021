"""Ops that a group of devices runs together. A gradient is that of the sum of all their losses."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from keenflow.core import dtypes, errors, shapes
from keenflow.core.attributes import REQUIRED, Attr
from keenflow.core.contexts import running
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.kernels import ArrayOperand
from keenflow.core.op import Effect, Forward, Op, Operand, Ran, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import cast, indices, movement, reduce
from keenflow.ops.collective_meetings import (
    MERGES,
    Elsewhere,
    Rendezvous,
    Ticket,
    rendezvous_of,
    timeout_of,
)

_KEYS = ("group_size", "group_key", "instance_key")
_NUMBERS = dtypes.FLOATS | dtypes.INDICES
_KEY_INPUTS = ", ".join(f"{key}: int32" for key in _KEYS)
_WITH_TOKENS = f"input: T, {_KEY_INPUTS}, ordering_token: Nordering_token*resource?"
# These say how the data should travel, which cannot change a result.
_COMMON = {"communication_hint": "auto", "timeout_seconds": 0.0}
_KEY_ATTRS = {**dict.fromkeys(_KEYS, Attr("int")), **_COMMON}
_MERGE_ATTRS = {"merge_op": Attr("string"), "final_op": Attr("string")}
_V2 = {**_COMMON, "is_stateless": False}
_V2_MERGE = {**_MERGE_ATTRS, **_V2, "max_subdivs_per_device": -1}


class _Progress(threading.local):
    """How many collectives the thread has begun, and whether the last one ended well."""

    begun = 0
    is_through = True


_progress = _Progress()


class Collective(Op):
    """A collective in either form: its keys are attributes, or the inputs after its value."""

    def __init__(
        self,
        name: str,
        kind: str,
        inputs: str,
        attrs: Mapping[str, Any],
        gradient: "Callable[[_Group, Forward, Tensor], Tensor] | None",
    ) -> None:
        self._kind = kind
        self.sends = inputs.startswith("input")
        self._rule = gradient
        types = {"T": _NUMBERS | {dtypes.bool} if kind == "broadcast" else _NUMBERS}
        super().__init__(
            name,
            inputs,
            "data: T",
            types=types | ({"Tshape": dtypes.INDICES} if "Tshape" in inputs else {}),
            attrs=attrs if self.sends else {**attrs, "T": REQUIRED},
            effects=Effect.IO | Effect.LOCAL | Effect.WAIT,
            kernel=self._run,
            shape=self._shape,
            saves=" ".join([*_KEYS, "input" if "merge_op" in attrs else ""]),
            gradient=self._gradient if gradient else not_differentiable,
        )

    def _keys(self, operands: Sequence[Any], attrs: Mapping[str, Any]) -> list[Any]:
        if "group_key" in attrs:
            return [attrs[key] for key in _KEYS]
        return list(map(indices.single, operands[self.sends :], _KEYS))

    def _given_shape(self, operands: Sequence[Operand], attrs: Mapping[str, Any]) -> Shape:
        if self.sends:
            return operands[0].shape
        shape: Shape = attrs["shape"] if "shape" in attrs else _vector(operands[-1])
        return shape

    def _shape(self, *operands: Operand, **attrs: Any) -> Shape:
        size = self._keys(operands, attrs)[0]
        shape = self._given_shape(operands, attrs)
        if size is not None and size < 1:
            raise invalid(f"group_size must be positive, but is {size}")
        if attrs.get("merge_op", "Add") not in MERGES:
            raise invalid(f"merge_op must be one of {sorted(MERGES)}, not {attrs['merge_op']!r}")
        if attrs.get("final_op", "Id") not in ("Id", "Div"):
            raise invalid(f"final_op must be 'Id' or 'Div', not {attrs['final_op']!r}")
        if self._kind in ("reduce", "broadcast") or shape is None:
            return shape
        if not shape:
            raise invalid(f"A {self._kind} needs an input of rank 1 or more, not a scalar")
        rows = shape[0]
        if rows is None or size is None:
            return (rows if self._kind == "all-to-all" else None, *shape[1:])
        if self._kind == "gather":
            return (rows * size, *shape[1:])
        if rows % size:
            raise invalid(f"The first size of {shapes.show(shape)} must be a multiple of {size}")
        return shape if self._kind == "all-to-all" else (rows // size, *shape[1:])

    def _ticket(self, operands: Sequence[Operand], attrs: Mapping[str, Any]) -> Ticket | None:
        size, group, instance = self._keys(operands, attrs)
        if None in (size, group, instance) or size < 1:
            return None
        timeout = timeout_of(attrs["timeout_seconds"])
        return Ticket(int(group), int(instance), int(size), timeout, running().device.spec)

    def _run(self, *arrays: Array, **attrs: Any) -> Array:
        context, _, cancellation = running()
        operands = [ArrayOperand(x, dtypes.as_dtype(x.dtype)) for x in arrays[:4]]
        ticket = self._ticket(operands, attrs)
        _progress.begun += 1
        _progress.is_through = False
        try:
            self._shape(*operands, **attrs)
            shape = self._given_shape(operands, attrs)
            if not shapes.is_known(shape):
                raise invalid(f"A receiver must know its shape, not just {shapes.show(shape)}")
        except errors.OpError as error:
            if ticket is not None and cancellation is None:
                rendezvous_of(context).excuse(ticket, error)
            raise
        assert ticket is not None
        ticket = ticket._replace(
            kind=self._kind,
            merge=attrs.get("merge_op", ""),
            final=attrs.get("final_op", ""),
            dtype=operands[0].dtype if self.sends else attrs["T"],
            shape=shape,
        )
        rendezvous, value = rendezvous_of(context), arrays[0] if self.sends else None
        # Only members in this process can combine their values where those are.
        if isinstance(value, Elsewhere) and type(rendezvous) is not Rendezvous:
            value = value.to_host()
        result = rendezvous.meet(ticket, value, cancellation)
        _progress.is_through = True
        return result

    def _gradient(self, forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> list[Any]:
        attrs = forward.attrs
        size, key, instance = (
            [attrs[k] for k in _KEYS] if "group_key" in attrs else forward.inputs[1:4]
        )
        # Every member derives the same key, and no forward op is likely to be waiting under it.
        group = _Group(size, key, -1 - instance, attrs["timeout_seconds"])
        assert self._rule is not None
        return [self._rule(group, forward, upstream), *[None] * (len(needs) - 1)]


def _vector(shape: Operand) -> Shape:
    return indices.as_shape(indices.vector(shape, "shape"))


@contextmanager
def excusing(nodes: Sequence[Any]) -> Iterator[None]:
    """Around a function with these nodes: if it fails, its next collective does not wait for it.

    Under a cancellation manager, whoever runs the members together frees them instead.
    """
    before, _progress.is_through = _progress.begun, True
    try:
        yield
    except BaseException as failure:
        context, _, cancellation = running()
        ahead = [node for node in nodes if isinstance(node.op, Collective)][
            _progress.begun - before :
        ]
        if ahead and _progress.is_through and cancellation is None:
            ticket = ahead[0].op._ticket(ahead[0].inputs, ahead[0].attrs)
            if ticket is not None:
                rendezvous_of(context).excuse(ticket, failure)
        raise


# Gradients


class _Group(NamedTuple):
    size: Any
    key: Any
    instance: Any
    timeout: float

    def run(self, op: Op, x: Tensor, **attrs: Any) -> Tensor:
        result: Tensor = op(
            x, self.size, self.key, self.instance, timeout_seconds=self.timeout, **attrs
        )
        return result

    def scatter_sum(self, x: Tensor, final_op: str = "Id") -> Tensor:
        return self.run(CollectiveReduceScatterV2, x, merge_op="Add", final_op=final_op)


def _through_merge(group: _Group, forward: Forward, upstream: Tensor, final_op: str) -> Tensor:
    """For Mul, Min and Max: each member differentiates the whole merge, and the rows go home."""
    op = {"Mul": reduce.Prod, "Min": reduce.Min, "Max": reduce.Max}[forward.attrs["merge_op"]]
    stacked = group.run(CollectiveGatherV2, movement.expand_dims(forward.inputs[0], 0))
    axes = to_tensor([0])
    merged = Ran((stacked, axes), op.attrs, op(stacked, axes))
    assert op.gradient is not None
    rows: Any = op.gradient(merged, upstream, (True, False))[0]
    return movement.squeeze(group.scatter_sum(rows, final_op), [0])


def _undivided(group: _Group, forward: Forward, upstream: Tensor) -> Tensor:
    if forward.attrs["final_op"] == "Id":
        return upstream
    return upstream / cast.cast(to_tensor(group.size), upstream._dtype)


def _reduce_gradient(group: _Group, forward: Forward, upstream: Tensor) -> Tensor:
    if forward.attrs["merge_op"] == "Add":
        final_op = forward.attrs["final_op"]
        return group.run(CollectiveReduceV2, upstream, merge_op="Add", final_op=final_op)
    return _through_merge(group, forward, _undivided(group, forward, upstream), "Id")


def _reduce_scatter_gradient(group: _Group, forward: Forward, upstream: Tensor) -> Tensor:
    whole = group.run(CollectiveGatherV2, _undivided(group, forward, upstream))
    is_sum = forward.attrs["merge_op"] == "Add"
    return whole if is_sum else _through_merge(group, forward, whole, "Div")


def _gather_gradient(group: _Group, forward: Forward, upstream: Tensor) -> Tensor:
    return group.scatter_sum(upstream)


def _all_to_all_gradient(group: _Group, forward: Forward, upstream: Tensor) -> Tensor:
    return group.run(CollectiveAllToAllV2, upstream)


def _send_gradient(group: _Group, forward: Forward, upstream: Tensor) -> Tensor:
    """A receiver has no input for a tape to follow, so only the sender's own output counts."""
    return upstream


_SHAPED = {**_KEY_ATTRS, "shape": Attr("shape")}
_ROUTES = {"subdiv_offsets": Attr("list(int)"), "wait_for": ()}

CollectiveReduce = Collective(
    "CollectiveReduce", "reduce", "input: T", _KEY_ATTRS | _MERGE_ATTRS | _ROUTES, _reduce_gradient
)
CollectiveGather = Collective("CollectiveGather", "gather", "input: T", _SHAPED, _gather_gradient)
CollectiveBcastSend = Collective(
    "CollectiveBcastSend", "broadcast", "input: T", _SHAPED, _send_gradient
)
CollectiveBcastRecv = Collective("CollectiveBcastRecv", "broadcast", "", _SHAPED, None)
CollectiveReduceV2 = Collective(
    "CollectiveReduceV2", "reduce", _WITH_TOKENS, _V2_MERGE, _reduce_gradient
)
CollectiveReduceScatterV2 = Collective(
    "CollectiveReduceScatterV2", "reduce-scatter", _WITH_TOKENS, _V2_MERGE, _reduce_scatter_gradient
)
CollectiveGatherV2 = Collective("CollectiveGatherV2", "gather", _WITH_TOKENS, _V2, _gather_gradient)
CollectiveAllToAllV2 = Collective(
    "CollectiveAllToAllV2", "all-to-all", _WITH_TOKENS, _V2, _all_to_all_gradient
)
CollectiveBcastSendV2 = Collective(
    "CollectiveBcastSendV2", "broadcast", f"input: T, {_KEY_INPUTS}", _COMMON, _send_gradient
)
CollectiveBcastRecvV2 = Collective(
    "CollectiveBcastRecvV2", "broadcast", f"{_KEY_INPUTS}, shape: Tshape", _COMMON, None
)
