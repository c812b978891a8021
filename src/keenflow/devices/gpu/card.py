"""All that keenflow asks of a card. `cupy_card.py` is the one real kind."""

import abc
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from keenflow.core import errors
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Array
from keenflow.jit.cuda.blas import Gemm
from keenflow.jit.cuda.script import source_of
from keenflow.jit.cuda.writer import Launch

Work = Callable[[], object]


class Memory(Protocol):
    """It is free for other work from the moment that it is dropped."""

    @property
    def ptr(self) -> int: ...


class Member(NamedTuple):
    """One card's part in a collective."""

    card: "Card"
    source: int
    target: int


class Card(abc.ABC):
    """Work runs in the order in which it is sent, and only `download` and `wait` wait for it.

    Every method but `details` is called inside `with card:`, which takes one thread at a time.
    """

    # What its library raises.
    failures: tuple[type[Exception], ...] = ()

    def __init__(self, number: int) -> None:
        self.number = number
        self.lock = threading.RLock()
        self.kernels: dict[str, Any] = {}

    def __enter__(self) -> None:
        self.lock.acquire()

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self.lock.release()
        if isinstance(error, MemoryError):
            message = f"GPU {self.number} is out of memory: {error}"
            raise errors.ResourceExhaustedError(None, None, message) from None
        if isinstance(error, self.failures):
            raise errors.InternalError(None, None, f"GPU {self.number} failed: {error}") from error

    def prepare(self, launches: Iterable[Launch]) -> None:
        """Puts into `kernels` those that it lacks, all compiled together."""
        new = {x.name: x.source for x in launches if x.name not in self.kernels}
        if new:
            self.kernels.update(zip(new, self.load(source_of(new.values()), [*new]), strict=True))

    @abc.abstractmethod
    def details(self) -> dict[str, Any]:
        """Its `device_name`, its `compute_capability` and its `memory_bytes`."""

    @abc.abstractmethod
    def allocate(self, size: int) -> Memory:
        """Raises MemoryError."""

    @abc.abstractmethod
    def limit_memory(self, size: int) -> None: ...

    @abc.abstractmethod
    def bytes_in_use(self) -> int: ...

    @abc.abstractmethod
    def upload(self, address: int, array: Array) -> None:
        """`array` is contiguous here and in `download`."""

    @abc.abstractmethod
    def download(self, address: int, array: Array) -> None: ...

    @abc.abstractmethod
    def copy(self, target: int, source: int, size: int, owner: "Card") -> None:
        """`source` is on `owner`."""

    @abc.abstractmethod
    def load(self, source: str, names: Sequence[str]) -> Sequence[Any]: ...

    @abc.abstractmethod
    def launcher(self, kernel: Any, blocks: int, shared_bytes: int, words: Array) -> Work:
        """What launches the kernel on the int64 `words`, as they are at that moment."""

    @abc.abstractmethod
    def multiply(self, gemm: Gemm, a: int, b: int, target: int, tf32: bool) -> None: ...

    @abc.abstractmethod
    def record(self, work: Work) -> Work:
        """What repeats the launches and products that `work` sends. Those are not run now."""

    @abc.abstractmethod
    def wait(self) -> None: ...

    @abc.abstractmethod
    def collect(
        self, kind: str, merge: str, members: Sequence[Member], count: int, dtype: DType
    ) -> None:
        """A "reduce", "gather" or "reduce-scatter". `count` is that of the smaller array.

        `merge` is that of the op, or "Mean". The caller is inside every member's card.
        """

    @abc.abstractmethod
    def export(self, memory: Memory, shape: Sequence[int], dtype: DType, **options: Any) -> Any:
        """A DLPack capsule. The options are `stream` and `max_version`."""

    @abc.abstractmethod
    def adopt(self, capsule: Any) -> Memory:
        """The memory of a capsule that is compact and on this card."""


class CardArray:
    """A row-major array on a card. Only a variable's own, unshared one is ever overwritten."""

    __slots__ = ("address", "card", "dtype", "is_lent", "is_shared", "memory", "shape")

    def __init__(
        self, card: Card, memory: Memory, shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> None:
        self.card = card
        self.memory = memory
        self.address = memory.ptr
        self.shape = shape
        self.dtype = dtype
        self.is_shared = True
        self.is_lent = False

    @classmethod
    def empty(cls, card: Card, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "CardArray":
        with card:
            return cls(card, card.allocate(math.prod(shape) * dtype.itemsize), shape, dtype)

    @classmethod
    def of(cls, card: Card, array: Array) -> "CardArray":
        result = cls.empty(card, array.shape, array.dtype)
        if array.size:
            with card:
                card.upload(result.address, np.require(array, requirements="C"))
        return result

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def copied_to(self, card: Card) -> "CardArray":
        result = CardArray.empty(card, self.shape, self.dtype)
        if self.size:
            with card:
                card.copy(result.address, self.address, self.nbytes, self.card)
        return result

    def to_numpy(self) -> Array:
        array = np.empty(self.shape, self.dtype)
        if array.size:
            with self.card:
                self.card.download(self.address, array)
        return array

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        raise TypeError("An array on a card comes to the host only by an explicit copy")
