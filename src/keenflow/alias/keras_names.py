"""`tf.keras` and its shortcuts, which are the Keras package on its TensorFlow back end."""

import importlib
import importlib.util
from types import ModuleType

from keenflow.alias import alias_tensorflow


def load(path: str) -> ModuleType:
    """`path` follows `tf.`, as in `keras.layers` or `losses`."""
    if importlib.util.find_spec("keras") is None:
        message = f"tf.{path} needs Keras 3. Install it with: pip install 'keenflow[keras]'"
        raise ModuleNotFoundError(message, name="keras")
    alias_tensorflow()
    # It is `keras`, with the few older names that TensorFlow's users have in `tf.keras`.
    found = importlib.import_module("keras._tf_keras.keras")
    for name in path.removeprefix("keras").strip(".").split("."):
        found = getattr(found, name, None) if name else found  # type: ignore[assignment]
        if not isinstance(found, ModuleType):
            raise ModuleNotFoundError(f"Keras has no module for tf.{path}", name=path)
    return found
