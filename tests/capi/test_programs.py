"""C programs, built and run against the library."""

from operator import attrgetter

import pytest

from tests.capi import toolchain


@pytest.mark.parametrize("source", toolchain.PROGRAMS, ids=attrgetter("stem"))
def test_a_program_prints_what_it_does_on_tensorflow(source, library, tmp_path):
    output = toolchain.run(toolchain.compiled(source, tmp_path, library))
    assert output.splitlines() == source.with_suffix(".out").read_text().splitlines()


@pytest.mark.parametrize("source", toolchain.OWN_PROGRAMS, ids=attrgetter("stem"))
def test_a_program_of_keenflows_own_passes_its_checks(source, library, tmp_path):
    assert toolchain.run(toolchain.compiled(source, tmp_path, library)).endswith("passed\n")
