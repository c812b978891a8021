"""The functions of `tf.experimental.numpy`, which promote mixed dtypes as NumPy does."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, nest
from keenflow.core.convert import dtype_among, to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops.cast import cast
from keenflow.ops.comparison import where


def _with_own_dtype(value: Any) -> Tensor:
    """Plain numbers have 64 bits, as in NumPy."""
    return to_tensor(np.asarray(value) if dtype_among(nest.flatten(value)) is None else value)


def _promoted(values: Sequence[Any]) -> list[Tensor]:
    """A Python number decides only the kind of the common dtype, and not its width."""
    votes = [
        leaf if type(leaf) in (bool, int, float, complex) else to_tensor(leaf)._dtype._numpy
        for leaf in nest.flatten(values)
    ]
    common = dtypes.as_dtype(np.result_type(*votes))
    return [cast(_with_own_dtype(value), common) for value in values]


def select(condlist: Any, choicelist: Any, default: Any = 0) -> Tensor:
    """Each element from the first choice whose condition holds there, or else from `default`."""
    if len(condlist) != len(choicelist):
        raise ValueError(f"There are {len(condlist)} conditions for {len(choicelist)} choices.")
    if not len(condlist):
        raise ValueError("`select` needs at least one condition.")
    result, *choices = _promoted([default, *choicelist])
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(cast(_with_own_dtype(condition), dtypes.bool), choice, result)
    return result
