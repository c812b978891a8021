"""How a pair of seeds becomes Philox's key and counter, and the two ways that ops take them."""

import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.errors import invalid
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor, TensorLike
from keenflow.ops import indices
from keenflow.ops.philox import Philox
from keenflow.ops.windows.geometry import require_shape, with_rank

_SCRAMBLING_KEY = 0x02461E29_3EC8F720


class Algorithm(enum.Enum):
    """A generator of random bits. ThreeFry has no kernel, as on TensorFlow's CPU."""

    PHILOX = 1
    THREEFRY = 2
    AUTO_SELECT = 3


def algorithm_number(alg: Any) -> Any:
    """An `Algorithm`, its name or its number, as the number. A tensor stays one."""
    if isinstance(alg, int | TensorLike):
        return alg
    if isinstance(alg, Algorithm):
        return alg.value
    if not isinstance(alg, str):
        raise TypeError(f"`alg` must be an int, a string or an Algorithm, not {alg!r}.")
    numbers = {known.name.replace("_", ""): known.value for known in Algorithm}
    spelled = alg.strip().upper().replace("-", "").replace("_", "")
    if spelled not in numbers:
        raise ValueError(f"`alg` must be 'philox', 'threefry' or 'auto_select', not {alg!r}.")
    return numbers[spelled]


def require_philox(alg: Array) -> None:
    if alg == Algorithm.THREEFRY.value:
        raise errors.UnimplementedError(None, None, "ThreeFry is not built; use Philox")
    if int(alg) not in (Algorithm.PHILOX.value, Algorithm.AUTO_SELECT.value):
        raise invalid(f"Unsupported algorithm id: {alg}")


def check_seed(seed: Any) -> None:
    require_shape(seed.shape, (2,), "seed")


def from_seed(seed: Array) -> Philox:
    """One round of Philox mixes the seeds, so that neighbouring seeds give unrelated streams."""
    check_seed(seed)
    first, second = seed.tolist()
    a, b, c, d = Philox(_SCRAMBLING_KEY, second, first % 2**64).blocks(1)[0].tolist()
    return Philox(a | b << 32, c | d << 32, 0)


def _check_key(key: Any, counter: Any, alg: Any) -> None:
    require_shape(key.shape, (1,), "key")
    (size,) = with_rank(counter.shape, 1, "counter")
    if size is not None and size < 2:
        raise invalid(f"The counter needs 2 elements, but has shape {shapes.show(counter.shape)}")
    indices.require_scalar(alg.shape, "alg")


def _from_key(key: Array, counter: Array, alg: Array) -> Philox:
    _check_key(key, counter, alg)
    require_philox(alg)
    return Philox(int(key[0]), int(counter[1]), int(counter[0]))


SEED = "seed: Tseed"
KEY = "key: uint64, counter: uint64, alg: int32"


def stateless_op(
    name: str,
    inputs: str,
    outputs: str,
    *,
    kernel: Callable[..., Any],
    shape: Callable[..., Any],
    types: dict[str, Any],
    **more: Any,
) -> Op:
    """An op with `SEED` or `KEY` among its inputs, which `kernel` and `shape` do not get.

    The kernel gets a `Philox` as its first argument instead.
    """
    keyed = KEY in inputs
    start = inputs[: inputs.index(KEY if keyed else SEED)].count(",")
    stop = start + (3 if keyed else 1)
    check: Callable[..., None] = _check_key if keyed else check_seed
    source: Callable[..., Philox] = _from_key if keyed else from_seed

    def run(*arrays: Array, **attrs: Any) -> Any:
        return kernel(source(*arrays[start:stop]), *arrays[:start], *arrays[stop:], **attrs)

    def rule(*operands: Any, **attrs: Any) -> Any:
        check(*operands[start:stop])
        return shape(*operands[:start], *operands[stop:], **attrs)

    types = types if keyed else {"Tseed": dtypes.INDICES, **types}
    more.setdefault("gradient", not_differentiable)
    return Op(name, inputs, outputs, kernel=run, shape=rule, types=types, **more)


def _key_and_counter(source: Philox) -> list[Array]:
    return [np.array([source.key], np.uint64), np.array([0, source.sequence], np.uint64)]


_KEY_SHAPES: list[Shape] = [(1,), (2,)]

StatelessRandomGetKeyCounter = stateless_op(
    "StatelessRandomGetKeyCounter",
    SEED,
    "key: uint64, counter: uint64",
    types={},
    kernel=_key_and_counter,
    shape=lambda: _KEY_SHAPES,
)
StatelessRandomGetKeyCounterAlg = stateless_op(
    "StatelessRandomGetKeyCounterAlg",
    SEED,
    KEY,
    types={},
    kernel=lambda source: [*_key_and_counter(source), np.int32(Algorithm.PHILOX.value)],
    shape=lambda: [*_KEY_SHAPES, ()],
)
StatelessRandomGetAlg = Op(
    "StatelessRandomGetAlg",
    "",
    "alg: int32",
    kernel=lambda: np.int32(Algorithm.PHILOX.value),
    shape=lambda: (),
    gradient=not_differentiable,
)


def key_of(seed: Any, alg: Any) -> tuple[Tensor, Tensor, Any]:
    """The inputs `KEY`, from a pair of seeds."""
    number = algorithm_number(Algorithm.AUTO_SELECT if alg is None else alg)
    if isinstance(number, int):
        Algorithm(number)
    key, counter = StatelessRandomGetKeyCounter(seed)
    return key, counter, number
