"""Compiled convolutions and pools against the eager kernels, which recorded answers hold.

The values are whole numbers, so that the order of a sum cannot matter.
"""

import random
import weakref
from unittest import mock

import numpy as np
import pytest

import keenflow as tf
from keenflow.jit import preparation
from keenflow.jit.cpu import llvm
from tests.jit.fences import fencing_every_buffer
from tests.jit.observing import compiling_for, on_threads, targets, watching
from tests.jit.test_kernels import fenced, whole_numbers

CHANNELS = [1, 2, 3, 5, 8, 9, 16, 17, 24, 35, 70]
SEEDS = range(12)


def eager_results(function, arrays):
    return [np.asarray(x) for x in function(*map(tf.constant, arrays))]


def check(function, arrays, target="host", threads=2):
    expected = eager_results(function, arrays)
    with compiling_for(target), on_threads(threads), fencing_every_buffer(), watching() as seen:
        results = tf.function(function, jit_compile=True)(*map(tf.constant, arrays))
    assert seen.numpy_ops == []
    for result, wanted in zip(results, expected, strict=True):
        np.testing.assert_array_equal(result, wanted, strict=True)
    plans = [stage.plan for stage in seen.compiled[0]]
    return {kernel.sweep.rule for plan in plans for kernel in plan.kernels if kernel.sweep}


def with_gradients(forward):
    def run(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            y = forward(*inputs)
        upstream = tf.reshape(tf.range(tf.size(y)) % 5 - 2, tf.shape(y))
        return [y, *tape.gradient(y, inputs, tf.cast(upstream, y.dtype))]

    return run


def random_convolution(seed):
    rng = random.Random(seed)
    rank, groups = rng.choice([1, 2, 2, 2, 3]), rng.choice([1, 1, 1, 2, 3])
    taps = [rng.choice([1, 2, 3, 3, 5]) for _ in range(rank)]
    strides, dilations = ([rng.choice([1, 1, 2, 3]) for _ in taps] for _ in range(2))
    sizes = [(t - 1) * d + rng.randint(1, 30 // rank) for t, d in zip(taps, dilations, strict=True)]
    reads, outputs = rng.choice(CHANNELS), groups * rng.choice(CHANNELS)
    shapes = [(rng.randint(1, 3), *sizes, groups * reads), (*taps, reads, outputs), (outputs,)]
    padding = rng.choice(["SAME", "VALID"])
    if rank == 2 and rng.random() < 0.4:
        padding = [[0, 0], *([rng.randint(0, 4), rng.randint(0, 4)] for _ in taps), [0, 0]]
    convolve = [tf.nn.conv1d, tf.nn.conv2d, tf.nn.conv3d][rank - 1]
    options = {"dilations": [1, *dilations, 1]}

    def forward(x, w, bias):
        return tf.nn.relu(convolve(x, w, [1, *strides, 1], padding, **options) + bias)

    dtype = rng.choice([np.float32, np.float32, np.float64])
    return forward, [whole_numbers(shape, dtype, n) for n, shape in enumerate(shapes)]


def random_depthwise(seed):
    rng = random.Random(seed)
    taps = [rng.choice([1, 2, 3, 3, 5, 9]) for _ in range(2)]
    strides, dilations = [rng.choice([1, 1, 2, 3])] * 2, [rng.choice([1, 1, 2]) for _ in taps]
    sizes = [(t - 1) * d + rng.randint(1, 30) for t, d in zip(taps, dilations, strict=True)]
    channels, padding = rng.choice(CHANNELS), rng.choice(["SAME", "VALID"])
    shapes = [(rng.randint(1, 3), *sizes, channels), (*taps, channels, rng.choice([1, 1, 2]))]
    frame = [[0, 0], *([rng.choice([0, 0, 1, 6]) for _ in range(2)] for _ in taps), [0, 0]]

    def forward(x, w):
        return tf.nn.relu6(
            tf.raw_ops.DepthwiseConv2dNative(
                input=tf.pad(x, frame),
                filter=w,
                strides=[1, *strides, 1],
                padding=padding,
                dilations=[1, *dilations, 1],
            )
        )

    dtype = rng.choice([np.float32, np.float32, np.float64])
    return forward, [whole_numbers(shape, dtype, n) for n, shape in enumerate(shapes)]


def random_pool(seed):
    rng = random.Random(seed)
    rank, first = rng.choice([1, 2, 2, 3]), rng.random() < 0.3
    is_mean = seed % 4 == 3
    # A mean is exact if every window holds a power of two.
    taps = [rng.choice([1, 2] if is_mean else [1, 2, 2, 3, 3, 8]) for _ in range(rank)]
    strides, padding = [rng.choice([1, 2, 2, 3]) for _ in taps], rng.choice(["SAME", "VALID"])
    sizes, channels = [t + rng.randint(0, 40 // rank) for t in taps], rng.choice(CHANNELS)
    frame = [[rng.choice([0, 0, 1, 3]) for _ in range(2)] for _ in taps]
    shape = (2, channels, *sizes) if first else (2, *sizes, channels)
    frame = [[0, 0], [0, 0], *frame] if first else [[0, 0], *frame, [0, 0]]
    layout = ("NC{}" if first else "N{}C").format("DHW"[-rank:])
    pool = tf.nn.avg_pool if is_mean else tf.nn.max_pool

    def forward(x):
        return pool(tf.pad(x, frame), taps, strides, padding, layout) + 1

    x = whole_numbers(shape, rng.choice([np.float32, np.float32, np.float64]), seed) - 3
    x.flat[::41], x.flat[5::53] = np.nan, -np.inf
    return forward, [x]


RANDOM_CASES = [random_convolution, random_depthwise, random_pool]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("case", RANDOM_CASES)
def test_random_windows_and_their_gradients(case, seed):
    forward, arrays = case(seed)
    target = list(targets())[seed % len(targets())]
    check(with_gradients(forward), arrays, target, threads=1 + seed // 3 % 3)


@pytest.mark.parametrize("case", [*RANDOM_CASES, "winograd"])
def test_the_code_for_512_bit_vectors(case):
    """A processor that lacks them runs the same IR, since LLVM splits each vector."""
    wide = {"vector_bytes": 64, "registers": 32}
    with mock.patch.multiple(llvm.Target, **wide):
        for seed in (1, 2):
            forward, arrays = winograd_case(seed) if case == "winograd" else case(seed)
            check(with_gradients(forward), arrays)


def winograd_case(seed):
    rng = random.Random(seed)
    image = (rng.randint(2, 3), rng.randint(9, 16), rng.randint(9, 16), rng.choice([16, 19, 40]))
    shapes = [image, (3, 3, image[-1], rng.choice([16, 21, 24, 70]))]
    padding = [[0, 0], *([rng.randint(0, 2), rng.randint(0, 2)] for _ in range(2)), [0, 0]]
    dtype = rng.choice([np.float32, np.float32, np.float64])
    arrays = [whole_numbers(shape, dtype, n) for n, shape in enumerate(shapes)]
    return lambda x, w: tf.nn.relu(tf.nn.conv2d(x, w, 1, padding)), arrays


@pytest.mark.parametrize("seed", range(6))
def test_winograd(seed):
    forward, arrays = winograd_case(seed)
    target = list(targets())[seed % len(targets())]
    assert "winograd" in check(with_gradients(forward), arrays, target, threads=1 + seed // 2)


def test_winograd_keeps_a_nan_inside_its_windows():
    forward, (x, w) = winograd_case(0)
    x[0, 3, 4, 1] = x[1, 6, 5, 2] = np.nan
    assert "winograd" in check(lambda x, w: [forward(x, w)], [x, w])


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize(
    ("image", "filter"),
    [
        ((1, 7, 7, 200), (3, 3, 200, 300)),
        ((1, 13, 15, 150), (3, 3, 150, 200)),
        ((5, 33, 31, 6), (3, 3, 6, 20)),
    ],
    ids=["blocks of strips", "blocks of squares", "pieces of pixels"],
)
def test_large_convolutions_are_divided(image, filter, threads):
    function = with_gradients(lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"))
    check(function, [whole_numbers(image), whole_numbers(filter, seed=1)], threads=threads)


def test_a_large_matrix_times_one_row():
    a, b = whole_numbers((1, 1040)), whole_numbers((1040, 301), seed=1)
    check(lambda a, b: [a @ b + 1], [a, b])


def small_network(x, w, depthwise):
    x = tf.nn.relu(tf.nn.conv2d(x, w, 1, "SAME"))
    x = tf.nn.max_pool2d(x, 3, 2, "SAME")
    x = tf.nn.depthwise_conv2d(x, depthwise, [1, 1, 1, 1], "SAME") + x
    return tf.nn.avg_pool2d(x, 2, 2, "VALID")


@pytest.mark.parametrize("channels", [3, 16])
@pytest.mark.parametrize("varies", ["batch", "every size"])
def test_one_compilation_serves_other_sizes(varies, channels):
    weights = [whole_numbers(shape, np.float64) for shape in ((3, 3, channels, 20), (3, 3, 20, 1))]
    specs = [tf.TensorSpec([None] * 4, tf.float64)] * 3
    function = with_gradients(small_network)
    compiled = tf.function(function, specs, jit_compile=True)
    shapes = [(n, 12, 20) for n in (2, 3, 5, 7, 33, 4)]
    if varies == "every size":
        shapes = [(n, 8 + 2 * n, 40 + 6 * n) for n, _, _ in shapes]
    with watching() as seen:
        for shape in shapes:
            arrays = [whole_numbers((*shape, channels), np.float64), *weights]
            results = compiled(*(fenced(x, True) for x in arrays))
            for result, wanted in zip(results, eager_results(function, arrays), strict=True):
                np.testing.assert_array_equal(result, wanted, strict=True)
    assert (len(seen.compiled), seen.numpy_ops) == (3, [])


class Block:
    """A padded convolution with a batch norm, a residual and an activation."""

    def __init__(self):
        self.filter = tf.Variable(whole_numbers((3, 3, 10, 10)))
        self.scale, self.offset, self.mean = (
            tf.Variable(whole_numbers(10, seed=seed)) for seed in range(3)
        )
        self.variance = tf.Variable(np.full(10, 3, np.float32))

    def __call__(self, x):
        y = tf.nn.conv2d(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]), self.filter, 1, "VALID")
        y = tf.nn.batch_normalization(y, self.mean, self.variance, self.offset, self.scale, 1.0)
        return tf.nn.relu(y + x)


def test_a_block_is_one_kernel_after_its_weights_are_prepared():
    with watching() as seen:
        tf.function(Block(), jit_compile=True)(whole_numbers((2, 9, 9, 10)))
    ((first, second),) = seen.compiled
    assert first.prepares
    assert [kernel.sweep.rule for kernel in second.plan.kernels] == ["convolve"]


def test_weights_are_prepared_again_only_when_they_change():
    block, x = Block(), tf.constant(whole_numbers((2, 9, 9, 10)))
    compiled = tf.function(block, jit_compile=True)
    changes = [
        lambda: block.filter.assign(block.filter * 2),
        lambda: block.filter.assign_add(tf.ones_like(block.filter)),
        lambda: block.variance.assign(tf.fill([10], 15.0)),
        tf.function(lambda: block.mean.assign_sub(block.scale), jit_compile=True),
    ]
    compiled(x)
    for change in changes:
        change()
        with mock.patch.object(
            preparation, "aligned_empty", wraps=preparation.aligned_empty
        ) as new:
            np.testing.assert_array_equal(compiled(x), block(x))
            count = new.call_count
            np.testing.assert_array_equal(compiled(x), block(x))
        assert new.call_count == count > 0


def test_a_filter_that_the_function_writes_is_read_anew():
    block, twin, x = Block(), Block(), tf.constant(whole_numbers((2, 9, 9, 10)))

    def step(block):
        before = block(x)
        block.filter.assign_add(tf.ones_like(block.filter))
        return before + block(x)

    compiled = tf.function(lambda: step(block), jit_compile=True)
    for _ in range(3):
        np.testing.assert_array_equal(compiled(), step(twin))


def test_networks_that_take_turns_keep_their_packed_filters_for_as_long_as_they_live():
    blocks, x = [Block(), Block()], tf.constant(whole_numbers((2, 9, 9, 10)))
    blocks[1].filter.assign(blocks[1].filter * 2)
    compiled = tf.function(lambda block, x: block(x), jit_compile=True)
    made = []

    def allocate(*layout):
        array = np.empty(*layout)
        made.append(weakref.ref(array))
        return array

    with mock.patch.object(preparation, "aligned_empty", allocate):
        counts = []
        for block in blocks * 3:
            np.testing.assert_array_equal(compiled(block, x), block(x))
            counts.append(len(made))
    assert counts == [counts[0], *[2 * counts[0]] * 5]
    blocks[0].filter.assign(blocks[1].filter * 2)
    assert [x() is None for x in made] == [True] * counts[0] + [False] * counts[0]
