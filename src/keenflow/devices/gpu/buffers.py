"""What stays on the host, and the way to the card and back for the rest."""

from typing import Any

from keenflow.core.dtypes import DType
from keenflow.core.shapes import FEW_ELEMENTS, is_index_list
from keenflow.core.tensor import Array
from keenflow.devices.gpu.card import Card, CardArray
from keenflow.jit.cuda.lowering import CARD_DTYPES

_MOST_KEPT = 4096


class Uploads:
    """Programs repeat their small constants, as the 2 in `x * 2`, so each is sent only once."""

    def __init__(self, card: Card) -> None:
        self._card = card
        self._kept: dict[Any, CardArray] = {}

    def buffer(self, array: Array, dtype: DType) -> Any:
        """Shapes and other small integers stay NumPy arrays, as do dtypes that a card lacks."""
        return array if dtype not in CARD_DTYPES or is_index_list(array) else self.on_card(array)

    def on_card(self, array: Array) -> CardArray:
        if array.size > FEW_ELEMENTS:
            return CardArray.of(self._card, array)
        key = array.tobytes(), array.dtype, array.shape
        found = self._kept.get(key)
        if found is None:
            if len(self._kept) >= _MOST_KEPT:
                self._kept.clear()
            found = self._kept[key] = CardArray.of(self._card, array)
        return found


def to_host(buffer: Any) -> Array:
    array: Array = buffer.to_numpy() if type(buffer) is CardArray else buffer
    return array
