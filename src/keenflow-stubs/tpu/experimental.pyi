# Written by `make public-api`.
from keenflow.distribute.tpu import initialize_tpu_system as initialize_tpu_system
