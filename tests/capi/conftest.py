import sys

import pytest

from tests.capi import toolchain


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """What `build-capi` writes, in a folder whose name needs quoting."""
    return toolchain.build_library(sys.executable, tmp_path_factory.mktemp("c, é") / "a b")
