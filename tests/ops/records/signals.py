import struct

import numpy as np

from tests.ops.samples import Bad, Record, Sample, rand, raw

REAL, COMPLEX = ("float64", "float32"), ("complex128", "complex64")
SHAPES = {"": (2, 4), "2d": (3, 4), "3d": (2, 2, 3)}
# Some are shorter than the input, some longer, and some odd.
LENGTHS = {"": [[3], [9]], "2d": [[2, 5]], "3d": [[3, 1, 2]]}


def call(name, *arguments):
    return lambda tf, x: getattr(tf.signal, name)(x, *arguments)


def transform(stem, suffix):
    name, shape = stem + suffix, SHAPES[suffix]
    dtypes = REAL if stem == "rfft" else COMPLEX
    lengths = LENGTHS[suffix] if "r" in stem else []
    return Record(
        name.upper(),
        Sample(call(name), rand(*shape, low=-0.5, high=0.5), dtypes=dtypes),
        Sample(call(name), rand(0, *shape), dtypes=dtypes[0], order=0),
        [Sample(call(name, length), rand(*shape), dtypes=dtypes[0]) for length in lengths],
        Bad(call(name), rand(*shape[len(shape) if not suffix else 1 :]), dtypes=dtypes[0]),
    )


def wav(samples, channels=2, bits=16, missing=0):
    data = np.array(samples, "<i2").tobytes()
    block = channels * bits // 8
    layout = struct.pack("<IHHIIHH", 16, 1, channels, 8000, 8000 * block, block, bits)
    body = b"WAVEfmt " + layout + b"data" + struct.pack("<I", len(data) + missing) + data
    return np.array(b"RIFF" + struct.pack("<I", len(body) + missing) + body, object)


def decode(**options):
    return lambda tf, x: tf.audio.decode_wav(x, **options)


def spectrogram(**attrs):
    return lambda tf, x: raw(tf, "AudioSpectrogram", input=x, **attrs)


def mfcc(**attrs):
    return lambda tf, x: raw(tf, "Mfcc", spectrogram=x, sample_rate=16000, **attrs)


STEREO = wav([0, 32767, -32768, 5, 100, -100])

RECORDS = [
    *[transform(stem, suffix) for stem in ("fft", "ifft", "rfft", "irfft") for suffix in SHAPES],
    Record(
        "AudioSpectrogram",
        Sample(spectrogram(window_size=6, stride=3), rand(14, 2), order=0),
        Sample(spectrogram(window_size=4, stride=5, magnitude_squared=True), rand(14, 1), order=0),
        Sample(spectrogram(window_size=4, stride=2), rand(3, 1), order=0),
        Bad(spectrogram(window_size=4, stride=2), rand(8)),
        Bad(spectrogram(window_size=1, stride=2), rand(8, 1)),
    ),
    Record(
        "Mfcc",
        Sample(mfcc(), rand(2, 2, 129, low=0), order=0),
        Sample(
            mfcc(
                upper_frequency_limit=7600.0,
                lower_frequency_limit=300.0,
                filterbank_channel_count=12,
                dct_coefficient_count=5,
            ),
            rand(1, 2, 17, low=0),
            order=0,
        ),
        Bad(mfcc(), rand(2, 129)),
        Bad(mfcc(filterbank_channel_count=4), rand(1, 1, 129, low=0)),
    ),
    Record(
        "DecodeWav",
        Sample(decode(), STEREO, exact=True),
        Sample(decode(desired_channels=3, desired_samples=4), STEREO, exact=True),
        Sample(decode(desired_channels=1, desired_samples=2), STEREO, exact=True),
        Bad(decode(), np.array(b"RIFX not a sound file", object)),
        Bad(decode(), wav([1, 2], bits=8)),
        Bad(decode(), wav([1, 2], missing=8)),
    ),
    Record(
        "EncodeWav",
        Sample(
            lambda tf, x: tf.audio.encode_wav(x, 44100),
            [[0.5, -2], [1, 2.5 / 32768], [-0.5 / 32768, 0.3]],
            order=0,
        ),
        Bad(lambda tf, x: tf.audio.encode_wav(x, 8000), rand(3)),
        Bad(lambda tf, x: tf.audio.encode_wav(x, 0), rand(3, 1)),
    ),
]
