"""`tf.debugging`."""

__all__ = [
    "disable_traceback_filtering",
    "enable_traceback_filtering",
    "is_traceback_filtering_enabled",
]


def disable_traceback_filtering() -> None:
    """Changes nothing: no frame is ever hidden from a traceback."""


def enable_traceback_filtering() -> None:
    """Changes nothing either."""


def is_traceback_filtering_enabled() -> bool:
    """Always false."""
    return False
