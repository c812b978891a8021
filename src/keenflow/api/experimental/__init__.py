"""`tf.experimental`."""

from keenflow.api._configuration import async_clear_error, async_scope

__all__ = ["async_clear_error", "async_scope"]
