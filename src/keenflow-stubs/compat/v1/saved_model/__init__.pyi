# Written by `make public-api`.
import typing

from keenflow.compat.v1.saved_model import loader as loader
from keenflow.saving.loading.load import load as _load_v2
from keenflow.saving.loading.version1 import load_into_session as _load

load = _load
load_v2 = _load_v2

def __getattr__(name: str) -> typing.Any: ...
