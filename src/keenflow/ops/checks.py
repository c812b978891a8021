"""Ops that compute nothing: they pass their inputs on, or check them."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import Effect, Forward, Op, Operand, not_differentiable
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import batching, reduce
from keenflow.ops.indices import require_scalar

NoOp = Op(
    "NoOp",
    "",
    "",
    kernel=lambda: (),
    shape=lambda: (),
    lower=lambda m: (),
    gradient=not_differentiable,
)


def _lower_identities(m: Builder, *terms: Term) -> Sequence[Term]:
    if any(term.dtype is dtypes.resource for term in terms):
        raise NotLowered
    return terms


IdentityN = Op(
    "IdentityN",
    "input: T*T",
    "output: T*T",
    types={"T": dtypes.ANY},
    kernel=lambda *arrays: arrays,
    shape=lambda *operands: [x.shape for x in operands],
    partial=lambda *operands: [x.value for x in operands],
    lower=_lower_identities,
    gradient=lambda forward, upstream, needs: upstream,
    batch=lambda batch: [
        y if batched else batching.Shared(y)
        for y, batched in zip(batch.run(*batch.inputs), batch.batched, strict=True)
    ],
)


def _check_numerics(x: Array, message: str) -> Array:
    if not np.isfinite(x).all():
        found = [name for name, test in (("Inf", np.isinf), ("NaN", np.isnan)) if test(x).any()]
        raise invalid(f"{message} : Tensor had {' and '.join(found)} values")
    return x


def _lower_check_numerics(m: Builder, x: Term, message: str) -> Term:
    m.check(m.abs(x) < math.inf)
    return x


def _checked_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> list[Tensor]:
    message = f"A gradient is not finite. {forward.attrs['message']}"
    return [CheckNumerics(upstream, message=message)]


CheckNumerics: Op = Op(
    "CheckNumerics",
    "tensor: T",
    "output: T",
    types={"T": dtypes.FLOATS},
    attrs={"message": Attr("string")},
    effects=Effect.CHECK,
    kernel=_check_numerics,
    shape=lambda x, message: x.shape,
    lower=_lower_check_numerics,
    gradient=_checked_gradient,
    batch=batching.elementwise,
)


def _first_elements(array: Array, count: int) -> str:
    shown = array.flat[: array.size if count < 0 else count]
    words = [x.decode(errors="backslashreplace") if type(x) is bytes else str(x) for x in shown]
    return f"[{' '.join(words)}{'...' if len(words) < array.size else ''}]"


def _assert(condition: Array, *data: Array, summarize: int) -> None:
    require_scalar(condition.shape, "condition")
    if not condition:
        shown = " ".join(_first_elements(array, summarize) for array in data)
        raise invalid(f"assertion failed: {shown}")


def _assert_shape(condition: Operand, *data: Operand, summarize: int) -> tuple[()]:
    return ()


def _lower_assert(m: Builder, condition: Term, *data: Any, summarize: int) -> None:
    if condition.shape:
        raise NotLowered
    m.check(condition)


Assert = Op(
    "Assert",
    "condition: bool, data: T*T",
    "",
    types={"T": dtypes.PLAIN},
    attrs={"summarize": 3},
    effects=Effect.CHECK,
    kernel=_assert,
    shape=_assert_shape,
    lower=_lower_assert,
    gradient=not_differentiable,
    batch=lambda batch: batch.run(reduce.reduce_all(batch.stacked(0), 0), *batch.inputs[1:]),
)
