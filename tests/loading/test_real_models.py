"""Other people's models, which are kept beside the project where they are present at all."""

import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[3] / "shared" / "models"


@pytest.mark.skipif(not (FOLDER / "check.py").exists(), reason="The models are not here")
def test_every_model_gives_tensorflows_answers():
    count = len(list(FOLDER.glob("*/case.json")))
    command = [sys.executable, str(FOLDER / "check.py"), "keenflow"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.stdout.endswith(f"\n{count} of {count} models match\n"), done.stdout + done.stderr
