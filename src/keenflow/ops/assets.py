"""`tf.saved_model.Asset`."""

import os
from typing import Any

import numpy as np

from keenflow.core import dtypes
from keenflow.core.state import switch_context
from keenflow.core.tensor import Tensor, TensorLike
from keenflow.core.trackable import Trackable
from keenflow.ops.creation import constant


class Asset(Trackable, TensorLike):
    """A file that a SavedModel carries with it. As a tensor, it is the file's path."""

    _dtype = dtypes.string
    _shape = ()
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__
    __ne__ = object.__ne__

    def __init__(self, path: Any) -> None:
        if isinstance(path, TensorLike):
            path = np.asarray(path._as_tensor()).item()
        with switch_context(None):
            self._path = constant(os.fsencode(path), dtypes.string)

    @property
    def asset_path(self) -> Tensor:
        return self._path

    def _as_tensor(self) -> Tensor:
        return self._path

    _identity = _as_tensor
