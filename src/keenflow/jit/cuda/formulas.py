"""The CUDA C of each scalar primitive. It needs no header, so NVRTC needs no toolkit."""

from collections.abc import Sequence

from keenflow.core import dtypes
from keenflow.core.dtypes import DType

HALVES = frozenset({dtypes.float16, dtypes.bfloat16})

PRELUDE = """\
typedef signed char int8; typedef short int16; typedef int int32; typedef long long int64;
typedef unsigned char uint8; typedef unsigned short uint16; typedef unsigned uint32;
typedef unsigned long long uint64; typedef float float32; typedef double float64;
// These are only moved and converted, so their bits will do.
typedef uint16 float16; typedef uint16 bfloat16;

// A kernel's addresses, sizes and numbers.
template <int count> struct Words { int64 w[count]; };

template <class To, class From> static __device__ inline To same_bits(From x) {
  union { From from; To to; } both;
  both.from = x;
  return both.to;
}
static __device__ inline float from_float16(uint16 x) {
  float y;
  asm("cvt.f32.f16 %0, %1;" : "=f"(y) : "h"(x));
  return y;
}
static __device__ inline uint16 to_float16(float x) {
  uint16 y;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(y) : "f"(x));
  return y;
}
static __device__ inline float from_bfloat16(uint16 x) { return same_bits<float>((uint32)x << 16); }
static __device__ inline uint16 to_bfloat16(float x) {
  const uint32 bits = same_bits<uint32>(x);
  return x != x ? bits >> 16 | 64 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
template <class U> static __device__ inline U power(U base, U rest) {
  U total = 1;
  for (; rest; rest >>= 1, base *= base) total *= rest & 1 ? base : 1;
  return total;
}
// Out of range, these give what x86 does, and so NumPy.
template <class F> static __device__ inline int32 to_int32(F x) {
  return x > F(-2147483648.) && x < F(2147483648.) ? (int32)x : (int32)(1u << 31);
}
template <class F> static __device__ inline int64 to_int64(F x) {
  const F high = F(9223372036854775808.);
  return x > -high && x < high ? (int64)x : (int64)(1ull << 63);
}
template <class F> static __device__ inline uint64 to_uint64(F x) {
  const F high = F(9223372036854775808.);
  return x >= high ? (uint64)to_int64(x - high) ^ 1ull << 63 : (uint64)to_int64(x);
}
static __device__ inline int64 row_within(int64 row, int64 count) {
  row = row < count ? row : count - 1;
  return row > 0 ? row : 0;
}
"""

_ANY = {
    "copy": "{0}",
    "select": "{0} ? {1} : {2}",
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equal": "{0} == {1}",
    "not_equal": "{0} != {1}",
    "and": "{0} & {1}",
    "or": "{0} | {1}",
    "xor": "{0} ^ {1}",
    "max": "{0} > {1} ? {0} : {1}",
    "min": "{0} < {1} ? {0} : {1}",
}
_UNARY_CALLS = ("sqrt", "floor", "ceil", "exp", "expm1", "log", "log1p", "tanh", "sin", "cos")
# `f` ends the names of the functions on float32.
_FLOAT = {
    **_ANY,
    **{name: name + "{f}({0})" for name in _UNARY_CALLS},
    "add": "{0} + {1}",
    "sub": "{0} - {1}",
    "mul": "{0} * {1}",
    "div": "{0} / {1}",
    "neg": "-{0}",
    "fma": "fma{f}({0}, {1}, {2})",
    "rem": "fmod{f}({0}, {1})",
    "pow": "pow{f}({0}, {1})",
    "abs": "fabs{f}({0})",
    "round": "rint{f}({0})",
    "copysign": "copysign{f}({0}, {1})",
    "max": "{0} > {1} || {0} != {0} ? {0} : {1}",
    "min": "{0} < {1} || {0} != {0} ? {0} : {1}",
    "gaussian": "exp{f}(-{0} * {0}) * (fabs{f}({0}) < 99 ? 1 - fma{f}({0}, {0}, -{0} * {0}) : 1)",
}
# `U` is an unsigned type no narrower than an int, since a signed one must not overflow.
_UNSIGNED = {
    **_ANY,
    "add": "({U}){0} + ({U}){1}",
    "sub": "({U}){0} - ({U}){1}",
    "mul": "({U}){0} * ({U}){1}",
    "fma": "({U}){0} * ({U}){1} + ({U}){2}",
    "neg": "0 - ({U}){0}",
    "not": "~{0}",
    "abs": "{0}",
    "pow": "power<{U}>({0}, {1})",
    "div": "{1} == 0 ? {0} : {0} / {1}",
    "rem": "{1} == 0 ? 0 : {0} % {1}",
}
_SIGNED = {
    **_UNSIGNED,
    "abs": "{0} < 0 ? 0 - ({U}){0} : ({U}){0}",
    "div": "{1} == 0 ? ({U}){0} : {1} == -1 ? 0 - ({U}){0} : ({U})({0} / {1})",
    "rem": "{1} == 0 || {1} == -1 ? 0 : {0} % {1}",
}
_BOOL = {**_ANY, "not": "!{0}"}


def formula(primitive: str, given: DType, result: DType, operands: Sequence[str]) -> str:
    """An expression of named operands. `given` is the dtype of the last one."""
    if primitive == "cast":
        return cast(operands[0], given, result)
    if primitive == "bitcast":
        return f"same_bits<{result.name}>({operands[0]})"
    integer = _UNSIGNED if given.is_unsigned else _SIGNED
    table = _FLOAT if given.is_floating else _BOOL if given.is_bool else integer
    unsigned = "uint64" if given.size == 8 else "uint32"
    return table[primitive].format(*operands, f="f" * (given.size == 4), U=unsigned)


def cast(x: str, given: DType, result: DType) -> str:
    if given in HALVES:
        return cast(f"from_{given.name}({x})", dtypes.float32, result)
    if result in HALVES:
        return f"to_{result.name}({x})"
    if result.is_bool:
        return f"{x} != 0"
    if given.is_floating and result.is_integer:
        through = (
            "int32" if result.size < 4 else "int64" if result is dtypes.uint32 else result.name
        )
        x = f"to_{through}({x})"
    return f"({result.name}){x}"
