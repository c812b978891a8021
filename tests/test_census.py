"""keenflow has the names that real programs use, by a census that lies beside the repository."""

import csv
import re
from pathlib import Path

import pytest

from keenflow.cli import names

CENSUS = Path(__file__).resolve().parents[2] / "shared" / "api-census.tsv"
# Keras would turn on the alias, which cannot be undone.
EXEMPT = re.compile(r"tf\.(keras|optimizers|initializers|losses|metrics)\b")


@pytest.mark.skipif(not CENSUS.exists(), reason="there is no census")
def test_what_two_projects_or_sonnet_use_exists():
    with CENSUS.open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    used = [row["symbol"] for row in rows if int(row["projects"]) >= 2 or int(row["sonnet"])]
    wanted = [re.sub(r"^tf\b", "tensorflow", name) for name in used if not EXEMPT.match(name)]
    assert "tensorflow.reshape" in wanted
    assert [name for name in wanted if names.is_missing(name)] == []
