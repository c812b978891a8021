"""Binds a call's arguments to a function's parameters, and holds them to the types of a trace."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from keenflow.core import errors, nest, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.shapes import Shape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.core.type_spec import TypeSpec
from keenflow.function.layout import (
    Container,
    Describer,
    Layout,
    Literal,
    Referent,
    TensorSlot,
    VariableSlot,
    open_container,
    shape_of,
    variable_slot,
    walk,
)
from keenflow.ops.variable import Variable

_Parameter = inspect.Parameter
_POSITIONAL = (_Parameter.POSITIONAL_ONLY, _Parameter.POSITIONAL_OR_KEYWORD)
_VARIADIC = (_Parameter.VAR_POSITIONAL, _Parameter.VAR_KEYWORD)

# Stands for an argument that was left out because the trace has its value built in.
OMITTED: Any = object()


class Arguments(NamedTuple):
    """Every argument of a call, defaults included. The last ones go by the sorted `keywords`."""

    values: tuple[Any, ...]
    keywords: tuple[str, ...]

    def split(self) -> tuple[tuple[Any, ...], dict[str, Any]]:
        count = len(self.values) - len(self.keywords)
        return self.values[:count], dict(zip(self.keywords, self.values[count:], strict=True))


class CallType(NamedTuple):
    """The layout of all the arguments, and the shape of each leaf. It keys a trace."""

    layout: Container
    shapes: tuple[Shape, ...]


class Signature:
    """A Python function's parameters. It does not keep the function or its instance alive."""

    def __init__(self, function: Callable[..., Any], name: str, follow_wrapped: bool) -> None:
        try:
            self._signature = inspect.signature(function, follow_wrapped=follow_wrapped)
        except ValueError:
            self._signature = inspect.signature(lambda *args, **kwargs: None)
        self.name = name
        self._parameters = list(self._signature.parameters.values())
        self._positional = [p.name for p in self._parameters if p.kind in _POSITIONAL]
        self._has_keyword_only = any(p.kind is p.KEYWORD_ONLY for p in self._parameters)

    def bind(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], omit: bool = False
    ) -> Arguments:
        """With `omit`, a missing argument that has no default is `OMITTED`, not an error."""
        if not kwargs and len(args) == len(self._positional) and not self._has_keyword_only:
            return Arguments(args, ())
        try:
            bind = self._signature.bind_partial if omit else self._signature.bind
            bound = bind(*args, **kwargs)
        except TypeError as error:
            raise self.mismatch(str(error)) from None
        for parameter in self._parameters:
            if parameter.kind not in _VARIADIC and parameter.default is parameter.empty:
                bound.arguments.setdefault(parameter.name, OMITTED)
        bound.apply_defaults()
        named = bound.kwargs
        keywords = tuple(sorted(named))
        return Arguments((*bound.args, *[named[key] for key in keywords]), keywords)

    def bind_for_trace(
        self, args: tuple[Any, ...], kwargs: Mapping[str, Any], layout: Container
    ) -> Arguments:
        """A Python value that is left out is the trace's, and not the default."""
        arguments = self.bind(args, kwargs, omit=True)
        if len(arguments.values) == len(args) + len(kwargs):
            return arguments
        values = list(arguments.values)
        traced = zip(range(len(values)), self.names(layout), layout.children, strict=False)
        for place, name, child in traced:
            if place >= len(args) and name not in kwargs and _is_built_in(child):
                values[place] = OMITTED
        return arguments._replace(values=tuple(values))

    def bind_specs(self, input_signature: Sequence[Any]) -> Arguments:
        """The arguments that an `input_signature` stands for."""
        try:
            return self.bind(tuple(input_signature), {})
        except TypeError:
            raise TypeError(
                f"The input_signature of {self.name}{self._signature} has {len(input_signature)} "
                "entries. It needs one for each parameter without a default, and no extra ones."
            ) from None

    def names(self, layout: Container) -> list[str]:
        """The name of each argument of a call."""
        keywords = layout.keys or ()
        count = len(layout.children) - len(keywords)
        extra = [f"args_{index}" for index in range(count - len(self._positional))]
        return [*self._positional, *extra, *keywords]

    def conform(self, arguments: Arguments, wanted: CallType) -> list[Any]:
        """The leaves of the arguments, converted to the given types. Raises TypeError."""
        layout = wanted.layout
        if arguments.keywords != layout.keys or len(arguments.values) != len(layout.children):
            raise self.mismatch(f"it takes exactly the arguments {self.names(layout)}")
        leaves: list[Any] = []
        for place, value in enumerate(arguments.values):
            try:
                _conform(layout.children[place], value, wanted.shapes, leaves)
            except (TypeError, ValueError, errors.InvalidArgumentError) as error:
                raise self.mismatch(f"argument {self.names(layout)[place]!r}: {error}") from None
        return leaves

    def mismatch(self, reason: str) -> TypeError:
        return TypeError(f"Binding inputs to tf.function {self.name} failed: {reason}")


def check_input_signature(input_signature: Any) -> None:
    if not isinstance(input_signature, list | tuple):
        raise TypeError(f"input_signature must be a tuple or a list, not {input_signature!r}.")
    for spec in nest.flatten(input_signature):
        if not isinstance(spec, TypeSpec):
            raise TypeError(f"input_signature must hold only TypeSpecs, but it has {spec!r}.")


def describe_call(arguments: Arguments) -> tuple[CallType, list[Any]]:
    """The type of a call, and its leaves."""
    describer = Describer()
    children = tuple(map(describer.describe, arguments.values))
    layout = Container(tuple, arguments.keywords, children)
    return CallType(layout, tuple(describer.shapes)), describer.leaves


def _is_built_in(layout: Layout) -> bool:
    return all(isinstance(part, Literal | Referent) for part in walk(layout))


def _conform(layout: Layout, value: Any, wanted: Sequence[Shape], leaves: list[Any]) -> None:
    if value is OMITTED:
        if not _is_built_in(layout):
            raise TypeError("it is missing")
    elif isinstance(layout, TensorSlot):
        leaf = value if isinstance(value, TensorSpec) else to_tensor(value, layout.dtype)
        shape = wanted[len(leaves)]
        # A traced tensor's unknown sizes get the benefit of the doubt.
        if leaf.dtype is not layout.dtype or not shapes.compatible(shape, shape_of(leaf)):
            raise TypeError(
                f"expected {layout.dtype.name}{shapes.show(shape)}, but got "
                f"{leaf.dtype.name}{shapes.show(shape_of(leaf))}"
            )
        leaves.append(leaf)
    elif isinstance(layout, VariableSlot):
        if not isinstance(value, Variable) or variable_slot(value, layout.leaf) != layout:
            raise TypeError(
                f"expected a variable of {layout.dtype.name}{shapes.show(layout.shape)} with "
                f"trainable={layout.trainable}, but got {value!r}"
            )
        if layout.leaf == len(leaves):
            leaves.append(value)
        elif leaves[layout.leaf]._handle is not value._handle:
            raise TypeError("it was traced as the same variable as an earlier argument")
    elif isinstance(layout, Container):
        opened = open_container(value)
        kind = nest.value_type(value) if isinstance(value, TypeSpec) else type(value)
        both_mappings = isinstance(value, Mapping) and issubclass(layout.kind, Mapping)
        if (
            opened is None
            or not (both_mappings or issubclass(kind, layout.kind))
            or (isinstance(value, nest.Composite) and not value._fits(layout.static))
            or (opened[0], len(opened[1])) != (layout.keys, len(layout.children))
        ):
            holding = f"{len(layout.children)} items" if layout.keys is None else list(layout.keys)
            raise TypeError(f"expected a {layout.kind.__name__} of {holding}, but got {value!r}")
        for child, item in zip(layout.children, opened[1], strict=True):
            _conform(child, item, wanted, leaves)
    else:
        given = Describer().describe(value)
        traced = layout.value if isinstance(layout, Literal) else layout.reference()
        # 2 will do for 2.0 here, as in TensorFlow: there is no other trace to choose.
        if type(given) is not type(layout) or given[1:2] != layout[1:2]:
            raise TypeError(f"it was traced with the value {traced!r}, but got {value!r}")
