"""The Python examples in the docs run, and their assertions hold."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EXAMPLES = [
    pytest.param(code, id=f"{page.name}-{number}")
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text("utf-8"), re.S))
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_example(code, tmp_path):
    assert "assert " in code, "an example must check its result"
    # From a file, since autograph reads the source.
    path = tmp_path / "example.py"
    path.write_text(code, "utf-8")
    if "keras" in code:
        # It turns on the alias, which cannot be undone.
        subprocess.run([sys.executable, path], check=True)
    else:
        exec(compile(code, path, "exec"), {})
