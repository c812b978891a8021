"""The networks to be timed and their seeded inputs, described without any framework."""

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
