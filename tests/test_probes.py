"""Holds every probe to TensorFlow's recorded answer. See `tests.probing`."""

import functools
import importlib

import pytest

import keenflow as tf
from tests import answers, probing
from tests.distribute.cpus import logical_cpus

# Those that use Keras run in other processes.
TOPICS = [x for x in probing.module_names("probes") if not x.startswith("tests.keras.")]
# Before any runs, since a key covers the module's data, to which a probe may add.
PROBES = {topic: probing.probes(topic) for topic in TOPICS}


@functools.cache
def recorded(topic):
    return answers.load(importlib.import_module(topic))


@pytest.mark.parametrize("topic", TOPICS)
def test_answers_are_current(topic):
    assert recorded(topic).keys() == PROBES[topic].keys(), "run `make record`"


@pytest.mark.parametrize(
    ("topic", "key", "probe"),
    [
        pytest.param(topic, key, probe, id=f"{topic.rpartition('.')[2]}-{key.split()[0]}")
        for topic in TOPICS
        for key, probe in PROBES[topic].items()
    ],
)
def test_probe(topic, key, probe):
    if key not in recorded(topic):
        pytest.fail("The answer is missing or stale; run `make record`", pytrace=False)
    expected = probing.expected(tf, probe, recorded(topic)[key])
    with logical_cpus(getattr(importlib.import_module(topic), "LOGICAL_CPUS", 1)):
        result = probing.attempt(probe, tf)
    problem = answers.mismatch(answers.encode(tf, result), expected)
    if problem and isinstance(result, Exception):
        raise AssertionError(problem) from result
    if problem:
        pytest.fail(problem, pytrace=False)
