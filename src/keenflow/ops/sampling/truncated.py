"""Normal numbers between any two bounds, by the inverse of their distribution function.

TensorFlow rejects samples from one stream that its threads divide among them, so its numbers for a
seed cannot be matched. The inverse needs no loop, and is differentiable as it stands.
"""

import math
import sys
from typing import Any

from keenflow.core import dtypes
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.ops import assertions, comparison, indices, movement, piecewise
from keenflow.ops.cast import cast
from keenflow.ops.error_functions import erfc, ndtri
from keenflow.ops.sampling.stateless import stateless_uniform

# In standard deviations. No float64 probability lies beyond.
_FAR = 40.0


def stateless_parameterized_truncated_normal(
    shape: Any,
    seed: Any,
    means: Any = 0.0,
    stddevs: Any = 1.0,
    minvals: Any = -2.0,
    maxvals: Any = 2.0,
    name: str | None = None,
) -> Tensor:
    """Normal numbers within `[minvals, maxvals]`. The parameters broadcast to `shape`."""
    dtype, sizes = to_tensor(means)._dtype, indices.as_tensor(shape)
    if not dtype.is_floating:
        raise TypeError(f"The parameters must be floats, not {dtype.name}.")
    mean, stddev, low, high = (
        cast(to_tensor(x, dtype), dtypes.float64) for x in (means, stddevs, minvals, maxvals)
    )
    claim = "Each stddev must be positive, and each minval less than its maxval."
    assertions.require((stddev > 0) & (low < high), claim, None, None, minvals=low, maxvals=high)
    # Probabilities are exact near 0 and not near 1, so the upper tail is drawn as the lower.
    scale = comparison.where(low > mean, -stddev, stddev)

    def below(bound: Tensor) -> Tensor:
        finite = piecewise.clip_by_value(bound - mean, -_FAR * stddev, _FAR * stddev)
        return erfc(-finite / scale / math.sqrt(2)) / 2

    start = below(low)
    width = movement.broadcast_to(below(high) - start, sizes)
    chance = start + width * stateless_uniform(sizes, seed, dtype=dtypes.float64)
    drawn = mean + scale * ndtri(piecewise.maximum(chance, sys.float_info.min))
    return cast(piecewise.minimum(piecewise.maximum(drawn, low), high), dtype)
