"""What the special functions share: polynomials for the compilers, and SciPy for the kernels."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import FLOATS, WIDE_FLOATS, DType
from keenflow.core.lowering import Builder, Term
from keenflow.core.op import Op
from keenflow.core.tensor import Array
from keenflow.ops.fitted import Fit
from keenflow.ops.kinds import Rule, elementwise

Formula = Callable[..., Term]


def horner(x: Term, coefficients: Sequence[float]) -> Term:
    """The polynomial with these coefficients, lowest first. There are at least two."""
    total = x.fma(coefficients[-1], coefficients[-2])
    for coefficient in reversed(coefficients[:-2]):
        total = total.fma(x, coefficient)
    return total


def polynomial(fit: Fit, x: Term) -> Term:
    coefficients = fit.float64 if x.dtype is dtypes.float64 else fit.float32
    return horner(x - fit.origin if fit.origin else x, coefficients)


def widened(formula: Formula) -> Formula:
    """`formula`, worked in float32 for the half types."""

    def lower(m: Builder, *terms: Term) -> Term:
        dtype = terms[0].dtype
        if dtype not in FLOATS - WIDE_FLOATS:
            return formula(m, *terms)
        return m.cast(formula(m, *[m.cast(x, dtypes.float32) for x in terms]), dtype)

    return lower


@functools.cache
def scipy_special() -> Any:
    """Imported on first use, since it takes longer to load than all of keenflow."""
    import scipy.special

    return scipy.special


def from_scipy(function: str | Callable[..., Any]) -> Callable[..., Array]:
    """A kernel from the name of a function in `scipy.special`, or from one that takes that module.

    It keeps the inputs' dtype, and works half types in float32.
    """

    def kernel(*arrays: Array) -> Array:
        dtype = arrays[0].dtype
        if dtype.itemsize == 2:
            arrays = tuple(x.astype(np.float32) for x in arrays)
        if isinstance(function, str):
            return np.asarray(getattr(scipy_special(), function)(*arrays), dtype)
        return np.asarray(function(scipy_special(), *arrays), dtype)

    return kernel


def function_of_one(
    name: str,
    kernel: Callable[..., Any],
    formula: Formula | None,
    gradient: Rule,
    allowed: frozenset[DType] = FLOATS,
) -> Op:
    return elementwise(
        name,
        "x: T",
        output="y: T",
        dtypes=allowed,
        kernel=kernel,
        element=formula and widened(formula),
        gradient=[gradient],
    )
