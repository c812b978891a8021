"""`tf.distribute.experimental`."""

from keenflow.distribute.options import CommunicationImplementation, CommunicationOptions
from keenflow.distribute.tpu import ExperimentalTPUStrategy as TPUStrategy
from keenflow.distribute.values import ValueContext

__all__ = ["CommunicationImplementation", "CommunicationOptions", "TPUStrategy", "ValueContext"]
