# Written by `make public-api`.
from keenflow.api._gpus import gpu_device_name as gpu_device_name
from keenflow.api._gpus import has_cuda as _is_built_with_cuda
from keenflow.api._gpus import has_cuda as _is_built_with_gpu_support
from keenflow.api._gpus import is_gpu_available as is_gpu_available
from keenflow.api._gpus import lacks_back_end as _is_built_with_rocm
from keenflow.api._gpus import lacks_back_end as _is_built_with_xla
from keenflow.autodiff.checker import compute_gradient as compute_gradient
from keenflow.test import experimental as experimental
from keenflow.testing.case import TestCase as TestCase
from keenflow.testing.case import main as main

is_built_with_cuda = _is_built_with_cuda
is_built_with_gpu_support = _is_built_with_gpu_support
is_built_with_rocm = _is_built_with_rocm
is_built_with_xla = _is_built_with_xla
