"""Image files. `image_samples.json` holds small gradients that Pillow wrote, in base64."""

import base64
import json
from pathlib import Path

import numpy as np

from tests.ops.samples import Bad, Differs, Record, Sample, rand, raw

_ENCODED = json.loads((Path(__file__).parents[1] / "image_samples.json").read_text("utf-8"))
FILES = {name: np.array(base64.b64decode(text), object) for name, text in _ENCODED.items()}
PNGS = [file for name, file in FILES.items() if name.endswith("png") and name != "one-bit png"]
JPEG, PNG = FILES["jpeg"], FILES["png"]
PIXELS = rand(9, 10, 3, low=0, high=255, dtype="uint8")
ACCURATE = {"dct_method": "INTEGER_ACCURATE"}


def _call(name, *arguments, **more):
    return lambda tf, x: getattr(tf.image, name)(x, *arguments, **more)


def _cut(file, length):
    return np.array(file.item()[:length], object)


def _through_png(tf, x):
    return tf.image.decode_png(tf.image.encode_png(x, 3), dtype=x.dtype)


RECORDS = [
    Record(
        "DecodeJpeg",
        [
            Sample(_call("decode_jpeg", channels, **ACCURATE), file)
            for channels in (0, 1, 3)
            for file in (JPEG, FILES["gray jpeg"])
        ],
        Sample(_call("decode_jpeg", ratio=2, **ACCURATE), JPEG),
        Sample(_call("decode_jpeg", fancy_upscaling=False), JPEG),
        [Sample(_call("decode_jpeg"), FILES[name]) for name in ("png", "gif")],
        [Bad(_call("decode_jpeg"), x) for x in (FILES["bmp"], FILES["animated gif"], JPEG[None])],
        [Bad(_call("decode_jpeg"), _cut(JPEG, length)) for length in (0, 40, -12)],
        Bad(_call("decode_jpeg", ratio=3), JPEG),
        Bad(_call("decode_jpeg", 4), JPEG),
    ),
    Record(
        "DecodeAndCropJpeg",
        Sample(
            _call("decode_and_crop_jpeg", [1, 2, 3, 4], **ACCURATE),
            JPEG,
            differs=Differs(
                "The colours at the crop's edge are those of the whole image.",
                instead=lambda tf, x: tf.slice(
                    tf.image.decode_jpeg(x, **ACCURATE), [1, 2, 0], [3, 4, -1]
                ),
            ),
        ),
        Bad(_call("decode_and_crop_jpeg", [1, 2, 6, 4]), JPEG),
    ),
    Record(
        "DecodePng",
        [
            Sample(lambda tf, x: [tf.image.decode_png(x, n) for n in (0, 1, 3, 4)], file)
            for file in PNGS
        ],
        [Sample(_call("decode_png", 0, "uint16"), FILES[name]) for name in ("png", "deep png")],
        Sample(_call("decode_png"), FILES["one-bit png"]),
        Sample(
            _call("decode_png", 4),
            FILES["one-bit png"],
            differs=Differs(
                "An added alpha channel is opaque; TensorFlow's is 1 of 255.",
                instead=lambda tf, x: tf.pad(
                    tf.image.decode_png(x, 3), [[0, 0], [0, 0], [0, 1]], constant_values=255
                ),
            ),
        ),
        Bad(_call("decode_png"), _cut(PNG, 50)),
    ),
    Record("DecodeGif", [Sample(_call("decode_gif"), FILES[x]) for x in ("animated gif", "png")]),
    Record(
        "DecodeBmp",
        [Sample(_call("decode_bmp", n), FILES[x]) for x in ("bmp", "alpha bmp") for n in (0, 3, 4)],
        Bad(_call("decode_bmp"), PNG),
        Bad(_call("decode_bmp"), _cut(FILES["bmp"], -9)),
    ),
    Record(
        "DecodeImage",
        [
            Sample(_call("decode_image", dtype=dtype), FILES[name])
            for name in ("png", "animated gif", "bmp")
            for dtype in ("uint16", "float32", "int32")
        ],
        Sample(_call("decode_image", 3, expand_animations=False), FILES["animated gif"]),
        Bad(_call("decode_image", 1), FILES["gif"]),
        Bad(_call("decode_image"), np.array(b"not an image", object)),
    ),
    Record(
        "ExtractJpegShape",
        Sample(_call("extract_jpeg_shape"), JPEG),
        Bad(_call("extract_jpeg_shape"), PNG),
    ),
    Record(
        "EncodeJpeg",
        Sample(_call("encode_jpeg"), PIXELS),
        Sample(_call("encode_jpeg", "rgb", 30, False, True, False, "cm", 7, 8, "<x/>"), PIXELS),
        Sample(_call("encode_jpeg", progressive=True), rand(4, 4, 1, dtype="uint8")),
        Bad(_call("encode_jpeg"), rand(4, 4, 2, dtype="uint8")),
        Bad(_call("encode_jpeg", quality=101), PIXELS),
    ),
    Record(
        "EncodeJpegVariableQuality",
        Sample(lambda tf, x: raw(tf, "EncodeJpegVariableQuality", images=x, quality=20), PIXELS),
    ),
    Record(
        "EncodePng",
        [Sample(_through_png, rand(2, 3, n, high=255), dtypes="uint8") for n in (1, 2, 3, 4)],
        Sample(_through_png, rand(2, 3, 1, high=60000), dtypes="uint16"),
        Sample(lambda tf, x: tf.shape(tf.image.encode_png(x)), rand(2, 1, 1, 3), dtypes="uint8"),
        Bad(_through_png, rand(2, 3, 5), dtypes="uint8"),
    ),
]
