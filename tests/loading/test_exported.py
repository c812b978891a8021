"""What TensorFlow exported gives here what it gave there."""

import importlib

import pytest

import keenflow as tf
from tests import answers, probing
from tests.loading import recording

MODULES = list(map(importlib.import_module, probing.module_names("exported")))
CASES = [(module, name) for module in MODULES for name in recording.cases(module)]


@pytest.mark.parametrize(("module", "name"), CASES, ids=[name for _, name in CASES])
def test_case(module, name, tmp_path):
    case = getattr(module, name)
    entry = answers.load(module).get(case.key)
    assert entry, "The case has changed: record it again"
    recording.unpack(entry, tmp_path)
    problem = answers.mismatch(answers.encode(tf, case.use(tf, tmp_path)), entry["result"])
    assert not problem, problem
