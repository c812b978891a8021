from functools import partial

from tests.ops.probes._ways import drawn, every_way
from tests.probing import attempt


def shifts(tf):
    x = tf.reshape(tf.range(15), [3, 5])
    functions = tf.signal.fftshift, tf.signal.ifftshift
    return [shift(x, axes) for shift in functions for axes in (None, 0, [-1], (0, 1))]


def frames(tf):
    x = drawn(tf, 2, 9)
    choices = [(4, 2), (3, 2, True), (4, 6, True, 7), (2, 3), (12, 4), (2, 2, True, 0, 0)]
    return [every_way(tf, lambda x, a=a: tf.signal.frame(x, *a), x) for a in choices]


def frames_along_an_inner_axis(tf):
    x = tf.reshape(tf.range(28), [2, 7, 2])
    return [tf.signal.frame(x, 4, 2, axis=axis) for axis in (1, -2)]


def overlaps(tf):
    x = drawn(tf, 2, 3, 5)
    return [every_way(tf, partial(tf.signal.overlap_and_add, frame_step=n), x) for n in (1, 2, 5)]


def windows(tf):
    s = tf.signal
    functions = [s.hann_window, s.hamming_window, s.vorbis_window, s.kaiser_window]
    functions += [partial(s.hann_window, periodic=False), partial(s.kaiser_window, beta=2.0)]
    return [
        [window(n, dtype=tf.float64) for window in functions for n in (1, 5, 6)],
        s.kaiser_bessel_derived_window(8, 4.0),
        tf.function(s.hamming_window)(tf.constant(4)),
        attempt(s.hann_window, 4, dtype=tf.int32),
        attempt(s.hann_window, [4]),
    ]


def short_time_transforms(tf):
    x = drawn(tf, 2, 13)
    spectra = tf.signal.stft(x, 6, 2)
    undo = tf.signal.inverse_stft_window_fn(2)
    return [
        every_way(tf, lambda x: tf.signal.stft(x, 6, 3, pad_end=True), x),
        tf.signal.stft(x, 6, 4, 4, window_fn=None),
        every_way(tf, lambda y: tf.signal.inverse_stft(y, 6, 2, window_fn=undo), spectra),
        tf.signal.inverse_stft(spectra, 10, 3, 8),
        tf.function(tf.signal.stft)(x, tf.constant(5), tf.constant(4)),
    ]


def static_shapes(tf):
    def shapes(x):
        spectra = tf.signal.stft(x, 400, 160)
        results = [spectra, tf.signal.frame(x, 4, 2), tf.signal.inverse_stft(spectra, 400, 160)]
        found.append([y.shape for y in results])

    found = []
    for shape in ([None, 1000], [3, None]):
        tf.function(shapes, autograph=False).get_concrete_function(tf.TensorSpec(shape))
    return found


def cosine_transforms(tf):
    x = drawn(tf, 2, 5)
    choices = [(1, None), *[(kind, norm) for kind in (2, 3, 4) for norm in (None, "ortho")]]
    return [
        [every_way(tf, partial(tf.signal.dct, type=k, norm=norm), x) for k, norm in choices],
        [tf.signal.idct(x, kind, n) for kind, n in ((2, 3), (3, 7))],
        [
            attempt(tf.signal.dct, x, *a)
            for a in ((5,), (2, 0), (2, None, 0), (1, None, -1, "ortho"))
        ],
    ]


def lapped_transforms(tf):
    x = drawn(tf, 16)
    results = [attempt(tf.signal.mdct, x, 6)]
    for options in ({}, {"window_fn": None, "norm": "ortho"}):
        y = tf.signal.mdct(x, 8, **options)
        results += [y, tf.signal.inverse_mdct(y, **options)]
    return results


def mel_scale(tf):
    weights = tf.signal.linear_to_mel_weight_matrix
    return [
        weights(4, 17, dtype=tf.float64),
        weights(3, tf.constant(9), tf.constant(16000), 0.0, 8000.0),
        every_way(tf, tf.signal.mfccs_from_log_mel_spectrograms, drawn(tf, 2, 6)),
        [attempt(weights, *a) for a in ((0,), (4, 9, 4000), (4, 9, 8000, 500.0, 400.0))],
    ]


def transforms_convert_and_check(tf):
    return [
        tf.signal.fft([1.0, 2.0]),
        tf.signal.rfft(tf.zeros([2, 0]), [4]).shape,
        attempt(tf.signal.rfft, tf.ones([4], tf.int32)),
        attempt(tf.signal.irfft, tf.ones([1], tf.complex64)),
        attempt(tf.raw_ops.RFFT, input=tf.ones([3]), fft_length=[4]),
    ]
