"""Resizing, warping, colours, patches and boxes."""

import numpy as np

from tests.ops.records.random_ops import _seeded
from tests.ops.samples import FLOATS, Bad, Record, Sample, rand, raw

IMAGES = rand(2, 4, 5, 2)
RGB = rand(2, 2, 3, 3, low=0, high=1)
GRAYS = [[[[0, 0, 0], [0.5, 0.5, 0.5], [1, 1, 0], [0, 1, 1], [1, 0, 1], [-1, -2, 3]]]]
SIZES = [(7, 3), (1, 8), (4, 5)]
ALIGNMENTS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
FILTERS = [
    "lanczos1",
    "lanczos3",
    "lanczos5",
    "gaussian",
    "box",
    "triangle",
    "keyscubic",
    "mitchellcubic",
]
REGIONS = np.float32([[0.1, 0.15, 0.8, 0.9], [0.9, 1.2, -0.2, 0.3], [0.3, 0.3, 0.45, 0.6]])
OWNERS = np.int32([1, 0, 1])
TRANSFORMS = np.float32([[0.9, 0.3, -2.2, -0.4, 1.7, 0.1, 0, 0], [3, 0, -7.3, 0, 3, -6, 0.1, 0.02]])
BOXES = rand(30, 4, low=0, high=1)
SCORES = rand(30, low=0, high=1)
OBJECTS = np.float32([[[0.1, 0.2, 0.5, 0.9], [0.6, 0.6, 0.7, 0.8]]])


def _resize(op, alignments=ALIGNMENTS, order=1):
    def resized(size, **attrs):
        return lambda tf, x: raw(tf, op, images=x, size=size, **attrs)

    def by_size(tf, x, size):
        return raw(tf, op, images=x, size=size)

    return Record(
        op,
        [Sample(resized(s, **a), IMAGES, order=order) for s in SIZES for a in alignments],
        Sample(
            resized((2, 3), **alignments[-1]),
            rand(1, 9, 7, 1),
            dtypes=("uint8", "float16"),
            order=0,
        ),
        Sample(by_size, rand(0, 2, 2, 1), np.int32([3, 3]), order=0),
        Bad(by_size, IMAGES, np.int32([0, 3])),
        Bad(by_size, IMAGES, np.int32([3])),
        Bad(by_size, rand(4, 5, 2), np.int32([3, 3])),
        Bad(by_size, rand(1, 0, 5, 2), np.int32([3, 3])),
    )


def _transposed(op, **more):
    def call(tf, g, x):
        return raw(tf, op, grads=g, original_image=x, **more)

    return Record(op, Sample(call, rand(2, 6, 3, 2), IMAGES, order=0))


def _scaled(scale=(1.6, 0.45), translation=(0.7, -0.2), **attrs):
    inputs = {"size": [6, 3], "scale": scale, "translation": translation}
    return lambda tf, x: raw(tf, "ScaleAndTranslate", images=x, **inputs, **attrs)


def _crop(size, **more):
    return lambda tf, x, boxes, owners: tf.image.crop_and_resize(x, boxes, owners, size, **more)


def _warp(version, interpolation, mode, transforms=TRANSFORMS, **more):
    attrs = {"interpolation": interpolation, "fill_mode": mode, "output_shape": [6, 5], **more}
    op = f"ImageProjectiveTransformV{version}"
    return lambda tf, x: raw(tf, op, images=x, transforms=transforms, **attrs)


def _adjustment(op, name, *amounts, order=0):
    def adjusted(tf, x, amount):
        return raw(tf, op, images=x, **{name: amount})

    return Record(
        op,
        [Sample(adjusted, x, np.float32(a), order=order) for a in amounts for x in (RGB, GRAYS)],
        Bad(adjusted, rand(2, 3), np.float32(1)),
    )


def _patches(sizes, strides, rates, padding):
    arguments = [[1, *pair, 1] for pair in (sizes, strides, rates)]
    return lambda tf, x: tf.image.extract_patches(x, *arguments, padding)


def _suppress(version, most=12, **more):
    def call(tf, boxes, scores):
        inputs = {"boxes": boxes, "scores": scores, "max_output_size": most, "iou_threshold": 0.2}
        found = raw(tf, f"NonMaxSuppressionV{version}", **{**inputs, **more})
        return list(found) if version > 3 else found

    return call


def _distorted(tf, boxes, **more):
    sample = tf.image.sample_distorted_bounding_box
    return list(sample([40, 60, 3], boxes, 5, **more))


RECORDS = [
    _resize("ResizeBilinear"),
    _resize("ResizeBicubic"),
    _resize("ResizeNearestNeighbor"),
    _resize("ResizeArea", ALIGNMENTS[:2], order=0),
    _transposed("ResizeBilinearGrad"),
    _transposed("ResizeBicubicGrad", half_pixel_centers=True),
    _transposed("ScaleAndTranslateGrad", scale=[1.5, 0.6], translation=[0.0, 0.5]),
    Record(
        "ResizeNearestNeighborGrad",
        Sample(
            lambda tf, g: raw(tf, "ResizeNearestNeighborGrad", grads=g, size=[2, 7]),
            IMAGES,
            dtypes=FLOATS[:2],
            order=0,
        ),
    ),
    Record(
        "ScaleAndTranslate",
        [Sample(_scaled(kernel_type=name), IMAGES, order=1) for name in FILTERS],
        Sample(_scaled(antialias=False), IMAGES, dtypes=("float32", "uint8"), order=0),
        Bad(_scaled(kernel_type="sharp"), IMAGES),
        Bad(_scaled(scale=(0.0, 1.0)), IMAGES),
    ),
    Record(
        "CropAndResize",
        [Sample(_crop(size), IMAGES, REGIONS, OWNERS, order=1) for size in ([3, 4], [1, 1])],
        Sample(
            _crop([3, 4], method="nearest", extrapolation_value=7),
            IMAGES,
            REGIONS,
            OWNERS,
            dtypes=("float32", "uint8"),
            order=1,
            derivative=False,
        ),
        Sample(_crop([2, 2]), IMAGES, REGIONS[:0], OWNERS[:0], order=0),
        Bad(_crop([2, 2]), IMAGES, REGIONS, OWNERS + 1),
        Bad(_crop([2, 2]), IMAGES, REGIONS, OWNERS[:2]),
        Bad(_crop([0, 2]), IMAGES, REGIONS, OWNERS),
    ),
    Record(
        "CropAndResizeGradImage",
        Sample(
            lambda tf, g: raw(
                tf,
                "CropAndResizeGradImage",
                grads=g,
                boxes=REGIONS,
                box_ind=OWNERS,
                image_size=[2, 3, 3, 1],
                T=tf.float32,
            ),
            rand(3, 2, 2, 1),
            order=0,
        ),
    ),
    Record(
        "CropAndResizeGradBoxes",
        Sample(
            lambda tf, g, x: raw(
                tf, "CropAndResizeGradBoxes", grads=g, image=x, boxes=REGIONS, box_ind=OWNERS
            ),
            rand(3, 2, 3, 2),
            IMAGES,
            order=0,
        ),
    ),
    Record(
        "ImageProjectiveTransformV2",
        Sample(_warp(2, "BILINEAR", "CONSTANT", TRANSFORMS[:1]), IMAGES, order=1, derivative=False),
    ),
    Record(
        "ImageProjectiveTransformV3",
        [
            Sample(_warp(3, how, mode, fill_value=3.0), rand(2, 4, 5, 1), order=0)
            for how in ("NEAREST", "BILINEAR")
            for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP")
        ],
        Sample(_warp(3, "BILINEAR", "CONSTANT", fill_value=3.0), IMAGES, dtypes="uint8"),
        Sample(
            _warp(3, "NEAREST", "CONSTANT", [[1, 0, 1, 0, 1, -1, 0, 0]], fill_value=0.0), IMAGES
        ),
        Bad(_warp(3, "NEAREST", "WRAP", fill_value=0.0), rand(3, 2, 2, 1)),
    ),
    Record(
        "RGBToHSV",
        Sample(lambda tf, x: tf.image.rgb_to_hsv(x), RGB, order=1),
        Sample(lambda tf, x: tf.image.rgb_to_hsv(x), GRAYS, dtypes=FLOATS, order=0),
        Bad(lambda tf, x: tf.image.rgb_to_hsv(x), IMAGES),
    ),
    Record(
        "HSVToRGB", Sample(lambda tf, x: tf.image.hsv_to_rgb(x), RGB, dtypes=FLOATS[:3], order=0)
    ),
    _adjustment("AdjustHue", "delta", 0.3, -0.9),
    _adjustment("AdjustSaturation", "scale", 0.4, 3),
    _adjustment("AdjustContrastv2", "contrast_factor", 1.7, order=2),
    Record(
        "ExtractImagePatches",
        Sample(
            _patches((2, 3), (2, 1), (1, 1), "VALID"), IMAGES, dtypes=("float32", "int32"), order=1
        ),
        Sample(_patches((3, 2), (2, 3), (1, 2), "SAME"), IMAGES, order=1),
        Sample(_patches((5, 1), (1, 1), (1, 1), "VALID"), IMAGES, order=0),
        Bad(_patches((2, 2), (1, 1), (1, 1), "SAME"), rand(4, 5, 2)),
        Bad(_patches((2, 2), (1, 1), (1, 1), "FULL"), IMAGES),
    ),
    Record("NonMaxSuppressionV2", Sample(_suppress(2), BOXES, SCORES, order=0)),
    Record(
        "NonMaxSuppressionV3",
        Sample(_suppress(3, score_threshold=0.4), BOXES, SCORES, order=0),
        Sample(
            _suppress(3, score_threshold=0.0), [[0, 0, 1, 1]] * 2 + [[0] * 4] * 2, [1] * 4, order=0
        ),
        Sample(_suppress(3, score_threshold=0.0), rand(0, 4), rand(0), order=0),
        Sample(_suppress(3, 3, score_threshold=0.0), BOXES, SCORES, order=0),
        Sample(
            _suppress(3, 2, score_threshold=0.0),
            [[2, 2, 3, 3]] + [[0, 0, 1, 1]] * 19,
            list(range(1, 21)),
            order=0,
        ),
        Bad(_suppress(3, score_threshold=0.0), BOXES, rand(3)),
        Bad(_suppress(3, score_threshold=0.0, iou_threshold=2.0), BOXES, SCORES),
    ),
    Record(
        "NonMaxSuppressionV4",
        [
            Sample(
                _suppress(4, score_threshold=0.7, pad_to_max_output_size=pad),
                BOXES,
                SCORES,
                order=0,
            )
            for pad in (False, True)
        ],
    ),
    Record(
        "NonMaxSuppressionV5",
        [
            Sample(
                _suppress(5, 30, score_threshold=0.2, soft_nms_sigma=sigma), BOXES, SCORES, order=0
            )
            for sigma in (0.0, 0.3)
        ],
    ),
    Record(
        "NonMaxSuppressionWithOverlaps",
        Sample(
            lambda tf, x, scores: tf.image.non_max_suppression_overlaps(x, scores, 5, 0.7),
            rand(9, 9, low=0, high=1),
            rand(9),
            order=0,
        ),
    ),
    Record(
        "SampleDistortedBoundingBoxV2",
        Sample(_seeded(lambda tf, x: _distorted(tf, x, min_object_covered=0.9)), OBJECTS, order=0),
        Bad(_distorted, OBJECTS[:, :0]),
        Bad(_distorted, OBJECTS + 1),
    ),
    Record(
        "StatelessSampleDistortedBoundingBox",
        Sample(
            lambda tf, boxes: [
                tf.concat(
                    tf.image.stateless_sample_distorted_bounding_box(
                        [17, 90, 3], boxes, [seed, 1], 0.1, [0.2, 4], [0.1, 0.7], 3, True
                    )[:2],
                    0,
                )
                for seed in range(12)
            ],
            OBJECTS[:, :0],
            order=0,
        ),
    ),
]
