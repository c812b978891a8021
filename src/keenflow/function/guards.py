"""The short path of an eager call: generated Python that checks the arguments and runs a trace.

For `f(x, 2)` the source is like this:

    def guard(args, kwargs):
        if kwargs or len(args) != k0: return MISS
        v0, v1, = args
        if type(v0) is not EagerTensor or v0._dtype is not k1: return MISS
        v2 = v0._value
        if v2.shape != k2: return MISS
        if type(v1) is not k3 or v1 != k4: return MISS
        results = runner.run(v2)
        ...

Every value reaches it through its globals, so no text of the user's is ever compiled.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from types import CodeType
from typing import Any, NamedTuple

import numpy as np

from keenflow.core import dtypes, nest, shapes
from keenflow.core.shapes import Shape
from keenflow.core.tensor import EagerTensor
from keenflow.function.calls import GraphFunction
from keenflow.function.layout import Container, Layout, Literal, Referent, TensorSlot, VariableSlot
from keenflow.function.results import CompositeResult
from keenflow.function.signature import OMITTED, CallType, Signature

MISS: Any = object()
Guard = Callable[[tuple[Any, ...], dict[str, Any]], Any]


class UnusualCallError(Exception):
    """The call needs a conversion that only the general path does."""


class _Given(NamedTuple):
    """An argument, and the name that it has in the guard."""

    name: str
    value: Any


def make_guard(
    signature: Signature,
    args: tuple[Any, ...],
    kwargs: Mapping[str, Any],
    call_type: CallType,
    function: GraphFunction,
    results: Any,
    taken: Collection[tuple[Shape, ...]] = (),
    writer: "GuardWriter | None" = None,
) -> Guard | None:
    """A guard for calls like this one, which has matched `call_type`.

    `results` is the returned structure, with the place of an output or None at each leaf.
    `taken` has the shapes that belong to other traces.
    """
    writer = writer or GuardWriter(call_type.shapes)
    arguments = signature.bind(*writer.unpack_call(args, kwargs), omit=True)
    try:
        for layout, given in zip(call_type.layout.children, arguments.values, strict=True):
            if isinstance(given, _Given):
                writer.check(layout, *given)
            elif given is not OMITTED and not isinstance(layout, Literal):
                writer.check(layout, writer.constant(given), given)
    except UnusualCallError:
        return None
    if taken:
        writer.miss_if(f"({_commas(writer.leaf_shapes)}) in {writer.constant(taken)}")
    writer.run(function, results)
    return writer.finish()


def _commas(items: Iterable[str]) -> str:
    return "".join(f"{item}, " for item in items)


@functools.lru_cache(maxsize=256)
def _compile(source: str) -> CodeType:
    return compile(source, "<tf.function call>", "exec")


class GuardWriter:
    def __init__(self, wanted: Sequence[Shape]) -> None:
        self.leaf_shapes: list[str] = []
        self._wanted = wanted
        self._lines: list[str] = []
        self._globals: dict[str, Any] = {"MISS": MISS, "EagerTensor": EagerTensor}
        self._locals = 0
        self._arrays: list[str] = []
        self._borrowed: list[str] = []
        self._storages: dict[int, str] = {}

    def constant(self, value: Any) -> str:
        name = f"k{len(self._globals)}"
        self._globals[name] = value
        return name

    def miss_if(self, *conditions: str) -> None:
        self._lines.append(f"if {' or '.join(conditions)}: return MISS")

    def unpack_call(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any]
    ) -> tuple[tuple[_Given, ...], dict[str, _Given]]:
        other_keywords = f"kwargs.keys() != {self.constant(set(kwargs))}" if kwargs else "kwargs"
        self.miss_if(other_keywords, f"len(args) != {len(args)}")
        positional = tuple(map(_Given, self._unpack("args", len(args)), args))
        return positional, {
            key: _Given(self._let(f"kwargs[{self.constant(key)}]"), value)
            for key, value in kwargs.items()
        }

    def check(self, layout: Layout, name: str, value: Any) -> None:
        if isinstance(layout, TensorSlot):
            return self._check_tensor(layout, name, value)
        if type(value) is not layout.kind:
            raise UnusualCallError
        self.miss_if(f"type({name}) is not {self.constant(layout.kind)}")
        if isinstance(layout, VariableSlot):
            self._check_variable(layout, name)
        elif isinstance(layout, Container):
            self._check_container(layout, name, value)
        elif isinstance(layout, Referent):
            referent = self._let(f"{self.constant(layout.reference)}()")
            self.miss_if(f"{name} is not {referent} and {name} != {referent}")
        elif layout.spelling:
            self.miss_if(f"repr({name}) != {self.constant(layout.spelling)}")
        else:
            literal = self.constant(layout.value)
            self.miss_if(f"{name} is not {literal} and {name} != {literal}")
        return None

    def _check_tensor(self, layout: TensorSlot, name: str, value: Any) -> None:
        dtype = layout.dtype
        if type(value) is EagerTensor and dtype is not dtypes.resource:
            wrong_dtype = f"{name}._dtype is not {self.constant(dtype)}"
            self.miss_if(f"type({name}) is not EagerTensor", wrong_dtype)
            array = self._let(f"{name}._value")
        elif dtype in dtypes.PLAIN - {dtypes.string} and _is_numpy(value, dtype._numpy):
            wrong_dtype = f"{name}.dtype != {self.constant(dtype._numpy)}"
            self.miss_if(f"type({name}) is not {self.constant(type(value))}", wrong_dtype)
            if type(value) is np.ndarray:
                array = self._let(name)
                self._borrowed.append(array)
            else:
                array = self._let(f"{self.constant(np.array)}({name})")
        else:
            raise UnusualCallError
        self._take_array(array)

    def _take_array(self, array: str) -> None:
        """Makes the array the next input, if it has that input's shape."""
        shape = self._wanted[len(self._arrays)]
        if shapes.is_known(shape):
            self.miss_if(f"{array}.shape != {self.constant(shape)}")
        elif shape is not None:
            sizes = self._let(f"{array}.shape")
            known = [(axis, size) for axis, size in enumerate(shape) if size is not None]
            wrong_sizes = [f"{sizes}[{axis}] != {self.constant(size)}" for axis, size in known]
            self.miss_if(f"len({sizes}) != {len(shape)}", *wrong_sizes)
        self._arrays.append(array)
        self.leaf_shapes.append(f"{array}.shape")

    def _check_variable(self, layout: VariableSlot, name: str) -> None:
        if layout.leaf in self._storages:
            self.miss_if(f"{name}._storage is not {self._storages[layout.leaf]}")
        else:
            storage = self._storages[layout.leaf] = self._let(f"{name}._storage")
            self.miss_if(f"{storage} is None")
            self._arrays.append(self._let(f"{name}._handle._value"))
            self.leaf_shapes.append(f"{name}._shape")
        self.miss_if(
            f"{name}._dtype is not {self.constant(layout.dtype)}",
            f"{name}._shape != {self.constant(layout.shape)}",
            f"{name}._trainable is not {layout.trainable}",
            f"{name}._constraint is not {self.constant(layout.constraint)}",
        )

    def _check_container(self, layout: Container, name: str, value: Any) -> None:
        count = len(layout.children)
        if isinstance(value, nest.Composite):
            self.miss_if(f"{name}._static() != {self.constant(layout.static)}")
            name, value = self._let(f"{name}._components()"), value._components()
        if layout.keys is None:
            self.miss_if(f"len({name}) != {count}")
            names, items = self._unpack(name, count), list(value)
        elif isinstance(value, Mapping):
            self.miss_if(f"{name}.keys() != {self.constant(set(layout.keys))}")
            names = [self._let(f"{name}[{self.constant(key)}]") for key in layout.keys]
            items = [value[key] for key in layout.keys]
        else:
            names = [self._let(f"getattr({name}, {self.constant(key)})") for key in layout.keys]
            items = [getattr(value, key) for key in layout.keys]
        for child in zip(layout.children, names, items, strict=True):
            self.check(*child)

    def run(self, function: GraphFunction, results: Any) -> None:
        program = function.program
        if self._storages:
            # Arguments that are one variable, or a captured one, need another graph.
            captured = {x.item() for x in program.captured if x.dtype == object and not x.ndim}
            given = self._let(f"{{{_commas(self._storages.values())}}}")
            self.miss_if(
                f"len({given}) != {len(self._storages)}",
                f"not {given}.isdisjoint({self.constant(captured)})",
            )
        # A result or a variable may keep an input's memory, and the caller may change an array.
        self._lines += [f"{array} = {array}.copy()" for array in self._borrowed]
        runner = self.constant(program.runner)
        arrays = _commas([*self._arrays, *map(self.constant, program.captured)])
        self._lines.append(f"results = {runner}.run({arrays})")
        self._lines.append(f"if results is None: results = {runner}([{arrays}])")
        tensors = []
        for place, dtype in enumerate(function.output_dtypes):
            tensor = self._let("EagerTensor()")
            self._lines.append(f"{tensor}._value = results[{place}]")
            self._lines.append(f"{tensor}._dtype = {self.constant(dtype)}")
            self._lines.append(f"{tensor}._node = None")
            tensors.append(tensor)
        self._lines.append(f"return {self._build(results, tensors)}")

    def _build(self, results: Any, tensors: Sequence[str]) -> str:
        if type(results) is CompositeResult:
            return f"{self.constant(results.like._rebuilt)}({self._build(results.parts, tensors)})"
        if not nest.is_nested(results):
            return "None" if results is None else tensors[results]
        if type(results) is dict:
            entries = [f"{self.constant(k)}: {self._build(v, tensors)}" for k, v in results.items()]
            return f"{{{_commas(entries)}}}"
        items = _commas(self._build(child, tensors) for child in nest.children(results))
        if type(results) is tuple:
            return f"({items})"
        if type(results) is list:
            return f"[{items}]"
        return f"{self.constant(nest.rebuild)}({self.constant(results)}, [{items}])"

    def finish(self) -> Guard:
        body = "".join(f"    {line}\n" for line in self._lines)
        exec(_compile(f"def guard(args, kwargs):\n{body}"), self._globals)
        # Left among its own globals, it would be freed only by the cycle collector.
        guard: Guard = self._globals.pop("guard")
        return guard

    def _let(self, expression: str) -> str:
        name = self._fresh()
        self._lines.append(f"{name} = {expression}")
        return name

    def _unpack(self, sequence: str, count: int) -> list[str]:
        names = [self._fresh() for _ in range(count)]
        if names:
            self._lines.append(f"{_commas(names)}= {sequence}")
        return names

    def _fresh(self) -> str:
        self._locals += 1
        return f"v{self._locals - 1}"


def _is_numpy(value: Any, dtype: np.dtype[Any]) -> bool:
    return (type(value) is np.ndarray or isinstance(value, np.generic)) and value.dtype == dtype
