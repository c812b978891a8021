"""The most used eager ops on a million elements, in TensorFlow's API."""

from dataclasses import dataclass

import numpy as np

from benchmarks.case import Case

SIDE = 1000
# keenflow may take up to twice TensorFlow's time.
TARGET = 0.5
# keenflow compiles an op that keeps being called. Compare the results of the code that is timed.
WARM_UP_CALLS = 100


def _seeded(tf, draw):
    tf.random.set_seed(1)
    return lambda: draw((SIDE, SIDE))


# In order of how many projects use them. Each takes `tf` and `Inputs`, and gives the call to time.
CALLS = {
    "reshape": lambda tf, t: lambda: tf.reshape(t.x, (SIDE // 2, -1)),
    "expand_dims": lambda tf, t: lambda: tf.expand_dims(t.x, 1),
    "concat": lambda tf, t: lambda: tf.concat([t.half, t.half], 1),
    "convert_to_tensor": lambda tf, t: lambda: tf.convert_to_tensor(t.array),
    "cast": lambda tf, t: lambda: tf.cast(t.mask, tf.float32),
    "constant": lambda tf, t: lambda: tf.constant(t.doubles, tf.float32),
    "reduce_sum": lambda tf, t: lambda: tf.reduce_sum(t.x, 1),
    "transpose": lambda tf, t: lambda: tf.transpose(t.x),
    "zeros": lambda tf, t: lambda: tf.zeros((SIDE, SIDE)),
    "stack": lambda tf, t: lambda: tf.stack([t.half, t.half], 1),
    "range": lambda tf, t: lambda: tf.range(SIDE * SIDE),
    "one_hot": lambda tf, t: lambda: tf.one_hot(t.labels, SIDE),
    "ones": lambda tf, t: lambda: tf.ones((SIDE, SIDE)),
    "reduce_mean": lambda tf, t: lambda: tf.reduce_mean(t.x),
    "ones_like": lambda tf, t: lambda: tf.ones_like(t.x),
    "random.uniform": lambda tf, t: _seeded(tf, tf.random.uniform),
    "zeros_like": lambda tf, t: lambda: tf.zeros_like(t.x),
    "math.log": lambda tf, t: lambda: tf.math.log(t.positive),
    "squeeze": lambda tf, t: lambda: tf.squeeze(t.batch),
    "tile": lambda tf, t: lambda: tf.tile(t.half, (1, 2)),
    "exp": lambda tf, t: lambda: tf.exp(t.x),
    "clip_by_value": lambda tf, t: lambda: tf.clip_by_value(t.x, -1.0, 1.0),
    "argmax": lambda tf, t: lambda: tf.argmax(t.x, 1),
    "random.normal": lambda tf, t: _seeded(tf, tf.random.normal),
    "matmul": lambda tf, t: lambda: tf.matmul(t.x, t.positive),
    "square": lambda tf, t: lambda: tf.square(t.x),
    "equal": lambda tf, t: lambda: tf.equal(t.x, t.masked),
    "nn.softmax": lambda tf, t: lambda: tf.nn.softmax(t.x),
    "meshgrid": lambda tf, t: lambda: tf.meshgrid(t.row, t.row),
    "where": lambda tf, t: lambda: tf.where(t.mask, t.x, t.positive),
}


class Inputs:
    def __init__(self, tf):
        random = np.random.default_rng(0)
        self.doubles = random.normal(0.25, 1, (SIDE, SIDE))
        self.array = self.doubles.astype(np.float32)
        mask = random.random((SIDE, SIDE)) < 0.5
        self.x, self.mask = tf.constant(self.array), tf.constant(mask)
        self.masked = tf.constant(self.array * mask)
        self.positive = tf.constant(np.exp(self.array))
        self.half = tf.constant(self.array[:, : SIDE // 2])
        self.batch, self.row = tf.constant(self.array[None]), tf.constant(self.array[0])
        self.labels = tf.constant(random.integers(SIDE, size=SIDE))


@dataclass(frozen=True)
class LargeOp:
    name: str


def build(tf, workload):
    call = CALLS[workload.name](tf, Inputs(tf))
    for _ in range(WARM_UP_CALLS):
        call()
    return Case(call)
