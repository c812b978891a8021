# Written by `make public-api`.
from keenflow.xla import experimental as experimental
