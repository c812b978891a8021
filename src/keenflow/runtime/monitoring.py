"""Counters, gauges and samplers. Any thread may use any of them. See docs/monitoring.md."""

import bisect
import itertools
import math
import operator
import sys
import weakref
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

import numpy as np

from keenflow.core import errors
from keenflow.core.locks import new_lock

__all__ = [
    "BoolGauge",
    "Counter",
    "IntGauge",
    "Sampler",
    "StringGauge",
    "collect",
    "exponential_buckets",
]

_LARGEST = sys.float_info.max
_INT64 = range(-(1 << 63), 1 << 63)
_MOST_BUCKETS = 1 << 20

_metrics: "weakref.WeakValueDictionary[str, _Metric[Any]]" = weakref.WeakValueDictionary()
_registering = new_lock()


class CounterCell:
    def __init__(self) -> None:
        self._lock = new_lock()
        self._total = 0

    def increase_by(self, amount: int) -> None:
        amount = operator.index(amount)
        if amount < 0:
            raise errors.invalid(f"A counter cannot decrease, but the amount is {amount}")
        with self._lock:
            self._total = _int64(self._total + amount)

    def value(self) -> int:
        return self._total


class IntGaugeCell:
    _value = 0

    def set(self, value: int) -> None:
        self._value = _int64(operator.index(value))

    def value(self) -> int:
        return self._value


class StringGaugeCell:
    _value = ""

    def set(self, value: str) -> None:
        self._value = _text(value, "A string gauge's value")

    def value(self) -> str:
        return self._value


class BoolGaugeCell:
    _value = False

    def set(self, value: bool) -> None:
        if not isinstance(value, bool | np.bool_):
            raise TypeError(f"A bool gauge's value must be a bool, not {value!r}")
        self._value = bool(value)

    def value(self) -> bool:
        return self._value


class SamplerCell:
    def __init__(self, limits: list[float]) -> None:
        self._lock = new_lock()
        self._limits = limits
        self._counts = [0] * len(limits)
        self._least, self._greatest = _LARGEST, -_LARGEST
        self._sum = self._sum_squares = 0.0

    def add(self, sample: float) -> None:
        """Counts the sample in the first bucket whose limit is above it, or else in the last."""
        sample = _number(sample, "A sample")
        bucket = bisect.bisect_right(self._limits, sample, hi=len(self._limits) - 1)
        with self._lock:
            self._counts[bucket] += 1
            self._least = min(self._least, sample)
            self._greatest = max(self._greatest, sample)
            self._sum += sample
            self._sum_squares += sample * sample

    def value(self) -> Any:
        """A `HistogramProto`, with every bucket, empty or not."""
        from keenflow.formats import messages  # Protobuf is slow to load.

        with self._lock:
            return messages.HistogramProto(
                min=self._least,
                max=self._greatest,
                num=sum(self._counts),
                sum=self._sum,
                sum_squares=self._sum_squares,
                bucket_limit=self._limits,
                bucket=self._counts,
            )


_Cell = TypeVar("_Cell")


class _Metric(Generic[_Cell]):
    """A name, taken for as long as the metric lives, and a cell for each tuple of labels."""

    _most_labels = 2

    def __init__(self, name: str, description: str, *labels: str) -> None:
        self.name = _text(name, "A metric's name")
        self.description = _text(description, "A metric's description")
        self.labels = tuple([_text(label, "A label's name") for label in labels])
        if len(labels) > self._most_labels:
            raise errors.invalid(
                f"{type(self).__name__} takes at most {self._most_labels} labels, not {len(labels)}"
            )
        self._cells: dict[tuple[str, ...], _Cell] = {}
        with _registering:
            if _metrics.setdefault(name, self) is not self:
                raise errors.AlreadyExistsError(None, None, f"A metric is named {name!r} already")

    def _new_cell(self) -> _Cell:
        raise NotImplementedError

    def get_cell(self, *labels: str) -> _Cell:
        cell = self._cells.get(labels)
        if cell is None:
            if len(labels) != len(self.labels):
                raise errors.invalid(
                    f"{self.name} has the labels {list(self.labels)}, but got {list(labels)}"
                )
            for label in labels:
                _text(label, "A label")
            cell = self._cells.setdefault(labels, self._new_cell())
        return cell

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.name}>"


class Counter(_Metric[CounterCell]):
    """Totals that start at 0 and only grow."""

    def _new_cell(self) -> CounterCell:
        return CounterCell()


class IntGauge(_Metric[IntGaugeCell]):
    """Keeps the last integer that was set; at first 0."""

    def _new_cell(self) -> IntGaugeCell:
        return IntGaugeCell()


class StringGauge(_Metric[StringGaugeCell]):
    """Keeps the last string that was set; at first the empty one."""

    _most_labels = 4

    def _new_cell(self) -> StringGaugeCell:
        return StringGaugeCell()


class BoolGauge(_Metric[BoolGaugeCell]):
    """Keeps the last bool that was set; at first False."""

    def _new_cell(self) -> BoolGaugeCell:
        return BoolGaugeCell()


class Sampler(_Metric[SamplerCell]):
    """Histograms. `buckets` are increasing upper limits; a last one takes all that is beyond."""

    def __init__(self, name: str, buckets: Iterable[float], description: str, *labels: str) -> None:
        given = itertools.islice(buckets, _MOST_BUCKETS + 1)
        limits = [_number(limit, "A bucket's limit") for limit in given]
        _check_bucket_count(len(limits))
        if limits[-1] != _LARGEST:
            limits.append(_LARGEST)
        if any(low >= high for low, high in itertools.pairwise(limits)):
            raise errors.invalid(f"The limits of the buckets of {name} must be finite and increase")
        self._limits = limits
        super().__init__(name, description, *labels)

    def _new_cell(self) -> SamplerCell:
        return SamplerCell(self._limits)


def exponential_buckets(scale: float, growth_factor: float, bucket_count: int) -> list[float]:
    """The limits `scale * growth_factor ** i`, for `i` below `bucket_count`."""
    _check_bucket_count(operator.index(bucket_count))
    if not (scale > 0 and growth_factor > 1):
        raise errors.invalid(
            f"Exponential buckets need a scale above 0 and a growth factor above 1, not {scale} "
            f"and {growth_factor}"
        )
    factors = itertools.repeat(float(growth_factor), bucket_count - 1)
    return list(itertools.accumulate(factors, operator.mul, initial=float(scale)))


def collect() -> dict[str, dict[tuple[str, ...], Any]]:
    """The values of the cells of all living metrics, by name and then by labels."""
    with _registering:
        metrics = sorted(_metrics.items())
    return {
        name: {labels: cell.value() for labels, cell in metric._cells.copy().items()}
        for name, metric in metrics
    }


def _check_bucket_count(count: int) -> None:
    if not 1 <= count <= _MOST_BUCKETS:
        raise errors.invalid(f"A sampler has from 1 to {_MOST_BUCKETS} buckets")


def _int64(value: int) -> int:
    if value not in _INT64:
        raise errors.OutOfRangeError(None, None, f"A metric holds 64 bits, too few for {value}")
    return value


def _number(value: Any, what: str) -> float:
    if not hasattr(value, "__float__"):
        raise TypeError(f"{what} must be a number, not {value!r}")
    number = float(value)
    if math.isnan(number):
        raise errors.invalid(f"{what} must not be NaN")
    return number


def _text(value: Any, what: str) -> str:
    if not isinstance(value, str):
        raise TypeError(f"{what} must be a string, not {value!r}")
    return value
