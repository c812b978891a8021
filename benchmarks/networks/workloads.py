"""The networks to be timed and their seeded inputs, described without any framework."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from benchmarks.workloads import Training, normal

WIDTHS = (32, 64)
CLASSES = 10


@dataclass(frozen=True)
class Convnet(Training):
    """An SGD step of two stages of 3×3 convolution, ReLU and 2×2 max pool, and a dense layer."""

    batch: int
    size: int
    channels: int

    def _shapes(self):
        features = (self.size // 4) ** 2 * WIDTHS[1]
        return [(3, 3, self.channels, WIDTHS[0]), (3, 3, *WIDTHS), (features, CLASSES)]

    def parameters(self):
        found = []
        for layer, shape in enumerate(self._shapes()):
            found.append(normal([layer, 1], shape, 0.5 * math.prod(shape[:-1]) ** -0.5))
            found.append(normal([layer, 2], shape[-1], 0.1))
        return found

    def inputs(self):
        labels = np.random.default_rng(2).integers(CLASSES, size=self.batch)
        return [normal(1, (self.batch, self.size, self.size, self.channels)), labels]

    @property
    def flops(self):
        """Of the direct products. The first layer needs no gradient for its input."""
        first, second, dense = map(math.prod, self._shapes())
        pixels = self.size**2
        return 2 * self.batch * (2 * first * pixels + 3 * second * pixels // 4 + 3 * dense)


@dataclass(frozen=True)
class SavedNetwork:
    """A call of an exported model on one image."""

    folder: str
    flops: int

    def inputs(self):
        return [normal(1, (1, 224, 224, 3))]


@dataclass(frozen=True)
class Lstm(Training):
    """One SGD step on the mean squared error of an LSTM's outputs. Inputs are as wide as they."""

    steps: int
    batch: int
    units: int

    def parameters(self):
        """The weights of the input and of the state, and the bias, of the gates i, f, g and o."""
        shape = (self.units, 4 * self.units)
        weights = [normal(seed, shape, self.units**-0.5) for seed in (1, 2)]
        return [*weights, normal(3, shape[1], 0.1)]

    def inputs(self):
        """The inputs and the targets, with time first."""
        x = normal(4, (self.steps, self.batch, self.units))
        return [x, np.roll(x, 1, 0)]

    @property
    def flops(self):
        """Each turn has two products forward, and three backward."""
        return self.steps * 5 * 2 * self.batch * self.units * 4 * self.units


@dataclass(frozen=True)
class TransformerBlock(Training):
    """An SGD step on the mean squared error of a block that normalises before each half."""

    batch: int
    tokens: int
    width: int
    heads: int

    @property
    def shape(self):
        return self.batch, self.tokens, self.width

    @property
    def split(self):
        """The shape that parts the queries, keys and values, and their heads."""
        return self.batch, self.tokens, 3, self.heads, self.width // self.heads

    def parameters(self):
        width, seeds = self.width, itertools.count(3)

        def weights(rows, columns):
            return normal(next(seeds), (rows * width, columns * width), (rows * width) ** -0.5)

        def bias(size=1):
            return normal(next(seeds), size * width, 0.1)

        attention = [1 + bias(), bias(), weights(1, 3), weights(1, 1)]
        return [*attention, 1 + bias(), bias(), weights(1, 4), bias(4), weights(4, 1), bias()]

    def inputs(self):
        return [normal(seed, self.shape) for seed in (1, 2)]

    @property
    def flops(self):
        """Each product forward has two backward."""
        return 3 * 2 * math.prod(self.shape) * (12 * self.width + 2 * self.tokens)


@dataclass(frozen=True)
class NormalizedRows:
    """Layer norm, GELU and the sum of each row."""

    rows: int
    width: int

    def inputs(self):
        gain, bias = 1 + normal(2, self.width, 0.1), normal(3, self.width, 0.1)
        return [normal(1, (self.rows, self.width)), gain, bias]

    @property
    def bytes_read(self):
        return 4 * self.rows * self.width
