"""Datasets and iterators as values: a variant tensor, and the spec of the elements.

Their ops hold Python callables and objects, so they are in no registry, and no file can name them.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Self

from keenflow.core import dtypes, nest
from keenflow.core.attributes import REQUIRED
from keenflow.core.contexts import device_scope
from keenflow.core.device_spec import ANYWHERE, HOST_NAME
from keenflow.core.op import Effect, Op, not_differentiable
from keenflow.core.state import local
from keenflow.core.tensor import Array, Tensor
from keenflow.core.tensor_spec import TensorSpec
from keenflow.core.type_spec import CompositeSpec
from keenflow.data import elements, functions
from keenflow.data.stages import holding, scalar
from keenflow.ops.optionals import Optional


class Handle(nest.Composite):
    """A trace that takes one as an argument serves all those with the same `element_spec`."""

    value_type: ClassVar[type["Handle"]]
    _variant: Tensor
    _element_spec: Any

    @classmethod
    def _of(cls, variant: Tensor, element_spec: Any) -> Self:
        handle = cls.__new__(cls)
        handle._variant, handle._element_spec = variant, element_spec
        return handle

    @property
    def element_spec(self) -> Any:
        return self._element_spec

    def _components(self) -> Sequence[Tensor]:
        return [self._variant]

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> Any:
        specs = [each._element_spec for each in (self, *others)]
        return self.value_type._of(components[0], elements.covering(*specs))

    _static = Optional._static
    _fits = Optional._fits

    def __repr__(self) -> str:
        return f"<{type(self).__name__} element_spec={self._element_spec!r}>"


class HandleSpec(CompositeSpec):
    def __init__(self, element_spec: Any) -> None:
        self._element_spec = element_spec

    @staticmethod
    def from_value(value: Any) -> Any:
        return value._type_spec

    @property
    def element_spec(self) -> Any:
        return self._element_spec

    def _components(self) -> Sequence[TensorSpec]:
        return [TensorSpec((), dtypes.variant)]

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> Any:
        return self.value_type._of(components[0], self._element_spec)  # type: ignore[attr-defined]

    _static: Callable[..., Hashable] = Optional._static
    _fits = Optional._fits

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._element_spec!r})"


def declare(name: str, inputs: str, outputs: str, **rules: Any) -> Callable[..., Any]:
    """An op that runs on the host, whatever device the program has asked for."""
    # A step may run any function of the pipeline, and each new pipeline has a state of its own.
    effects = Effect.IO | Effect.READ | Effect.WRITE
    op = Op(
        name, inputs, outputs, effects=effects, gradient=not_differentiable, listed=False, **rules
    )

    def run(*tensors: Tensor, **attrs: Any) -> Any:
        state = local.state
        if state.on_host if state.context is None else state.inner_device == ANYWHERE:
            return op(*tensors, **attrs)
        with device_scope(HOST_NAME):
            return op(*tensors, **attrs)

    return run


_make = declare(
    "MakeDataset",
    "input: Tin*Tin?",
    "handle: variant",
    types={"Tin": dtypes.ANY},
    attrs={"build": REQUIRED},
    kernel=lambda *arrays, build: holding(build(arrays)),
    shape=lambda *operands, build: (),
)


def staged(build: Callable[..., Any], *arguments: Any) -> Tensor:
    """A variant that holds `build(*arguments)`, made now or each time that the trace runs.

    `build` gets a pipeline for a dataset, a `RowFunction` for a `Traced`, a Python value for a
    scalar tensor, and a row for a list of tensors. Any other argument is passed as it is.
    """
    opened = list(map(_opened, arguments))
    readers = [(len(tensors), read) for tensors, read in opened]

    def from_arrays(arrays: Sequence[Array]) -> Any:
        values, stop = [], 0
        for count, read in readers:
            values.append(read(*arrays[stop : (stop := stop + count)]))
        return build(*values)

    variant: Tensor = _make(*[x for tensors, _ in opened for x in tensors], build=from_arrays)
    return variant


def _opened(argument: Any) -> tuple[Sequence[Tensor], Callable[..., Any]]:
    if isinstance(argument, Handle):
        return [argument._variant], scalar
    if isinstance(argument, Tensor):
        return [argument], scalar
    if isinstance(argument, functions.Traced):
        return argument.captures, functools.partial(functions.bind, argument.body)
    if isinstance(argument, list):
        return argument, lambda *arrays: arrays
    return (), lambda: argument
