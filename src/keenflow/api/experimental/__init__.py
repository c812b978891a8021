"""`tf.experimental`."""

from keenflow.core.asynchrony import async_clear_error, async_scope

__all__ = ["async_clear_error", "async_scope"]
