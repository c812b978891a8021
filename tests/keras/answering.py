"""Prints keenflow's answers to one topic of probes, as JSON: python -m tests.keras.answering TOPIC

Keras needs the alias, which cannot be undone, so its probes run in a process of their own.
"""

import contextlib
import importlib
import json
import sys
import traceback

import keenflow as tf
from tests import answers, probing
from tests.distribute.cpus import logical_cpus


def answer(probe):
    result = probing.attempt(probe, tf)
    if isinstance(result, Exception):
        traceback.print_exception(result)
    return answers.encode(tf, result)


if __name__ == "__main__":
    topic = sys.argv[1]
    cpus = getattr(importlib.import_module(topic), "LOGICAL_CPUS", 1)
    with logical_cpus(cpus), contextlib.redirect_stdout(sys.stderr):
        found = {key: answer(probe) for key, probe in probing.probes(topic).items()}
    print(json.dumps(found))
