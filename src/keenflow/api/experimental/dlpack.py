"""`tf.experimental.dlpack`."""

from keenflow.core.dlpack import from_dlpack, to_dlpack

__all__ = ["from_dlpack", "to_dlpack"]
