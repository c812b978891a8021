"""Writes one CUDA kernel.

Sizes, strides and numbers reach it as words of its one parameter, so that the text is the same for
other sizes and is compiled only once.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Size
from keenflow.jit.cuda import formulas
from keenflow.jit.extents import Extent
from keenflow.jit.loops import Access, Axis, Buffer, Instruction

THREADS = 256
_MOST_BLOCKS = 1 << 16


class Address(NamedTuple):
    """So many bytes into an argument, a result or a temporary."""

    buffer: Buffer
    offset: Size = 0


class Launch(NamedTuple):
    """One run of a kernel, in blocks of `THREADS` threads."""

    name: str
    source: str
    blocks: int
    shared_bytes: int
    words: Sequence[Size | Address]


class Writer:
    """A kernel does nothing once `status` is not zero. A wide one counts in 64 bits."""

    def __init__(self, status: Buffer | None, is_wide: bool = False) -> None:
        self._lines = [f"typedef {'int64' if is_wide else 'int32'} index;"]
        self._words: list[Size | Address] = []
        self._depth = self._names = 0
        self._unsigned = "uint64" if is_wide else "uint32"
        self.pointers: dict[Access, str] = {}
        if status is not None:
            self.line(f"if (*{self.address(status, status.dtype)}) return;")

    def line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    def declare(self, text: str) -> None:
        if text not in self._lines:
            self._lines.insert(1, text)

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.line(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    def name(self) -> str:
        self._names += 1
        return f"v{self._names}"

    def let(self, type: str, expression: str) -> str:
        name = self.name()
        self.line(f"{type} {name} = {expression};")
        return name

    @contextmanager
    def counting(self, start: str, stop: str, step: str) -> Iterator[str]:
        i = self.name()
        with self.block(f"for (index {i} = {start}; {i} < {stop}; {i} += {step})"):
            yield i

    def word(self, value: Size | Address) -> str:
        self._words.append(value)
        return f"p.w[{len(self._words) - 1}]"

    def size(self, size: Size) -> str:
        return str(size) if type(size) is int and size in (0, 1) else f"(index){self.word(size)}"

    def number(self, value: Any, dtype: DType) -> str:
        if isinstance(value, Extent):
            return formulas.cast(self.word(value), dtypes.int64, dtype)
        bits = np.asarray(value, dtype._numpy).view(f"i{dtype.size}").item()
        word = self.word(bits)
        if dtype.is_floating and dtype not in formulas.HALVES:
            return f"same_bits<{dtype.name}>((int{8 * dtype.size}){word})"
        return f"({dtype.name}){word}"

    def address(self, buffer: Buffer, dtype: DType, offset: Size = 0) -> str:
        """`offset` counts elements. A buffer within another is found from its row's number."""
        if buffer.within is None:
            return f"(({dtype.name}*){self.word(Address(buffer, offset * dtype.size))})"
        base, number, stride, count = buffer.within
        row = f"row_within(*{self.address(number, number.dtype)}, {self.word(count)})"
        return f"({self.address(base, dtype, offset)} + {row} * {self.word(stride)})"

    def point_at(self, accesses: Sequence[Access]) -> None:
        """Before any loop, since the kernel may go on to change a row's number."""
        for x in accesses:
            if x.buffer is not None and x not in self.pointers:
                found = self.address(x.buffer, x.dtype, x.offset)
                self.pointers[x] = self.let(f"{x.dtype.name}*", found)

    def coordinates(self, flat: str, sizes: Sequence[Size]) -> list[str]:
        """Those of the element with this place in row-major order."""
        found: list[str] = []
        for size in reversed(sizes[1:]):
            divisor = self.size(size)
            rest = self.let("index", f"({self._unsigned}){flat} / ({self._unsigned}){divisor}")
            found.append(self.let("index", f"{flat} - {rest} * {divisor}"))
            flat = rest
        return [flat, *reversed(found)][: len(sizes)]

    def places(
        self, accesses: Sequence[Access], axes: Sequence[Axis], coordinates: Sequence[str]
    ) -> dict[Access, str]:
        """How far each access has gone. The strides of `axes` are in the order of `accesses`."""
        places = {}
        for n, access in enumerate(accesses):
            steps = [self.size(axis.strides[n]) for axis in axes]
            pairs = zip(coordinates, steps, strict=True)
            terms = [i if step == "1" else f"{i} * {step}" for i, step in pairs if step != "0"]
            places[access] = " + ".join(terms) or "0"
        return places

    def element(self, access: Access, places: Mapping[Access, str]) -> str:
        if access.buffer is None:
            return f"{self.word(access.offset)} + {places[access]}"
        return f"{self.pointers[access]}[{places[access]}]"

    def values(
        self, body: Sequence[Instruction], places: Mapping[Access, str], product: str = ""
    ) -> list[str]:
        divisors = {step.args[1] for step in body if step.primitive in ("div", "rem")}
        values: list[str] = []
        for place, (primitive, dtype, args, detail) in enumerate(body):
            if primitive == "load":
                text = self.element(detail, places)
            elif primitive == "splat":
                # A card has no integer division, but by a power of two it is a shift.
                is_shift = place in divisors and type(detail) is int and detail.bit_count() == 1
                text = f"{detail}ull" if is_shift and detail > 0 else self.number(detail, dtype)
            elif primitive == "product":
                text = product
            else:
                operands = [values[arg] for arg in args]
                text = formulas.formula(primitive, body[args[-1]].dtype, dtype, operands)
            values.append(self.let(dtype.name, text))
        return values

    def finish(self, kind: str, blocks: int, shared_bytes: int = 0) -> Launch:
        text = f"(Words<{len(self._words)}> p) {{\n  " + "\n  ".join(self._lines) + "\n}\n"
        name = f"{kind}_{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        source = f'extern "C" __global__ void __launch_bounds__({THREADS}) {name}{text}'
        return Launch(name, source, max(1, min(blocks, _MOST_BLOCKS)), shared_bytes, self._words)
