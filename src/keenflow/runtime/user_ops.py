"""A user's own ops: a NumPy kernel, and if wanted a shape rule and a gradient."""

import re
import typing
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from keenflow.autodiff.registry import ForwardOp, checked_gradients
from keenflow.core import attributes, dtypes, errors, schema, shapes
from keenflow.core.attributes import REQUIRED, Attr
from keenflow.core.convert import to_tensor
from keenflow.core.device_tensors import outside_scopes
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.kernels import ArrayOperand
from keenflow.core.locks import new_lock
from keenflow.core.op import REGISTRY, Effect, Forward, Op, Operand, all_ops
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.core.tensor_shape import TensorShape, as_shape
from keenflow.ops.creation import zeros_like
from keenflow.runtime._raw import raw_function

_OP_NAME = re.compile(r"[A-Z][A-Za-z0-9_]*")
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_KINDS = {
    bool: "bool",
    int: "int",
    float: "float",
    str: "string",
    DType: "type",
    TensorShape: "shape",
}

_registered: set[str] = set()
_lock = new_lock()
on_unregister: list[Callable[[str], object]] = []


def register_op(
    name: str,
    kernel: Callable[..., Any],
    *,
    inputs: str,
    outputs: str,
    types: Mapping[str, Iterable[Any]] | None = None,
    attrs: Mapping[str, Any] | None = None,
    shape: Callable[..., Any] | None = None,
    gradient: Callable[..., Any] | None = None,
    stateful: bool = False,
) -> Callable[..., Any]:
    """Adds an op to the process, and returns its function in `tf.raw_ops`.

    - `inputs`, `outputs`: as in `"x: T, counts: int32"`. `"xs: N*T"` is a list of N tensors.
    - `types`: the dtypes that each type attribute allows.
    - `attrs`: each other attribute's default; or its class, such as `int` or `list[str]`.
    - `kernel(*arrays, **attrs)`: returns an array, or one for each output. Arrays are copied on the
      way in and out, so it may change or keep them.
    - `shape(*shapes, **attrs)`: the same for shapes, which may be known in part. It may raise.
    - `gradient(op, *upstream)`: as for `tf.RegisterGradient`.
    - `stateful`: the op runs every time and in order, even if its result is not used.
    """
    if not isinstance(name, str) or not _OP_NAME.fullmatch(name):
        raise invalid(f"An op's name is a capital, then letters, digits or '_', not {name!r}")
    for role, function in (("kernel", kernel), ("shape", shape), ("gradient", gradient)):
        if not callable(function) and (function is not None or role == "kernel"):
            raise TypeError(f"The {role} of {name} must be callable, not {function!r}")
    allowed = {key: frozenset(map(dtypes.as_dtype, x)) for key, x in (types or {}).items()}
    declared = {key: _declared(key, value) for key, value in (attrs or {}).items()}
    takes, gives = _arguments(inputs, allowed), _arguments(outputs, allowed)
    for key in allowed:
        if all(arg.type != key for arg in takes):
            declared.setdefault(key, Attr("type"))
    _check_schema(takes, gives, allowed, declared)
    rules = _Rules(kernel, shape, gradient)
    all_ops()
    with _lock:
        rules.op = Op(
            name,
            takes,
            gives,
            types=allowed,
            attrs=declared,
            effects=Effect.IO | Effect.WRITE if stateful else Effect.NONE,
            kernel=rules.kernel,
            shape=rules.shape,
            saves=" ".join(["out", *[arg.name for arg in takes]]),
            gradient=None if gradient is None else rules.gradient,
        )
        _registered.add(name)
    return raw_function(rules.op)


def unregister_op(name: str) -> None:
    """Frees the name of an op that `register_op` added. Functions that use the op still run."""
    with _lock:
        if name not in _registered:
            raise errors.NotFoundError(None, None, f"No op named {name!r} came from register_op")
        _registered.remove(name)
        del REGISTRY[name]
        for forget in on_unregister:
            forget(name)


def _arguments(text: str, types: Mapping[str, frozenset[DType]]) -> tuple[schema.Arg, ...]:
    if not isinstance(text, str):
        raise TypeError(f"An op's arguments are one string, such as 'x: T, y: T', not {text!r}")
    try:
        return schema.parse_args(text, types)
    except TypeError:
        raise invalid(
            f"Each of {text!r} must be 'name: ' and a dtype or a key of `types`"
        ) from None


def _declared(name: str, given: Any) -> Attr:
    """`given` is a default or a class."""
    default = REQUIRED
    if typing.get_origin(given) is list:
        kind = f"list({_KINDS.get(typing.get_args(given)[0])})"
    elif isinstance(given, type):
        kind = str(_KINDS.get(given))
    elif isinstance(given, list | tuple):
        kind, default = f"list({_KINDS.get(type(given[0]) if given else int)})", given
    else:
        kind, default = str(_KINDS.get(type(given))), given
    if kind not in attributes.KINDS:
        known = ", ".join(each.__name__ for each in _KINDS)
        raise invalid(f"The attribute {name!r} must be one of {known} or a list, not {given!r}")
    return Attr(kind, default if default is REQUIRED else attributes.normalize(name, kind, default))


def _check_schema(
    takes: Sequence[schema.Arg],
    gives: Sequence[schema.Arg],
    types: Mapping[str, frozenset[DType]],
    attrs: Mapping[str, Attr],
) -> None:
    keywords = [*[arg.name for arg in takes], *attrs, "name"]
    for names in (keywords, [arg.name for arg in gives]):
        for name in names:
            if not _NAME.fullmatch(name) or names.count(name) > 1:
                raise invalid(f"{name!r} cannot be a name: it is taken, or is not an identifier")
    lengths = {arg.length for arg in takes if arg.length}
    if len(lengths) > 1 or not lengths.isdisjoint(attrs):
        raise invalid("An op's input lists share one length, which is not among `attrs`")
    for arg in (*takes, *gives):
        choices = types[arg.type] if isinstance(arg.type, str) else {arg.type}
        if not choices or not choices <= dtypes.PLAIN:
            raise invalid(f"{arg.name!r} must allow a dtype, and cannot be a resource")
        if arg.length and arg.length not in lengths and attrs.get(arg.length, "?")[0] != "int":
            raise invalid(f"The length of {arg.name!r} must be an input list's or an int attribute")
    for name in types.keys() & attrs.keys():
        if attrs[name].kind != "type":
            raise invalid(f"The attribute {name!r} is in `types`, so its default must be a dtype")


class _Rules:
    """The user's functions in the forms that `Op` takes. Compiled code trusts what these return."""

    op: Op

    def __init__(self, kernel: Any, shape: Any, gradient: Any) -> None:
        self._kernel, self._shape, self._gradient = kernel, shape, gradient

    def kernel(self, /, *arrays: Array, **attrs: Any) -> Any:
        operands = [ArrayOperand(array, dtypes.as_dtype(array.dtype)) for array in arrays]
        wanted = self.op.output_dtypes(tuple([x.dtype for x in operands]), attrs)
        expected = self._shapes(operands, attrs)
        # A trace runs kernels on constants, and must not record the ops that they call.
        with outside_scopes():
            results = self._flat(self._kernel(*map(np.copy, arrays), **attrs), wanted, "kernel")
            outputs = list(map(_own_array, results, wanted))
        for array, shape in zip(outputs, expected, strict=True):
            if not shapes.compatible(array.shape, shape):
                raise _broken(
                    f"The kernel gave the shape {shapes.show(array.shape)}, but the shape rule "
                    f"{shapes.show(shape)}"
                )
        return outputs[0] if self.op.single_output else outputs

    def shape(self, /, *operands: Operand, **attrs: Any) -> Any:
        found = self._shapes(operands, attrs)
        return found[0] if self.op.single_output else found

    def gradient(self, forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[Any]:
        ran = ForwardOp(self.op, forward, needs)
        seeds = [upstream] if self.op.single_output else upstream
        seeds = [zeros_like(y) if g is None else g for g, y in zip(seeds, ran.outputs, strict=True)]
        return checked_gradients(ran.type, self._gradient(ran, *seeds), ran.inputs)

    def _shapes(self, operands: Sequence[Operand], attrs: Mapping[str, Any]) -> list[Shape]:
        wanted = self.op.output_dtypes(tuple([x.dtype for x in operands]), attrs)
        if self._shape is None:
            return [None] * len(wanted)
        # `int` turns the compiler's symbolic sizes into numbers.
        given = [
            TensorShape(x.shape and [None if size is None else int(size) for size in x.shape])
            for x in operands
        ]
        try:
            return list(
                map(as_shape, self._flat(self._shape(*given, **attrs), wanted, "shape rule"))
            )
        except errors.OpError:
            raise
        except Exception as failure:
            raise invalid(f"The shape rule raised {type(failure).__name__}: {failure}") from failure

    def _flat(self, results: Any, wanted: Sequence[DType], source: str) -> Sequence[Any]:
        if self.op.single_output:
            return [results]
        results = () if results is None else results
        if not isinstance(results, list | tuple) or len(results) != len(wanted):
            raise _broken(f"The {source} must return {len(wanted)} values, not {results!r:.80}")
        return results


def _own_array(result: Any, dtype: DType) -> Array:
    """A copy in `dtype`. The width of a number may change, but no float becomes an integer."""
    if isinstance(result, Tensor):
        result = np.asarray(result)
    if dtype is dtypes.string:
        array = np.array(result, object)
        if all(isinstance(x, str | bytes) for x in array.flat):
            return to_tensor(array, dtype)._value  # type: ignore[attr-defined]
    else:
        array = np.asarray(result)
        given = dtypes.from_numpy(array.dtype)
        if given is not None and given is not dtypes.string and _rank(given) <= _rank(dtype):
            return array.astype(dtype._numpy)
    raise _broken(f"The kernel must return {dtype.name}, not {result!r:.80}")


def _rank(dtype: DType) -> int:
    return sum(dtype in kind for kind in (dtypes.NUMBERS, dtypes.INEXACT, dtypes.COMPLEX))


def _broken(message: str) -> errors.OpError:
    return errors.InternalError(None, None, message)
