"""The folder of real models, which is kept beside the project since they are not ours."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from benchmarks.engines import ROOT

FOLDER = Path(os.environ.get("KEENFLOW_BENCH_MODELS") or ROOT.parent / "shared" / "models")


@dataclass(frozen=True)
class RealModel:
    """A folder with `model/` or `model.pb`, `case.json`, `inputs.npz` and `expected.npz`."""

    folder: Path

    @property
    def usage(self):
        return json.loads((self.folder / "case.json").read_bytes())

    def inputs(self):
        return self._arrays("inputs.npz", "in")

    def expected(self):
        return self._arrays("expected.npz", "out")

    def _arrays(self, file, prefix):
        with np.load(self.folder / file) as stored:
            return [stored[f"{prefix}{place}"] for place in range(len(stored))]


def find():
    return [RealModel(path.parent.resolve()) for path in sorted(FOLDER.glob("*/case.json"))]
