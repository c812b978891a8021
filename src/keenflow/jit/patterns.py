"""What one compilation covers: which sizes and constants are fixed, and which may vary.

A signature lists the sizes of a call's arrays and the elements of its graph's small constants.
Constants are in it because a trace for another batch size has that size in its constants, as the
divisor of a mean or in the shape of a reshape.
"""

import itertools
import operator
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.op import Effect
from keenflow.core.resources import Storage
from keenflow.core.shapes import Size, is_index_list
from keenflow.core.tensor import Array
from keenflow.graph.ir import Graph, Node, Value
from keenflow.jit.extents import SMALLEST, Scope, objects
from keenflow.ops import random_counters

Signature = tuple[int | bytes, ...]

_MOST_CONSTANT_ELEMENTS = 64
# In place of a constant's bytes: the code reads it at run time.
_PASSED = b""
_LARGEST_SYMBOL = 2**31 - 1


class Source(NamedTuple):
    """What the compiler may assume of an input or a constant; for a handle, of its variable."""

    dtype: DType
    shape: tuple[Size, ...]
    elements: Array | None = None


class Sizes(Value):
    """An input whose elements are sizes. They are in the signature, as a constant's would be."""

    __slots__ = ()


class Varying(Value):
    """An input whose unknown sizes are expected to differ from call to call."""

    __slots__ = ()


def lists_sizes(value: Value, array: Array) -> bool:
    return type(value) is Sizes and is_index_list(array)


def unshare_constants(graph: Graph) -> Graph:
    """The graph with a constant of its own for each use of a small one, in the order of use.

    Two constants may be equal by chance in one trace, as a rate of 0.1 and the mean's factor are
    for a batch of ten. That must not give the trace a structure of its own.
    """
    result = Graph(graph.name)

    def own(value: Value) -> Value:
        array = graph.constants.get(value)
        if array is not None:
            if array.size <= _MOST_CONSTANT_ELEMENTS:
                value = Value(value.dtype, value.shape, value.value)
            result.constants[value] = array
        return value

    result.inputs = graph.inputs
    result.nodes = [Node(n.op, [*map(own, n.inputs)], n.attrs, n.outputs) for n in graph.nodes]
    result.outputs = list(map(own, graph.outputs))
    return result


def structure_of(graph: Graph) -> Hashable:
    """Equal for graphs that differ only in sizes, constants' elements and random ops' seeds."""
    slots = graph.slots()
    constants = tuple(
        (value.dtype, array.shape if is_index_list(array) else array.ndim)
        for value, array in graph.constants.items()
    )
    nodes = tuple(
        (
            node.op,
            tuple(slots[value] for value in node.inputs),
            tuple(value.dtype for value in node.outputs),
            _attrs_key(node),
        )
        for node in graph.nodes
    )
    inputs = tuple((value.dtype, type(value) is Sizes) for value in graph.inputs)
    return inputs, constants, nodes, tuple(slots[value] for value in graph.outputs)


def _attrs_key(node: Node) -> Hashable:
    attrs = node.attrs
    if Effect.RANDOM in node.op.effects:
        if node.op.lower is None:
            return None
        attrs = random_counters.without_seeds(attrs)
    # repr tells -0.0 from 0.0.
    return tuple((name, attr, repr(attr)) for name, attr in sorted(attrs.items()))


def contents(graph: Graph, arrays: Sequence[Array]) -> list[Array]:
    """The arrays of a call, with each variable's array in place of its handle.

    The handle stays if there is no such array. Ops on it are then left to their kernels.
    """
    return [
        _held_array(array) if value.dtype is dtypes.resource else array
        for value, array in zip(graph.inputs, arrays, strict=True)
    ]


def _held_array(handle: Array) -> Array:
    resource = handle.item()
    value = resource.peek() if isinstance(resource, Storage) else None
    return handle if value is None else value


def signature_of(graph: Graph, arrays: Sequence[Array]) -> Signature:
    """`arrays` are a call's `contents`."""
    entries: list[int | bytes] = [size for array in arrays for size in array.shape]
    entries += _listed_sizes(graph, arrays)
    for array in graph.constants.values():
        if is_index_list(array):
            entries += array.ravel().tolist()
        else:
            small = array.size <= _MOST_CONSTANT_ELEMENTS and array.dtype != object
            entries += (*array.shape, array.tobytes() if small else _PASSED)
    return tuple(entries)


def _listed_sizes(graph: Graph, arrays: Sequence[Array]) -> list[int]:
    pairs = zip(graph.inputs, arrays, strict=True)
    return [size for pair in pairs if lists_sizes(*pair) for size in pair[1].ravel().tolist()]


def foreseen(graph: Graph, arrays: Sequence[Array], signature: Signature) -> Signature:
    """A signature like this call's, but for the sizes that are expected to vary."""
    varies: list[bool] = []
    for value, array in zip(graph.inputs, arrays, strict=True):
        if type(value) is not Varying:
            varies += [False] * array.ndim
        elif value.shape is not None and len(value.shape) == array.ndim:
            varies += [size is None for size in value.shape]
        else:
            # The last axis of a matrix or an image is most often that of its features.
            varies += [axis < max(array.ndim - 1, 1) for axis in range(array.ndim)]
    sizes: Any = signature
    loose = set(itertools.compress(sizes, varies))
    varies += [size in loose for size in _listed_sizes(graph, arrays)]
    return (*map(operator.add, sizes, varies), *signature[len(varies) :])


class Pattern:
    """The last of `history`, made general wherever the signatures before it differ from it.

    Integers that have always been equal to each other share a symbol. Any other constant that has
    varied is passed at run time.
    """

    def __init__(self, history: Sequence[Signature]) -> None:
        self.scope = Scope()
        self._fixed: list[tuple[int, int | bytes]] = []
        # For each symbol, the sign of the entries that it stands for, and their places.
        self._places: list[tuple[int, list[int]]] = []
        self._entries: list[Any] = []
        symbols: dict[Hashable, tuple[Any, list[int]]] = {}
        for place, past in enumerate(zip(*history, strict=True)):
            entry: Any = past[-1]
            varies = len(set(past)) > 1
            if varies and isinstance(entry, bytes):
                entry = _PASSED
            elif varies and SMALLEST <= abs(entry) <= _LARGEST_SYMBOL:
                if past not in symbols:
                    sign = 1 if entry > 0 else -1
                    symbols[past] = sign * self.scope.symbol(abs(entry)), []
                    self._places.append((sign, symbols[past][1]))
                entry, places = symbols[past]
                places.append(place)
            else:
                self._fixed.append((place, entry))
            self._entries.append(entry)

    def match(self, signature: Signature) -> list[int] | None:
        """The values of the symbols, if the pattern covers this signature."""
        if any(signature[place] != entry for place, entry in self._fixed):
            return None
        values = []
        for sign, places in self._places:
            entry: Any = signature[places[0]]
            if abs(entry) > _LARGEST_SYMBOL or any(signature[place] != entry for place in places):
                return None
            values.append(sign * entry)
        return values if self.scope.admits(values) else None

    def sources(self, graph: Graph, arrays: Sequence[Array]) -> list[Source]:
        """What the compiler may assume. The arguments are those of the last signature."""
        entries = iter(self._entries)
        sources = [Source(dtypes.as_dtype(a.dtype), _take(entries, a.ndim)) for a in arrays]
        for place, (value, array) in enumerate(zip(graph.inputs, arrays, strict=True)):
            if lists_sizes(value, array):
                sources[place] = Source(value.dtype, array.shape, _take_elements(entries, array))
        shape: Sequence[Size]
        elements: Array | None
        for value, array in graph.constants.items():
            if is_index_list(array):
                shape, elements = array.shape, _take_elements(entries, array)
            else:
                *shape, content = _take(entries, array.ndim + 1)
                fixed = content != _PASSED and all(isinstance(size, int) for size in shape)
                elements = array if fixed else None
            sources.append(Source(value.dtype, tuple(shape), elements))
        return sources


def _take_elements(entries: Iterator[Any], array: Array) -> Array:
    taken = _take(entries, array.size)
    return array if all(isinstance(x, int) for x in taken) else objects(taken, array.shape)


def _take(entries: Iterator[Any], count: int) -> tuple[Any, ...]:
    return tuple(next(entries) for _ in range(count))
