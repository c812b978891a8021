# Written by `make public-api`.
from keenflow.ops.signal.cosine import dct as dct
from keenflow.ops.signal.cosine import idct as idct
from keenflow.ops.signal.cosine import inverse_mdct as inverse_mdct
from keenflow.ops.signal.cosine import mdct as mdct
from keenflow.ops.signal.fourier import fft as fft
from keenflow.ops.signal.fourier import fft2d as fft2d
from keenflow.ops.signal.fourier import fft3d as fft3d
from keenflow.ops.signal.fourier import fftshift as fftshift
from keenflow.ops.signal.fourier import ifft as ifft
from keenflow.ops.signal.fourier import ifft2d as ifft2d
from keenflow.ops.signal.fourier import ifft3d as ifft3d
from keenflow.ops.signal.fourier import ifftshift as ifftshift
from keenflow.ops.signal.fourier import irfft as irfft
from keenflow.ops.signal.fourier import irfft2d as irfft2d
from keenflow.ops.signal.fourier import irfft3d as irfft3d
from keenflow.ops.signal.fourier import rfft as rfft
from keenflow.ops.signal.fourier import rfft2d as rfft2d
from keenflow.ops.signal.fourier import rfft3d as rfft3d
from keenflow.ops.signal.frames import frame as frame
from keenflow.ops.signal.frames import inverse_stft as inverse_stft
from keenflow.ops.signal.frames import inverse_stft_window_fn as inverse_stft_window_fn
from keenflow.ops.signal.frames import overlap_and_add as overlap_and_add
from keenflow.ops.signal.frames import stft as stft
from keenflow.ops.signal.mel import linear_to_mel_weight_matrix as linear_to_mel_weight_matrix
from keenflow.ops.signal.mel import (
    mfccs_from_log_mel_spectrograms as mfccs_from_log_mel_spectrograms,
)
from keenflow.ops.signal.windows import hamming_window as hamming_window
from keenflow.ops.signal.windows import hann_window as hann_window
from keenflow.ops.signal.windows import kaiser_bessel_derived_window as kaiser_bessel_derived_window
from keenflow.ops.signal.windows import kaiser_window as kaiser_window
from keenflow.ops.signal.windows import vorbis_window as vorbis_window
