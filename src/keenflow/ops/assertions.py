"""Assertions on values. One that can be decided now fails now, even while a function is traced."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.state import local
from keenflow.core.tensor import Array, Tensor, TensorLike
from keenflow.ops import checks, comparison, creation
from keenflow.ops.piecewise import abs
from keenflow.ops.reduce import reduce_all

_Comparison = Callable[[Any, Any], Tensor]

_SHOWN = 3
# Unless told otherwise, `assert_near` allows this many times a dtype's epsilon.
_EPSILONS = 10


def Assert(condition: Any, data: Iterable[Any], summarize: Any = None, name: Any = None) -> None:
    """Raises `InvalidArgumentError`, with the start of `data`, unless `condition` holds."""
    if not isinstance(condition, TensorLike) and local.state.context is None:
        condition = bool(condition)
    condition = to_tensor(condition)
    if local.state.context is None and condition._known is not None:
        # Eagerly, whatever Python takes as a truth value will do.
        if condition._known.item() if condition._known.size == 1 else condition:
            return
        condition = False
    checks.Assert(condition, *(list(data) or [""]), summarize=_count(summarize))


def _count(summarize: Any) -> int:
    return _SHOWN if summarize is None else int(summarize)


def _where_it_fails(holds: Array, x: Array, y: Array, count: int) -> list[str]:
    if x.shape != y.shape or not x.shape:
        return []
    places = np.argwhere(~holds)[: None if count < 0 else count]
    return [
        f"Indices of first {len(places)} different values:\n{places}",
        f"Corresponding x values:\n{x[tuple(places.T)]}",
        f"Corresponding y values:\n{y[tuple(places.T)]}",
    ]


def require(holds: Tensor, claim: str, message: Any, summarize: Any, **shown: Tensor) -> None:
    """Asserts that `holds` is true everywhere. A failure shows the tensors under their names."""
    count, verdict = _count(summarize), reduce_all(holds)
    values = {name: x._known for name, x in shown.items()}
    if verdict._known is not None and verdict._known:
        return
    prefix = [] if message is None else [message]
    is_known = verdict._known is not None and all(x is not None for x in values.values())
    if not is_known or isinstance(message, TensorLike):
        data = [part for name, x in shown.items() for part in (f"{name} =", x)]
        checks.Assert(verdict, *prefix, claim, *data, summarize=count)
        return
    arrays: dict[str, Any] = values
    lines = [*map(str, prefix), claim]
    if arrays.keys() == {"x", "y"} and holds._known is not None:
        lines += _where_it_fails(holds._known, arrays["x"], arrays["y"], count)
    for name, array in arrays.items():
        first = array.ravel()[: None if count < 0 else count]
        lines.append(f"First {first.size} elements of {name}:\n{first}")
    raise invalid("\n".join(lines))


def _compare(
    symbol: str, compare: _Comparison, x: Any, y: Any, message: Any, summarize: Any
) -> None:
    x = to_tensor(x)
    y = to_tensor(y, hint=x._dtype)
    require(compare(x, y), f"Condition x {symbol} y did not hold.", message, summarize, x=x, y=y)


def _of_two(symbol: str, compare: _Comparison) -> Callable[..., None]:
    def check(x: Any, y: Any, message: Any = None, summarize: Any = None, name: Any = None) -> None:
        _compare(symbol, compare, x, y, message, summarize)

    check.__doc__ = f"Raises `InvalidArgumentError` unless `x {symbol} y` everywhere."
    return check


def _of_sign(symbol: str, compare: _Comparison) -> Callable[..., None]:
    claim = f"Condition x {symbol} 0 did not hold element-wise:"

    def check(x: Any, message: Any = None, summarize: Any = None, name: Any = None) -> None:
        x = to_tensor(x)
        require(compare(x, creation.scalar(0, x._dtype)), claim, message, summarize, x=x)

    check.__doc__ = f"Raises `InvalidArgumentError` unless `x {symbol} 0` everywhere."
    return check


assert_equal = _of_two("==", comparison.equal)
assert_less = _of_two("<", comparison.less)
assert_less_equal = _of_two("<=", comparison.less_equal)
assert_greater = _of_two(">", comparison.greater)
assert_greater_equal = _of_two(">=", comparison.greater_equal)
assert_negative = _of_sign("<", comparison.less)
assert_non_positive = _of_sign("<=", comparison.less_equal)
assert_positive = _of_sign(">", comparison.greater)
assert_non_negative = _of_sign(">=", comparison.greater_equal)


def assert_none_equal(
    x: Any, y: Any, summarize: Any = None, message: Any = None, name: Any = None
) -> None:
    """Raises `InvalidArgumentError` unless `x != y` everywhere."""
    _compare("!=", comparison.not_equal, x, y, message, summarize)


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    message: Any = None,
    summarize: Any = None,
    name: Any = None,
) -> None:
    """Raises `InvalidArgumentError` unless `|x - y| < atol + rtol * |y|` everywhere."""
    x = to_tensor(x)
    y, real = to_tensor(y, x._dtype), x._dtype.real_dtype
    default = _EPSILONS * float(finfo(real).eps)
    rtol, atol = (to_tensor(default if given is None else given, real) for given in (rtol, atol))
    holds = abs(x - y) < atol + rtol * abs(y)
    claim = "x and y not equal to tolerance"
    require(holds, claim, message, summarize, rtol=rtol, atol=atol, x=x, y=y)


def finfo(dtype: Any) -> Any:
    """The limits of a float dtype, given as TensorFlow's, NumPy's or Python's."""
    if isinstance(dtype, TensorLike):
        dtype = dtype._dtype
    if isinstance(dtype, dtypes.DType):
        dtype = dtype._numpy
    if "bfloat16" in str(dtype):
        return dtypes.bfloat16._extremes()
    return np.finfo(dtype)


def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    """`tensor`, unless it or its gradient has a NaN or an infinity: `InvalidArgumentError`."""
    if not isinstance(message, str | bytes):
        raise TypeError(f"`message` must be a string, not {message!r}")
    text = message.decode(errors="replace") if isinstance(message, bytes) else message
    return checks.CheckNumerics(tensor, message=text)


def assert_all_finite(x: Any, message: str, name: str | None = None) -> Tensor:
    """`check_numerics`, under another name."""
    return check_numerics(x, message)
