# Written by `make public-api`.
import typing

from keenflow.formats.model_files import contains_saved_model as _maybe_saved_model_directory
from keenflow.saving.loading.version1 import load_into_session as _load

load = _load
maybe_saved_model_directory = _maybe_saved_model_directory

def __getattr__(name: str) -> typing.Any: ...
