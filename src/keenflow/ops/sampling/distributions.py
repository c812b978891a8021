"""The ops and functions of the gamma, Poisson and binomial distributions."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType, as_dtype
from keenflow.core.errors import invalid
from keenflow.core.op import REQUIRED, Effect, Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.ops import indices, measures, movement, piecewise, ranges, reduce, shape_ops
from keenflow.ops.cast import cast
from keenflow.ops.incomplete_gamma import IgammaGradA
from keenflow.ops.kinds import elementwise
from keenflow.ops.random_ops import SEED_ATTRS, requested_shape, requested_sizes
from keenflow.ops.random_streams import Source, reserve, run_seeded
from keenflow.ops.sampling import rejection
from keenflow.ops.sampling.keys import KEY, SEED, key_of, stateless_op

_REALS = frozenset({dtypes.float16, dtypes.float32, dtypes.float64})
COUNTS = _REALS | dtypes.INDICES


def ends_with(shape: Operand, *parameters: Any, **attrs: Any) -> Shape:
    """The rule of an op whose `shape` is that of the result, the parameters' axes included."""
    return requested_shape(shape)


def check_ending(whole: Shape, parameters: Sequence[Any]) -> Shape:
    ending = functools.reduce(shapes.broadcast, [x.shape for x in parameters])
    if whole is not None and ending and not shapes.compatible(whole[-len(ending) :], ending):
        raise invalid(
            f"The shape {shapes.show(whole)} must end with that of the parameters, "
            f"{shapes.show(ending)}"
        )
    return ending


def _followed_by(shape: Operand, parameter: Operand, **attrs: Any) -> Shape:
    leading = requested_shape(shape)
    return None if leading is None or parameter.shape is None else leading + parameter.shape


def drawn(
    sample: Callable[..., Array],
    source: Source,
    shape: Array,
    *parameters: Array,
    dtype: Any = None,
) -> Array:
    """The stream serves all the samples of the first parameters, then those of the second."""
    sizes = requested_sizes(shape)
    check_ending(tuple(sizes), parameters)
    parameters = np.broadcast_arrays(*parameters)
    wanted = parameters[0].dtype if dtype is None else dtype._numpy
    if not math.prod(sizes):
        return np.empty(sizes, wanted)
    # The samplers keep about a dozen numbers for each element.
    indices.check_room(sizes, 96)
    each = math.prod(sizes) // parameters[0].size
    values = sample(source, *[x.repeat(each) for x in parameters]).reshape(-1, each).T
    if wanted.kind == "i":
        greatest = np.nextafter(np.iinfo(wanted).max + 1.0, 0)
        values = np.minimum(np.nan_to_num(values), greatest, dtype=np.float64)
    return values.astype(wanted, "C").reshape(sizes)


def _stateful(sample: Callable[..., Array]) -> Callable[..., Array]:
    def kernel(
        shape: Array, parameter: Array, seed: int, seed2: int, stream: Any, dtype: Any = None
    ) -> Array:
        sizes = [*requested_sizes(shape), *parameter.shape]
        kind = (sample, shape.dtype, parameter.dtype, dtype)
        source = reserve(kind, seed, seed2, stream, math.prod(sizes))
        return drawn(sample, source, np.array(sizes, np.int64), parameter, dtype=dtype)

    return kernel


def _sample_by_alpha(alpha: Array, sample: Array) -> Array:
    """How a sample moves with alpha while its quantile stays: -(dP/da) / density."""
    from scipy.special import gammaln  # Slow to import.

    a, x = alpha.astype(np.float64), sample.astype(np.float64)
    slope = -IgammaGradA.kernel(a, x) * np.exp(gammaln(a) + x - (a - 1) * np.log(x))
    return np.where(x == 0, 0, slope).astype(alpha.dtype)


RandomGammaGrad = elementwise(
    "RandomGammaGrad",
    "alpha: T, sample: T",
    dtypes=dtypes.WIDE_FLOATS,
    kernel=_sample_by_alpha,
    element=None,
    gradient=None,
)
# Its derivative is not zero, but is not written: asking for it is an error.
RandomGammaGrad.gradient = None


def _gamma_gradient(forward: Forward, g: Tensor, needs: Sequence[bool]) -> list[Tensor | None]:
    alpha = forward.inputs[-1]
    wide = dtypes.float32 if g._dtype is dtypes.float16 else g._dtype
    slopes = cast(RandomGammaGrad(cast(alpha, wide), cast(forward.output, wide)), g._dtype)
    leading = ranges.range(measures.rank(g) - measures.rank(alpha))
    return [*[None] * (len(needs) - 1), reduce.reduce_sum(g * slopes, leading)]


_GAMMA: dict[str, Any] = {"saves": "alpha out", "gradient": _gamma_gradient}
RandomGamma = Op(
    "RandomGamma",
    "shape: S, alpha: T",
    "output: T",
    types={"S": dtypes.INDICES, "T": _REALS},
    attrs=SEED_ATTRS,
    effects=Effect.RANDOM,
    kernel=_stateful(rejection.gamma),
    shape=_followed_by,
    **_GAMMA,
)
RandomPoissonV2 = Op(
    "RandomPoissonV2",
    "shape: S, rate: R",
    "output: dtype",
    types={"S": dtypes.INDICES, "R": COUNTS, "dtype": COUNTS},
    attrs={"dtype": dtypes.int64, **SEED_ATTRS},
    effects=Effect.RANDOM,
    kernel=_stateful(rejection.poisson),
    shape=_followed_by,
    gradient=not_differentiable,
)


def _stateless(name: str, inputs: str, sample: Callable[..., Array], **more: Any) -> Op:
    kernel = functools.partial(drawn, sample)
    return stateless_op(name, inputs, "output: dtype", kernel=kernel, shape=ends_with, **more)


StatelessRandomGammaV2 = _stateless(
    "StatelessRandomGammaV2",
    f"shape: T, {SEED}, alpha: dtype",
    rejection.gamma,
    types={"T": dtypes.INDICES, "dtype": _REALS},
    **_GAMMA,
)
StatelessRandomGammaV3 = _stateless(
    "StatelessRandomGammaV3",
    f"shape: shape_dtype, {KEY}, alpha: dtype",
    rejection.gamma,
    types={"shape_dtype": dtypes.INDICES, "dtype": _REALS},
    **_GAMMA,
)
StatelessRandomPoisson = _stateless(
    "StatelessRandomPoisson",
    f"shape: T, {SEED}, lam: Rtype",
    rejection.poisson,
    types={"T": dtypes.INDICES, "Rtype": COUNTS, "dtype": COUNTS},
    attrs={"dtype": REQUIRED},
)
BINOMIAL: dict[str, Any] = {
    "types": {"S": dtypes.INDICES, "T": COUNTS, "dtype": COUNTS},
    "attrs": {"dtype": dtypes.int64},
}
StatelessRandomBinomial = _stateless(
    "StatelessRandomBinomial",
    f"shape: S, {SEED}, counts: T, probs: T",
    rejection.binomial,
    **BINOMIAL,
)


def _scaled_gamma(draw: Callable[[Tensor], Tensor], alpha: Any, beta: Any, dtype: DType) -> Tensor:
    alpha = to_tensor(alpha, dtype)
    if beta is None:
        samples = draw(alpha)
    else:
        beta = to_tensor(beta, dtype)
        both = shape_ops.broadcast_dynamic_shape(measures.shape(alpha), measures.shape(beta))
        samples = draw(movement.broadcast_to(alpha, both)) / beta
    # Zero is outside the distribution, and a small alpha would often round to it.
    return piecewise.maximum(np.finfo(dtype._numpy).tiny, samples)


def gamma(
    shape: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    seed: Any = None,
    name: str | None = None,
) -> Tensor:
    """`shape` samples for each concentration `alpha` and rate `beta`, differentiable in both."""
    draw = functools.partial(run_seeded, RandomGamma, seed, to_tensor(shape, dtypes.int32))
    return _scaled_gamma(draw, alpha, beta, as_dtype(dtype))


def stateless_gamma(
    shape: Any,
    seed: Any,
    alpha: Any,
    beta: Any = None,
    dtype: Any = dtypes.float32,
    name: str | None = None,
) -> Tensor:
    """Gamma numbers that depend only on `seed`. `shape` ends with that of the parameters."""
    draw = functools.partial(StatelessRandomGammaV3, indices.as_tensor(shape), *key_of(seed, None))
    return _scaled_gamma(draw, alpha, beta, as_dtype(dtype))


def poisson(
    shape: Any, lam: Any, dtype: Any = dtypes.float32, seed: Any = None, name: str | None = None
) -> Tensor:
    """`shape` samples for each rate in `lam`."""
    sizes = to_tensor(shape, dtypes.int32)
    return run_seeded(RandomPoissonV2, seed, sizes, to_tensor(lam), dtype=as_dtype(dtype))


def stateless_poisson(
    shape: Any, seed: Any, lam: Any, dtype: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """Poisson numbers that depend only on `seed`. `shape` ends with that of `lam`."""
    return StatelessRandomPoisson(indices.as_tensor(shape), seed, lam, dtype=as_dtype(dtype))


def stateless_binomial(
    shape: Any,
    seed: Any,
    counts: Any,
    probs: Any,
    output_dtype: Any = dtypes.int32,
    name: str | None = None,
) -> Tensor:
    """Binomial numbers that depend only on `seed`. `shape` ends with that of the parameters."""
    probs = to_tensor(probs, hint=dtypes.float32)
    counts = to_tensor(counts, hint=probs._dtype)
    sizes = indices.as_tensor(shape)
    return StatelessRandomBinomial(sizes, seed, counts, probs, dtype=as_dtype(output_dtype))
