"""Makes the function of `tf.raw_ops` for an op, from its declaration."""

import inspect
import keyword
from collections import namedtuple
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from keenflow.core import attributes, dispatch, dtypes, errors
from keenflow.core.attributes import REQUIRED
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.op import Op
from keenflow.core.schema import Arg, member_dtypes
from keenflow.core.tensor import Tensor, TensorLike

_made: dict[str, tuple[Op, Callable[..., Any]]] = {}


def raw_function(op: Op) -> Callable[..., Any]:
    """The same function each time, for as long as the op has its name."""
    made = _made.get(op.name)
    if made is None or made[0] is not op:
        made = _made[op.name] = op, _make(op)
    return made[1]


def _keyword(op: Op, name: str) -> str:
    return f"{name}_" if keyword.iskeyword(name) else op.keywords.get(name, name)


def _make(op: Op) -> Callable[..., Any]:
    args = [(_keyword(op, arg.name), arg) for arg in op.inputs]
    # An op whose input lists differ in length declares those lengths, which callers leave out.
    counted = {arg.length: word for word, arg in args if arg.length and arg.length in op.attrs}
    settable = {
        _keyword(op, name): (name, op.attr_kinds[name], default)
        for name, default in op.attrs.items()
        if op.attr_kinds[name] != attributes.PRIVATE and name not in counted
    }
    defaults = {word: REQUIRED for word, _ in args}
    defaults |= {word: default for word, (_, _, default) in settable.items()}
    signature = _signature(defaults)
    required = {word for word, default in defaults.items() if default is REQUIRED}
    group = _grouping(op)

    def call(*positional: Any, name: str | None = None, **given: Any) -> Any:
        if positional or not required <= given.keys() <= defaults.keys():
            try:
                signature.bind(*positional, **given)
            except TypeError as failure:
                message = f"{op.name} takes only the keywords {[*defaults]}: {failure}"
                raise TypeError(message) from None
        inputs = _inputs(op, args, given)
        attrs = op.attrs
        if len(given) > len(args):
            attrs = attrs.copy()
            for word, (attr, kind, default) in settable.items():
                value = given.get(word)
                if value is not None or default is REQUIRED:
                    attrs[attr] = _attribute(op, attr, kind, value)
        if counted:
            attrs = attrs | {length: len(given[word]) for length, word in counted.items()}
        outputs = dispatch.execute(op, inputs, attrs)
        return outputs[0] if op.single_output else group(inputs, attrs, outputs)

    call.__module__, call.__name__, call.__qualname__ = "keenflow.raw_ops", op.name, op.name
    call.__doc__ = f"Runs the op {op.name}. It takes its inputs and attributes by keyword."
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def _signature(defaults: Mapping[str, Any]) -> inspect.Signature:
    ordered = sorted({**defaults, "name": None}.items(), key=lambda pair: pair[1] is not REQUIRED)
    parameter = inspect.Parameter
    return inspect.Signature(
        [
            parameter(word, parameter.KEYWORD_ONLY, default=parameter.empty if x is REQUIRED else x)
            for word, x in ordered
        ]
    )


def _attribute(op: Op, name: str, kind: str, value: Any) -> Any:
    try:
        return attributes.normalize(name, kind, value)
    except errors.InvalidArgumentError as error:
        raise TypeError(f"{error.message} [Op:{op.name}]") from None


def _inputs(op: Op, args: Sequence[tuple[str, Arg]], given: Mapping[str, Any]) -> list[Tensor]:
    flat: list[Any] = []
    owners = []
    lengths: dict[str, int] = {}
    for word, arg in args:
        value = given[word]
        if arg.length is None:
            flat.append(value)
            owners.append(arg)
        elif isinstance(value, list | tuple):
            if lengths.setdefault(arg.length, len(value)) != len(value):
                raise ValueError(f"The lists of {op.name} must be equally long, {word!r} included")
            flat += value
            owners += [arg] * len(value)
        else:
            raise TypeError(f"The input {word!r} of {op.name} is a list, not {value!r:.80}")
    for value in flat:
        if not isinstance(value, Tensor):
            return _converted(op, owners, flat)
    return flat


def _converted(op: Op, owners: Sequence[Arg], values: Sequence[Any]) -> list[Tensor]:
    """A plain value takes the dtype of the first tensor, else value, that shares its type."""
    shared: dict[str | DType, DType] = {}
    for arg, value in zip(owners, values, strict=True):
        if isinstance(value, TensorLike):
            shared.setdefault(arg.type, value._dtype)
    tensors = []
    for arg, value in zip(owners, values, strict=True):
        if isinstance(value, TensorLike) or arg.is_mixed:
            tensor = to_tensor(value)
        elif isinstance(arg.type, DType):
            tensor = to_tensor(value, arg.type)
        elif arg.type in shared:
            tensor = to_tensor(value, shared[arg.type])
        else:
            tensor = to_tensor(value)
            if tensor._shape == (0,) and op.types[arg.type] <= dtypes.INTEGERS:
                tensor = to_tensor(value, dtypes.int32)
            shared[arg.type] = tensor._dtype
        tensors.append(tensor)
    return tensors


def _grouping(op: Op) -> Callable[[Sequence[Tensor], Mapping[str, Any], Sequence[Tensor]], Any]:
    """What makes None, a list or a named tuple of an op's flat outputs."""
    if len(op.outputs) < 2:
        return lambda inputs, attrs, outputs: list(outputs) if op.outputs else None
    fields = [_keyword(op, arg.name) for arg in op.outputs]
    result = namedtuple(op.name, fields)  # type: ignore[misc]

    def group(inputs: Sequence[Tensor], attrs: Mapping[str, Any], outputs: Sequence[Tensor]) -> Any:
        if all(arg.length is None for arg in op.outputs):
            return result(*outputs)
        known = op.all_attrs([tensor._dtype for tensor in inputs], attrs)
        rest = iter(outputs)
        return result._make(
            [next(rest) for _ in member_dtypes(arg, known)] if arg.length else next(rest)
            for arg in op.outputs
        )

    return group
