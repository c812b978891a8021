"""The functions of `tf.image` that are made of other ops."""

import numpy as np

from tests.ops.probes._ways import every_way
from tests.ops.samples import rand
from tests.probing import attempt


def _image(tf, *shape, dtype="float32", seed=0):
    return tf.constant(rand(*shape, low=0, high=255 if dtype == "uint8" else 1).draw(dtype, seed))


def resizing(tf):
    x, image = _image(tf, 4, 6, 1), tf.image
    methods = [y for name, y in sorted(vars(image.ResizeMethod).items()) if name.isupper()]
    calls = [
        lambda x, m=m, a=a: image.resize(x, [5, 2], m, antialias=a)
        for m in methods
        for a in (False, True)
    ]
    calls += [
        lambda x: image.resize(x, [9, 4], preserve_aspect_ratio=True),
        lambda x: image.resize_with_pad(x, 5, 4),
        lambda x: image.resize_with_pad(x[None], 3, 9, "nearest"),
    ]
    return [every_way(tf, call, x, gradient=False) for call in calls]


def large_results(tf):
    """They are made in several pieces."""
    x = _image(tf, 3, 90, 80, 3)
    boxes = _image(tf, 40, 4)
    results = [
        tf.image.resize(x, [130, 100]),
        tf.image.resize(x, [31, 400]),
        tf.image.crop_and_resize(x, boxes, tf.range(40) % 3, [33, 33]),
    ]
    return [tf.reshape(y, [-1])[::1999] for y in results]


def framing(tf):
    image = tf.image
    calls = [
        image.flip_left_right,
        image.flip_up_down,
        image.transpose,
        lambda x: [image.rot90(x, k) for k in (-1, 0, 1, 2)],
        lambda x: [image.rot90(x, tf.shape(x)[-1] + k) for k in range(4)],
        lambda x: image.central_crop(x, 0.5),
        lambda x: image.crop_to_bounding_box(x, 1, 2, 2, 1),
        lambda x: image.pad_to_bounding_box(x, 1, 0, 4, 6),
        lambda x: [image.resize_with_crop_or_pad(x, *size) for size in ((6, 2), (2, 5))],
    ]
    return [every_way(tf, f, _image(tf, *s)) for f in calls for s in ((3, 4, 1), (1, 3, 4, 1))]


def static_shapes(tf):
    image, found = tf.image, []

    def trace(x, at):
        results = [
            image.resize(x, [5, 6]),
            image.resize(x, [at, 6], "lanczos3"),
            image.resize_with_pad(x, 5, 6),
            image.resize_with_crop_or_pad(x, 5, 6),
            image.crop_to_bounding_box(x, at, at, 5, 6),
            image.pad_to_bounding_box(x, at, at, 5, 6),
            image.central_crop(x, 0.5),
            image.random_crop(x, [5, 6, 3]),
            image.random_flip_left_right(x),
            image.random_hue(x, 0.1),
            image.rgb_to_grayscale(x),
            image.per_image_standardization(x),
        ]
        found.append([y.shape for y in results])

    for shape in ([None, None, 3], [5, 6, 3]):
        specs = tf.TensorSpec(shape), tf.TensorSpec([], tf.int32)
        tf.function(lambda x, at: trace(x, at % 1), autograph=False).get_concrete_function(*specs)
    return found


def dtype_conversions(tf):
    given = [np.uint8([0, 1, 128, 255]), np.int16([-5, 0, 300, 32767]), np.float32([0, 0.3, 1])]
    wanted = ("uint8", "int8", "uint16", "int32", "float16", "float64")
    convert = tf.image.convert_image_dtype
    found = [convert(x, dtype, True) for x in given for dtype in wanted]
    return found, convert([-1.0, 2.0], tf.uint8, True), attempt(convert, [1.0], tf.bool)


def colors(tf):
    image = tf.image
    calls = [
        lambda x: image.adjust_brightness(x, 0.3),
        lambda x: image.adjust_contrast(x, 2.0),
        lambda x: image.adjust_gamma(x, 0.5, 1.1),
        lambda x: image.adjust_hue(x, 0.21),
        lambda x: image.adjust_saturation(x, 0.53),
        lambda x: image.grayscale_to_rgb(image.rgb_to_grayscale(x)),
        lambda x: image.adjust_jpeg_quality(x, 50, "INTEGER_ACCURATE"),
        image.per_image_standardization,
    ]
    found = [f(_image(tf, 2, 3, 3, dtype=dtype)) for f in calls for dtype in ("float32", "uint8")]
    linear = image.rgb_to_yiq, image.yiq_to_rgb, image.rgb_to_yuv, image.yuv_to_rgb
    even = image.per_image_standardization(tf.ones([2, 1, 2, 1]))
    return found, even, [f(_image(tf, 2, 3)) for f in linear]


def differences(tf):
    image = tf.image
    calls = image.image_gradients, image.sobel_edges, image.total_variation
    return [every_way(tf, call, _image(tf, 2, 3, 3, 2)) for call in calls]


def likeness(tf):
    image, a = tf.image, _image(tf, 2, 13, 11, 2)
    b = 0.7 * a + 0.3 * _image(tf, 2, 13, 11, 2, seed=1)
    calls = [
        lambda a, b: image.psnr(a, b, 1.0),
        lambda a, b: image.ssim(a, b, 1.0),
        lambda a, b: image.ssim(a[0], b[0], 2.0, 10, 2.0, 0.02, 0.04, True),
        lambda a, b: image.ssim_multiscale(a, b, 1.0, (0.3, 0.3, 0.4), 3),
    ]
    a8, b8 = (image.convert_image_dtype(x, tf.uint8) for x in (a, b))
    whole = image.psnr(a8, b8, 255), image.ssim(a8, b8, 255)
    return whole, [every_way(tf, call, a, b, gradient=False) for call in calls]


def augmentations(tf):
    calls = {
        "flip_left_right": (),
        "flip_up_down": (),
        "brightness": (0.2,),
        "hue": (0.2,),
        "contrast": (0.5, 2.0),
        "saturation": (0.5, 2.0),
    }
    x, found = _image(tf, 3, 2, 2, 3), []
    tf.random.set_seed(2)
    for name, arguments in [*calls.items(), ("crop", None)]:
        for given, seed in ((x, 1), (x[0], 2), (x[0], 3)):
            rest = ([1] * len(given.shape),) if arguments is None else arguments
            found.append(getattr(tf.image, f"random_{name}")(given, *rest))
            found.append(getattr(tf.image, f"stateless_random_{name}")(given, *rest, [seed, 0]))
    return found, tf.image.random_jpeg_quality(x[0], 10, 90).shape


def recognising_a_jpeg(tf):
    return [tf.io.is_jpeg(data) for data in (b"\xff\xd8\xff\xe0", b"\x89PNG", b"")]


def bad_arguments(tf):
    x, image = _image(tf, 4, 4, 3), tf.image
    calls = [
        (image.resize, x[0], [2, 2]),
        (image.resize, x, [2.5, 2]),
        (image.resize, x, [2]),
        (image.resize, x, [2, 2], "sharp"),
        (image.resize_with_pad, x, 0, 2),
        (image.resize_with_crop_or_pad, x, 0, 2),
        (image.crop_to_bounding_box, x, 1, 0, 4, 4),
        (image.crop_to_bounding_box, x, tf.constant(-1), 0, 2, 2),
        (image.pad_to_bounding_box, x, 1, 0, 4, 4),
        (image.central_crop, x, 0.0),
        (image.flip_up_down, x[0]),
        (image.random_crop, x, [5, 1, 1]),
        (image.random_hue, x, 0.6),
        (image.random_contrast, x, 2, 1),
        (image.adjust_hue, x, 2.0),
        (image.adjust_gamma, x, -1),
        (image.grayscale_to_rgb, x),
        (image.image_gradients, x),
        (image.psnr, x, x[:2], 1.0),
        (image.ssim, x, x, 1.0),
    ]
    return [attempt(*call) for call in calls]
