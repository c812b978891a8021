# Written by `make public-api`.
from keenflow.ops.bits import left_shift as left_shift
from keenflow.ops.bits import right_shift as right_shift
from keenflow.ops.logical import bitwise_and as bitwise_and
from keenflow.ops.logical import bitwise_or as bitwise_or
from keenflow.ops.logical import bitwise_xor as bitwise_xor
from keenflow.ops.logical import invert as invert
