"""`tf.random.Generator`: a stream of random numbers whose place is kept in a variable."""

import secrets
from typing import Any, Self

from keenflow import distribute
from keenflow.core import dtypes, nest
from keenflow.core.convert import to_tensor
from keenflow.core.locks import new_lock
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.function.modes import init_scope
from keenflow.ops import creation, indices, joining, movement, reduce, splitting
from keenflow.ops.bits import bitcast
from keenflow.ops.cast import cast
from keenflow.ops.sampling import stateless
from keenflow.ops.sampling.keys import Algorithm, algorithm_number
from keenflow.ops.sampling.states import STATE_SIZE, RngReadAndSkip, StatefulRandomBinomial
from keenflow.ops.variable import Variable
from keenflow.saving.tracking import AutoTrackable


def _state_size(alg: Any) -> int:
    is_threefry = not isinstance(alg, TensorLike) and Algorithm(alg) is Algorithm.THREEFRY
    return 2 if is_threefry else STATE_SIZE


def _as_words(value: Any) -> Tensor:
    """As int64, where a Python int of up to 64 bits keeps its bits."""

    def signed(x: Any) -> Any:
        return x - 2**64 if isinstance(x, int) and x >= 2**63 else x

    return cast(to_tensor(nest.map_structure(signed, value), hint=dtypes.int64), dtypes.int64)


def _joined(key: Any, counter: Any) -> Tensor:
    key = _as_words(key)
    key.shape.assert_has_rank(0)
    return joining.concat([_as_words(counter), key[None]], 0)


def create_rng_state(seed: Any, alg: Any) -> Tensor:
    """A generator's state, from an integer of any size or from a vector of integers."""
    size = _state_size(algorithm_number(alg))
    if isinstance(seed, int):
        seed = [(seed >> 64 * word) % 2**64 for word in range(size)]
    words = movement.reshape(_as_words(seed), [-1])[:size]
    # A short seed goes to the key's end, so that small seeds do not give overlapping streams.
    padded = joining.concat([creation.zeros([size], dtypes.int64), words], 0)
    return movement.reshape(padded[-size:], [size])


class Generator(AutoTrackable):
    """Its draws depend only on `state`. Under a strategy, each replica gets a stream of its own."""

    def __init__(self, copy_from: Self | None = None, state: Any = None, alg: Any = None) -> None:
        if copy_from is not None and state is None and alg is None:
            state, alg = copy_from.state.read_value(), copy_from.algorithm
        elif copy_from is not None or state is None or alg is None:
            raise ValueError("A Generator needs either `copy_from`, or both `state` and `alg`.")
        self._alg = algorithm_number(alg)
        self._strategy = distribute.get_strategy() if distribute.has_strategy() else None
        if isinstance(state, Variable):
            state.shape.assert_is_compatible_with([_state_size(self._alg)])
        else:
            state = Variable(self._checked(state), trainable=False, name="StateVar")
        self._state_var: Variable = state

    @classmethod
    def from_state(cls, state: Any, alg: Any) -> Self:
        return cls(state=state, alg=alg)

    @classmethod
    def from_seed(cls, seed: Any, alg: Any = None) -> Self:
        alg = Algorithm.PHILOX if alg is None else alg
        return cls(state=create_rng_state(seed, alg), alg=alg)

    @classmethod
    def from_non_deterministic_state(cls, alg: Any = None) -> Self:
        return cls.from_seed(secrets.randbits(64 * STATE_SIZE), alg)

    @classmethod
    def from_key_counter(cls, key: Any, counter: Any, alg: Any) -> Self:
        return cls(state=_joined(key, counter), alg=alg)

    @property
    def state(self) -> Variable:
        return self._state_var

    @property
    def algorithm(self) -> Any:
        return self._alg

    @property
    def key(self) -> Tensor:
        return self._state_var.read_value()[-1]

    def _checked(self, state: Any) -> Tensor:
        words = _as_words(state)
        words.shape.assert_is_compatible_with([_state_size(self._alg)])
        return words

    def reset(self, state: Any) -> None:
        self._state_var.assign(self._checked(state))

    def reset_from_seed(self, seed: Any) -> None:
        self.reset(create_rng_state(seed, self._alg))

    def reset_from_key_counter(self, key: Any, counter: Any) -> None:
        self.reset(_joined(key, counter))

    def skip(self, delta: Any) -> Any:
        """Moves on as a draw of `delta` elements would, and returns the state as it was."""
        alg, steps = cast(self._alg, dtypes.int32), cast(delta, dtypes.uint64)
        copies: Any = [self._state_var]
        if self._strategy is not None and not self._in_replica():
            copies = self._strategy.experimental_local_results(self._state_var)
        before = [RngReadAndSkip(copy.handle, alg, steps) for copy in copies]
        return before[0]

    def _in_replica(self) -> bool:
        return distribute.has_strategy() and not distribute.in_cross_replica_context()

    def _keys(self, shape: Tensor) -> tuple[Tensor, Tensor, Any]:
        state = bitcast(self.skip(reduce.reduce_prod(cast(shape, dtypes.int64))), dtypes.uint64)
        key = state[2:]
        replica = distribute.get_replica_context()
        if self._strategy is not None and replica is not None and self._in_replica():
            counter = cast(joining.stack([replica.replica_id_in_sync_group, 0]), dtypes.uint64)
            key = stateless.FullInt([1], key, counter, self._alg)
        return key, state[:2], self._alg

    def normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        return stateless.keyed_normal(stateless.Normal, self._keys, shape, mean, stddev, dtype)

    def truncated_normal(
        self,
        shape: Any,
        mean: Any = 0.0,
        stddev: Any = 1.0,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        return stateless.keyed_normal(stateless.Truncated, self._keys, shape, mean, stddev, dtype)

    def uniform(
        self,
        shape: Any,
        minval: Any = 0,
        maxval: Any = None,
        dtype: Any = dtypes.float32,
        name: str | None = None,
    ) -> Tensor:
        return stateless.keyed_uniform(self._keys, shape, minval, maxval, dtypes.as_dtype(dtype))

    def uniform_full_int(
        self, shape: Any, dtype: Any = dtypes.uint64, name: str | None = None
    ) -> Tensor:
        sizes = indices.as_tensor(shape)
        return stateless.FullInt(sizes, *self._keys(sizes), dtype=dtypes.as_dtype(dtype))

    def binomial(
        self,
        shape: Any,
        counts: Any,
        probs: Any,
        dtype: Any = dtypes.int32,
        name: str | None = None,
    ) -> Tensor:
        inputs = self._state_var.handle, self._alg, indices.as_tensor(shape), counts, probs
        return StatefulRandomBinomial(*inputs, dtype=dtypes.as_dtype(dtype))

    def make_seeds(self, count: Any = 1) -> Tensor:
        """Seeds for stateless functions, one in each column."""
        keys = self.uniform_full_int([count], dtypes.int64)
        return joining.stack([keys, creation.zeros_like(keys)])

    def split(self, count: int = 1) -> list["Generator"]:
        """New generators, independent of this one and of each other."""
        keys = splitting.unstack(self.uniform_full_int([count], dtypes.int64), count)
        return [Generator.from_key_counter(key, [0, 0], self._alg) for key in keys]


_global: Generator | None = None
_lock = new_lock()


def get_global_generator() -> Generator:
    """The process's generator. Unless one was set, it starts from an unpredictable state."""
    global _global
    with _lock:
        if _global is None:
            with init_scope():
                _global = Generator.from_non_deterministic_state()
        return _global


def set_global_generator(generator: Generator) -> None:
    """Replaces the process's generator. A function that is already traced keeps the old one."""
    global _global
    _global = generator
