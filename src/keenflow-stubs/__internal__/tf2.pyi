# Written by `make public-api`.
from keenflow.api.compat.v1._changed import is_version_2 as _enabled

enabled = _enabled
