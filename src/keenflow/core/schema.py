"""An op's arguments and their dtypes, and how a flat list of tensors maps onto them."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid

_MOST_MEMBERS = 1 << 24


class Arg(NamedTuple):
    """One input or output, or a list of them whose length is the attribute `length`."""

    name: str
    type: str | DType
    length: str | None
    may_be_empty: bool = False

    @property
    def is_mixed(self) -> bool:
        """A list whose members may differ in dtype. Its one attribute lists their dtypes."""
        return self.length == self.type


def parse_args(text: str | Sequence[Arg], type_attrs: Collection[str]) -> tuple[Arg, ...]:
    """Reads the notation of TensorFlow's op definitions: `"values: N*T, axis: int32"`.

    A list of mixed dtypes is written `"data: T*T"`, and a list that may be empty ends in `?`.
    """
    if not isinstance(text, str):
        return tuple(text)
    args = []
    for entry in filter(None, text.split(",")):
        name, _, spec = (part.strip() for part in entry.partition(":"))
        count, _, type_name = spec.removesuffix("?").rpartition("*")
        arg_type = type_name if type_name in type_attrs else dtypes.as_dtype(type_name)
        args.append(Arg(name, arg_type, count or None, spec.endswith("?")))
    return tuple(args)


def spread(args: Sequence[Arg], total: int) -> list[Arg]:
    """The argument of each of `total` flat inputs. An op's input lists are of equal length."""
    lists = sum(arg.length is not None for arg in args)
    length, extra = divmod(total - (len(args) - lists), lists or 1)
    fewest = int(any(arg.length and not arg.may_be_empty for arg in args))
    if extra or (length < fewest if lists else length != 0):
        raise invalid(f"{total} inputs do not fit the arguments {[arg.name for arg in args]}")
    return [arg for arg in args for _ in range(length if arg.length else 1)]


def infer_attrs(
    args: Sequence[Arg],
    allowed: Mapping[str, frozenset[DType]],
    input_dtypes: Sequence[DType],
    attrs: Mapping[str, Any],
) -> dict[str, Any]:
    """`attrs`, with the dtypes and list lengths that the inputs imply. Rejects bad dtypes."""
    inferred = dict(attrs)
    flat = spread(args, len(input_dtypes))
    for arg in args:
        if arg.length:
            members = tuple(dtype for x, dtype in zip(flat, input_dtypes, strict=True) if x == arg)
            inferred[arg.length] = members if arg.is_mixed else len(members)
    for position, (arg, dtype) in enumerate(zip(flat, input_dtypes, strict=True)):
        if arg.is_mixed:
            continue
        wanted = inferred.setdefault(arg.type, dtype) if isinstance(arg.type, str) else arg.type
        if dtype is not wanted:
            raise invalid(
                f"Input #{position} ({arg.name}) was expected to be a {wanted.name} tensor "
                f"but is a {dtype.name} tensor"
            )
    for name, choices in allowed.items():
        given = inferred[name]
        for dtype in given if type(given) is tuple else (given,):
            if dtype not in choices:
                listed = ", ".join(sorted(choice.name for choice in choices))
                raise invalid(
                    f"Value for attr {name!r} of {dtype.name} is not in the list of "
                    f"allowed values: {listed}"
                )
    return inferred


def member_dtypes(arg: Arg, attrs: Mapping[str, Any]) -> tuple[DType, ...]:
    """The dtype of each tensor of an argument. `attrs` includes what the inputs imply."""
    given: Any = attrs[arg.type] if isinstance(arg.type, str) else arg.type
    if arg.is_mixed:
        return tuple(given)
    count = attrs[arg.length] if arg.length else 1
    if not 0 <= count <= _MOST_MEMBERS:
        raise invalid(f"{arg.length} must be from 0 to {_MOST_MEMBERS}, but is {count}")
    members: tuple[DType, ...] = (given,) * count
    return members
