"""Convolutions. Where TensorFlow's CPU kernels lack a case, its own other ops stand in."""

from tests.ops.samples import FLOATS, Bad, Differs, Record, Sample, rand, raw

PADS = [[0, 0], [2, 0], [1, 3], [0, 0]]
PLANAR = {"strides": [1, 2, 1, 1], "padding": "SAME"}
STRIDED = {"strides": [1, 2, 2, 1], "padding": "SAME"}
VOLUMETRIC = {"strides": [1, 1, 2, 1, 1], "padding": "SAME"}


def small(*shape):
    """Sums of many terms stay near 1, so rounding stays within the tolerance."""
    return rand(*shape, low=-0.6, high=0.6)


def sample(function, *shapes, **options):
    return Sample(function, *[small(*shape) for shape in shapes], **options)


def bad(function, *shapes, **options):
    return Bad(function, *[small(*shape) for shape in shapes], **options)


def conv2d(*arguments, **options):
    return lambda tf, x, w: tf.nn.conv2d(x, w, *arguments, **options)


def depthwise(*arguments, **options):
    return lambda tf, x, w: tf.nn.depthwise_conv2d(x, w, *arguments, **options)


def lacking(instead):
    return Differs("TensorFlow cannot run or differentiate this on a CPU.", instead=instead)


def channels_last(function):
    return lacking(
        lambda tf, x, w: tf.transpose(function(tf, tf.transpose(x, [0, 2, 3, 1]), w), [0, 3, 1, 2])
    )


def group_by_group(tf, x, w):
    pairs = zip(tf.split(x, 2, 3), tf.split(w, 2, 3), strict=True)
    return tf.concat([tf.nn.conv2d(part, filters, [2, 1], "SAME") for part, filters in pairs], 3)


def to_input(name, sizes, attrs):
    return lambda tf, w, g: raw(tf, name, input_sizes=sizes, filter=w, out_backprop=g, **attrs)


def to_filter(name, sizes, attrs):
    return lambda tf, x, g: raw(tf, name, input=x, filter_sizes=sizes, out_backprop=g, **attrs)


RECORDS = [
    Record(
        "Conv2D",
        sample(conv2d(1, "SAME"), (2, 3, 4, 2), (2, 3, 2, 2), dtypes=FLOATS),
        Sample(conv2d(1, "VALID"), rand(1, 3, 3, 2), rand(2, 2, 2, 1), dtypes="int32"),
        sample(conv2d([2, 3], "VALID"), (1, 5, 6, 4), (2, 2, 4, 2)),
        sample(conv2d([1, 2, 2, 1], PADS), (1, 3, 2, 1), (2, 3, 1, 5)),
        sample(conv2d(1, "VALID"), (0, 3, 3, 2), (2, 2, 2, 1)),
        sample(lambda tf, x, w: tf.nn.conv1d(x, w, 2, "SAME"), (2, 5, 2), (2, 2, 3)),
        sample(
            conv2d(1, "SAME", dilations=2),
            (1, 4, 5, 2),
            (2, 3, 2, 1),
            differs=lacking(lambda tf, x, w: tf.nn.atrous_conv2d(x, w, 2, "SAME")),
        ),
        sample(conv2d([2, 1], "SAME"), (1, 3, 3, 4), (2, 2, 2, 4), differs=lacking(group_by_group)),
        sample(
            conv2d([1, 1, 2, 1], "SAME", "NCHW"),
            (2, 2, 4, 3),
            (3, 2, 2, 1),
            differs=channels_last(conv2d([2, 1], "SAME")),
        ),
        bad(conv2d(1, "SAME"), (1, 3, 3, 3), (2, 2, 2, 1)),
        bad(conv2d(1, "SAME"), (1, 3, 3, 4), (2, 2, 2, 3)),
        bad(conv2d(1, "SAME"), (3, 3, 2), (2, 2, 2, 1)),
        bad(conv2d(1, "VALID"), (1, 1, 1, 1), (3, 3, 1, 1)),
        bad(conv2d(1, "FULL"), (1, 3, 3, 1), (2, 2, 1, 1)),
        bad(conv2d(0, "SAME"), (1, 3, 3, 1), (2, 2, 1, 1)),
        bad(conv2d([1, 1, 1], "SAME"), (1, 3, 3, 1), (2, 2, 1, 1)),
        bad(conv2d([2, 1, 1, 1], "SAME"), (1, 3, 3, 1), (2, 2, 1, 1), traced=False),
        bad(conv2d(1, [[0, 0], [-1, 0], [0, 0], [0, 0]]), (1, 3, 3, 1), (2, 2, 1, 1)),
    ),
    Record(
        "Conv2DBackpropInput",
        sample(
            lambda tf, x, w: tf.nn.conv2d_transpose(x, w, [2, 4, 3, 2], 2),
            (2, 2, 2, 3),
            (3, 2, 2, 3),
            dtypes=FLOATS,
        ),
        sample(
            lambda tf, x, w: tf.nn.conv1d_transpose(x, w, [1, 6, 1], 2, "VALID"),
            (1, 2, 2),
            (3, 1, 2),
        ),
        sample(to_input("Conv2DBackpropInput", [3, 2], PLANAR), (2, 2, 1, 2), (1, 2, 2, 2)),
        bad(
            to_input("Conv2DBackpropInput", [1, 5, 2, 1], PLANAR),
            (2, 2, 1, 2),
            (1, 2, 2, 2),
            traced=False,
        ),
        bad(to_input("Conv2DBackpropInput", [1, -3, 2, 1], PLANAR), (2, 2, 1, 2), (1, 2, 2, 2)),
    ),
    Record(
        "Conv2DBackpropFilter",
        sample(
            to_filter("Conv2DBackpropFilter", [2, 2, 2, 3], PLANAR),
            (2, 3, 2, 2),
            (2, 2, 2, 3),
            dtypes=FLOATS,
        ),
        bad(
            to_filter("Conv2DBackpropFilter", [2, 2, 2, 3], PLANAR),
            (2, 3, 2, 2),
            (1, 2, 2, 3),
            traced=False,
        ),
    ),
    Record(
        "Conv3D",
        sample(
            lambda tf, x, w: tf.nn.conv3d(x, w, **VOLUMETRIC),
            (1, 2, 3, 2, 2),
            (2, 2, 1, 2, 2),
            dtypes=FLOATS[:3],
        ),
        sample(lambda tf, x, w: tf.nn.convolution(x, w), (2, 3, 2, 2, 1), (2, 1, 2, 1, 2)),
        bad(lambda tf, x, w: tf.nn.conv3d(x, w, **VOLUMETRIC), (1, 2, 2, 2, 3), (1, 1, 1, 2, 2)),
    ),
    Record(
        "Conv3DBackpropInputV2",
        sample(
            lambda tf, x, w: tf.nn.conv_transpose(x, w, [1, 2, 4, 2, 1], [1, 2, 1]),
            (1, 2, 2, 2, 2),
            (2, 3, 1, 1, 2),
        ),
    ),
    Record(
        "Conv3DBackpropFilterV2",
        sample(
            to_filter("Conv3DBackpropFilterV2", [2, 2, 1, 2, 1], VOLUMETRIC),
            (1, 2, 3, 2, 2),
            (1, 2, 2, 2, 1),
        ),
    ),
    Record(
        "DepthwiseConv2dNative",
        sample(depthwise([1] * 4, "SAME"), (2, 3, 3, 2), (2, 3, 2, 1), dtypes=FLOATS),
        sample(depthwise([1, 2, 2, 1], PADS), (1, 3, 2, 3), (2, 3, 3, 2)),
        sample(depthwise([1] * 4, "SAME", dilations=[2, 1]), (1, 4, 3, 2), (2, 2, 2, 2)),
        sample(
            lambda tf, x, w, mixing: tf.nn.separable_conv2d(x, w, mixing, **STRIDED),
            (1, 3, 4, 2),
            (2, 2, 2, 2),
            (1, 1, 4, 3),
        ),
        bad(depthwise([1] * 4, "SAME"), (1, 3, 3, 4), (2, 2, 2, 2)),
    ),
    Record(
        "DepthwiseConv2dNativeBackpropInput",
        sample(
            lambda tf, w, g: tf.nn.depthwise_conv2d_backprop_input([1, 4, 3, 2], w, g, **STRIDED),
            (3, 2, 2, 2),
            (1, 2, 2, 4),
        ),
    ),
    Record(
        "DepthwiseConv2dNativeBackpropFilter",
        sample(
            lambda tf, x, g: tf.nn.depthwise_conv2d_backprop_filter(x, [3, 2, 2, 2], g, **STRIDED),
            (1, 4, 3, 2),
            (1, 2, 2, 4),
        ),
    ),
]
