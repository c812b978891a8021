"""Keras on TensorFlow reads what Keras on keenflow wrote, and the other way round."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("order", [("keenflow", "tensorflow"), ("tensorflow", "keenflow")], ids=str)
def test_files_checkpoints_and_exported_models(order, tmp_path):
    for framework, action in zip(order, ["write", "read"], strict=True):
        subprocess.run(
            [sys.executable, "-m", "tests.keras.exchanging", framework, action, tmp_path],
            cwd=ROOT,
            env=os.environ | {"PYTHONPATH": str(ROOT / "src"), "KERAS_BACKEND": "tensorflow"},
            check=True,
        )
    written, read = np.load(tmp_path / "write.npz"), np.load(tmp_path / "read.npz")
    assert sorted(written) == sorted(read)
    for name in written:
        np.testing.assert_allclose(read[name], written[name], 1e-5, 1e-6, err_msg=name)
