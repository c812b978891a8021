"""The names, order and defaults of arguments are TensorFlow's."""

import enum
import inspect

import pytest

import keenflow as tf
from tests import signatures

RECORDED = signatures.load()
OWN = ("ParallelDevice", "alias_tensorflow", "saved_model.trusted")
DIFFERENT = {
    "DType": "`handle_data` is TensorFlow's own bookkeeping",
    "dtypes.DType": "as above",
    "errors.OpError": "its subclasses share the constructor, which takes the code among *args",
    "distribute.ReplicaContext": "only a strategy makes one",
    "distribute.StrategyExtended": "as above",
    "experimental.RowPartition": "TensorFlow's constructor is private too",
    "config.experimental_connect_to_cluster": "the cluster is Dask's",
}


def namespaces():
    return sorted({name.rpartition(".")[0] for name in RECORDED})


def members(path):
    space = tf
    for part in filter(None, path.split(".")):
        space = getattr(space, part, None)
    names = [name for name in getattr(space, "__all__", ()) if not name.startswith("_")]
    found = {f"{path}.{name}".lstrip("."): getattr(space, name) for name in names}
    return {name: member for name, member in found.items() if not inspect.ismodule(member)}


def difference(member, recorded):
    # With no named parameter, as for a class written in C++, there is nothing to hold to.
    if not recorded or set(recorded) <= {"*", "**"}:
        return None
    if inspect.isclass(member) and issubclass(member, enum.Enum):
        return None
    ours = signatures.parameters(member)
    # TensorFlow's `**kwargs` hides arguments that may be spelled out after the others.
    if recorded[-1] == "**":
        recorded, ours = recorded[:-1], ours and ours[: len(recorded) - 1]
    return None if ours == recorded else f"has {ours}, but TensorFlow's has {recorded}"


@pytest.mark.parametrize("path", namespaces())
def test_public_names_and_their_parameters_are_tensorflows(path):
    problems = []
    for name, member in members(path).items():
        if name not in RECORDED:
            problems += [] if name in OWN else [f"TensorFlow has no tf.{name}"]
        elif name not in DIFFERENT and (problem := difference(member, RECORDED[name])):
            problems.append(f"tf.{name} {problem}")
    assert not problems, "\n".join(problems)
