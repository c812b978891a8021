"""How a pair of seeds becomes Philox's key and counter, and the two ways that ops take them."""

import contextlib
import enum
from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core import dtypes, errors, shapes
from keenflow.core.errors import invalid
from keenflow.core.lowering import Builder, NotLowered, Term
from keenflow.core.op import Op, not_differentiable
from keenflow.core.shapes import Shape, require_shape, with_rank
from keenflow.core.tensor import Array, Tensor, TensorLike
from keenflow.ops import indices
from keenflow.ops.philox import Philox, Place, lower_rounds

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


def words_of(m: Builder, vector: Term, count: int) -> list[Term]:
    """The first elements as uint64 scalars."""
    return [
        m.reshape(m.slice(m.cast(vector, dtypes.uint64), [n], [1], [1]), ()) for n in range(count)
    ]


def check_philox(m: Builder, alg: Term) -> None:
    known = None
    with contextlib.suppress(NotLowered):
        known = m.ints(alg)
    if known not in (None, [Algorithm.PHILOX.value], [Algorithm.AUTO_SELECT.value]):
        raise NotLowered
    m.check(m.equal(alg, Algorithm.PHILOX.value) | m.equal(alg, Algorithm.AUTO_SELECT.value))


def _lower_from_seed(m: Builder, seed: Term) -> Place:
    first, second = words_of(m, seed, 2)
    a, b, c, d = lower_rounds(first, m.literal(_SCRAMBLING_KEY, dtypes.uint64), second)
    return Place(a | b * 2**32, c | d * 2**32, m.literal(0, dtypes.uint64))


def _lower_from_key(m: Builder, key: Term, counter: Term, alg: Term) -> Place:
    check_philox(m, alg)
    start, sequence = words_of(m, counter, 2)
    return Place(m.reshape(key, ()), sequence, start)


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
    lower: Callable[..., Any] | None = None,
    **more: Any,
) -> Op:
    """An op with `SEED` or `KEY` among its inputs, which `kernel` and `shape` do not get.

    The kernel gets a `Philox` as its first argument instead, and `lower` a `Place` as its second.
    """
    keyed = KEY in inputs
    start = inputs[: inputs.index(KEY if keyed else SEED)].count(",")
    stop = start + (3 if keyed else 1)
    check: Callable[..., None] = _check_key if keyed else check_seed
    source: Callable[..., Philox] = _from_key if keyed else from_seed
    place: Callable[..., Place] = _lower_from_key if keyed else _lower_from_seed

    def run(*arrays: Array, **attrs: Any) -> Any:
        return kernel(source(*arrays[start:stop]), *arrays[:start], *arrays[stop:], **attrs)

    def rule(*operands: Any, **attrs: Any) -> Any:
        check(*operands[start:stop])
        return shape(*operands[:start], *operands[stop:], **attrs)

    def lowered(m: Builder, *terms: Term, **attrs: Any) -> Any:
        assert lower is not None
        return lower(m, place(m, *terms[start:stop]), *terms[:start], *terms[stop:], **attrs)

    more["lower"] = lower and lowered
    types = types if keyed else {"Tseed": dtypes.INDICES, **types}
    more.setdefault("gradient", not_differentiable)
    return Op(name, inputs, outputs, kernel=run, shape=rule, types=types, **more)


def _key_and_counter(source: Philox) -> list[Array]:
    return [np.array([source.key], np.uint64), np.array([0, source.sequence], np.uint64)]


def _lower_key_and_counter(m: Builder, place: Place) -> list[Term]:
    key, sequence, start = (m.reshape(word, [1]) for word in place[:3])
    return [key, m.concat([start, sequence], 0)]


def _lower_alg(m: Builder) -> Term:
    return m.literal(Algorithm.PHILOX.value, dtypes.int32)


_KEY_SHAPES: list[Shape] = [(1,), (2,)]

StatelessRandomGetKeyCounter = stateless_op(
    "StatelessRandomGetKeyCounter",
    SEED,
    "key: uint64, counter: uint64",
    types={},
    kernel=_key_and_counter,
    shape=lambda: _KEY_SHAPES,
    lower=_lower_key_and_counter,
)
StatelessRandomGetKeyCounterAlg = stateless_op(
    "StatelessRandomGetKeyCounterAlg",
    SEED,
    KEY,
    types={},
    kernel=lambda source: [*_key_and_counter(source), np.int32(Algorithm.PHILOX.value)],
    shape=lambda: [*_KEY_SHAPES, ()],
    lower=lambda m, place: [*_lower_key_and_counter(m, place), _lower_alg(m)],
)
StatelessRandomGetAlg = Op(
    "StatelessRandomGetAlg",
    "",
    "alg: int32",
    kernel=lambda: np.int32(Algorithm.PHILOX.value),
    shape=lambda: (),
    lower=_lower_alg,
    gradient=not_differentiable,
)


def key_of(seed: Any, alg: Any) -> tuple[Tensor, Tensor, Any]:
    """The inputs `KEY`, from a pair of seeds."""
    number = algorithm_number(Algorithm.AUTO_SELECT if alg is None else alg)
    if isinstance(number, int):
        Algorithm(number)
    key, counter = StatelessRandomGetKeyCounter(seed)
    return key, counter, number
