"""Convolutions and pools of random geometry, against their definitions."""

import numpy as np
import pytest

import keenflow as tf
from keenflow.ops.windows import conv_kernels

FORMATS = {1: ("NWC", "NCW"), 2: ("NHWC", "NCHW"), 3: ("NDHWC", "NCDHW")}


class Geometry:
    def __init__(self, seed, dilates):
        self.random = random = np.random.RandomState(seed)
        spatial = 1 + seed % 3
        self.window = random.randint(1, 4, spatial)
        self.strides = random.randint(1, random.choice([2, 4]), spatial)
        self.dilations = random.randint(1, 3 if dilates else 2, spatial)
        span = (self.window - 1) * self.dilations + 1
        self.padding = str(
            random.choice(["SAME", "VALID", "EXPLICIT"][: 2 + (dilates and spatial < 3)])
        )
        self.sizes = random.randint(1, 6, spatial) + (span - 1) * (self.padding != "SAME")
        self.pads = random.randint(0, 5, (spatial, 2)) * (self.padding == "EXPLICIT")
        if self.padding == "SAME":
            total = np.maximum(
                (-(-self.sizes // self.strides) - 1) * self.strides + span - self.sizes, 0
            )
            self.pads = np.stack([total // 2, total - total // 2], 1)
        self.counts = (self.sizes + self.pads.sum(1) - span) // self.strides + 1
        self.channels_first = random.randint(2)

    def taps(self, x, filler):
        """What each tap reads, for all the windows."""
        padded = np.pad(x, [(0, 0), *self.pads, (0, 0)], constant_values=filler)
        for tap in np.ndindex(*self.window):
            starts = self.dilations * tap
            reads = map(slice, starts, starts + self.counts * self.strides, self.strides)
            yield tap, padded[(slice(None), *reads)]

    def run(self, kind, x, second, **options):
        spatial, padding = len(self.window), self.padding
        if padding == "EXPLICIT":
            padding = [[0, 0], *self.pads.tolist()]
            padding.insert(1 if self.channels_first else spatial + 1, [0, 0])
        order = (
            [0, spatial + 1, *range(1, spatial + 1)] if self.channels_first else range(spatial + 2)
        )
        function = getattr(tf.nn, f"{kind}{spatial}d")
        data_format = FORMATS[spatial][self.channels_first]
        y = function(
            tf.transpose(x, list(order)), second, self.strides, padding, data_format, **options
        )
        return tf.transpose(y, np.argsort(order))


def check(ours, definition, random, *arrays):
    """`definition` is linear in each input, or piecewise so, which gives its gradients."""
    inputs = [tf.constant(x) for x in arrays]
    with tf.GradientTape() as tape:
        tape.watch(inputs)
        y = ours(*inputs)
    expected = definition(*arrays)
    np.testing.assert_allclose(y, expected, atol=1e-12, strict=True)
    weights = random.randn(*expected.shape)
    for position, gradient in enumerate(tape.gradient(y, inputs, tf.constant(weights))):
        move = random.randn(*gradient.shape) * 1e-7
        moved = [x + move if i == position else x for i, x in enumerate(arrays)]
        change = np.vdot(definition(*moved) - expected, weights)
        np.testing.assert_allclose(np.vdot(gradient, move), change, 1e-5, 1e-12)


@pytest.mark.parametrize("seed", range(150))
def test_convolution(seed, monkeypatch):
    if seed % 2:
        monkeypatch.setattr(conv_kernels, "_PIECE", 1)
        monkeypatch.setattr(conv_kernels, "_LEAST_ROWS", 1 + seed % 11)
    at = Geometry(seed, dilates=True)
    groups, reads, writes = (at.random.choice(sizes) for sizes in ([1, 3], [1, 2, 5], [1, 2, 9]))

    def definition(x, w):
        w = w.reshape(*at.window, reads, groups, writes)
        grouped = [(w[tap], part.reshape(-1, groups, reads)) for tap, part in at.taps(x, 0)]
        total = sum(np.einsum("cgo,ngc->ngo", *pair) for pair in grouped)
        return total.reshape(2, *at.counts, -1)

    x = at.random.randn(2, *at.sizes, groups * reads)
    w = at.random.randn(*at.window, reads, groups * writes)
    check(lambda x, w: at.run("conv", x, w, dilations=at.dilations), definition, at.random, x, w)


@pytest.mark.parametrize("seed", range(45))
@pytest.mark.parametrize(("kind", "combine"), [("max_pool", np.nanmax), ("avg_pool", np.nanmean)])
def test_pool(kind, combine, seed):
    at = Geometry(seed, dilates=False)
    check(
        lambda x: at.run(kind, x, at.window),
        lambda x: combine([part for _, part in at.taps(x, np.nan)], 0),
        at.random,
        at.random.randn(2, *at.sizes, 3),
    )


def test_a_huge_window_or_stride_costs_nothing():
    x = tf.reshape(tf.range(4.0), [1, 2, 2, 1])
    np.testing.assert_array_equal(tf.nn.max_pool2d(x, 10**9, 1, "SAME"), np.full(x.shape, 3))
    np.testing.assert_array_equal(tf.nn.avg_pool2d(x, 10**9, 1, "SAME"), np.full(x.shape, 1.5))
    assert tf.nn.conv2d(x + 1, tf.ones([1, 1, 1, 1]), 2**62, "SAME").numpy().item() == 1


def test_a_huge_padding_is_refused():
    padding = [[0, 0], [10**6] * 2, [10**6] * 2, [0, 0]]
    with pytest.raises(tf.errors.ResourceExhaustedError):
        tf.nn.conv2d(tf.ones([1, 2, 2, 1]), tf.ones([1, 1, 1, 1]), 1, padding)


def test_an_infinite_gradient_reaches_only_the_maximum():
    x = tf.constant([[[1.0], [2.0]]])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.nn.max_pool1d(x, 2, 2, "VALID") * np.inf
    np.testing.assert_array_equal(tape.gradient(y, x), [[[0], [np.inf]]])


def test_a_compiled_function_serves_images_of_any_size():
    w = tf.constant(np.random.RandomState(0).randn(3, 3, 2, 2))

    def layer(x):
        return tf.nn.max_pool2d(tf.nn.relu(tf.nn.conv2d(x * 2, w, 2, "SAME")), 2, 2, "VALID") + 1

    compiled = tf.function(layer, jit_compile=True)
    for size in range(4, 12):
        x = tf.constant(np.random.RandomState(size).randn(size, size, size + 1, 2))
        np.testing.assert_allclose(compiled(x), layer(x), strict=True)
