"""Each op has TensorFlow's arguments and attributes, so a node means the same to both."""

import importlib

import numpy as np
import pytest

from keenflow.core import attributes
from keenflow.core.op import REQUIRED, all_ops
from tests import probing
from tests.ops import schemas

FAMILIES = [importlib.import_module(name) for name in probing.module_names("records")]
OPS = [pytest.param(family, x.op, id=x.op) for family in FAMILIES for x in family.RECORDS]


def spelled(args):
    return ", ".join(
        f"{arg.name}: {arg.length + '*' if arg.length else ''}{getattr(arg.type, 'name', arg.type)}"
        for arg in args
    )


def as_stored(name, kind, value):
    if value is REQUIRED:
        return "required"
    value = attributes.normalize(name, kind, value)
    return np.float32(value) if kind == "float" else value


@pytest.mark.parametrize(("family", "name"), OPS)
def test_schema_is_that_of_tensorflows_op_def(family, name):
    recorded = schemas.load(family)
    assert name in recorded, "run `make record`"
    op, theirs = all_ops()[name], recorded[name]
    assert theirs is not None, "TensorFlow has no such op"
    assert spelled(op.inputs) == theirs["inputs"]
    assert spelled(op.outputs) == theirs["outputs"]
    kinds = {key: kind for key, kind in op.attr_kinds.items() if kind != attributes.PRIVATE}
    assert kinds == {key: kind for key, (kind, *_) in theirs["attrs"].items()}
    # The inputs imply the other attributes, so their defaults are never used.
    for key in kinds.keys() & op.attrs.keys():
        kind, default = [*theirs["attrs"][key], REQUIRED][:2]
        assert as_stored(key, kind, op.attrs[key]) == as_stored(key, kind, default), key
