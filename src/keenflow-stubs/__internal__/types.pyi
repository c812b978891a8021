# Written by `make public-api`.
from keenflow.core.tensor import ForeignTensor as _Tensor

Tensor = _Tensor
