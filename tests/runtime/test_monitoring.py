"""Counters, gauges and samplers."""

import math
import sys

import pytest

import keenflow as tf
from keenflow.runtime import monitoring
from tests.threads import together

Rejected = tf.errors.InvalidArgumentError
LARGEST = sys.float_info.max


@pytest.fixture
def name(request):
    return f"/test/{request.node.name}"


def test_a_counter_starts_at_zero_and_never_decreases(name):
    cell = monitoring.Counter(name, "").get_cell()
    assert cell.value() == 0
    for amount in (1, 0, 4):
        cell.increase_by(amount)
    for amount, error in ((-1, Rejected), (0.5, TypeError), (1 << 63, tf.errors.OutOfRangeError)):
        with pytest.raises(error):
            cell.increase_by(amount)
    assert cell.value() == 5


def test_each_tuple_of_labels_has_its_own_cell(name):
    counter = monitoring.Counter(name, "", "from", "to")
    for labels, amount in ((("a", "b"), 1), (("b", "a"), 2), (("a", "b"), 4)):
        counter.get_cell(*labels).increase_by(amount)
    assert monitoring.collect()[name] == {("a", "b"): 5, ("b", "a"): 2}
    with pytest.raises(Rejected, match="has the labels"):
        counter.get_cell("a")
    with pytest.raises(TypeError, match="string"):
        counter.get_cell("a", 1)


@pytest.mark.parametrize(
    ("kind", "first", "later", "bad"),
    [
        (monitoring.IntGauge, 0, [5, -3], 1.5),
        (monitoring.StringGauge, "", ["a", "b"], 1),
        (monitoring.BoolGauge, False, [True, False, True], "yes"),
    ],
)
def test_a_gauge_starts_empty_and_keeps_the_last_value(name, kind, first, later, bad):
    cell = kind(name, "").get_cell()
    assert cell.value() == first and type(cell.value()) is type(first)
    for value in later:
        cell.set(value)
    with pytest.raises(TypeError):
        cell.set(bad)
    assert cell.value() == later[-1]


@pytest.mark.parametrize(
    ("kind", "most"),
    [
        (monitoring.Counter, 2),
        (monitoring.IntGauge, 2),
        (monitoring.BoolGauge, 2),
        (monitoring.StringGauge, 4),
        (lambda name, *rest: monitoring.Sampler(name, [1], *rest), 2),
    ],
)
def test_metrics_take_up_to_two_labels_and_string_gauges_four(name, kind, most):
    for count in range(most + 1):
        labels = "abcd"[:count]
        metric = kind(f"{name}/{count}", "", *labels)
        assert metric.get_cell(*labels) is metric.get_cell(*labels)
    with pytest.raises(Rejected, match=f"at most {most}"):
        kind(name, "", *"abcde"[: most + 1])


def test_a_name_is_taken_while_its_metric_lives(name):
    counter = monitoring.Counter(name, "")
    with pytest.raises(tf.errors.AlreadyExistsError):
        monitoring.IntGauge(name, "")
    del counter
    assert name not in monitoring.collect()
    assert monitoring.IntGauge(name, "").name == name


def test_a_sampler_gives_a_histogram_proto_with_exponential_buckets(name):
    cell = monitoring.Sampler(name, monitoring.exponential_buckets(1, 2, 2), "").get_cell()
    cell.add(1)
    cell.add(5)
    histogram = cell.value()
    assert histogram.DESCRIPTOR.name == "HistogramProto"
    assert (histogram.bucket_limit, histogram.bucket) == ([1, 2, LARGEST], [0, 1, 1])
    assert (histogram.num, histogram.sum, histogram.sum_squares) == (2, 6, 26)
    assert (histogram.min, histogram.max) == (1, 5)


def test_the_outer_buckets_take_every_number_and_nan_is_rejected(name):
    cell = monitoring.Sampler(name, [0], "").get_cell()
    for sample in (-math.inf, LARGEST, math.inf, tf.constant(-1.0)):
        cell.add(sample)
    with pytest.raises(Rejected, match="NaN"):
        cell.add(math.nan)
    assert cell.value().bucket == [2, 2]


@pytest.mark.parametrize("limits", [[], [2, 1], [1, 1], [math.inf], [math.nan]], ids=str)
def test_bad_limits_are_rejected(name, limits):
    with pytest.raises(Rejected):
        monitoring.Sampler(name, limits, "")


@pytest.mark.parametrize("given", [(0, 2, 2), (1, 1, 2), (1, 2, 0), (1, 2, 1 << 40)], ids=str)
def test_bad_exponential_buckets_are_rejected(given):
    with pytest.raises(Rejected):
        monitoring.exponential_buckets(*given)


def test_no_update_is_lost_between_threads(name):
    counter = monitoring.Counter(name, "", "label")
    sampler = monitoring.Sampler(f"{name}/samples", [1], "")

    def count():
        for step in range(2000):
            counter.get_cell(str(step % 50)).increase_by(1)
            sampler.get_cell().add(2)

    together(*[count] * 4)
    assert set(monitoring.collect()[name].values()) == {160}
    assert (sampler.get_cell().value().sum, sampler.get_cell().value().num) == (16000, 8000)
