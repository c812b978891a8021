"""TensorFlow's OpDefs of a family's ops, in short. Recording the family writes them."""

import importlib
import json
from pathlib import Path


def path_for(module):
    source = Path(module.__file__)
    return source.parent / "op_defs" / f"{source.stem}.json"


def load(module):
    path = path_for(module)
    return json.loads(path.read_text()) if path.exists() else {}


def save(tf, module):
    registry = importlib.import_module("tensorflow.python.framework.op_def_registry")
    lines = [
        f"{json.dumps(record.op)}: {json.dumps(_summary(tf, registry.get(record.op)))}"
        for record in module.RECORDS
    ]
    path_for(module).write_text("{\n" + ",\n".join(lines) + "\n}\n")


def _summary(tf, op_def):
    """Arguments are in the notation of `Op`. An attribute is its kind, then any default."""
    return op_def and {
        "inputs": ", ".join(_argument(tf, arg) for arg in op_def.input_arg),
        "outputs": ", ".join(_argument(tf, arg) for arg in op_def.output_arg),
        "attrs": {
            attr.name: [attr.type, *_default(tf, attr.default_value)] for attr in op_def.attr
        },
    }


def _argument(tf, arg):
    length = arg.number_attr or arg.type_list_attr
    member = arg.type_attr or arg.type_list_attr or tf.as_dtype(arg.type).name
    return f"{arg.name}: {length}*{member}" if length else f"{arg.name}: {member}"


def _default(tf, attr):
    read = {
        "s": bytes.decode,
        "type": lambda number: tf.as_dtype(number).name if number else None,
        "shape": lambda shape: None if shape.unknown_rank else [dim.size for dim in shape.dim],
        "list": lambda members: [
            plain(field.name, x) for field, values in members.ListFields() for x in values
        ],
    }

    def plain(field, value):
        return read[field](value) if field in read else value

    return [plain(field.name, value) for field, value in attr.ListFields()]
