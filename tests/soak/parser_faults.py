"""Damaged copies of our own valid files: python -m tests.soak.parser_faults FILES [KIND...]

Checksums are made right again, and messages are changed field by field, so that the damage gets
past the first lines of each parser.
"""

import functools
import gzip
import random
import shutil
import sys
import traceback
import zlib
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import keenflow as tf
from keenflow.formats import messages, records
from keenflow.formats.bundle import table
from keenflow.formats.model_messages import models
from tests.soak import isolation
from tests.soak.faulty_calls import FLOATS, INTEGERS, TEXTS, is_deliberate

_NAME_PARTS = ["/", ":", "job", "task", "replica", "device", "CPU", "gpu", "*", "0", "-1", "9" * 30]
_COMPRESSORS = {"": bytes, "GZIP": functools.partial(gzip.compress, mtime=0), "ZLIB": zlib.compress}
# As in TensorFlow, these too say that a file is bad.
_ALLOWED = (tf.errors.OpError, ValueError, TypeError, NotImplementedError, AssertionError, OSError)


class Trial(NamedTuple):
    kind: str
    seed: int
    read: Any

    def __str__(self):
        return f"{self.kind}, seed {self.seed}"


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 5])):
        at = rng.randrange(len(data) + 1)
        new = rng.choice([b"", b"\0", b"\x7f", b"\xff" * 9 + b"\1", rng.randbytes(1), data[:9]])
        data[at : at + rng.choice([0, 1, 1, 1, 8, len(data)])] = new
    return bytes(data)


def _fields(message):
    for field, value in message.ListFields():
        yield message, field
        if field.message_type is not None:
            is_map = field.message_type.GetOptions().map_entry
            inner = value.values() if is_map else value if field.is_repeated else [value]
            yield from (x for each in inner if hasattr(each, "ListFields") for x in _fields(each))


def changed(rng, message):
    """The message with a few fields dropped, or given another field's value or an odd one."""
    found = list(_fields(message))
    for owner, field in rng.sample(found, rng.choice([1, 1, 2])):
        value = getattr(owner, field.name)
        if field.message_type is not None or rng.random() < 0.15:
            if field.is_repeated and hasattr(value, "append") and len(value):
                del value[rng.randrange(len(value))]
            else:
                owner.ClearField(field.name)
            continue
        twin = getattr(rng.choice([x for x, other in found if other is field]), field.name)
        if field.is_repeated and not (len(value) and len(twin)):
            continue
        old = twin[0] if field.is_repeated else twin
        odd = {int: INTEGERS, float: FLOATS, str: TEXTS, bool: [False, True]}.get(type(old))
        new = rng.choice([old, rng.choice(odd) if odd else damaged(rng, old)])
        try:
            if field.is_repeated:
                value[rng.randrange(len(value))] = new
            else:
                setattr(owner, field.name, new)
        except ValueError:
            owner.ClearField(field.name)  # The number is out of the field's range.
    return message.SerializeToString()


def _model():
    model = tf.Module()
    model.weights = {"w": tf.Variable(np.eye(3, dtype="float32")), "s": tf.Variable(["a", ""])}
    pairs = tf.lookup.KeyValueTensorInitializer(["a"], [1])
    model.table = tf.lookup.StaticHashTable(pairs, -1)

    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def call(x):
        x = tf.cond(x[0, 0] > 0, lambda: tf.nn.relu(x @ model.weights["w"]), lambda: x[:, ::-1])
        return {"y": tf.reduce_sum(x, 1), "id": model.table.lookup(model.weights["s"])}

    model.call = call
    return model


def checkpoints():
    path = tf.train.Checkpoint(model=_model()).write("valid")
    index, (data,) = Path("valid.index").read_bytes(), Path().glob("valid.data-*")
    shutil.copy(data, data.name.replace(path, "trial"))

    def read(rng):
        entries = table.read_table(index)
        key = rng.choice(sorted(entries))
        entries[rng.choice([key] * 5 + [damaged(rng, key)])] = damaged(rng, entries[key])
        whole = table.write_table(entries)
        Path("trial.index").write_bytes(whole if rng.random() < 0.8 else damaged(rng, index))
        for name, _ in tf.train.list_variables("trial"):
            tf.train.load_variable("trial", name)
        tf.train.Checkpoint(model=_model()).read("trial").expect_partial()

    return read


def saved_models():
    model = _model()
    tf.saved_model.save(model, "model", model.call)
    valid = Path("model/saved_model.pb").read_bytes()

    def read(rng):
        message = models.SavedModel.FromString(valid)
        Path("model/saved_model.pb").write_bytes(changed(rng, message))
        loaded = tf.saved_model.load("model")
        for function in filter(callable, [*loaded.signatures.values(), getattr(loaded, "call", 0)]):
            function(tf.ones([2, 3]))

    return read


def graphs():
    @tf.function
    def program(x):
        image = tf.nn.conv2d(tf.reshape(x, [1, 2, 3, 1]), tf.ones([2, 2, 1, 2]), 1, "SAME")
        return tf.reduce_sum(tf.concat([image, image * x[0, 0]], 3), 1)

    valid = program.get_concrete_function(tf.TensorSpec([2, 3], name="x")).graph.as_graph_def()

    def read(rng):
        graph = messages.GraphDef.FromString(valid.SerializeToString())
        changed(rng, graph)
        wanted = [f"{valid.node[-1].name}:0"]
        tf.function(lambda x: tf.import_graph_def(graph, {"x:0": x}, wanted))(tf.ones([2, 3]))

    return read


def example_records():
    lists = {"a": {"int64_list": {"value": [1, -2]}}, "b": {"bytes_list": {"value": [b"x"]}}}
    lists["c"] = {"float_list": {"value": [0.5]}}
    example = tf.train.Example(features={"feature": lists}).SerializeToString()
    wanted = {"a": tf.io.FixedLenFeature([2], tf.int64), "b": tf.io.VarLenFeature(tf.string)}
    wanted["c"] = tf.io.FixedLenFeature([], tf.float32, 0)

    def read(rng):
        data = records.framed(damaged(rng, example)) + records.framed(example)
        kind = rng.choice(list(_COMPRESSORS))
        for step in (bytes, _COMPRESSORS[kind]):
            data = step(data) if rng.random() < 0.8 else damaged(rng, step(data))
        Path("trial").write_bytes(data)
        for batch in tf.data.TFRecordDataset("trial", rng.choice([kind] * 9 + ["GZIP"])).batch(2):
            tf.io.parse_example(batch, wanted)

    return read


def device_names():
    def read(rng):
        name = "".join(rng.choices(_NAME_PARTS + TEXTS, k=rng.randrange(12)))
        spec = tf.DeviceSpec.from_string(name)
        if tf.DeviceSpec.from_string(spec.to_string()) != spec:
            raise RuntimeError(f"{name!r} does not come back from {spec.to_string()!r}")
        with tf.device(name):
            tf.ones([1]) + 1

    return read


KINDS = {x.__name__: x for x in (checkpoints, saved_models, graphs, example_records, device_names)}


def fault_of(trial):
    try:
        trial.read(random.Random(trial.seed))
    except Exception as error:
        if isinstance(error, _ALLOWED) and is_deliberate(error):
            return None
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return f"{Path(frame.filename).name}:{frame.lineno}: {error!r}"[:300]
    return None


def trials(kind, count):
    read = KINDS[kind]()
    return ((Trial(kind, seed, read), fault_of) for seed in range(count))


def main(count, *kinds):
    kinds = kinds or KINDS
    failing = isolation.report({x: functools.partial(trials, x, int(count)) for x in kinds})
    print(f"{int(count):,} inputs for each of {len(kinds)} parsers; {failing} have faults")
    return bool(failing)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
