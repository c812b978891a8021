"""The demo learns, says how it is doing, and fails when it does not learn."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

DEMO = Path(__file__).parents[1] / "examples" / "digits.py"


@pytest.fixture(scope="module")
def output():
    demo = subprocess.run([sys.executable, DEMO], capture_output=True, text=True, timeout=300)
    assert demo.returncode == 0, demo.stderr
    return demo.stdout


def number_after(label, output):
    return float(re.search(rf"{label}: +([\d.]+)", output)[1])


def test_reaches_96_percent_on_held_out_images(output):
    assert number_after("Held-out accuracy", output) >= 96


def test_shows_the_loss_falling(output):
    losses = [float(loss) for loss in re.findall(r"loss ([\d.]+)", output)]
    assert len(losses) >= 5
    assert losses[-1] < losses[0] / 10


def test_compiled_step_is_faster_than_eager(output):
    assert 0 < number_after("Compiled step", output) < number_after("Eager step", output)


def test_exits_with_an_error_when_the_model_does_not_learn():
    main = runpy.run_path(str(DEMO))["main"]
    main.__globals__.update(LEARNING_RATE=0.0, EPOCHS=1)
    with pytest.raises(SystemExit, match="below the required 96%"):
        main()
