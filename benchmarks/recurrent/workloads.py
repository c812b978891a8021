"""A recurrent network and its seeded inputs, described without any framework."""

from dataclasses import dataclass

import numpy as np

from benchmarks.workloads import Training, normal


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
