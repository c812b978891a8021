"""What TensorFlow's answers do not show: gradients that it lacks, and hostile files."""

import struct
import sys
import zlib

import numpy as np
import pytest

import keenflow as tf
from tests.ops.records.image_files import FILES
from tests.ops.samples import rand


@pytest.mark.parametrize("method", ["bilinear", "nearest", "bicubic", "lanczos3"])
def test_the_gradient_of_a_resize_can_be_differentiated(method):
    x, g, direction = (
        tf.constant(rand(1, *size, 2).draw("float32", seed))
        for seed, size in enumerate([(4, 5), (7, 3), (4, 5)])
    )
    with tf.GradientTape() as outer:
        outer.watch(g)
        with tf.GradientTape() as inner:
            inner.watch(x)
            y = tf.image.resize(x, [7, 3], method)
        back = inner.gradient(y, x, g)
    # The transpose of a linear map's transpose is that map.
    expected = tf.image.resize(direction, [7, 3], method)
    np.testing.assert_allclose(outer.gradient(back, g, direction), expected, atol=1e-6)


def test_an_even_area_stays_exactly_even_when_resized():
    assert (tf.image.resize(np.full((7, 9, 3), 255, np.uint8), [23, 4]).numpy() == 255).all()


def _png_that_claims(side):
    data = FILES["alpha png"].item()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    return data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:]


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize(("side", "cause"), [(12_000, "too large"), (2**30, "exceeds limit")])
def test_a_small_file_that_claims_a_huge_image_is_refused(side, cause):
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        tf.io.decode_png(_png_that_claims(side))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file_gives_an_image_or_names_the_cause(name):
    data, refused = FILES[name].item(), 0
    for place in range(0, len(data), 3):
        try:
            assert tf.io.decode_image(data[:place] + b"\x07" + data[place + 1 :]).dtype == tf.uint8
        except tf.errors.InvalidArgumentError:
            refused += 1
    assert refused


def test_the_default_jpeg_decoding_is_the_accurate_one():
    accurate = tf.io.decode_jpeg(FILES["jpeg"], dct_method="INTEGER_ACCURATE")
    np.testing.assert_array_equal(tf.io.decode_image(FILES["jpeg"]), accurate)


def test_without_pillow_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "PIL", None)
    with pytest.raises(tf.errors.FailedPreconditionError, match=r"keenflow\[image\]"):
        tf.io.decode_png(FILES["png"])
