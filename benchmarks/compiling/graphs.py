"""Functions whose traces have any number of ops, with `tf` passed in."""

import time
from dataclasses import dataclass

import numpy as np

from benchmarks.workloads import normal

_WIDTH = 16
_RATE = 0.01
# keenflow compiles in the last of them.
FIRST_CALLS = 3


def _variables(tf, count, shape, scale):
    return [tf.Variable(array) for array in normal(2, (count, *shape), scale)]


def _descend(tf, variables, loss_of):
    with tf.GradientTape() as tape:
        loss = loss_of()
    for variable, gradient in zip(variables, tape.gradient(loss, variables), strict=True):
        variable.assign_sub(_RATE * gradient)
    return [loss]


def _chain(tf, ops):
    def call(start):
        x = start
        for link in range(ops // 4):
            x = tf.tanh(x * (0.5 + link / (4 * ops)) + start) - 0.25
        return [x]

    return call, [normal(1, (8, _WIDTH))]


def _stack(tf, ops):
    count = ops // 15
    weights = _variables(tf, count, (_WIDTH, _WIDTH), 0.1 / count**0.5)
    biases = _variables(tf, count, (_WIDTH,), 1 / count)

    def loss_of(x):
        for w, b in zip(weights, biases, strict=True):
            x += tf.tanh(x @ w + b)
        return tf.reduce_mean(tf.square(x))

    return lambda x: _descend(tf, weights + biases, lambda: loss_of(x)), [normal(1, (8, _WIDTH))]


def _wide(tf, ops):
    count = ops // 8
    averages = _variables(tf, count, (_WIDTH,), 1.0)

    def call(*rows):
        results = []
        for average, row in zip(averages, rows, strict=True):
            average.assign(0.9 * average + 0.1 * row)
            results.append(tf.square(row - average))
        return results

    return call, list(normal(1, (count, _WIDTH)))


def _unrolled(tf, ops):
    steps = ops // 17
    variables = w, u = _variables(tf, 2, (_WIDTH, _WIDTH), 0.1)

    def loss_of(rows):
        h, total = tf.zeros([8, _WIDTH]), 0.0
        for row in tf.unstack(rows):
            h = tf.tanh(row @ w + h @ u)
            total += tf.square(h)
        return tf.reduce_mean(total) / steps

    return lambda x: _descend(tf, variables, lambda: loss_of(x)), [normal(1, (steps, 8, _WIDTH))]


FORMS = {
    "chain": ("elementwise chain", _chain),
    "stack": ("training step of stacked layers", _stack),
    "wide": ("many inputs, variables and results", _wide),
    "unrolled": ("training step of an unrolled RNN", _unrolled),
}


@dataclass(frozen=True)
class LargeGraph:
    """A function of about `ops` ops, not counting constants."""

    form: str
    ops: int

    def program(self, tf):
        """The Python function, which returns a list, and its arguments."""
        call, arrays = FORMS[self.form][1](tf, self.ops)
        return call, [tf.constant(array) for array in arrays]

    def measure(self, tf):
        """The seconds that the first calls take, tracing included, and their results."""
        call, arguments = self.program(tf)
        function = tf.function(call, autograph=False)
        started = time.perf_counter()
        results = [function(*arguments) for _ in range(FIRST_CALLS)]
        seconds = time.perf_counter() - started
        return seconds, {f"result of call {n}": np.stack(x) for n, x in enumerate(results, 1)}
