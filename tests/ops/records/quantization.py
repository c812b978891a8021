import numpy as np

from tests.ops.samples import Bad, Record, Sample, rand, raw

LOW, HIGH = np.float32(-1.1), np.float32(0.9)
LOWS, HIGHS = np.float32([-1.1, 0.2, -3]), np.float32([0.9, 1.5, -0.5])


def args(**attrs):
    return lambda tf, x: tf.quantization.fake_quant_with_min_max_args(x, **attrs)


def whole(**attrs):
    return lambda tf, *xs: tf.quantization.fake_quant_with_min_max_vars(*xs, **attrs)


def per_channel(**attrs):
    return lambda tf, *xs: tf.quantization.fake_quant_with_min_max_vars_per_channel(*xs, **attrs)


def backward(name, low, high):
    def run(tf, g, x, low, high):
        return list(raw(tf, name, gradients=g, inputs=x, min=low, max=high, num_bits=4))

    return Record(name, Sample(run, rand(4, 3), rand(4, 3), low, high))


RECORDS = [
    Record(
        "FakeQuantWithMinMaxArgs",
        Sample(args(), rand(2, 5, low=-8, high=8)),
        Sample(args(min=-1.1, max=0.9, num_bits=3, narrow_range=True), rand(2, 5)),
        Bad(args(min=1.0, max=1.0), rand(2)),
        Bad(args(num_bits=17), rand(2)),
    ),
    Record(
        "FakeQuantWithMinMaxVars",
        Sample(whole(num_bits=4), rand(2, 5), LOW, HIGH),
        Sample(whole(), rand(3), np.float32(0), np.float32(0)),
        Bad(whole(), rand(3), LOWS, HIGHS),
    ),
    Record(
        "FakeQuantWithMinMaxVarsPerChannel",
        Sample(per_channel(narrow_range=True), rand(4, 3), LOWS, HIGHS),
        Bad(per_channel(), rand(3, 4), LOWS, HIGHS),
    ),
    Record(
        "FakeQuantWithMinMaxArgsGradient",
        Sample(
            lambda tf, g, x: raw(
                tf, "FakeQuantWithMinMaxArgsGradient", gradients=g, inputs=x, min=-1.0, max=0.5
            ),
            rand(6),
            rand(6),
        ),
    ),
    backward("FakeQuantWithMinMaxVarsGradient", LOW, HIGH),
    backward("FakeQuantWithMinMaxVarsPerChannelGradient", LOWS, HIGHS),
]
