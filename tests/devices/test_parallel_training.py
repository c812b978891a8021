"""Data-parallel training on two logical CPUs."""

import pytest

import keenflow as tf
from keenflow import runtime
from tests.devices.digits import check_two_replicas_match_one_device


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function], ids=["eager", "function"])
def test_the_digits_model_on_two_replicas_matches_one_device(wrap):
    with runtime.Context(cpu_count=2):
        check_two_replicas_match_one_device(["CPU:0", "CPU:1"], wrap)
