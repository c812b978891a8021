"""What `conftest.py` does so that a test's inputs do not depend on the tests before it."""

import sys
from types import ModuleType

from hypothesis import given
from hypothesis import strategies as st


def examples():
    found = []

    @given(st.lists(st.integers(0, 10**6)))
    def collect(numbers):
        found.append(numbers)

    collect()
    return found


def test_loading_a_module_changes_no_example(tmp_path, monkeypatch):
    before, module = examples(), ModuleType("literals")
    module.__file__ = str(tmp_path / "literals.py")
    (tmp_path / "literals.py").write_text(f"NUMBERS = {[*range(5000, 6000)]}")
    monkeypatch.setitem(sys.modules, "literals", module)
    assert examples() == before
