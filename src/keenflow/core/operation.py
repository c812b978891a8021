"""Builds an op by name, piece by piece, and runs it on the path that `tf.*` takes."""

import operator
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, NamedTuple, Protocol, Self

from numpy import asarray

from keenflow.core import attributes, dispatch, errors, offload, schema
from keenflow.core.attributes import REQUIRED
from keenflow.core.cancellation import CancellationManager
from keenflow.core.contexts import Context, device_scope
from keenflow.core.convert import to_tensor
from keenflow.core.cpu_path import is_direct
from keenflow.core.device_spec import ANYWHERE
from keenflow.core.devices import checked_spec
from keenflow.core.dtypes import DType
from keenflow.core.kernels import QUIET, name_op
from keenflow.core.library import Definition
from keenflow.core.op import REGISTRY, UNLISTED, Effect, Op, all_ops
from keenflow.core.state import local
from keenflow.core.tensor import Array, EagerTensor, Tensor, wrap

_PURE = Effect.NONE
_dtype_of = operator.attrgetter("_dtype")


class Host(Protocol):
    """The context, eager or tracing, that an operation belongs to."""

    def _find_function(self, name: str) -> Definition | None: ...

    def _scope(self) -> AbstractContextManager[None]:
        """Sends the thread's ops to this context."""


def _compiled(op: Op, arrays: Sequence[Array], attrs: Mapping[str, Any]) -> Any:
    return any(x.size >= offload.LARGE for x in arrays) and offload.results(op, arrays, attrs)


class AttrType(NamedTuple):
    """An attribute's kind, such as "int" or "type", and whether it is a list of those."""

    kind: str
    is_list: bool


class Operation:
    """What `context.op(name)` gives. The methods that add to it return it, so calls can chain.

    An attribute keeps the first value that it gets, whether that is set or implied by an input.
    """

    def __init__(self, context: Host, name: str, device: str = "") -> None:
        self._context = context
        self.reset(name, device)

    def reset(self, name: str, device: str = "") -> Self:
        """Starts again as another op, with no inputs and no attributes."""
        # No function has the name of a listed op.
        function, op = None, REGISTRY.get(name)
        if op is None:
            function = self._context._find_function(name)
            op = function._op if function else all_ops().get(name) or UNLISTED.get(name)
        if op is None:
            raise errors.NotFoundError(None, None, f"No op or function is named {name!r}")
        self._device = checked_spec(device) if device else ANYWHERE
        self._op = op
        self._function = function
        self._inputs: list[Tensor] = []
        self._attrs: dict[str, Any] = {}
        self._cancellation: CancellationManager | None = None
        # The argument that the next input is for, or None once that can no longer be told.
        self._next: int | None = 0
        return self

    @property
    def name(self) -> str:
        return self._op.name

    @property
    def context(self) -> Any:
        return self._context

    @property
    def device(self) -> str:
        return self._device.to_string()

    @property
    def inputs(self) -> tuple[Tensor, ...]:
        return tuple(self._inputs)

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes so far, with the defaults of the others."""
        defaults = {name: x for name, x in self._op.attrs.items() if x is not REQUIRED}
        known = {**defaults, **self._attrs}
        kinds = self._op.attr_kinds
        return {k: x for k, x in known.items() if x is not None or kinds[k] != attributes.PRIVATE}

    def set_device(self, device: str) -> Self:
        self._device = checked_spec(device)
        return self

    def set_cancellation(self, manager: CancellationManager | None) -> Self:
        self._cancellation = manager
        return self

    def set_node_name(self, name: str) -> Self:
        """Names the op's node in a trace."""
        raise errors.invalid("An op of an eager context has no node to name")

    def add_input(self, value: Any) -> Self:
        """Adds a tensor. Adding a member of a list this way stops attributes from being implied."""
        place, args = self._next, self._op.inputs
        arg = args[place] if place is not None and place < len(args) else None
        if arg is None or arg.length:
            arg = self._next = None
        else:
            self._next = place + 1  # type: ignore[operator]
        self._add(arg, value)
        return self

    def add_input_list(self, values: Iterable[Any]) -> Self:
        """Adds all the tensors of a list argument."""
        values = list(values)
        place, args = self._next, self._op.inputs
        arg = args[place] if place is not None and place < len(args) else None
        if arg is not None and not arg.length:
            raise self._invalid(f"The input {arg.name!r} is one tensor, not a list")
        self._next = None if place is None else place + 1
        start = len(self._inputs)
        for value in values:
            self._add(None if arg is None or arg.is_mixed else arg, value)
        if arg is not None and arg.length:
            members = tuple(tensor._dtype for tensor in self._inputs[start:])
            self._attrs.setdefault(arg.length, members if arg.is_mixed else len(members))
        return self

    def set_attr(self, name: str, value: Any) -> Self:
        """Sets an attribute, unless it has a value already."""
        try:
            self._attrs.setdefault(name, attributes.normalize(name, self._kind(name), value))
        except errors.OpError as error:
            raise name_op(error, self._op) from None
        return self

    def add_attrs(self, attrs: Mapping[str, Any]) -> Self:
        """`set_attr` for each of `attrs`, such as those of another op."""
        for name, value in attrs.items():
            self.set_attr(name, value)
        return self

    def attr_type(self, name: str) -> AttrType:
        kind = self._kind(name)
        return AttrType(attributes.member_kind(kind), kind.startswith("list("))

    def input_length(self, name: str) -> int:
        """How many tensors the input argument of that name has."""
        return self._length(self._op.inputs, name, "input")

    def output_length(self, name: str) -> int:
        return self._length(self._op.outputs, name, "output")

    def execute(self, max_outputs: int | None = None) -> list[Tensor]:
        """Runs the op, which can be run again. It refuses to give more than `max_outputs`."""
        op = self._op
        attrs: Mapping[str, Any] = op.attrs
        if attrs and (op.requires_attrs or not attrs.keys().isdisjoint(self._attrs)):
            attrs = op.complete({name: x for name, x in self._attrs.items() if name in attrs})
        input_dtypes = tuple(map(_dtype_of, self._inputs))
        try:
            implied = op.implied_attrs(input_dtypes, attrs)
            if not implied.items() <= self._attrs.items():
                self._check_implied(implied)
            output_dtypes = op.output_dtypes(input_dtypes, attrs)
        except errors.OpError as error:
            raise name_op(error, op) from None
        if max_outputs is not None and len(output_dtypes) > max_outputs:
            count = len(output_dtypes)
            raise self._invalid(f"There are {count} outputs, but room for only {max_outputs}")
        if (outputs := self._run_at_once(attrs, output_dtypes)) is not None:
            return outputs
        with ExitStack() as stack:
            stack.enter_context(self._context._scope())
            if any(self._device):
                stack.enter_context(device_scope(self._device))
            if self._cancellation is not None:
                stack.enter_context(self._cancellation.scope())
            return list(self._run(attrs))

    def _run_at_once(
        self, attrs: Mapping[str, Any], output_dtypes: Sequence[DType]
    ) -> list[Any] | None:
        """The short path on CPU:0, for a thread with no mode. None leaves it to the general one."""
        state, op, context = local.state, self._op, self._context
        if (
            type(context) is not Context
            or not state.plain
            or state.watcher
            or dispatch.output_checks
        ):
            return None
        if self._device is not ANYWHERE or self._cancellation or not is_direct(context):
            return None
        arrays = []
        for tensor in self._inputs:
            if type(tensor) is not EagerTensor:
                return None
            arrays.append(tensor._value)
        if self._function is not None:
            results = self._function._run_on_host(context, arrays)
            return results and list(map(wrap, results, output_dtypes))
        if op.effects is not _PURE or op.expand or not op.single_output:
            return None
        try:
            results = _compiled(op, arrays, attrs) if offload.is_watching else None
            result = results[0] if results else QUIET.copy().run(op.kernel, *arrays, **attrs)
            out = EagerTensor()
            (out._dtype,), out._node = output_dtypes, None
            out._value = asarray(result, out._dtype._numpy)
            return [out]
        except Exception:
            return None

    def _run(self, attrs: Mapping[str, Any]) -> Sequence[Tensor]:
        if self._function is not None:
            return self._function(*self._inputs)
        return dispatch.execute(self._op, tuple(self._inputs), attrs)

    def _add(self, arg: schema.Arg | None, value: Any) -> None:
        if type(value) is not EagerTensor:
            hint = arg and (arg.type if isinstance(arg.type, DType) else self._attrs.get(arg.type))
            value = to_tensor(value, hint=hint)
        self._inputs.append(value)
        if arg is not None and type(arg.type) is str:
            self._attrs.setdefault(arg.type, value._dtype)

    def _check_implied(self, implied: Mapping[str, Any]) -> None:
        for name, value in implied.items():
            if name not in self._attrs and value in (0, ()):
                continue
            if name not in self._attrs:
                raise errors.NotFoundError(
                    None,
                    None,
                    f"The attribute {name!r} is not set. Set it, or add lists with add_input_list",
                )
            if self._attrs[name] != value:
                raise errors.invalid(
                    f"The attribute {name!r} is {self._attrs[name]!r}, but the inputs make it "
                    f"{value!r}"
                )

    def _kind(self, name: str) -> str:
        kind = self._op.attr_kinds.get(name)
        if kind is None:
            raise self._invalid(f"There is no attribute {name!r}")
        return kind

    def _length(self, args: Sequence[schema.Arg], name: str, role: str) -> int:
        arg = next((arg for arg in args if arg.name == name), None)
        if arg is None:
            raise self._invalid(f"There is no {role} named {name!r}")
        if arg.length is None:
            return 1
        length = self.attrs.get(arg.length)
        if length is None:
            message = f"The length of {name!r} is not known: {arg.length!r} is not set"
            raise name_op(errors.NotFoundError(None, None, message), self._op)
        return len(length) if arg.is_mixed else int(length)

    def _invalid(self, message: str) -> errors.OpError:
        return name_op(errors.invalid(message), self._op)

    def __repr__(self) -> str:
        return f"<Operation {self.name} with {len(self._inputs)} inputs>"
