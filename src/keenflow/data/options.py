"""`tf.data.Options`. Only the sharding policy changes what a pipeline yields."""

import copy
import enum
from typing import Any, ClassVar, Self


class AutoShardPolicy(enum.IntEnum):
    OFF = -1
    AUTO = 0
    FILE = 1
    DATA = 2
    HINT = 3


class ExternalStatePolicy(enum.Enum):
    WARN = 0
    IGNORE = 1
    FAIL = 2


class AutotuneAlgorithm(enum.Enum):
    DEFAULT = 0
    HILL_CLIMB = 1
    GRADIENT_DESCENT = 2
    MAX_PARALLELISM = 3
    STAGE_BASED = 4


class _Group:
    """Settings with fixed names and types. None means that one is not set."""

    _types: ClassVar[dict[str, type]]
    _aliases: ClassVar[dict[str, str]] = {}

    def __init__(self) -> None:
        vars(self).update(
            {
                name: kind() if issubclass(kind, _Group) else None
                for name, kind in self._types.items()
            }
        )

    def __getattr__(self, name: str) -> Any:
        if name not in self._aliases:
            raise AttributeError(f"{type(self).__name__} has no option {name!r}.")
        return getattr(self, self._aliases[name])

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, name)
        name = self._aliases.get(name, name)
        if not isinstance(value, kind := self._types[name]):
            raise TypeError(f"The option {name!r} takes a {kind.__name__}, not {value!r}.")
        vars(self)[name] = value

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    __hash__ = None  # type: ignore[assignment]

    def _merged(self, later: Self) -> Self:
        merged, unset = copy.deepcopy(self), vars(type(self)())
        for name, value in vars(later).items():
            if isinstance(value, _Group):
                vars(merged)[name] = vars(self)[name]._merged(value)
            elif value != unset[name]:
                vars(merged)[name] = value
        return merged


class AutotuneOptions(_Group):
    _types: ClassVar = {"enabled": bool, "autotune_algorithm": AutotuneAlgorithm} | dict.fromkeys(
        ["cpu_budget", "ram_budget", "initial_parallelism", "min_parallelism"], int
    )


class DistributeOptions(_Group):
    _types: ClassVar = {"auto_shard_policy": AutoShardPolicy, "num_devices": int}

    def __init__(self) -> None:
        super().__init__()
        self.auto_shard_policy = AutoShardPolicy.AUTO


_OPTIMIZATIONS = """
    apply_default_optimizations filter_fusion filter_parallelization inject_prefetch
    map_and_batch_fusion map_and_filter_fusion map_fusion map_parallelization noop_elimination
    parallel_batch seq_interleave_prefetch shuffle_and_repeat_fusion
"""


class OptimizationOptions(_Group):
    _types: ClassVar = dict.fromkeys(_OPTIMIZATIONS.split(), bool)


class ThreadingOptions(_Group):
    _types: ClassVar = {"max_intra_op_parallelism": int, "private_threadpool_size": int}


class Options(_Group):
    """What `Dataset.with_options` takes."""

    _types: ClassVar = {
        "autotune": AutotuneOptions,
        "dataset_name": str,
        "deterministic": bool,
        "experimental_distribute": DistributeOptions,
        "experimental_external_state_policy": ExternalStatePolicy,
        "experimental_optimization": OptimizationOptions,
        "experimental_slack": bool,
        "experimental_symbolic_checkpoint": bool,
        "experimental_warm_start": bool,
        "framework_type": list,
        "threading": ThreadingOptions,
    }
    _aliases: ClassVar = {
        "experimental_deterministic": "deterministic",
        "experimental_threading": "threading",
    }

    def merge(self, options: "Options") -> "Options":
        """A copy, with what `options` sets."""
        if not isinstance(options, Options):
            raise TypeError(f"Expected a tf.data.Options, but got {options!r}.")
        return self._merged(options)
