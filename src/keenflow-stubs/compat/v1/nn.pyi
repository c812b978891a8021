# Written by `make public-api`.
import typing

from keenflow.api.compat.v1._changed import convolution as convolution
from keenflow.api.compat.v1._changed import ctc_loss as ctc_loss
from keenflow.api.compat.v1._changed import in_top_k as in_top_k
from keenflow.ops.batch_norm import fused_batch_norm as fused_batch_norm

def __getattr__(name: str) -> typing.Any: ...
