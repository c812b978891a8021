"""`tf.print`, in TensorFlow's format, and the clock."""

import logging
import pprint
import re
import sys
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, nest
from keenflow.core.convert import to_tensor
from keenflow.core.op import Effect, Op, Operand, not_differentiable
from keenflow.core.tensor import Array, Tensor, TensorLike
from keenflow.ops.indices import require_scalar

_ESCAPES = {b"\n": b"\\n", b"\r": b"\\r", b"\t": b"\\t", b'"': b'\\"', b"'": b"\\'", b"\\": b"\\\\"}
_SPECIAL = re.compile(rb"""[\x00-\x1f\x7f"'\\]""")
_LOG_LEVELS = {"info": logging.INFO, "warning": logging.WARNING, "error": logging.ERROR}
_FILE = "file://"


def _float(number: Any) -> str:
    """The short form if it reads back as the same number."""
    kind, short, full = (np.float64, 15, 17) if number.itemsize == 8 else (np.float32, 6, 9)
    text = f"{float(number):.{short}g}"
    return text if kind(text) == kind(number) else f"{float(number):.{full}g}"


def _element(x: Any) -> str:
    if isinstance(x, bytes):
        escaped = _SPECIAL.sub(lambda found: _ESCAPES.get(found[0], b"\\%03o" % found[0][0]), x)
        return f'"{escaped.decode(errors="surrogateescape")}"'
    if isinstance(x, np.complexfloating):
        return f"({_float(x.real)},{_float(x.imag)})"
    if isinstance(x, np.integer | np.bool_):
        return str(int(x))
    return _float(x) if isinstance(x, np.generic) else repr(x)


def summary(array: Array, summarize: int) -> str:
    """The first and last `summarize` items along each axis, or all if that is negative."""
    edge = array.size if summarize < 0 else min(summarize, array.size)

    def show(part: Any, axis: int) -> str:
        if axis == array.ndim:
            return _element(part)
        gap = "\n" * (array.ndim - axis - 1) + " " * (axis + 1) if axis < array.ndim - 1 else " "
        first = [show(row, axis + 1) for row in part[:edge]]
        last = [show(row, axis + 1) for row in part[max(edge, len(part) - edge) :]]
        rest = ["..."] * (len(part) > 2 * edge) + last
        return f"[{gap.join(first)}{''.join(gap + text for text in rest)}]"

    return show(array if array.ndim else array[()], 0)


def _pieces(count: int, template: str, placeholder: str) -> list[str]:
    pieces = template.split(placeholder) if placeholder else [template]
    if len(pieces) != count + 1:
        raise errors.invalid(f"The template has {len(pieces) - 1} placeholders for {count} tensors")
    return pieces


def _format(*arrays: Array, template: str, placeholder: str, summarize: int) -> Array:
    first, *pieces = _pieces(len(arrays), template, placeholder)
    filled = [summary(x, summarize) + piece for x, piece in zip(arrays, pieces, strict=True)]
    return np.array("".join([first, *filled]).encode(errors="surrogateescape"), object)


def _format_shape(*operands: Operand, template: str, placeholder: str, summarize: int) -> tuple[()]:
    _pieces(len(operands), template, placeholder)
    return ()


StringFormat = Op(
    "StringFormat",
    "inputs: T*T?",
    "output: string",
    types={"T": dtypes.ANY},
    attrs={"template": "%s", "placeholder": "%s", "summarize": 3},
    kernel=_format,
    shape=_format_shape,
    gradient=not_differentiable,
)


def _write(message: Array, output_stream: str, end: str) -> None:
    require_scalar(message.shape, "input")
    text = message.item().decode(errors="replace")
    if output_stream in ("stdout", "stderr"):
        print(text + end, end="", file=getattr(sys, output_stream), flush=True)
    elif output_stream.startswith(_FILE):
        with open(output_stream.removeprefix(_FILE), "ab") as file:
            file.write(message.item() + end.encode())
    elif (level := _LOG_LEVELS.get(output_stream.removeprefix("log(")[:-1])) is not None:
        logging.getLogger("keenflow").log(level, "%s", text)
    else:
        raise errors.invalid(f"There is no output stream {output_stream!r}")


def _write_shape(message: Operand, output_stream: str, end: str) -> tuple[()]:
    require_scalar(message.shape, "input")
    return ()


PrintV2 = Op(
    "PrintV2",
    "input: string",
    "",
    attrs={"output_stream": "stderr", "end": "\n"},
    effects=Effect.IO,
    kernel=_write,
    shape=_write_shape,
    gradient=not_differentiable,
)

Timestamp = Op(
    "Timestamp",
    "",
    "ts: float64",
    effects=Effect.IO,
    kernel=time.time,
    shape=lambda: (),
    gradient=not_differentiable,
)


def timestamp(name: str | None = None) -> Tensor:
    """The seconds since 1970, at the moment when the op runs."""
    seconds: Tensor = Timestamp()
    return seconds


def string_format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """A string scalar: the template, with a summary of a tensor in each placeholder."""
    tensors = [inputs] if isinstance(inputs, TensorLike) else list(inputs)
    if (count := template.count(placeholder)) != len(tensors):
        raise ValueError(f"The template has {count} placeholders for {len(tensors)} tensors.")
    text: Tensor = StringFormat(
        *tensors, template=template, placeholder=placeholder, summarize=summarize
    )
    return text


class _Slot:
    """Stands for a value while Python prints the structure around it."""

    # No `repr` of a string has a null in it. The width decides where `pprint` breaks its lines.
    MARK = "\0{}\0"

    def __init__(self, text: str = MARK) -> None:
        self._text = text

    def __repr__(self) -> str:
        return self._text


def _slotted(leaf: Any, tensors: list[Any]) -> Any:
    if isinstance(leaf, TensorLike):
        tensors.append(leaf)
        return _Slot()
    if not isinstance(leaf, nest.Composite):
        return leaf
    return _Slot(leaf._printed([repr(_slotted(part, tensors)) for part in leaf._components()]))


def _message(inputs: Sequence[Any], sep: str, summarize: int) -> Tensor:
    tensors: list[Any] = []
    pieces = [""]
    for place, value in enumerate(inputs):
        pieces[-1] += sep if place else ""
        if isinstance(value, str):
            pieces[-1] += value
        else:
            slotted = nest.map_structure(lambda leaf: _slotted(leaf, tensors), value)
            first, *rest = pprint.pformat(slotted).split(_Slot.MARK)
            pieces[-1:] = [pieces[-1] + first, *rest]
    placeholder, number = "{}", 0
    while any(placeholder in piece for piece in pieces):
        placeholder = f"{{{(number := number + 1)}}}"
    return string_format(placeholder.join(pieces), tensors, placeholder, summarize)


def _stream_name(stream: Any) -> str:
    if isinstance(stream, str) and stream.startswith(_FILE):
        return stream
    for name in ("stderr", "stdout"):
        if stream is getattr(sys, name) or stream is getattr(sys, f"__{name}__"):
            return name
    if callable(stream) and getattr(stream, "__name__", None) in _LOG_LEVELS:
        return f"log({stream.__name__})"
    raise ValueError(
        "`output_stream` must be sys.stdout, sys.stderr, a logging function or a 'file://' path, "
        f"not {stream!r}."
    )


def print_(*inputs: Any, **kwargs: Any) -> None:
    """Prints tensors, nests and Python values each time that it runs, in a function too.

    The keywords are `output_stream` (standard error), `summarize` (3), `sep`, `end` and `name`.
    """
    if unknown := kwargs.keys() - {"output_stream", "summarize", "sep", "end", "name"}:
        raise ValueError(f"tf.print has no keyword arguments {sorted(unknown)}.")
    stream = _stream_name(kwargs.get("output_stream", sys.stderr))
    match inputs:
        case [TensorLike() as text] if (
            text._dtype is dtypes.string and to_tensor(text)._shape == ()
        ):
            message = to_tensor(text)
        case _:
            message = _message(inputs, kwargs.get("sep", " "), kwargs.get("summarize", 3))
    PrintV2(message, output_stream=stream, end=kwargs.get("end", "\n"))
