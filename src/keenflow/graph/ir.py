"""A traced function: a list of nodes in program order, which is also the order of its effects."""

from collections.abc import Mapping, Sequence
from typing import Any

from keenflow.core import shapes
from keenflow.core.device_spec import DeviceSpec
from keenflow.core.dtypes import DType
from keenflow.core.op import Op
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array


class Value:
    """An input of a graph, a constant, or an output of a node. It is an `Operand`."""

    __slots__ = ("dtype", "held", "shape", "value")

    def __init__(
        self, dtype: DType, shape: Shape, value: Array | None = None, held: Shape = None
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.value = value
        self.held = held

    def __repr__(self) -> str:
        return f"{self.dtype.name}{shapes.show(self.shape)}"


class Node:
    """One use of an op. `inputs` is flat, and `attrs` is complete."""

    __slots__ = ("attrs", "inputs", "op", "outputs")

    def __init__(
        self, op: Op, inputs: Sequence[Value], attrs: Mapping[str, Any], outputs: Sequence[Value]
    ) -> None:
        self.op = op
        self.inputs = tuple(inputs)
        self.attrs = attrs
        self.outputs = tuple(outputs)


class Graph:
    """Every value is one of `inputs`, a key of `constants`, or an output of an earlier node.

    What a function captures, a variable's handle included, is an input after its parameters.
    `devices` has the nodes that ask for a device. Passes drop it: their graphs run on one device.
    `overrides` has the custom gradients, each under the last node that it covers. Only `replay`
    reads it.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self.inputs: list[Value] = []
        self.constants: dict[Value, Array] = {}
        self.nodes: list[Node] = []
        self.outputs: list[Value] = []
        self.devices: dict[Node, DeviceSpec] = {}
        self.overrides: dict[Node, Any] = {}

    def slots(self) -> dict[Value, int]:
        """Numbers the values: the inputs, the constants, then the outputs of the nodes."""
        values = [*self.inputs, *self.constants, *(v for node in self.nodes for v in node.outputs)]
        return {value: slot for slot, value in enumerate(values)}
