# Written by `make public-api`.
from keenflow.core.dlpack import from_dlpack as from_dlpack
from keenflow.core.dlpack import to_dlpack as to_dlpack
