"""Gradients that are found by an op's name: `tf.RegisterGradient`, and registries of one's own."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from keenflow.core import errors, nest, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DIFFERENTIABLE, DType, resource
from keenflow.core.op import UNLISTED, Forward, Gradient, Op, all_ops, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_shape import TensorShape
from keenflow.ops import creation

_F = TypeVar("_F", bound=Callable[..., Any])


class GradientExistsError(errors.AlreadyExistsError, KeyError):
    """The op has a gradient already."""


class NoGradientError(errors.NotFoundError, LookupError):
    """The registry has no entry for the op."""


class NoGradientWrittenError(LookupError):
    """A gradient reached an op that has none, and is not said to be without one."""


class ForwardOp:
    """An op that has run, as a registered gradient sees it."""

    def __init__(self, op: Op, forward: Forward, needs: Sequence[bool]) -> None:
        self._op, self._forward, self._needs = op, forward, needs
        self.type = self.name = op.name
        self.inputs: list[Tensor] = list(forward.inputs)
        self.outputs: list[Tensor] = [forward.output] if op.single_output else list(forward.output)

    @property
    def attrs(self) -> dict[str, Any]:
        """All the attributes, with those that the inputs imply."""
        return self._op.all_attrs([x._dtype for x in self.inputs], self._forward.attrs)

    def get_attr(self, name: str) -> Any:
        """An attribute in TensorFlow's form: bytes for a string, and a list for a sequence."""
        attrs = self.attrs
        if name not in attrs:
            raise ValueError(f"The op {self.type} has no attribute {name!r}, only {sorted(attrs)}.")
        value = attrs[name]
        if self._op.attr_kinds[name] == "shape":
            return TensorShape(value)
        return list(map(_encoded, value)) if isinstance(value, tuple | list) else _encoded(value)


def _encoded(value: Any) -> Any:
    return value.encode() if isinstance(value, str) else value


def counted_gradients(name: str, returned: Any, count: int, each: str = "input") -> list[Any]:
    """The leaves of what a user's gradient function returned."""
    gradients = nest.flatten(returned)
    if len(gradients) != count and not (returned is None and count == 0):
        raise ValueError(
            f"The gradient function of {name} must return {count} gradients, one for each {each}, "
            f"but it returned {len(gradients)}."
        )
    return gradients[:count]


def checked_gradient(
    name: str, place: int, returned: Any, dtype: DType, shape: Shape
) -> Tensor | None:
    """A user's gradient for an input of that dtype and shape."""
    if returned is None:
        return None
    if dtype is resource:
        return to_tensor(returned)
    gradient = to_tensor(returned, hint=dtype)
    if gradient._dtype is not dtype or not shapes.compatible(gradient._shape, shape):
        raise errors.invalid(
            f"The gradient function of {name} returned {gradient._dtype.name}"
            f"{shapes.show(gradient._shape)} for input #{place}, which is {dtype.name}"
            f"{shapes.show(shape)}"
        )
    return gradient


def checked_gradients(
    name: str, returned: Any, inputs: Sequence[Tensor], needs: Sequence[bool] | None = None
) -> list[Tensor | None]:
    """What a user's gradient function returned, as a tensor or None for each input."""
    gradients = counted_gradients(name, returned, len(inputs))
    wanted = [x._dtype in DIFFERENTIABLE for x in inputs] if needs is None else needs
    return [
        checked_gradient(name, place, gradients[place], x._dtype, x._shape) if needed else None
        for place, (x, needed) in enumerate(zip(inputs, wanted, strict=True))
    ]


# The gradients of the ops that were declared without one.

_registered: dict[str, Callable[..., Any] | None] = {}


class RegisterGradient:
    """Decorates `gradient(op, *upstream)`, the gradient of an op that was declared without one."""

    def __init__(self, op_type: str) -> None:
        self._op_type = _checked_name(op_type)

    def __call__(self, f: _F) -> _F:
        if not callable(f):
            raise TypeError(f"The gradient of {self._op_type} must be callable, not {f!r}.")
        _register(self._op_type, f)
        return f


def no_gradient(op_type: str) -> None:
    """Says that no gradient flows through an op, which differs from its having none written."""
    _register(_checked_name(op_type), None)


def _checked_name(op_type: Any) -> str:
    if not isinstance(op_type, str):
        raise TypeError(f"An op's name must be a string, not {op_type!r}.")
    return op_type


def _declared(name: str) -> Op | None:
    return all_ops().get(name) or UNLISTED.get(name)


def _has_gradient(name: str) -> bool:
    op = _declared(name)
    return name in _registered or (op is not None and op.gradient is not None)


def _register(name: str, function: Callable[..., Any] | None) -> None:
    if _has_gradient(name):
        raise KeyError(f"A gradient is already registered for the op {name}.")
    _registered[name] = function


def gradient_of(op: Op) -> Gradient:
    """The gradient that the op declares, or else the one that is registered for it."""
    if op.gradient is not None:
        return op.gradient
    if op.name not in _registered:
        raise NoGradientWrittenError(
            f"No gradient is defined for the op {op.name}. Give it one with tf.RegisterGradient, "
            "or say with tf.no_gradient that it has none."
        )
    function = _registered[op.name]
    return not_differentiable if function is None else functools.partial(_call, op, function)


def _call(
    op: Op, function: Callable[..., Any], forward: Forward, upstream: Any, needs: Sequence[bool]
) -> list[Tensor | None]:
    seen = ForwardOp(op, forward, needs)
    given = [
        creation.zeros_like(y) if g is None and y._dtype is not resource else g
        for g, y in zip([upstream] if op.single_output else upstream, seen.outputs, strict=True)
    ]
    return checked_gradients(op.name, function(seen, *given), seen.inputs, needs)


# Registries of one's own.

Factory = Callable[[ForwardOp], Callable[..., Any] | None]


class GradientRegistry:
    """Maps the names of ops to factories, for the `Tape`s that are given it.

    `factory(op)` gets a `ForwardOp`, and returns a function from the gradient of each output, None
    for an unused one, to the gradient of each input. With `inherit`, an op that is not registered
    here keeps the gradient that `tf.GradientTape` uses.
    """

    def __init__(self, *, inherit: bool = False) -> None:
        self._inherits = inherit
        self._factories: dict[str, Factory] = {}

    def register(self, op_name: str, factory: Factory) -> None:
        if not callable(factory):
            raise TypeError(f"The gradient factory of {op_name} must be callable, not {factory!r}.")
        if _checked_name(op_name) in self._factories:
            raise GradientExistsError(None, None, f"A gradient is already registered for {op_name}")
        self._factories[op_name] = factory

    def register_not_differentiable(self, op_name: str) -> None:
        """Gives every input of the op None as its gradient."""
        self.register(op_name, lambda op: lambda *upstream: [None] * len(op.inputs))

    def lookup(self, op_name: str) -> Factory:
        if op_name in self._factories:
            return self._factories[op_name]
        if self._inherits and _has_gradient(op_name):
            return _inherited
        raise NoGradientError(None, None, f"No gradient is registered for the op {op_name}")

    def _gradient(
        self, op: Op, forward: Forward, upstream: Any, needs: Sequence[bool]
    ) -> list[Tensor | None]:
        seen = ForwardOp(op, forward, needs)
        function = self.lookup(op.name)(seen)
        if function is None:
            raise errors.invalid(
                f"The gradient function of {op.name} is None. If the op has no gradient, say so "
                "with register_not_differentiable (RegisterNotDifferentiable)."
            )
        returned = function(upstream) if op.single_output else function(*upstream)
        return checked_gradients(op.name, returned, seen.inputs, needs)


def _inherited(op: ForwardOp) -> Callable[..., Any]:
    rule, single = gradient_of(op._op), op._op.single_output

    def gradient(*given: Tensor | None) -> list[Tensor | None]:
        found = [*rule(op._forward, given[0] if single else given, op._needs)]
        return found + [None] * (len(op.inputs) - len(found))

    return gradient
