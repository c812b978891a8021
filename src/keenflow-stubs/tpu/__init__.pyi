# Written by `make public-api`.
from keenflow.tpu import experimental as experimental
