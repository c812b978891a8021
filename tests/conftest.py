import os
import signal
import tempfile

import pytest
from hypothesis import settings
from hypothesis.internal.conjecture import providers

from keenflow.core import offload
from keenflow.function import payoff, single_ops
from keenflow.ops import random_streams

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Else it mixes in the literals of whichever modules earlier tests have loaded. It has no setting.
providers.is_local_module_file = lambda path: False


def pytest_configure(config):
    # The tests compile afresh, and leave the user's cache of machine code alone.
    folder = tempfile.TemporaryDirectory(prefix="keenflow-tests-")
    os.environ["KEENFLOW_CACHE_DIR"] = folder.name
    config.add_cleanup(folder.cleanup)


@pytest.fixture(autouse=True)
def _compiling_always_repays(monkeypatch):
    """The tests' arrays are small, and must still reach the code that is general in its sizes."""
    monkeypatch.setattr(payoff, "repays", lambda *arguments: True)


@pytest.fixture(autouse=True)
def _earlier_tests_leave_no_trace():
    """Their work would decide which large eager ops run compiled, and their seed what is drawn."""
    single_ops._uses.clear()
    offload.forget()
    random_streams.set_seed(None)


@pytest.fixture(scope="session", autouse=True)
def interrupts_are_raised():
    """A shell's background job ignores Ctrl-C, and the tests of it would then never end."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
