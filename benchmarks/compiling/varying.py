"""Models that are called once with each of many sizes, with `tf` passed in.

`python -m benchmarks.compiling.varying FOLDER` has TensorFlow save them all.
"""

import sys
import time
from dataclasses import dataclass

import numpy as np

from benchmarks.workloads import normal

SIZES = 200
# Of each result, every so many elements are compared.
_STRIDE = 7


def _weights(tf, *shapes):
    scales = [np.prod(shape[:-1]) ** -0.5 if shape[1:] else 0.1 for shape in shapes]
    return [tf.Variable(normal(seed, shape, scales[seed])) for seed, shape in enumerate(shapes)]


def _mlp(tf):
    weights = _weights(tf, (784, 256), (256,), (256, 256), (256,), (256, 10), (10,))

    def call(x):
        for w, b in (weights[:2], weights[2:4]):
            x = tf.nn.relu(x @ w + b)
        return tf.nn.softmax(x @ weights[4] + weights[5])

    return weights, call


def _convnet(tf):
    weights = _weights(tf, (3, 3, 1, 32), (32,), (3, 3, 32, 64), (64,), (7 * 7 * 64, 10), (10,))

    def call(x):
        for w, b in (weights[:2], weights[2:4]):
            x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, w, 1, "SAME"), b))
            x = tf.nn.max_pool2d(x, 2, 2, "VALID")
        return tf.nn.softmax(tf.reshape(x, [-1, 7 * 7 * 64]) @ weights[4] + weights[5])

    return weights, call


def _attention(tf):
    weights = _weights(tf, (128, 384), (128, 128), (128, 512), (512,), (512, 128), (128,))

    def normalized(x):
        mean, variance = tf.nn.moments(x, [-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-5)

    def call(x):
        parts = tf.reshape(normalized(x) @ weights[0], [4, -1, 3, 4, 32])
        q, k, v = tf.unstack(tf.transpose(parts, [2, 0, 3, 1, 4]))
        mixed = tf.nn.softmax(tf.matmul(q, k, transpose_b=True) * 32**-0.5) @ v
        x += tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), tf.shape(x)) @ weights[1]
        return x + tf.nn.gelu(normalized(x) @ weights[2] + weights[3]) @ weights[4] + weights[5]

    return weights, call


def _lstm(tf):
    weights = w, u, b = _weights(tf, (64, 256), (64, 256), (256,))

    def call(x):
        def turn(state, row):
            i, f, g, o = tf.split(row @ w + state[0] @ u + b, 4, 1)
            c = tf.sigmoid(f) * state[1] + tf.sigmoid(i) * tf.tanh(g)
            return tf.sigmoid(o) * tf.tanh(c), c

        return tf.scan(turn, x, (tf.zeros([16, 64]), tf.zeros([16, 64])))[0]

    return weights, call


# For each model: its title, what makes its weights and its function, and the shape of its input.
MODELS = {
    "mlp": ("MLP, by batch size", _mlp, (None, 784)),
    "convnet": ("convnet, by batch size", _convnet, (None, 28, 28, 1)),
    "attention": ("transformer block, by length", _attention, (4, None, 128)),
    "lstm": ("LSTM, by length", _lstm, (None, 16, 64)),
}
WAYS = {"signature": "with a signature", "plain": "with none", "saved": "from a SavedModel"}


def _module(tf, model, with_signature):
    _, make, shape = MODELS[model]
    module = tf.Module()
    module.weights, call = make(tf)
    module.call = tf.function(call, [tf.TensorSpec(shape)] if with_signature else None)
    return module


@dataclass(frozen=True)
class VaryingCalls:
    """One call with each size from 1 to `SIZES`, in a random order."""

    model: str
    way: str
    folder: str

    def function(self, tf):
        if self.way == "saved":
            module = tf.saved_model.load(f"{self.folder}/{self.model}")
        else:
            module = _module(tf, self.model, self.way == "signature")
        return lambda x: module.call(x)

    def inputs(self):
        shape = MODELS[self.model][2]
        longest = normal(1, [size or SIZES for size in shape])
        for size in np.random.default_rng(0).permutation(SIZES) + 1:
            yield longest.take(range(size), shape.index(None))

    def measure(self, tf):
        """The seconds that all the calls take, and a sample of each one's result."""
        function, seconds, samples = self.function(tf), 0.0, {}
        for x in map(tf.constant, self.inputs()):
            started = time.perf_counter()
            result = function(x)
            seconds += time.perf_counter() - started
            samples[f"result for {x.shape}"] = result.numpy().ravel()[::_STRIDE].copy()
        return seconds, samples


if __name__ == "__main__":
    import tensorflow

    for name in MODELS:
        tensorflow.saved_model.save(_module(tensorflow, name, True), f"{sys.argv[1]}/{name}")
