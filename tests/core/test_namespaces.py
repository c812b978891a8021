"""The namespaces can be imported from, and say what they lack."""

import importlib
import pickle
import subprocess
import sys
from types import FunctionType

import pytest

import keenflow as tf
from keenflow.api._namespaces import namespaces_in


def paths_under(path):
    inner = [f"{path}.{name}" for name in namespaces_in("keenflow" + path)]
    return [path, *[found for each in inner for found in paths_under(each)]]


PATHS = paths_under("")
LAYERS = (".autodiff", ".runtime")


def test_both_forms_of_import():
    import keenflow.nn
    from keenflow.math import log

    assert keenflow.nn.relu is tf.nn.relu
    assert log is tf.math.log


@pytest.mark.parametrize("path", [path for path in PATHS if path not in LAYERS])
def test_a_missing_name_is_said_not_to_be_built(path):
    with pytest.raises(AttributeError, match=rf"tf{path}\.conv9d, keenflow has not built it"):
        importlib.import_module("keenflow" + path).conv9d  # noqa: B018


@pytest.mark.parametrize("path", PATHS)
def test_every_function_can_be_sent_to_another_process(path):
    namespace = importlib.import_module("keenflow" + path)
    for member in (getattr(namespace, name) for name in namespace.__all__):
        if isinstance(member, FunctionType):
            assert pickle.loads(pickle.dumps(member)) is member


def test_a_namespace_is_whole_when_first_imported_by_its_private_name():
    program = "import keenflow.api.io.gfile, keenflow as tf; assert tf.io.gfile.exists('.')"
    subprocess.run([sys.executable, "-c", program], check=True)
