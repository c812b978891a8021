"""The one declaration of an op, and the registry of all of them."""

import enum
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from keenflow.core import dispatch, errors, schema
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor


class Effect(enum.Flag):
    """What an op does besides computing its outputs. Passes keep effects in program order."""

    NONE = 0
    READ = enum.auto()
    WRITE = enum.auto()
    RANDOM = enum.auto()
    IO = enum.auto()


class Operand(Protocol):
    """What a shape rule may ask of an input."""

    @property
    def dtype(self) -> DType: ...

    @property
    def shape(self) -> Shape: ...

    @property
    def value(self) -> Array | None:
        """The elements if they are known.

        An integer tensor that is known in part is an object array, with None for an unknown
        element and a symbolic integer for a size that varies.
        """

    @property
    def held(self) -> Shape:
        """For a variable's handle, the shape of the variable."""


class Forward(Protocol):
    """What a gradient may ask of the op that ran."""

    @property
    def inputs(self) -> Sequence[Any]:
        """The flat inputs. One that `saves` does not name may be just its shape, as a tuple."""

    @property
    def attrs(self) -> Mapping[str, Any]: ...

    @property
    def output(self) -> Any:
        """The output, if `saves` names "out". A list, if the op can have several."""


class Saved(NamedTuple):
    """Which tensors a tape must keep for an op's gradient."""

    inputs: tuple[bool, ...]
    output: bool


# `gradient(forward, upstream, needs)` gives a tensor or None for each flat input. `needs` says
# which of them are wanted. An op that can have several outputs gets a list as `upstream`, with
# None for each output that was not used.
Gradient = Callable[[Forward, Any, Sequence[bool]], Sequence[Tensor | None]]

REQUIRED: Any = object()
REGISTRY: dict[str, "Op"] = {}


def not_differentiable(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[None]:
    """The gradient of an op through which none flows, unlike one whose gradient is not written."""
    return [None] * len(needs)


class Op:
    """All that any layer knows of an op, under TensorFlow's names.

    The rules take the flat inputs, then the attributes of `attrs` by name, and return one result
    per output: a bare one if the op always has exactly one output, else a sequence.

    - `types`: the allowed dtypes of each type attribute.
    - `attrs`: the default, or `REQUIRED`, of each attribute that the inputs do not imply.
    - `kernel`: computes arrays. It must not write to its inputs, and must raise on bad input;
      any exception will do, since the shape rule then names the cause.
    - `specialize`: takes the last inputs and the attributes, and returns a faster kernel for the
      remaining inputs.
    - `shape`: takes `Operand`s, and raises `errors.invalid` on what it can tell is wrong.
    - `partial`: takes `Operand`s, and returns what is known of the result as `Operand.value`.
    - `lower`: takes a `Builder` first, then `Term`s. Without it, compiled code calls the kernel.
    - `saves`: the names of the inputs, and "out", that the gradient reads. A mapping gives them
      for each input's gradient, so that nothing is kept for an input that no tape tracks.
    """

    def __init__(
        self,
        name: str,
        inputs: str,
        outputs: str,
        *,
        kernel: Callable[..., Any],
        shape: Callable[..., Any],
        types: Mapping[str, frozenset[DType]] | None = None,
        attrs: Mapping[str, Any] | None = None,
        effects: Effect = Effect.NONE,
        specialize: Callable[..., Callable[..., Any]] | None = None,
        partial: Callable[..., Any] | None = None,
        lower: Callable[..., Any] | None = None,
        saves: str | Mapping[str, str] = "",
        gradient: Gradient | None = None,
    ) -> None:
        if name in REGISTRY:
            raise errors.AlreadyExistsError(None, None, f"An op named {name!r} is registered")
        self.name = name
        self.types = types or {}
        self.attrs = attrs or {}
        self.inputs = schema.parse_args(inputs, self.types)
        self.outputs = schema.parse_args(outputs, self.types)
        self.single_output = len(self.outputs) == 1 and self.outputs[0].length is None
        self.kernel = kernel
        self.specialize = specialize
        self.shape = shape
        self.partial = partial
        self.effects = effects
        self.lower = lower
        self.gradient = gradient
        self._saves = saves
        self._saved: dict[tuple[bool, ...], Saved] = {}
        self._type_attrs = [name for name in self.attrs if name in self.types]
        self._type_attrs += [a.length for a in self.outputs if a.length and a.length in self.attrs]
        self._output_dtypes: dict[tuple[Any, ...], tuple[DType, ...]] = {}
        REGISTRY[name] = self

    def __call__(self, *arguments: Any, **attrs: Any) -> Any:
        """Runs the op on anything that converts to tensors. A list argument is given flat."""
        outputs = dispatch.execute(
            self, dispatch.convert_inputs(self, arguments), self.complete(attrs)
        )
        return outputs[0] if self.single_output else outputs

    def complete(self, attrs: Mapping[str, Any]) -> Mapping[str, Any]:
        """`attrs` with the defaults filled in."""
        if attrs.keys() == self.attrs.keys():
            return attrs
        for name in attrs.keys() - self.attrs.keys():
            raise errors.invalid(f"{self.name} has no attribute {name!r}")
        completed = {**self.attrs, **attrs}
        for name, value in completed.items():
            if value is REQUIRED:
                raise errors.NotFoundError(None, None, f"{self.name} needs the attribute {name!r}")
        return completed

    def output_dtypes(
        self, input_dtypes: tuple[DType, ...], attrs: Mapping[str, Any]
    ) -> tuple[DType, ...]:
        """The dtype of each flat output. Rejects a wrong input count and bad dtypes."""
        key = input_dtypes
        for name in self._type_attrs:
            key += (attrs[name],)
        found = self._output_dtypes.get(key)
        if found is None:
            known = schema.infer_attrs(self.inputs, self.types, input_dtypes, attrs)
            found = self._output_dtypes[key] = tuple(
                known[arg.type] if isinstance(arg.type, str) else arg.type
                for arg in self.outputs
                for _ in range(known[arg.length] if arg.length else 1)
            )
        return found

    def saved(self, tracked: tuple[bool, ...]) -> Saved:
        """What the gradient reads, given which flat inputs a tape tracks."""
        found = self._saved.get(tracked)
        if found is None:
            args = schema.spread(self.inputs, len(tracked))
            saves = self._saves
            if not isinstance(saves, str):
                wanted = {arg.name for arg, on in zip(args, tracked, strict=True) if on}
                saves = " ".join(saves.get(name, "") for name in wanted)
            names = saves.split()
            found = Saved(tuple(arg.name in names for arg in args), "out" in names)
            self._saved[tracked] = found
        return found

    def __repr__(self) -> str:
        return f"<op {self.name}>"
