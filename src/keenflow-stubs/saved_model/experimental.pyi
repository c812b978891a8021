# Written by `make public-api`.
from keenflow.core.trackable import TrackableResource as TrackableResource
