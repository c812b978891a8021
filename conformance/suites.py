"""Which tests run, and how many of them must pass."""

import sysconfig
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent
PACKAGES = Path(sysconfig.get_path("purelib"))
_SONNET = PACKAGES / "sonnet" / "src"


class Suite(NamedTuple):
    name: str
    folder: Path
    patterns: str
    least: int
    extra: bool = False

    def files(self) -> list[Path]:
        found = [sorted(self.folder.glob(pattern)) for pattern in self.patterns.split()]
        if not all(found):
            raise FileNotFoundError(f"{self.folder} lacks some of {self.patterns}")
        return [file for files in found for file in files]


SUITES = (
    Suite("sonnet", _SONNET, "*_test.py nets/**/*_test.py", 909),
    Suite("sonnet-optimizers", _SONNET, "optimizers/*_test.py", 280),
    Suite("einops", PACKAGES / "einops" / "tests", "test_*.py", 55),
    Suite("eagerpy", HERE, "test_eagerpy.py", 177),
    Suite("sonnet-functional", _SONNET, "functional/*_test.py", 30, extra=True),
    Suite("sonnet-distribute", _SONNET, "distribute/*_test.py", 23, extra=True),
    Suite("sonnet-conformance", _SONNET, "conformance/*_test.py", 1115, extra=True),
)
