"""Callables that make a variable's first value from its shape and dtype."""

from typing import Any, Self

import numpy as np

from keenflow.core import dtypes
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.tensor import Tensor
from keenflow.ops import creation, random_ops, slice_ops
from keenflow.ops.sampling import stateless


class _Initializer:
    """A part of a sharded variable is asked for with `partition_shape` and `partition_offset`."""

    support_partition = True
    _settings: tuple[str, ...] = ()

    def __call__(self, shape: Any, dtype: Any = dtypes.float32, **kwargs: Any) -> Tensor:
        for keyword in kwargs:
            if keyword not in ("partition_shape", "partition_offset"):
                raise TypeError(f"An initializer has no argument {keyword!r}.")
            if not self.support_partition:
                raise ValueError(f"This {type(self).__name__} does not take {keyword!r}.")
        return self._make(kwargs.get("partition_shape", shape), dtype)

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        raise NotImplementedError

    def _checked(self, dtype: Any, allowed: frozenset[DType]) -> DType:
        found = as_dtype(dtype)
        if found not in allowed:
            raise ValueError(f"{type(self).__name__} cannot make {found.name} values.")
        return found

    def get_config(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._settings}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**{name: value for name, value in config.items() if name != "dtype"})


class zeros_initializer(_Initializer):
    """Makes tensors of zeros."""

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return creation.zeros(shape, self._checked(dtype, dtypes.NUMBERS | {dtypes.bool}))


class ones_initializer(_Initializer):
    """Makes tensors of ones."""

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return creation.ones(shape, self._checked(dtype, dtypes.NUMBERS | {dtypes.bool}))


class constant_initializer(_Initializer):
    """Makes tensors from one value, or from as many values as they have elements."""

    _settings = ("value",)

    def __init__(self, value: Any = 0, support_partition: bool = False) -> None:
        if not np.isscalar(value) and not isinstance(value, list | tuple | np.ndarray):
            raise TypeError(f"`value` must be a number, a list or a NumPy array, not {value!r}.")
        self.value = value
        self.support_partition = support_partition

    def __call__(self, shape: Any, dtype: Any = None, **kwargs: Any) -> Tensor:
        # The value stands for the whole shape, so a part is cut from it.
        whole = super().__call__(shape, dtype, **dict.fromkeys(kwargs, shape))
        if "partition_shape" not in kwargs:
            return whole
        sizes = kwargs["partition_shape"]
        return slice_ops.slice(whole, kwargs.get("partition_offset", [0] * len(sizes)), sizes)

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        return creation.constant(self.value, dtype, shape)


class random_uniform_initializer(_Initializer):
    """Makes tensors that are uniform over `[minval, maxval)`. With a seed, always the same."""

    _settings = ("minval", "maxval", "seed")

    def __init__(self, minval: Any = -0.05, maxval: Any = 0.05, seed: Any = None) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        dtype = self._checked(dtype, dtypes.REALS)
        if self.seed is None:
            return random_ops.uniform(shape, self.minval, self.maxval, dtype)
        return stateless.stateless_uniform(shape, [self.seed, 0], self.minval, self.maxval, dtype)


class random_normal_initializer(_Initializer):
    """Makes normally distributed tensors. With a seed, always the same."""

    _settings = ("mean", "stddev", "seed")

    def __init__(self, mean: Any = 0.0, stddev: Any = 0.05, seed: Any = None) -> None:
        self.mean, self.stddev, self.seed = mean, stddev, seed

    def _make(self, shape: Any, dtype: Any) -> Tensor:
        dtype = self._checked(dtype, dtypes.FLOATS)
        if self.seed is None:
            return random_ops.normal(shape, self.mean, self.stddev, dtype)
        return stateless.stateless_normal(shape, [self.seed, 0], self.mean, self.stddev, dtype)
