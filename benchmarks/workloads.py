"""The work to be timed and its seeded inputs, described without any framework."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

SGD_RATE = 0.01
PINN_RATE = 1e-4
ADAM_RATE = 1e-4
ADAM_BETAS = (0.9, 0.999)
ADAM_EPSILON = 1e-6


def normal(seed, shape, scale=1.0):
    return (scale * np.random.default_rng(seed).standard_normal(shape)).astype(np.float32)


def _dense_parameters(widths):
    """Return a flat list: the first layer's weights, its bias, the second layer's weights..."""
    parameters = []
    for layer, (fan_in, fan_out) in enumerate(pairwise(widths)):
        parameters.append(normal([layer, 1], (fan_in, fan_out), fan_in**-0.5))
        parameters.append(normal([layer, 2], fan_out, 0.1))
    return parameters


class Training:
    """A workload that changes its `parameters()`."""


@dataclass(frozen=True)
class SingleOp:
    """One op on square matrices."""

    op: str
    size: int

    def inputs(self):
        return [normal(seed, (self.size, self.size)) for seed in (1, 2)]


@dataclass(frozen=True)
class TapeChain:
    """The gradients for `x`, `w` and `b` of `links` rounds of `x = tanh(x * w + b)` and a sum."""

    links: int
    size: int

    def inputs(self):
        shape = (self.size, self.size)
        return [normal(1, shape), 1 + normal(2, shape, 0.05), normal(3, shape, 0.01)]


@dataclass(frozen=True)
class TwoOpCall:
    """A call of `x * y + x`, with the result read as a NumPy array."""

    size: int

    def inputs(self):
        return [normal(seed, (self.size, self.size)) for seed in (1, 2)]


@dataclass(frozen=True)
class Mlp(Training):
    """A training step of a ReLU classifier, on the mean softmax cross-entropy."""

    widths: tuple[int, ...]
    batch: int
    adam: bool = False

    def parameters(self):
        return _dense_parameters(self.widths)

    def inputs(self):
        labels = np.random.default_rng(2).integers(self.widths[-1], size=self.batch)
        return [normal(1, (self.batch, self.widths[0])), labels]


@dataclass(frozen=True)
class Pinn(Training):
    """An SGD step of a net with three tanh layers that solves u'' = f, u(-1) = u(1) = 0."""

    width: int
    points: int

    def parameters(self):
        return _dense_parameters((1, self.width, self.width, self.width, 1))

    def inputs(self):
        """Return the inner points, f at those points, and the two boundary points."""
        points = np.random.default_rng(1).uniform(-1, 1, (self.points, 1)).astype(np.float32)
        forcing = -(np.pi**2) * np.sin(np.pi * points)
        return [points, forcing, np.array([[-1], [1]], np.float32)]


@dataclass(frozen=True)
class ParallelAdds:
    """`count` dependent additions of square matrices, on a parallel device of two components."""

    size: int
    count: int

    def inputs(self):
        return [normal(seed, (2, self.size, self.size)) for seed in (1, 2)]


@dataclass(frozen=True)
class AllReduce:
    """The sum of a float32 vector from each of two ranks, left on both."""

    elements: int

    def inputs(self):
        return [normal(seed, self.elements) for seed in (1, 2)]


Workload = SingleOp | TapeChain | TwoOpCall | Mlp | Pinn | ParallelAdds | AllReduce
