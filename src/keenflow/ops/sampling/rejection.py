"""Gamma, Poisson and binomial numbers, by rejection, for all the elements at once.

Each element reads a stretch of the stream that is its own, in the order in which TensorFlow reads
it. A round makes one attempt for every element that is still waiting.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from keenflow.core.dtypes import float64
from keenflow.core.tensor import Array
from keenflow.ops.philox import BLOCKS_PER_ELEMENT
from keenflow.ops.random_ops import box_muller, unit_floats
from keenflow.ops.random_streams import Source

# Below this mean, counting events one by one is quick, and the rejection methods do not hold.
_SMALL_MEAN = 10
_BLOCKS_PER_COUNT = 42


class _Reader:
    """Gives each element its next number. A block makes two, and the second is used first.

    `places` holds each element's next block. Readers of different distributions may share it.
    """

    def __init__(self, source: Source, places: Array, convert: Any = unit_floats) -> None:
        self._source, self._places, self._convert = source, places, convert
        self._pairs = np.empty((len(places), 2))
        self._left = np.zeros(len(places), np.intp)

    def __call__(self, elements: Array) -> Array:
        left = self._left[elements]
        spent = elements[left == 0]
        if spent.size:
            words = self._source.blocks_at(self._places[spent]).ravel()
            self._pairs[spent] = self._convert(words, float64).reshape(-1, 2)
            self._places[spent] += 1
        self._left[elements] = left = 1 - left
        return self._pairs.take(2 * elements + left)


def _settle(result: Array, waiting: Array, attempt: Callable[[Array], tuple[Any, Any]]) -> None:
    """`attempt` gives a value for each of the elements, and which of them are final."""
    while waiting.size:
        result[waiting], accepted = attempt(waiting)
        waiting = waiting[~accepted]


def gamma(source: Source, alpha: Array) -> Array:
    """Marsaglia and Tsang's method (2000). A negative or NaN `alpha` gives NaN."""
    alpha = alpha.astype(np.float64)
    places = np.arange(alpha.size) * BLOCKS_PER_ELEMENT
    uniform, normal = _Reader(source, places), _Reader(source, places, box_muller)
    result = np.full(alpha.size, np.nan)
    is_exponential = np.abs(alpha - 1) < np.finfo(np.float64).eps
    result[is_exponential] = -np.log(1 - uniform(np.flatnonzero(is_exponential)))
    shifted = alpha + np.where(alpha < 1, 2 / 3, -1 / 3)

    def attempt(elements: Array) -> tuple[Array, Array]:
        d, x = shifted[elements], normal(elements)
        v = 1 + 1 / 3 / np.sqrt(d) * x
        possible = v > 0
        u = np.ones_like(x)
        u[possible] = uniform(elements[possible])
        v, square = v * v * v, x * x
        squeezed = u < 1 - 0.0331 * square * square
        return d * v, possible & (squeezed | (np.log(u) < square / 2 + d * (1 - v + np.log(v))))

    others = (alpha >= 0) & ~is_exponential
    _settle(result, np.flatnonzero(others), attempt)
    small = np.flatnonzero(others & (alpha < 1))
    result[small] *= uniform(small) ** (1 / alpha[small])
    return result


def poisson(source: Source, rates: Array) -> Array:
    """Knuth's product of uniforms for small rates, and Hörmann's PTRS (1993) for the others."""
    rates = rates.astype(np.float64)
    uniform = _Reader(source, np.arange(rates.size) * BLOCKS_PER_ELEMENT)
    result = np.where(rates < _SMALL_MEAN, -1, rates)
    product, least = np.ones_like(rates), np.exp(-rates)

    def count(elements: Array) -> tuple[Array, Array]:
        product[elements] = now = product[elements] * uniform(elements)
        return result[elements] + 1, now <= least[elements]

    def attempt(elements: Array) -> tuple[Array, Array]:
        from scipy.special import gammaln  # Slow to import.

        rate, u, v = rates[elements], uniform(elements) - 0.5, uniform(elements)
        b = 0.931 + 2.53 * np.sqrt(rate)
        a, margin = -0.059 + 0.02483 * b, 0.5 - np.abs(u)
        k = np.floor((2 * a / margin + b) * u + rate + 0.43)
        squeezed = (margin >= 0.07) & (v <= 0.9277 - 3.6224 / (b - 2))
        possible = (k >= 0) & ((margin >= 0.013) | (v <= margin))
        height = np.log(v * (1.1239 + 1.1328 / (b - 3.4)) / (a / (margin * margin) + b))
        log_mass = k * np.log(rate) - rate - gammaln(k + 1)
        return k, squeezed | (possible & (height <= log_mass))

    _settle(result, np.flatnonzero(rates < _SMALL_MEAN), count)
    _settle(result, np.flatnonzero((rates >= _SMALL_MEAN) & np.isfinite(rates)), attempt)
    return result


def binomial(source: Source, counts: Array, probs: Array) -> Array:
    """A sum of geometric waiting times for small means, and Hörmann's BTRS (1993) for the rest."""
    is_mirrored = probs > 0.5
    rarer = np.where(is_mirrored, 1 - probs, probs)
    is_small = counts * rarer < _SMALL_MEAN
    counts, rarer = counts.astype(np.float64), rarer.astype(np.float64)
    places = np.arange(counts.size) * np.where(is_small, _BLOCKS_PER_COUNT, BLOCKS_PER_ELEMENT)
    uniform = _Reader(source, places)
    is_certain = (counts <= 0) | (rarer <= 0)
    is_drawn = ~is_certain & np.isfinite(counts + rarer)
    result = np.where(is_certain, 0, np.where(is_drawn, -1, counts + rarer))
    waited = np.zeros(counts.size)

    def count(elements: Array) -> tuple[Array, Array]:
        waited[elements] += np.ceil(np.log(uniform(elements)) / np.log1p(-rarer[elements]))
        return result[elements] + 1, waited[elements] > counts[elements]

    def attempt(elements: Array) -> tuple[Array, Array]:
        from scipy.special import gammaln  # Slow to import.

        n, p, u, v = counts[elements], rarer[elements], uniform(elements) - 0.5, uniform(elements)
        spread, margin, mode = np.sqrt(n * p * (1 - p)), 0.5 - np.abs(u), np.floor((n + 1) * p)
        b = 1.15 + 2.53 * spread
        a = -0.0873 + 0.0248 * b + 0.01 * p
        k = np.floor((2 * a / margin + b) * u + n * p + 0.5)
        squeezed = (margin >= 0.07) & (v <= 0.92 - 4.2 / b)
        height = np.log(v * (2.83 + 5.1 / b) * spread / (a / (margin * margin) + b))
        log_ratio = gammaln(mode + 1) - gammaln(k + 1) + gammaln(n - mode + 1) - gammaln(n - k + 1)
        log_ratio += (k - mode) * np.log(p / (1 - p))
        return k, squeezed | ((k >= 0) & (k <= n) & (height <= log_ratio))

    _settle(result, np.flatnonzero(is_drawn & is_small), count)
    _settle(result, np.flatnonzero(is_drawn & ~is_small), attempt)
    return np.where(is_mirrored & (counts > 0), counts - result, result)
