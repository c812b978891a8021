# Written by `make public-api`.
from keenflow.function.control.conditionals import smart_cond as smart_cond
