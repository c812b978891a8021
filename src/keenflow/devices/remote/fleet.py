"""What the channels of one cluster share."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from keenflow.core import errors
from keenflow.core.locks import new_lock
from keenflow.devices.remote.protocol import Failure

if TYPE_CHECKING:
    from keenflow.devices.remote.channel import Channel

_REMEMBERED = 1024
_LISTED = 3


class Fleet:
    """The open channels, the count of their traffic, and the errors that nobody has heard yet."""

    def __init__(self, on_loss: Callable[["Channel"], None]) -> None:
        # Replaced whole on each change, so that readers need no lock.
        self.channels: tuple[Channel, ...] = ()
        self.round_trips = 0
        self.bytes_sent = self.bytes_received = 0
        self._on_loss = on_loss
        self._unheard: dict[tuple[str, bytes], Failure] = {}
        self._heard: deque[bytes] = deque(maxlen=_REMEMBERED)
        # Reentrant, since collecting a context closes its devices.
        self._lock = new_lock()

    def join(self, channel: "Channel") -> None:
        with self._lock:
            self.channels += (channel,)

    def leave(self, channel: "Channel", failure: Failure) -> None:
        """Frees whoever waits for the channel's worker, here or in another worker."""
        with self._lock:
            self.channels = tuple([x for x in self.channels if x is not channel])
        for other in self.channels:
            other.note("forget_peer", channel.peer.session, failure)
        self._on_loss(channel)

    def flush(self) -> None:
        """One worker's answer may depend on what is queued for another."""
        for channel in self.channels:
            channel.flush()

    def defer(self, session: str, failure: Failure, is_new: bool) -> None:
        """A new failure may have reached the program through another worker before its report."""
        with self._lock:
            if not (is_new and failure.identity in self._heard):
                self._unheard[session, failure.identity] = failure

    def hear(self, failure: Failure) -> errors.OpError:
        """The error to raise for a failure, which is then deferred no longer."""
        with self._lock:
            self._heard.append(failure.identity)
            for key in [key for key in self._unheard if key[1] == failure.identity]:
                del self._unheard[key]
        return failure.error()

    def take_deferred(self, session: str) -> errors.OpError | None:
        """One error that stands for all those of a session that are still unheard."""
        with self._lock:
            failures = [x for key, x in self._unheard.items() if key[0] == session]
            if not failures:
                return None
            identities = {failure.identity for failure in failures}
            self._heard.extend(identities)
            self._unheard = {k: x for k, x in self._unheard.items() if k[1] not in identities}
        first, *later = failures
        if later:
            listed = "".join(f"\n  {failure.message}" for failure in later[:_LISTED])
            first = first._replace(message=f"{first.message}\n{len(later)} more failed:{listed}")
        return first.error()
