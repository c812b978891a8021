"""Lets a compiler take over the eager ops that run on large arrays. A higher layer supplies it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from keenflow.core.shapes import is_index_list
from keenflow.core.tensor import Array

if TYPE_CHECKING:
    from keenflow.core.op import Op

# The elements that some input must have. Below this, choosing costs more than it can save.
LARGE = 1 << 14
_ROUTES_KEPT = 4096

# Set for good once a conversion or a general op meets a large array. Until then the short paths do
# not ask for sizes, which would add a twentieth to the time of a small op.
is_watching = False


class Route(Protocol):
    """How an op runs on arrays of given shapes, strides and dtypes, and on given index lists."""

    @property
    def run(self) -> Callable[..., Sequence[Array] | None] | None:
        """Takes the flat inputs. Where it is None or gives None, the NumPy kernel is to run."""


finders: list[Callable[["Op", Mapping[str, Any], Sequence[Array]], Route]] = []
_routes: dict[Hashable, Route] = {}


def notice(array: Array) -> Array:
    """Hears of a new tensor's array, and gives it back."""
    if array.size >= LARGE:
        global is_watching
        is_watching = True
    return array


def _is_eligible(op: "Op") -> bool:
    return op.lower is not None and op.body is None and not op.effects


def forget() -> None:
    """Has every route found anew."""
    _routes.clear()


def _find(key: Hashable, op: "Op", attrs: Mapping[str, Any], arrays: Sequence[Array]) -> Route:
    if len(_routes) >= _ROUTES_KEPT:
        forget()
    route = _routes[key] = finders[-1](op, attrs, arrays)
    return route


def results(op: "Op", arrays: Sequence[Array], attrs: Mapping[str, Any]) -> Sequence[Array] | None:
    """The op's outputs, or None if its kernel is to compute them."""
    if not _is_eligible(op):
        return None
    # repr tells -0.0 from 0.0.
    key = (op, repr(attrs), *attrs.values(), *map(_layout, arrays))
    try:
        route = _routes.get(key)
    except TypeError:  # An attribute cannot be hashed.
        return None
    run = (route or _find(key, op, attrs, arrays)).run
    return run and run(*arrays)


def _layout(x: Array) -> Hashable:
    return x.shape, x.strides, x.dtype, x.size < LARGE and is_index_list(x) and x.tobytes()


def for_large(
    op: "Op", attrs: Mapping[str, Any], kernel: Callable[..., Any], constants: Sequence[Array] = ()
) -> Callable[..., Any]:
    """What a short path calls in place of `kernel`, on its one or two inputs of one dtype.

    The op has one output, and `constants` are its other inputs.
    """
    if not _is_eligible(op):
        return kernel
    site = object()

    def call(*arrays: Array) -> Any:
        x, y = arrays[0], arrays[-1]
        key: Hashable = (site, x.dtype, x.shape, x.strides, y.shape, y.strides)
        if x is not y and x.dtype.kind == "i":
            key = (site, _layout(x), _layout(y))
        inputs = (*arrays, *constants) if constants else arrays
        run = (_routes.get(key) or _find(key, op, attrs, inputs)).run
        outputs = run and run(*inputs)
        return kernel(*arrays) if outputs is None else outputs[0]

    return call
