# Written by `make public-api`.
from keenflow.api._gpus import get_build_info as get_build_info
