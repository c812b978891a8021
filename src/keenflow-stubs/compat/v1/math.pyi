# Written by `make public-api`.
import typing

from keenflow.api.compat.v1._changed import in_top_k as in_top_k

def __getattr__(name: str) -> typing.Any: ...
