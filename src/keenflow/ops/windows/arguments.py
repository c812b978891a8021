"""Turns the many ways to write strides, paddings and formats into an op's attributes.

Ops have two or three spatial axes. A sequence is run as an image of height 1.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from keenflow.core.tensor import Tensor
from keenflow.ops import movement
from keenflow.ops.windows import geometry


class Layout(NamedTuple):
    """The number of spatial axes, and where the channels are."""

    spatial: int
    channels_first: bool

    def per_axis(self, given: Any, name: str) -> tuple[int, ...]:
        """From None, one int, an int for each spatial axis, or one for every axis."""
        if given is None:
            given = 1
        is_list = getattr(given, "ndim", hasattr(given, "__len__"))
        try:
            values = tuple(map(operator.index, given if is_list else [given]))
        except TypeError:
            raise TypeError(f"`{name}` must be an int or a list of ints, not {given!r}.") from None
        if len(values) == 1:
            values *= self.spatial
        if len(values) == self.spatial:
            values = (1, 1, *values) if self.channels_first else (1, *values, 1)
        if len(values) != self.spatial + 2:
            raise ValueError(
                f"`{name}` must have 1, {self.spatial} or {self.spatial + 2} entries, "
                f"not {given!r}."
            )
        return self._for_op(values, 1)

    def _for_op(self, values: tuple[Any, ...], height: Any) -> tuple[Any, ...]:
        at = self.first_spatial
        return (*values[:at], height, *values[at:]) if self.spatial == 1 else values

    @property
    def first_spatial(self) -> int:
        return 2 if self.channels_first else 1

    def attrs(self, strides: Any, padding: Any, *, explicit: bool = True) -> dict[str, Any]:
        """`explicit` says whether the op takes a list of paddings."""
        attrs = {
            "strides": self.per_axis(strides, "strides"),
            "data_format": geometry.FORMATS[max(self.spatial, 2) + 2][self.channels_first],
            "padding": padding,
        }
        if isinstance(padding, str) and padding != "EXPLICIT":
            return attrs
        if not explicit or self.spatial == 3:
            raise ValueError(f"`padding` must be 'SAME' or 'VALID' here, not {padding!r}.")
        pairs = tuple(padding) if isinstance(padding, list | tuple) else ()
        well_formed = all(isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs)
        if not well_formed or len(pairs) != self.spatial + 2:
            raise ValueError(
                f"`padding` must be 'SAME', 'VALID' or a pair of sizes for each of the "
                f"{self.spatial + 2} axes, not {padding!r}."
            )
        flat = tuple(operator.index(size) for pair in self._for_op(pairs, (0, 0)) for size in pair)
        return {**attrs, "padding": "EXPLICIT", "explicit_paddings": flat}

    def run(self, op: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
        if self.spatial > 1:
            return op(x)
        at = self.first_spatial
        return movement.squeeze(op(movement.expand_dims(x, at)), [at])


def layout(spatial: int, data_format: str | None) -> Layout:
    if spatial not in (1, 2, 3):
        raise ValueError(f"The input must have 1, 2 or 3 spatial axes, not {spatial}.")
    if data_format is None:
        return Layout(spatial, False)
    formats = geometry.FORMATS[spatial + 2]
    if spatial == 1:
        formats += (*geometry.FORMATS[4], "NHC", "NCH")  # type: ignore[assignment]
    if data_format not in formats:
        raise ValueError(f"`data_format` must be one of {formats[:2]}, not {data_format!r}.")
    return Layout(spatial, data_format.startswith("NC"))
