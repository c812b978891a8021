"""`tf.version`: the TensorFlow that keenflow follows. Its own version is `keenflow.__version__`."""

from keenflow.core import version as _own

VERSION = "2.22.0"
GIT_VERSION = f"v{VERSION}-keenflow-{_own.VERSION}"

__all__ = ["GIT_VERSION", "VERSION"]
