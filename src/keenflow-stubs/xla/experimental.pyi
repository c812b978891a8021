# Written by `make public-api`.
from keenflow.api._settings import jit_scope as jit_scope
from keenflow.api._settings import xla_compile as _compile

compile = _compile
