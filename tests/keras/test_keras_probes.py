"""Holds the probes that use Keras to TensorFlow's recorded answers."""

import importlib
import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import keenflow as tf
from tests import answers, probing

TOPICS = [x for x in probing.module_names("probes") if x.startswith("tests.keras.")]


@pytest.mark.parametrize("topic", TOPICS, ids=lambda topic: topic.rpartition(".")[2])
def test_topic(topic, tmp_path):
    done = subprocess.run(
        [sys.executable, "-m", "tests.keras.answering", topic],
        cwd=Path(__file__).resolve().parents[2],
        env=os.environ | {"KERAS_HOME": str(tmp_path), "KERAS_BACKEND": "tensorflow"},
        stdout=subprocess.PIPE,
        check=True,
    )
    found, recorded = json.loads(done.stdout), answers.load(importlib.import_module(topic))
    assert found.keys() == recorded.keys(), "run `make record`"
    problems = [
        answers.mismatch(found[key], probing.expected(tf, probe, recorded[key]), where=key)
        for key, probe in probing.probes(topic).items()
    ]
    if any(problems):
        pytest.fail("\n".join(filter(None, problems)), pytrace=False)
