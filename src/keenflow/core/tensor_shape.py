"""The public shape class."""

from keenflow.core.shapes import Shape


class TensorShape:
    __slots__ = ("_dims",)

    def __init__(self, dims: Shape) -> None:
        self._dims = dims
