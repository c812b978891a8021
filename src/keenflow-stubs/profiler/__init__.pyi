# Written by `make public-api`.
from keenflow.profiler import experimental as experimental
