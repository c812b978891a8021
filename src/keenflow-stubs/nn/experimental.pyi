# Written by `make public-api`.
from keenflow.ops.sampling.stateless import stateless_dropout as stateless_dropout
