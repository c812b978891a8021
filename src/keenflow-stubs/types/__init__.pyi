# Written by `make public-api`.
from keenflow.types import experimental as experimental
