"""No public name or parameter changes unnoticed, and editors know every name."""

import subprocess
import sys

import jedi
import pytest

from tests import public_api

NAMESPACES = dict(public_api.namespaces())


def script(code):
    project = jedi.Project(public_api.STUBS.parents[1], added_sys_path=[public_api.STUBS.parent])
    return jedi.Script(code, project=project, environment=jedi.InterpreterEnvironment())


def test_the_names_and_their_parameters_are_as_pinned():
    # In a new process, since other tests register ops.
    program = "from tests import public_api; print(*public_api.listing(), sep='\\n')"
    found = subprocess.check_output([sys.executable, "-c", program], text=True)
    pinned = public_api.PINNED.read_text("utf-8")
    assert found.splitlines() == pinned.splitlines(), "If that is meant, run `make public-api`"


@pytest.mark.parametrize("path", NAMESPACES)
def test_an_editor_completes_every_name(path):
    title = f"tf{path.removeprefix('keenflow')}."
    offered = {each.name for each in script(f"import keenflow as tf\n{title}").complete()}
    lines = [x.partition("(")[0] for x in public_api.PINNED.read_text("utf-8").splitlines()]
    names = {x.removeprefix(title).partition(".")[0] for x in lines if x.startswith(title)}
    assert names <= offered


@pytest.mark.parametrize(
    "code",
    [
        "import keenflow as tf\ntf.nn.moments(",
        "from keenflow.nn import moments\nmoments(",
    ],
)
def test_an_editor_shows_the_parameters_of_a_name_that_loads_on_first_use(code):
    (signature,) = script(code).get_signatures()
    assert [x.name for x in signature.params][:3] == ["x", "axes", "shift"]


@pytest.mark.parametrize("value", ["tf.constant(1.0)", "tf.matmul(a, b)", "tf.Variable(1.0)"])
def test_an_editor_completes_the_methods_of_a_result(value):
    offered = {each.name for each in script(f"import keenflow as tf\n{value}.").complete()}
    assert {"numpy", "shape", "dtype"} <= offered
