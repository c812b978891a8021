"""The vector code of each scalar primitive, and roughly how many cycles it takes."""

import operator
from collections.abc import Callable

from keenflow.core import dtypes
from keenflow.core.dtypes import DType
from keenflow.jit.cpu import elementary
from keenflow.jit.cpu.vectors import Vector, select


def _extreme(name: str, beats: Callable[[Vector, Vector], Vector]) -> Callable[..., Vector]:
    def apply(a: Vector, b: Vector) -> Vector:
        if b.is_plain_number:
            return select(beats(b, a), b, a)
        if a.dtype.is_floating:
            # The first select is one instruction, and gives `b` if either is NaN.
            return select(a.not_equal(a), a, select(beats(a, b), a, b))
        return a.intrinsic(("s" if a.dtype in dtypes.SIGNED else "u") + name, b)

    return apply


def _division(opcode: str) -> Callable[[Vector, Vector], Vector]:
    def apply(a: Vector, b: Vector) -> Vector:
        if a.dtype.is_floating:
            return a.derive(f"f{opcode} {a}, {b.name}")
        # The processor traps on a zero divisor, and on the smallest integer over -1.
        if a.dtype.is_unsigned:
            return a.derive(f"u{opcode} {a}, {select(b.equal(0), 1, b).name}")
        negates = b.equal(-1)
        result = a.derive(f"s{opcode} {a}, {select(b.equal(0) | negates, 1, b).name}")
        return select(negates, -a, result) if opcode == "div" else result

    return apply


def _abs(x: Vector) -> Vector:
    return x.intrinsic("fabs") if x.dtype.is_floating else select(x < 0, -x, x)


def _power(x: Vector, y: Vector) -> Vector:
    if x.dtype.is_floating:
        return elementary.power(x, y)

    def square(_: object, total: Vector, base: Vector, rest: Vector) -> list[Vector]:
        return [select((rest & 1).equal(0), total, total * base), base * base, rest >> 1]

    return x.f.repeat(0, 8 * x.dtype.size, 1, square, [x.like(1), x, y])[0]


def cast(x: Vector, dtype: DType) -> Vector:
    signed = x.dtype in dtypes.SIGNED
    if dtype.is_bool:
        return x.not_equal(0)
    if dtype.is_floating and x.dtype.is_floating:
        return x.convert("fpext" if dtype.size > x.dtype.size else "fptrunc", dtype)
    if dtype.is_floating:
        return x.convert("sitofp" if signed else "uitofp", dtype)
    if x.dtype.is_floating:
        return _truncate(x, dtype)
    if x.dtype.is_bool or dtype.size > x.dtype.size:
        return x.convert("sext" if signed else "zext", dtype)
    return x.convert("trunc" if dtype.size < x.dtype.size else "bitcast", dtype)


def _truncate(x: Vector, dtype: DType) -> Vector:
    """A float as an integer. Out of range it gives what the processor does, as in NumPy."""
    if dtype.size < 4:
        return cast(_truncate(x, dtypes.int32), dtype)
    if dtype is dtypes.uint32:
        return cast(_truncate(x, dtypes.int64), dtype)
    if not x.f.module.target.is_x86:
        result = Vector(x.f, dtype, x.lanes, "")
        name = f"llvm.fpto{'u' if dtype.is_unsigned else 's'}i.sat.{result.suffix}.{x.suffix}"
        return result.renamed(x.f.call(result.type, name, x).name)
    limit = 2 ** (8 * dtype.size - 1)
    if dtype is dtypes.uint64:
        high = x >= limit
        low_bits = cast(_truncate(select(high, x - limit, x), dtypes.int64), dtype)
        return select(high, low_bits ^ limit, low_bits)
    return select(x.intrinsic("fabs") < limit, x.convert("fptosi", dtype), -limit)


def _intrinsic(name: str) -> Callable[..., Vector]:
    return lambda x, *others: x.intrinsic(name, *others)


PRIMITIVES: dict[str, Callable[..., Vector]] = {
    "copy": lambda x: x,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "fma": Vector.fma,
    "div": _division("div"),
    "rem": _division("rem"),
    "neg": operator.neg,
    "abs": _abs,
    "max": _extreme("max", operator.gt),
    "min": _extreme("min", operator.lt),
    "pow": _power,
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": Vector.equal,
    "not_equal": Vector.not_equal,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "select": select,
    "sqrt": _intrinsic("sqrt"),
    "floor": _intrinsic("floor"),
    "ceil": _intrinsic("ceil"),
    "round": _intrinsic("roundeven"),
    "copysign": _intrinsic("copysign"),
    "exp": elementary.exp,
    "expm1": elementary.expm1,
    "gaussian": elementary.gaussian,
    "log": elementary.log,
    "log1p": elementary.log1p,
    "tanh": elementary.tanh,
    "sin": elementary.sin,
    "cos": elementary.cos,
}

CYCLES = {"splat": 0, "copy": 0, "load": 2, "div": 6, "sqrt": 9, "rem": 60, "pow": 100}
CYCLES |= dict.fromkeys(("exp", "log", "tanh", "sin", "cos", "expm1", "log1p", "gaussian"), 20)
