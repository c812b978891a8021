"""A collective whose members are all on cards goes through NCCL, and never visits the host."""

from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from keenflow.core.tensor import Array
from keenflow.devices.gpu.card import CardArray, Member
from keenflow.ops.collective_meetings import Elsewhere, Ticket


class OnCard(Elsewhere):
    def __init__(self, array: CardArray) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype

    def to_host(self) -> Array:
        return self.array.to_numpy()

    def combined(self, tickets: Sequence[Ticket], values: Sequence[Any]) -> Sequence[Any] | None:
        ticket, count = tickets[0], len(tickets)
        if not all(type(x) is OnCard for x in values) or not self.array.size:
            return None
        if ticket.kind == "broadcast":
            is_on_cards = all(x.member.device_type == "GPU" for x in tickets)
            return [self.array] * count if is_on_cards and len(values) == 1 else None
        arrays: list[CardArray] = [x.array for x in values]
        is_mean = ticket.final == "Div"
        # NCCL divides only a sum, and is not said to round integers as TensorFlow does.
        is_odd = is_mean and (ticket.merge != "Add" or self.dtype.kind in "iu")
        if ticket.kind == "all-to-all" or is_odd or len({x.card for x in arrays}) < count:
            return None
        shape = self.shape
        if ticket.kind != "reduce":
            rows = shape[0] * count if ticket.kind == "gather" else shape[0] // count
            shape = (rows, *shape[1:])
        results = [CardArray.empty(x.card, shape, self.dtype) for x in arrays]
        members = [
            Member(x.card, x.address, y.address) for x, y in zip(arrays, results, strict=True)
        ]
        assert ticket.dtype is not None
        with ExitStack() as stack:
            for card in sorted((x.card for x in arrays), key=lambda card: card.number):
                stack.enter_context(card)
            size, merge = min(self.array.size, results[0].size), "Mean" if is_mean else ticket.merge
            self.array.card.collect(ticket.kind, merge, members, size, ticket.dtype)
        return results
