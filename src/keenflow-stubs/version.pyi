# Written by `make public-api`.
from keenflow.api.version import GIT_VERSION as GIT_VERSION
from keenflow.api.version import VERSION as VERSION
