"""Linear algebra and signals."""

from keenflow.api._on_demand.spelling import under

EXPORTS: dict[str, str] = {
    "function.matrix_exponential": "linalg.expm",
    "ops.matrices.common": under("linalg", "adjoint matrix_transpose matvec"),
    "ops.matrices.contractions": "einsum tensordot linalg.einsum linalg.tensordot",
    "ops.matrices.diagonals": under("linalg", "diag diag_part set_diag trace"),
    "ops.matrices.eigen": "eig eigvals matrix_square_root=sqrtm "
    + under("linalg", "eig eigh eigvals eigvalsh logm sqrtm"),
    "ops.matrices.lu": under(
        "linalg", "det logdet lu lu_matrix_inverse lu_reconstruct lu_solve slogdet"
    ),
    "ops.matrices.masks": under("linalg", "band_part tensor_diag tensor_diag_part"),
    "ops.matrices.orthogonal": under("linalg", "matrix_rank pinv qr svd"),
    "ops.matrices.solving": under(
        "linalg", "banded_triangular_solve cholesky cholesky_solve inv lstsq solve triangular_solve"
    ),
    "ops.matrices.tridiagonal": under(
        "linalg", "eigh_tridiagonal tridiagonal_matmul tridiagonal_solve"
    ),
    "ops.norms": "linalg.normalize",
    "ops.signal.cosine": under("signal", "dct idct inverse_mdct mdct"),
    "ops.signal.fourier": under(
        "signal",
        "fft fft2d fft3d ifft ifft2d ifft3d rfft rfft2d rfft3d irfft irfft2d irfft3d "
        "fftshift ifftshift",
    ),
    "ops.signal.frames": under(
        "signal", "frame inverse_stft inverse_stft_window_fn overlap_and_add stft"
    ),
    "ops.signal.mel": "signal.linear_to_mel_weight_matrix signal.mfccs_from_log_mel_spectrograms",
    "ops.signal.wav": "audio.decode_wav audio.encode_wav",
    "ops.signal.windows": under(
        "signal",
        "hamming_window hann_window kaiser_bessel_derived_window kaiser_window vorbis_window",
    ),
}
