"""What a client and its workers say to each other.

A client's message has a batch and some notes. Each entry is the name of a `Session` method and its
arguments. A batch runs in order, behind the earlier ones; a note takes effect when it arrives. A
worker's message is a list of events, which name methods of `Channel` in the same way.
"""

import itertools
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

from keenflow.core import errors
from keenflow.core.tensor import Array
from keenflow.ops.collective_meetings import Ticket

Entry = tuple[Any, ...]

# Names a client's tensors, definitions, requests and transfers.
next_number = itertools.count().__next__


class Failure(NamedTuple):
    """An error in place of a value. All that follows from it carries the same `identity`."""

    identity: bytes
    code: int
    message: str

    @staticmethod
    def of(error: BaseException, context: str = "") -> "Failure":
        if isinstance(error, errors.OpError):
            code, message = error.error_code, error.message
        else:
            code = errors.RESOURCE_EXHAUSTED if isinstance(error, MemoryError) else errors.UNKNOWN
            message = f"{type(error).__name__}: {error}"
        return Failure(os.urandom(8), code, f"{message} {context}".rstrip())

    def error(self) -> errors.OpError:
        return errors.of_code(self.code, self.message)


def unavailable(message: str) -> Failure:
    return Failure.of(errors.UnavailableError(None, None, message))


class Peer(NamedTuple):
    """One client's session on one worker process. No other ever has the same `session`."""

    name: str
    address: str
    session: str


class Arrival(NamedTuple):
    """A worker has come to a collective; or, with a `failure`, never will."""

    ticket: Ticket
    failure: Failure | None = None


class Party(NamedTuple):
    """A member of a collective. One in the client has no `peer`, and its `value` is enclosed."""

    ticket: Ticket
    number: int
    peer: Peer | None
    value: Array | None


class Lead(NamedTuple):
    """Tells a worker to collect the members' values, and to give each its result."""

    parties: Sequence[Party]
    place: int


class Follow(NamedTuple):
    """Tells a member to exchange its value for its result with `leader`, under `number`."""

    leader: Peer
    number: int
