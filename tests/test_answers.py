"""The checks on recorded answers must be able to fail."""

import importlib.util
from math import inf, nan

import numpy as np
import pytest

import keenflow as tf
from tests import answers, fingerprint
from tests.answers import Raises


def differ(a, b, **options):
    return answers.mismatch(answers.encode(tf, a), answers.encode(tf, b), **options) is not None


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (np.float32([1.0]), np.float32([1.0001])),
        (np.float32([0.0]), np.float32([1e-8])),
        (np.float64([1.0]), np.float64([1 + 1e-11])),
        (np.complex64([1j]), np.complex64([-1j])),
        (np.float32([nan]), np.float32([1.0])),
        (np.float32([inf]), np.float32([-inf])),
        (np.float32([1.0]), np.float64([1.0])),
        (np.float32([1.0]), np.float32([[1.0]])),
        (np.int64([2**62]), np.int64([2**62 + 1])),
        (np.float32([1.0]), tf.constant([1.0])),
        ([1], (1,)),
        ([1], [1, 1]),
        (1, 1.0),
        (1, True),
        ({"a": 1}, {"b": 1}),
        ([None], [np.float32([0.0])]),
        (ValueError(), Raises("TypeError")),
    ],
)
def test_different_results_are_told_apart(a, b):
    assert differ(a, b)
    assert differ(b, a)
    assert not differ(a, a)


@pytest.mark.parametrize(("a", "b"), [(1.0, 1.0000001), (0.0, -0.0)])
def test_rounding_counts_only_where_exactness_is_asked_for(a, b):
    assert not differ(np.float32([a]), np.float32([b]))
    assert differ(np.float32([a]), np.float32([b]), exact=True)


SOURCE = """
SCALE = 2
def helper(x): return x + 1
def make(axis): return lambda tf, x: tf.f(helper(x) * SCALE, axis)
sample, other = (lambda tf: make(0)(tf, 5)), (lambda tf: 7)
"""


@pytest.mark.parametrize(
    ("old", "new", "stale"),
    [
        ("SCALE = 2", "SCALE = 3", True),
        ("x + 1", "x - 1", True),
        ("tf.f", "tf.g", True),
        ("make(0)", "make(1)", True),
        ("tf: 7", "tf: 8", False),
        ("(tf, 5)), ", "(\n    tf,  # a comment\n 5)), \\\n", False),
    ],
)
def test_an_answer_goes_stale_when_its_sample_changes(old, new, stale, tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprint, "_TESTS", tmp_path.resolve())
    (tmp_path / "records").mkdir()
    found = []
    for name, source in [("before", SOURCE), ("after", SOURCE.replace(old, new))]:
        path = tmp_path / "records" / f"{name}.py"
        path.write_text(source)
        spec = importlib.util.spec_from_file_location(name, path)
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        found.append(fingerprint.fingerprint(module.sample))
    assert (found[0] != found[1]) == stale
