# Written by `make public-api`.
from keenflow.distribute.values import Mirrored as Mirrored
from keenflow.distribute.values import PerReplica as PerReplica
