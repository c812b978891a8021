"""What TensorFlow's answers do not show: gradients that it lacks, and hostile files."""

import struct
import sys
import zlib

import numpy as np
import pytest

import keenflow as tf
from keenflow.ops.images import pillow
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


@pytest.mark.parametrize("progressive", [False, True])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_small_jpeg_is_decoded_or_refused_as_a_large_one_is(channels, progressive, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(19, 23, channels), dtype=np.uint8)
    whole = tf.io.encode_jpeg(pixels, progressive=progressive).numpy()
    cut = [whole[:size] for size in (*range(3, len(whole), 37), len(whole) - 2, len(whole) - 1)]

    def outcome(contents):
        try:
            return tf.io.decode_jpeg(contents).numpy().tolist()
        except tf.errors.InvalidArgumentError:
            return None

    assert pillow._small_jpeg(whole, 0).shape == pixels.shape
    short = [*map(outcome, [whole, *cut])]
    monkeypatch.setattr(pillow, "_FEW_PIXELS", 0)
    assert short == [*map(outcome, [whole, *cut])]
