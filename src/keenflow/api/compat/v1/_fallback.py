"""Gives a version 1 namespace the version 2 names whose meaning has not changed."""

import functools
import sys
from types import ModuleType
from typing import Any

import keenflow

_ROOT = "keenflow.api.compat.v1"

# The same call means something else in version 1. Where only the position of `name` differs, or
# an old keyword has gone, a version 1 call either works or raises a TypeError.
_CHANGED = frozenset(
    """
    autograph.to_code autograph.to_graph batch_to_space constant_initializer data estimator
    hessians image.crop_and_resize image.draw_bounding_boxes image.extract_glimpse
    image.resize image.ResizeMethod image.sample_distorted_bounding_box initializers
    io.decode_csv io.decode_raw io.parse_example io.parse_single_example keras losses
    math.confusion_matrix math.count_nonzero metrics nn.conv2d
    nn.crelu nn.depthwise_conv2d nn.dilation2d nn.dropout nn.embedding_lookup
    nn.embedding_lookup_sparse nn.erosion2d nn.fractional_avg_pool nn.fractional_max_pool
    nn.max_pool_with_argmax nn.moments nn.nce_loss nn.pool
    nn.safe_embedding_lookup_sparse nn.sampled_softmax_loss nn.separable_conv2d nn.conv1d
    nn.softmax_cross_entropy_with_logits nn.space_to_batch nn.weighted_moments ones_initializer
    optimizers random.poisson space_to_batch
    sparse.add sparse.concat sparse.reduce_max sparse.reduce_sum sparse.split strings.length
    strings.split strings.substr summary test.compute_gradient zeros_initializer
    """.split()  # noqa: SIM905
)

# Names that have left the top level. `a=b` was `tf.a`, and is `b` in that namespace.
_MOVED = {
    "": """
        lin_space=linspace reverse_v2=reverse where_v2=where
        tensor_scatter_add=tensor_scatter_nd_add
        tensor_scatter_sub=tensor_scatter_nd_sub tensor_scatter_update=tensor_scatter_nd_update
    """,
    "debugging": "check_numerics",
    "errors": "OpError",
    "io": """
        FixedLenFeature FixedLenSequenceFeature VarLenFeature decode_base64 encode_base64 gfile
        parse_tensor read_file serialize_tensor write_file
    """,
    "linalg": """
        cholesky cross global_norm qr svd trace diag=tensor_diag diag_part=tensor_diag_part
        matrix_band_part=band_part matrix_determinant=det matrix_diag=diag
        matrix_diag_part=diag_part matrix_inverse=inv matrix_solve=solve
        matrix_transpose matrix_triangular_solve=triangular_solve
    """,
    "math": """
        accumulate_n angle ceil conj cumprod digamma div_no_nan=divide_no_nan erf erfc expm1
        floordiv floormod imag is_finite is_inf is_nan lgamma log log1p log_sigmoid logical_xor mod
        real reciprocal rint rsqrt segment_max segment_mean segment_min segment_prod segment_sum
        squared_difference unsorted_segment_max unsorted_segment_min unsorted_segment_sum
    """,
    "random": """
        random_normal=normal random_shuffle=shuffle random_uniform=uniform set_random_seed=set_seed
        truncated_normal
    """,
    "signal": "fft fft2d ifft ifft2d",
    "sparse": "sparse_tensor_to_dense=to_dense sparse_tensor_dense_matmul=sparse_dense_matmul",
    "strings": "regex_replace string_join=join string_to_hash_bucket_fast=to_hash_bucket_fast",
}
_NEW_NAMES = {
    old: f"{space}.{new or old}".lstrip(".")
    for space, entries in _MOVED.items()
    for old, _, new in (entry.partition("=") for entry in entries.split())
}


class _Namespace(ModuleType):
    def __getattr__(self, name: str) -> Any:
        """Python calls it for what the module and its own `__getattr__` lack."""
        if name.startswith("_") and name != "__version__":
            raise AttributeError(name)
        path = f"{self.__name__}.{name}".removeprefix(f"{_ROOT}.")
        if path in _CHANGED:
            raise AttributeError(
                f"keenflow has no tf.compat.v1.{path}. It has tf.{path}, which differs from it."
            )
        try:
            member = functools.reduce(getattr, _NEW_NAMES.get(path, path).split("."), keenflow)
        except AttributeError:
            message = f"If TensorFlow has tf.compat.v1.{path}, keenflow has not built it yet."
            raise AttributeError(message) from None
        if any(changed.startswith(f"{path}.") for changed in _CHANGED):
            member = _Namespace(f"{_ROOT}.{path}")
        setattr(self, name, member)
        return member


def fall_back(module_name: str) -> None:
    sys.modules[module_name].__class__ = _Namespace
