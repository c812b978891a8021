"""`keenflow inspect` and `keenflow predict` on other people's models, where those are present."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from keenflow.cli import app
from tests.loading.test_real_models import FOLDER

CASES = {x.parent.name: x.parent for x in sorted(FOLDER.glob("*/case.json"))}


@pytest.mark.parametrize("folder", CASES.values(), ids=CASES)
def test_it_is_described_and_gives_tensorflows_answer(folder, tmp_path):
    case = json.loads((folder / "case.json").read_bytes())
    is_frozen = case["kind"] == "graph_def"
    model = str(folder / ("model.pb" if is_frozen else "model"))
    inspected = CliRunner().invoke(app, ["inspect", model, "--json"])
    found = json.loads(inspected.stdout)
    assert not found["load_error"]
    if not is_frozen:
        (graph,) = [x for x in found["graphs"] if x["tags"] == sorted(case["tags"])]
        found = graph["signatures"][case["signature"]]
    assert not found["missing_ops"]
    assert found["inputs"].keys() >= set(case["inputs"])
    assert found["outputs"].keys() >= set(case["outputs"])

    options = [f"--fetch={name}" for name in case["outputs"]]
    if not is_frozen:
        options += [f"--signature={case['signature']}", f"--tags={','.join(case['tags'])}"]
    inputs = [f"{name}={folder}/inputs.npz[in{n}]" for n, name in enumerate(case["inputs"])]
    done = CliRunner().invoke(app, ["predict", model, *inputs, *options, f"-o{tmp_path}/y.npz"])
    assert done.exit_code == 0, done.stderr
    with np.load(tmp_path / "y.npz") as got, np.load(folder / "expected.npz") as expected:
        for place, name in enumerate(case["outputs"]):
            want = expected[f"out{place}"]
            if want.dtype.kind == "f":
                limit = 1e-4 * np.abs(want).max()
                np.testing.assert_allclose(got[name], want, rtol=0, atol=limit, strict=True)
            else:
                assert got[name].tolist() == want.tolist()
