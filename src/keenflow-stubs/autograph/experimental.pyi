# Written by `make public-api`.
from keenflow.function.autograph.callables import do_not_convert as do_not_convert
from keenflow.function.autograph.options import Feature as Feature
from keenflow.function.autograph.options import set_loop_options as set_loop_options
