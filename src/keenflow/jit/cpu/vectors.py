"""Vector registers: their arithmetic, and loads and stores at any stride."""

import re
import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.jit.cpu.emit import Function, Index, Int, Value, typed

LINE = 64


def scalar_type(dtype: DType) -> str:
    if dtype.is_floating:
        return "float" if dtype.size == 4 else "double"
    return "i1" if dtype.is_bool else f"i{8 * dtype.size}"


def _binary(floating: str, integer: str, reflected: bool = False) -> Callable[..., "Vector"]:
    def apply(self: "Vector", other: Any) -> "Vector":
        a, b = (self.like(other), self) if reflected else (self, self.like(other))
        opcode = floating if self.dtype.is_floating else integer
        return self.derive(f"{opcode} {a}, {b.name}")

    return apply


def _comparison(floating: str, signed: str, unsigned: str) -> Callable[..., "Vector"]:
    def apply(self: "Vector", other: Any) -> "Vector":
        integer = signed if self.dtype in dtypes.SIGNED else unsigned
        test = f"fcmp {floating}" if self.dtype.is_floating else f"icmp {integer}"
        return self.derive(f"{test} {self}, {self.like(other).name}", dtypes.bool)

    return apply


class Vector(Value):
    """`lanes` elements of one dtype. A Python number beside it fills every lane."""

    # For a mask of the first lanes, how many those are, if that is a constant.
    leading: int | None = None

    def __init__(self, f: Function, dtype: DType, lanes: int, name: str) -> None:
        super().__init__(f, f"<{lanes} x {scalar_type(dtype)}>", name)
        self.dtype = dtype
        self.lanes = lanes

    @property
    def is_plain_number(self) -> bool:
        """Whether this is a float constant other than NaN and the two zeros."""
        bits = re.fullmatch(r"splat \(\w+ 0x(\w+)\)", self.name)
        return bits is not None and abs(struct.unpack(">d", bytes.fromhex(bits[1]))[0]) > 0

    @property
    def suffix(self) -> str:
        """The type as it is spelled in the names of intrinsics."""
        element = f"f{8 * self.dtype.size}" if self.dtype.is_floating else scalar_type(self.dtype)
        return f"v{self.lanes}{element}"

    def like(self, value: Any) -> "Vector":
        return value if isinstance(value, Vector) else splat(self.f, value, self.dtype, self.lanes)

    def derive(self, instruction: str, dtype: DType | None = None) -> "Vector":
        return Vector(self.f, dtype or self.dtype, self.lanes, self.f.name(instruction))

    def convert(self, opcode: str, dtype: DType) -> "Vector":
        return self.derive(f"{opcode} {self} to <{self.lanes} x {scalar_type(dtype)}>", dtype)

    def intrinsic(self, name: str, *others: Any) -> "Vector":
        arguments = [self, *map(self.like, others)]
        return self.renamed(self.f.call(self.type, f"llvm.{name}.{self.suffix}", *arguments).name)

    def fma(self, factor: Any, addend: Any) -> "Vector":
        """`self * factor + addend`, rounded once where the processor can."""
        if not self.dtype.is_floating:
            return self * factor + addend
        return self.intrinsic("fmuladd", factor, addend)

    def shuffle(self, other: "Vector", picks: Sequence[int]) -> "Vector":
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {pick}' for pick in picks)}>"
        name = self.f.name(f"shufflevector {self}, {other}, {mask}")
        return Vector(self.f, self.dtype, len(picks), name)

    def any(self) -> Value:
        found: Value = self.f.call("i1", f"llvm.vector.reduce.or.{self.suffix}", self)
        return found

    def __neg__(self) -> "Vector":
        return self.derive(f"fneg {self}") if self.dtype.is_floating else 0 - self

    def __invert__(self) -> "Vector":
        return self ^ -1

    __add__ = __radd__ = _binary("fadd", "add")
    __mul__ = __rmul__ = _binary("fmul", "mul")
    __sub__, __rsub__ = _binary("fsub", "sub"), _binary("fsub", "sub", True)
    __truediv__ = _binary("fdiv", "")
    __and__, __or__, __xor__ = _binary("", "and"), _binary("", "or"), _binary("", "xor")
    __lshift__, __rshift__ = _binary("", "shl"), _binary("", "ashr")
    __lt__, __le__ = _comparison("olt", "slt", "ult"), _comparison("ole", "sle", "ule")
    __gt__, __ge__ = _comparison("ogt", "sgt", "ugt"), _comparison("oge", "sge", "uge")
    equal, not_equal = _comparison("oeq", "eq", "eq"), _comparison("une", "ne", "ne")


def select(condition: Vector, a: Any, b: Any) -> Vector:
    model = a if isinstance(a, Vector) else b
    chosen: Vector = model.derive(f"select {condition}, {model.like(a)}, {model.like(b)}")
    return chosen


def _literal(value: Any, dtype: DType) -> str:
    if dtype.is_floating:
        # LLVM spells both widths as the bits of a double.
        return "0x" + struct.pack(">d", float(dtype._numpy.type(value))).hex()
    if dtype.is_bool:
        return "true" if value else "false"
    bits = 8 * dtype.size
    return str((int(value) + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1))


def scalar(f: Function, value: Any, dtype: DType) -> Value:
    return f.constant(scalar_type(dtype), _literal(value, dtype))


def splat(f: Function, value: Any, dtype: DType, lanes: int) -> Vector:
    """A number, or a run-time integer, in every lane."""
    if not isinstance(value, Int):
        return Vector(f, dtype, lanes, f"splat ({scalar(f, value, dtype)})")
    element: Value = value
    if dtype.is_floating or dtype.size < 8:
        opcode = "sitofp" if dtype.is_floating else "trunc"
        element = f.value(scalar_type(dtype), f"{opcode} {value} to {scalar_type(dtype)}")
    return spread(element, dtype, lanes)


def spread(element: Value, dtype: DType, lanes: int) -> Vector:
    name = element.f.name(f"insertelement <1 x {element.type}> poison, {element}, i32 0")
    one = Vector(element.f, dtype, 1, name)
    return one.shuffle(one, [0] * lanes)


def ramp(f: Function, start: Index, step: Index, dtype: DType, lanes: int) -> Vector:
    """`start`, `start + step`, and so on."""
    counts = ", ".join(f"{scalar_type(dtype)} {lane}" for lane in range(lanes))
    vector = Vector(f, dtype, lanes, f"<{counts}>")
    if not (isinstance(step, int) and step == 1):
        vector = vector * step
    return vector if isinstance(start, int) and start == 0 else vector + start


def first_lanes(f: Function, count: Index, lanes: int) -> Vector:
    """The mask of the first `count` lanes. `count` must fit in 32 bits."""
    mask = ramp(f, 0, 1, dtypes.int32, lanes) < count
    mask.leading = count if isinstance(count, int) else None
    return mask


def _addresses(pointer: Value, stride: Index, size: int, lanes: int) -> Value:
    offsets = ramp(pointer.f, 0, stride * size, dtypes.int64, lanes)
    found: Value = pointer.f.value(f"<{lanes} x ptr>", f"getelementptr i8, {pointer}, {offsets}")
    return found


def load(
    pointer: Value, dtype: DType, lanes: int, stride: Index = 1, mask: Vector | None = None
) -> Vector:
    """Elements `stride` apart. Lanes outside `mask` touch no memory."""
    f = pointer.f
    if dtype.is_bool:
        return load(pointer, dtypes.uint8, lanes, stride, mask).not_equal(0)
    zeros, element = splat(f, 0, dtype, lanes), scalar_type(dtype)
    contiguous = lanes == 1 or (isinstance(stride, int) and stride == 1)
    if isinstance(stride, int) and stride == 0:
        return spread(f.value(element, f"load {element}, {pointer}"), dtype, lanes)
    if contiguous and mask is None:
        return zeros.derive(f"load {zeros.type}, {pointer}, align {dtype.size}")
    name, where = _masked("load", "gather", contiguous, pointer, stride, zeros)
    arguments = (where, f.constant("i32", dtype.size), mask or _all(f, lanes), zeros)
    return zeros.renamed(f.call(zeros.type, name, *arguments).name)


def store(vector: Vector, pointer: Value, stride: Index = 1, mask: Vector | None = None) -> None:
    f = pointer.f
    if vector.dtype.is_bool:
        vector = vector.convert("zext", dtypes.uint8)
    contiguous = vector.lanes == 1 or (isinstance(stride, int) and stride == 1)
    if contiguous and mask and mask.leading and not f.module.target.has("avx512f"):
        # A masked store takes dozens of steps on AMD's processors.
        vector, mask = vector.shuffle(vector, range(mask.leading)), None
    if contiguous and mask is None:
        f.do(f"store {vector}, {typed(pointer)}, align {vector.dtype.size}")
        return
    name, where = _masked("store", "scatter", contiguous, pointer, stride, vector)
    alignment = f.constant("i32", vector.dtype.size)
    f.call("void", name, vector, where, alignment, mask or _all(f, vector.lanes))


def stream(vector: Vector, pointer: Value) -> None:
    """Stores past the caches. `pointer` must be aligned to the vector, or to a cache line."""
    size = min(vector.lanes * vector.dtype.size, LINE)
    pointer.f.do(f"store {vector}, {pointer}, align {size}, !nontemporal !{{i32 1}}")


def prefetch(pointer: Value) -> None:
    """Asks for a line in the second-level cache. Any address will do: a prefetch never faults."""
    flags = (pointer.f.constant("i32", flag) for flag in (0, 2, 1))
    pointer.f.call("void", "llvm.prefetch.p0", pointer, *flags)


def _masked(
    dense: str, sparse: str, contiguous: bool, pointer: Value, stride: Index, model: Vector
) -> tuple[str, Value]:
    if contiguous:
        return f"llvm.masked.{dense}.{model.suffix}.p0", pointer
    where = _addresses(pointer, stride, model.dtype.size, model.lanes)
    return f"llvm.masked.{sparse}.{model.suffix}.v{model.lanes}p0", where


def _all(f: Function, lanes: int) -> Vector:
    return splat(f, np.True_, dtypes.bool, lanes)


def transposed(rows: Sequence[Vector]) -> list[Vector]:
    """The columns of a square block, by interleaving its two halves once per bit of its width."""
    block, half = list(rows), len(rows) // 2
    low = [lane // 2 + lane % 2 * len(rows) for lane in range(len(rows))]
    high = [pick + half for pick in low]
    for _ in range(half.bit_length()):
        pairs = zip(block[:half], block[half:], strict=True)
        block = [a.shuffle(b, picks) for a, b in pairs for picks in (low, high)]
    return block
