"""What tapes remember of the ops that they see.

A tensor points to its node, and a node to the nodes of its inputs. A tape holds nodes weakly, so
the record of an op is freed with the last use of its outputs. Tapes that see the same op share
its node.
"""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import ref

from keenflow.autodiff.registry import gradient_of
from keenflow.core.dtypes import DIFFERENTIABLE
from keenflow.core.locks import new_lock
from keenflow.core.op import Gradient, Op, not_differentiable
from keenflow.core.shapes import is_known
from keenflow.core.tensor import EagerTensor, Tensor

# Threads may watch one tensor at once. Reentrant, since collecting garbage can release a tape.
_membership = new_lock()
_FIRST_SWEEP = 4096
_SCALAR_INPUT = ((),)


class Node:
    """A tensor's place on the tapes in `tapes`, and the `Forward` of the op that made it.

    A node that only marks a watched tensor has no other field set. An op with several outputs
    has a node of its own, and one for each output, which `ports` holds weakly. `tangents` is unset
    until a forward accumulator gives the tensor one.
    """

    __slots__ = (
        "__weakref__",
        "attrs",
        "inputs",
        "op",
        "parents",
        "ports",
        "result",
        "tangents",
        "tapes",
    )

    tapes: tuple["Recording", ...]
    op: Op
    attrs: Mapping[str, Any]
    parents: Sequence["Node | None"]
    inputs: Sequence[Any]
    result: Any
    ports: list["ref[Node]"] | None
    tangents: Any

    @property
    def output(self) -> Any:
        # Saved outputs are kept apart from their nodes, since the two would form a cycle.
        if self.ports is None:
            return self.result._alias(self)
        return [saved._alias(self.port(index)) for index, saved in enumerate(self.result)]

    def port(self, index: int) -> "Node":
        """The node of one output, made anew if nothing has kept it."""
        assert self.ports is not None
        port = self.ports[index]()
        if port is None:
            port = Node()
            port.parents = (self,)
            port.tapes = self.tapes
            self.ports[index] = ref(port)
            if self.result is not None and self.result[index]._node is not None:
                port.tangents = self.result[index]._node.tangents
            for tape in self.tapes:
                tape.marks.append(self.ports[index])
        return port


def node_for(tensor: Tensor) -> Node:
    """The tensor's node, which is made if it has none."""
    with _membership:
        node: Node | None = tensor._node
        if node is None:
            node = tensor._node = Node()
            node.tapes = ()
        return node


class Recording:
    """One tape's records: the ops that it saw, in order, and the other nodes that it tracks."""

    __slots__ = ("marks", "records", "sweep_at", "variables", "watches_variables")

    # Whether it has gradients of its own, and so must see every op singly, with all its tensors.
    has_rules = False

    def __init__(self, watches_variables: bool) -> None:
        self.watches_variables = watches_variables
        self.records: list[ref[Node]] = []
        self.marks: list[ref[Node]] = []
        self.variables: dict[int, Any] = {}
        self.sweep_at = _FIRST_SWEEP

    def watch(self, tensor: Tensor) -> None:
        with _membership:
            node = tensor._node or node_for(tensor)
            if self not in node.tapes:
                node.tapes += (self,)
                self.marks.append(ref(node))

    def watch_variable(self, variable: Any) -> None:
        if id(variable) not in self.variables:
            self.variables[id(variable)] = variable
            self.watch(variable._identity())

    def node_of(self, tensor: Tensor) -> Node | None:
        node: Node | None = tensor._node
        return node if node is not None and self in node.tapes else None

    def rule_for(self, op: Op) -> Gradient:
        return gradient_of(op)

    def sweep(self) -> None:
        """Forgets the ops whose outputs were dropped, so that they cost no memory at all."""
        self.records = [record for record in self.records if record() is not None]
        self.marks = [mark for mark in self.marks if mark() is not None]
        self.sweep_at = max(_FIRST_SWEEP, 2 * len(self.records))

    def release(self) -> None:
        """Stops tracking, and frees what only this tape needed."""
        with _membership:
            references = self.records + self.marks
            self.records, self.marks = [], []
            alone = (self,)
            # Oldest first: each node is then freed by its consumer, never in one deep chain.
            for reference in references:
                node = reference()
                if node is None:
                    continue
                if node.tapes == alone:
                    node.tapes = node.parents = node.inputs = ()
                    node.result = node.op = None  # type: ignore[assignment]
                else:
                    node.tapes = tuple([tape for tape in node.tapes if tape is not self])


class Tapes:
    """The `Watcher` for the tapes that record on a thread, outermost first."""

    __slots__ = ("sole", "tapes")

    accumulators: tuple[Any, ...] = ()

    def __init__(self, tapes: tuple[Recording, ...]) -> None:
        self.tapes = tapes
        self.sole = tapes[0] if len(tapes) == 1 and type(tapes[0]) is Recording else None

    def with_tapes(self, tapes: tuple[Recording, ...]) -> "Tapes | None":
        """The watcher for other tapes, and the same accumulators."""
        return Tapes(tapes) if tapes else None

    def tracks(self, tensor: Tensor) -> bool:
        node = tensor._node
        if node is not None and tensor._dtype in DIFFERENTIABLE:
            for tape in self.tapes:
                if tape in node.tapes:
                    return True
        return False

    def variable_read(self, variable: Any) -> None:
        for tape in self.tapes:
            if tape.watches_variables and variable._trainable:
                tape.watch_variable(variable)

    def record_read(self, op: Op, variable: Any, attrs: Mapping[str, Any], output: Tensor) -> None:
        """The short path for one tape and a trainable variable."""
        tape, handle = self.sole, variable._handle
        if tape is None or not (tape.watches_variables and variable._trainable):
            if variable._trainable:
                self.variable_read(variable)
            return self.record_one(op, (handle,), attrs, output)
        if id(variable) not in tape.variables:
            tape.variables[id(variable)] = variable
            tape.watch(handle)
        if output._dtype in DIFFERENTIABLE:
            node = output._node = Node()
            node.op = op
            node.attrs = attrs
            node.tapes = self.tapes
            node.parents = (handle._node,)
            node.inputs = _SCALAR_INPUT
            node.ports = node.result = None
            tape.records.append(ref(node))
            if len(tape.records) > tape.sweep_at:
                tape.sweep()
        return None

    def record_one(
        self, op: Op, inputs: Sequence[Any], attrs: Mapping[str, Any], output: Tensor
    ) -> None:
        """The short path: one tape, and an eager op with one or two inputs."""
        tape = self.sole
        if tape is None or len(inputs) > 2:
            return self.record(op, inputs, attrs, (output,))
        if output._dtype not in DIFFERENTIABLE or op.gradient is not_differentiable:
            return None
        node = Node()
        x = inputs[0]
        first = x._node
        if first is not None and tape not in first.tapes:
            first = None
        if len(inputs) == 1:
            if first is None:
                return None
            (keep_x,), keep_output = op.saved((True,))
            node.parents = (first,)
            node.inputs = inputs if keep_x else (x._value.shape,)
        else:
            y = inputs[1]
            second = y._node
            if second is not None and tape not in second.tapes:
                second = None
            if first is None and second is None:
                return None
            (keep_x, keep_y), keep_output = op.saved((first is not None, second is not None))
            node.parents = (first, second)
            node.inputs = (x if keep_x else x._value.shape, y if keep_y else y._value.shape)
        node.op = op
        node.attrs = attrs
        node.tapes = self.tapes
        node.ports = None
        node.result = output._alias(None) if keep_output else None
        output._node = node
        records = tape.records
        records.append(ref(node))
        if len(records) > tape.sweep_at:
            tape.sweep()
        return None

    def record(
        self, op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any], outputs: Sequence[Tensor]
    ) -> None:
        watching = self.tapes
        if op.gradient is not_differentiable:
            watching = tuple([tape for tape in watching if tape.has_rules])
        if not watching or not any(output._dtype in DIFFERENTIABLE for output in outputs):
            return
        parents: list[Node | None] = [None] * len(inputs)
        tapes = []
        # A gradient that is found by name does not say what it reads.
        keep_all = op.gradient is None
        for tape in watching:
            involved = False
            for position, tensor in enumerate(inputs):
                parent = tensor._node
                if parent is not None and tape in parent.tapes:
                    parents[position] = parent
                    involved = True
            if involved:
                tapes.append(tape)
                keep_all = keep_all or tape.has_rules
        if not tapes:
            return
        keep_inputs, keep_output = op.saved(tuple([parent is not None for parent in parents]))
        if keep_all:
            keep_inputs, keep_output = (True,) * len(inputs), True
        node = Node()
        node.op = op
        node.attrs = attrs
        node.tapes = tuple(tapes)
        node.parents = parents
        node.inputs = [
            tensor if keep else _outline(tensor)
            for tensor, keep in zip(inputs, keep_inputs, strict=True)
        ]
        if op.single_output:
            node.ports = None
            node.result = outputs[0]._alias(None) if keep_output else None
            outputs[0]._node = node
        else:
            # A reference that is dead from the start: `port` fills each place when asked.
            node.ports = [ref(Node())] * len(outputs)
            node.result = [output._alias(None) for output in outputs] if keep_output else None
            for index, output in enumerate(outputs):
                if output._dtype in DIFFERENTIABLE:
                    output._node = node.port(index)
        for tape in tapes:
            tape.records.append(ref(node))
            if len(tape.records) > tape.sweep_at:
                tape.sweep()


def with_tape(watcher: Any, tape: Recording) -> Tapes:
    """The thread's watcher, which may be None, with one more tape."""
    joined: Tapes = watcher.with_tapes((*watcher.tapes, tape)) if watcher else Tapes((tape,))
    return joined


def without_tape(watcher: Any, tape: Recording | None) -> Tapes | None:
    if watcher is None:
        return None
    left: Tapes | None = watcher.with_tapes(tuple([x for x in watcher.tapes if x is not tape]))
    return left


def _outline(tensor: Tensor) -> Any:
    """What a gradient needs to learn the shape of an input that it does not read."""
    shape = tensor._shape
    return shape if type(tensor) is EagerTensor or is_known(shape) else tensor
