"""`tf.version`: the TensorFlow that keenflow follows. Its own version is `keenflow.__version__`."""

VERSION = "2.22.0"
GIT_VERSION = "unknown"

__all__ = ["GIT_VERSION", "VERSION"]
