# Written by `make public-api`.
from keenflow.api._settings import get_experimental_options as get_experimental_options
from keenflow.api._settings import get_jit as get_jit
from keenflow.api._settings import set_experimental_options as set_experimental_options
from keenflow.api._settings import set_jit as set_jit
