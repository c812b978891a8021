"""The one declaration of an op, and the registry of all of them."""

import functools
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from keenflow.core import attributes, dispatch, errors, schema
from keenflow.core.attributes import REQUIRED, Attr
from keenflow.core.composite_tensors import NotDense
from keenflow.core.device_spec import DeviceSpec
from keenflow.core.dtypes import DType
from keenflow.core.effects import Effect
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor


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
        """For a variable's handle, the shape of the variable. See also `Op.wraps`."""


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


class Ran(NamedTuple):
    """A `Forward` made by hand, to call another op's gradient or tangent."""

    inputs: Sequence[Any]
    attrs: Mapping[str, Any]
    output: Any = None


class Body(Protocol):
    """What placement must know of the function behind an op that calls one."""

    @property
    def requests(self) -> frozenset[DeviceSpec]:
        """The devices that its ops ask for."""

    @property
    def output_requests(self) -> Sequence[DeviceSpec]:
        """For each output, the device that its op asks for."""

    @property
    def placed_effects(self) -> Effect:
        """The effects of the ops that ask for a device."""

    def replay(self, inputs: Sequence[Tensor]) -> Sequence[Tensor]:
        """Sends its ops, one by one, to the thread's context."""


class Saved(NamedTuple):
    """Which tensors a tape must keep for an op's gradient."""

    inputs: tuple[bool, ...]
    output: bool


# `gradient(forward, upstream, needs)` gives a tensor or None for each flat input. `needs` says
# which of them are wanted. An op that can have several outputs gets a list as `upstream`, with
# None for each output that was not used.
Gradient = Callable[[Forward, Any, Sequence[bool]], Sequence[Tensor | None]]

REGISTRY: dict[str, "Op"] = {}
# The ops outside the registry, other than calls, for as long as something else keeps them.
UNLISTED: "weakref.WeakValueDictionary[str, Op]" = weakref.WeakValueDictionary()
# Each imports modules that declare ops. A program that names no op loads only those that it uses.
LOADERS: list[Callable[[], None]] = []


def all_ops() -> Mapping[str, "Op"]:
    """The registry, once every declaration is loaded."""
    for load in LOADERS:
        load()
    return REGISTRY


def not_differentiable(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[None]:
    """The gradient of an op through which none flows, unlike one whose gradient is not written."""
    return [None] * len(needs)


def passed_on(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[Any]:
    """The gradient of an op that gives its one input as it is. A sparse gradient stays sparse."""
    return [upstream]


# An op that takes a list has a key for each length, and the key is as long as the list.
_ANSWERS_KEPT = 128
_Answer = TypeVar("_Answer")


def _keep(answers: dict[Any, _Answer], key: Any, answer: _Answer) -> _Answer:
    if len(answers) >= _ANSWERS_KEPT:
        answers.clear()
    answers[key] = answer
    return answer


class Op:
    """All that any layer knows of an op, under TensorFlow's names.

    The rules take the flat inputs, then the attributes of `attrs` by name, and return one result
    per output: a bare one if the op always has exactly one output, else a sequence.

    - `types`: the allowed dtypes of each type attribute.
    - `attrs`: the default, or `REQUIRED`, of each attribute that the inputs do not imply. Where
      the default does not show the attribute's kind, give an `Attr`.
    - `kernel`: computes arrays. It must not write to its inputs, and must raise on bad input;
      any exception will do, since the shape rule then names the cause.
    - `specialize`: takes the last inputs and the attributes, and returns a faster kernel for the
      remaining inputs.
    - `shape`: takes `Operand`s, and raises `errors.invalid` on what it can tell is wrong.
    - `partial`: takes `Operand`s, and returns what is known of the result as `Operand.value`.
    - `lower`: takes a `Builder` first, then `Term`s. Without it, compiled code calls the kernel.
    - `saves`: the names of the inputs, and "out", that the gradient reads. A mapping gives them
      for each input's gradient, so that nothing is kept for an input that no tape tracks.
    - `tangent`: takes a `Forward` that has every tensor, then a tangent or None for each flat
      input, and returns the outputs' tangents. Without it, forward mode transposes the gradient.
    - `batch`: runs the op on inputs of which some have an extra leading axis.
    - `expand`: takes the op, its inputs and its attributes, in place of dispatch. It is for control
      flow, which must see the tapes before it runs.
    - `holds`: for an op that makes a handle, takes the attributes and gives `Operand.held`.
    - `wraps`: for an op that makes a variant, takes `Operand`s and gives `Operand.held`.
    - `body`: the function that the op calls. Its kernel runs that function on the host. Such an
      op goes straight to `placement`, since traces and tapes see the function's own ops.
    - `slides`: whether it moves a window over an image, which costs far more on NumPy than its
      result's size suggests.
    - `keywords`: the names in TensorFlow's Python of the arguments that have another there.
    - `listed`: False keeps the op out of the registry, and so out of `tf.raw_ops`.
    """

    def __init__(
        self,
        name: str,
        inputs: str | Sequence[schema.Arg],
        outputs: str | Sequence[schema.Arg],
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
        tangent: Callable[..., Any] | None = None,
        batch: Callable[..., Any] | None = None,
        holds: Callable[..., Shape] | None = None,
        wraps: Callable[..., Shape] | None = None,
        expand: Callable[..., Sequence[Tensor]] | None = None,
        body: Body | None = None,
        slides: bool = False,
        keywords: Mapping[str, str] | None = None,
        listed: bool = True,
    ) -> None:
        if listed and body is None and name in REGISTRY:
            raise errors.AlreadyExistsError(None, None, f"An op named {name!r} is registered")
        self.name = name
        self.types = types or {}
        self._declared = attrs or {}
        self.attrs = {k: x.default if type(x) is Attr else x for k, x in self._declared.items()}
        self.requires_attrs = any(x is REQUIRED for x in self.attrs.values())
        self.inputs = schema.parse_args(inputs, self.types)
        self.outputs = schema.parse_args(outputs, self.types)
        self.single_output = body is None and [arg.length for arg in self.outputs] == [None]
        self.kernel = kernel
        self.specialize = specialize
        self.shape = shape
        self.partial = partial
        self.effects = effects
        self.lower = lower
        self.gradient = gradient
        self.tangent = tangent
        self.batch = batch
        self.holds = holds
        self.wraps = wraps
        self.expand = expand
        self.body = body
        self.slides = slides
        self.keywords = keywords or {}
        self._saves = saves
        self._saved: dict[tuple[bool, ...], Saved] = {}
        self._type_attrs = [name for name in self.attrs if name in self.types]
        self._type_attrs += [a.length for a in self.outputs if a.length and a.length in self.attrs]
        self._output_dtypes: dict[tuple[Any, ...], tuple[DType, ...]] = {}
        self._implied: dict[tuple[DType, ...], dict[str, Any]] = {}
        if body is None:
            (REGISTRY if listed else UNLISTED)[name] = self

    def __call__(self, *arguments: Any, **attrs: Any) -> Any:
        """Runs the op on anything that converts to tensors. A list argument is given flat."""
        try:
            inputs = dispatch.convert_inputs(self, arguments)
        except NotDense as refusal:
            composite = refusal.value
            if not (composite._takes(self) and any(x is composite for x in arguments)):
                raise NotDense(composite, self.name) from None
            return composite._mapped(functools.partial(self, **attrs), *arguments)
        outputs = dispatch.execute(self, inputs, self.complete(attrs))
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
            known = self.all_attrs(input_dtypes, attrs)
            made = [dtype for arg in self.outputs for dtype in schema.member_dtypes(arg, known)]
            found = _keep(self._output_dtypes, key, tuple(made))
        return found

    def all_attrs(self, input_dtypes: Sequence[DType], attrs: Mapping[str, Any]) -> dict[str, Any]:
        """`attrs`, and the dtypes and list lengths that the inputs imply."""
        return schema.infer_attrs(self.inputs, self.types, input_dtypes, attrs)

    def implied_attrs(
        self, input_dtypes: tuple[DType, ...], attrs: Mapping[str, Any]
    ) -> Mapping[str, Any]:
        """Those of `all_attrs` that are not in `attrs`."""
        found = self._implied.get(input_dtypes)
        if found is None:
            known = self.all_attrs(input_dtypes, attrs).items()
            implied = {name: x for name, x in known if name not in self.attrs}
            found = _keep(self._implied, input_dtypes, implied)
        return found

    @functools.cached_property
    def attr_kinds(self) -> Mapping[str, str]:
        """The kind of every attribute, implied ones too, as in `"int"` or `"list(type)"`."""
        kinds = {name: attributes.kind_of(x) for name, x in self._declared.items()}
        kinds.update(dict.fromkeys(self.types, "type"))
        for arg in (*self.inputs, *self.outputs):
            if arg.length:
                kinds[arg.length] = "list(type)" if arg.is_mixed else "int"
        return kinds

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
            _keep(self._saved, tracked, found)
        return found

    def __repr__(self) -> str:
        return f"<op {self.name}>"
