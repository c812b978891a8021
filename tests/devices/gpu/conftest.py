"""These tests run on simulated cards, or on the machine's own with KEENFLOW_TEST_CARD=1."""

import contextlib
import functools
import gc
import os

import pytest

from keenflow.core import precision
from keenflow.core.contexts import default_context
from keenflow.devices.gpu import discovery

IS_REAL = os.environ.get("KEENFLOW_TEST_CARD") == "1"


def _simulator():
    from tests.devices.gpu import simulator  # It imports CuPy, which takes a second.

    return simulator


@functools.cache
def _devices():
    """They last, so that each kernel is compiled only once."""
    from keenflow.devices.gpu import cupy_card

    return discovery.devices_of([*map(cupy_card.CupyCard, range(cupy_card.count()))])


@pytest.fixture(autouse=True)
def gpus(monkeypatch):
    """The default context's GPUs. TF32 is off, since the recorded answers have all of float32."""
    monkeypatch.setattr(precision, "settings", precision.Settings(tf32=False))
    context = default_context()
    if IS_REAL:
        found = [device for device in context.devices() if device.is_preferred]
        assert found, "keenflow has found no GPU"
        yield found
        return
    with _simulator().installed(), contextlib.ExitStack() as stack:
        monkeypatch.setattr(discovery, "cards", lambda: [device.card for device in _devices()])
        for device in _devices():
            context.add_device(device)
        stack.callback(_remove_gpus, context)
        yield _devices()
    assert not _simulator().overruns, "a kernel wrote outside its memory"


def _remove_gpus(context):
    for device in context.devices():
        if device.is_preferred:
            context.remove_device(device.name)


@pytest.fixture
def two_gpus(gpus):
    if len(gpus) < 2:
        pytest.skip("there is only one GPU")
    return gpus[:2]


@pytest.fixture
def events():
    """What the simulated cards are asked to do, counted."""
    if IS_REAL:
        pytest.skip("only simulated cards count their work")
    gc.collect()
    _simulator().events.clear()
    return _simulator().events
