"""`keenflow inspect` and `keenflow predict`."""

import io
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from typer.testing import CliRunner

import keenflow as tf
from keenflow.cli import app
from tests.formats.texts import attr
from tests.loading.graphs import node, placeholder, text_constant, write_model
from tests.loading.test_files import POINTER


def command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def values(*arguments):
    result = command("predict", *arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return {name: x["values"] for name, x in json.loads(result.stdout)["outputs"].items()}


def refusal(*arguments):
    result = command(*arguments)
    assert result.exit_code == 2
    return result.stderr


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    root = tf.Module()
    root.w, root.calls = tf.Variable([[1.0], [10.0]], name="w"), tf.Variable(0, name="calls")

    def traced(function, **specs):
        return tf.function(function, autograph=False).get_concrete_function(**specs)

    pairs, column = tf.TensorSpec([None, 2]), tf.TensorSpec([None])
    signatures = {
        "serving_default": traced(lambda x: {"y": x @ root.w}, x=pairs),
        "two": traced(
            lambda x, n: {"x": x, "n": n + 1}, x=pairs, n=tf.TensorSpec([None], tf.int64)
        ),
        "scaled": traced(lambda x, k: {"y": x * k}, x=column, k=tf.TensorSpec([])),
        "text": traced(lambda s: {"s": tf.identity(s)}, s=tf.TensorSpec([None], tf.string)),
        "running": traced(lambda x: {"y": tf.cumsum(x)}, x=column),
        "total": traced(lambda x: {"y": tf.reduce_sum(x)}, x=column),
        "counting": traced(
            lambda x: {"y": x + root.calls.assign_add(1)}, x=tf.TensorSpec([None], tf.int32)
        ),
        "single": traced(lambda x: {"y": tf.reshape(x, [1]) * 2}, x=tf.TensorSpec([1])),
    }
    folder = tmp_path_factory.mktemp("versions") / "10"
    tf.saved_model.save(root, str(folder), signatures)
    tf.saved_model.save(tf.Module(), str(folder.with_name("9")))
    folder.with_name("11").mkdir()
    return folder


@pytest.fixture
def frozen(tmp_path):
    nodes = placeholder(), placeholder("k"), node("m", "Mul", "x k"), node("y", "Neg", "m")
    (path := tmp_path / "graph.pbtxt").write_text(" ".join([*nodes, text_constant("note", "")]))
    return path


def written(folder, name, data):
    (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
    return folder / name


def saved(save, *arrays, **named):
    save(buffer := io.BytesIO(), *arrays, **named)
    return buffer.getvalue()


@pytest.mark.parametrize("way", [".", "saved_model.pb", ".."])
def test_a_model_is_named_by_its_folder_its_file_or_its_versions(model, way):
    found = json.loads(command("inspect", (model / way).resolve(), "--json").stdout)
    (graph,) = found["graphs"]
    assert (found["path"], graph["tags"]) == (str(model), ["serve"])
    assert graph["signatures"]["serving_default"] == {
        "inputs": {"x": {"dtype": "float32", "shape": [None, 2]}},
        "outputs": {"y": {"dtype": "float32", "shape": [None, 1]}},
        "missing_ops": [],
    }
    assert {"name": "w", "dtype": "float32", "shape": [2, 1]} in graph["variables"]
    assert values(model / way, "--set", "x=[1, 2]") == {"y": [[21]]}


def test_the_text_has_shapes_and_variables(model):
    lines = [line.split() for line in command("inspect", model).stdout.splitlines()]
    assert ["input", "x", "float32", "(None,", "2)"] in lines and ["calls", "int32", "()"] in lines


def test_only_the_absent_ops_that_are_reached_are_listed(tmp_path):
    nodes = node("a", "Beta9", "x"), node("y", "Alpha9", "a"), node("unused", "Gamma9", "x")
    folder = write_model(tmp_path, placeholder("x", "DT_STRING"), *nodes, inputs=["x"])
    result = command("inspect", folder)
    assert result.exit_code == 1 and result.stdout.endswith("keenflow lacks: Alpha9, Beta9\n")
    assert "'Alpha9', 'Beta9'" in refusal("predict", folder, "--set", 'x="a"')


def test_a_frozen_graph_has_likely_inputs_and_outputs(frozen):
    found = json.loads(command("inspect", frozen.parent, "--json").stdout)
    assert (list(found["inputs"]), list(found["outputs"])) == (["x:0", "k:0"], ["y:0"])
    assert values(frozen, "--set=x=[1, 2]", "--set=k:0=3") == {"y:0": [-3, -6]}
    assert values(frozen, "--set=x=2", "--set=k=3", "--fetch=m") == {"m:0": 6}
    assert values(frozen, "--set=m=5") == {"y:0": -5}
    assert "['k:0']" in refusal("predict", frozen, "--set=x=1")


def test_tags_choose_a_graph(tmp_path):
    def graph(*tags):
        listed = " ".join(f'tags: "{tag}"' for tag in tags)
        write_model(tmp_path, text_constant("y", tags[0]), more=f"meta_info_def {{ {listed} }}")
        return (tmp_path / "saved_model.pbtxt").read_text()

    written(tmp_path, "saved_model.pbtxt", graph("train") + graph("eval", "gpu"))
    assert len(json.loads(command("inspect", tmp_path, "--json").stdout)["graphs"]) == 2
    assert values(tmp_path, "--tags", "gpu,eval") == {"y": "eval"}
    assert "--tags 'train' or --tags 'eval,gpu'" in refusal("predict", tmp_path)


X = np.array([[1, 2], [3, 4.5]])
SAME = {
    "x.npy": saved(np.save, X),
    "swapped.npy": saved(np.save, np.asfortranarray(X, ">f4")),
    "x.npz": saved(np.savez, x=X, other=X.T),
    "unnamed.npz": saved(np.savez_compressed, X),
    "list.json": "[[1, 2], [3, 4.5]]",
    "named.json": '{"x": [[1, 2], [3, 4.5]]}'.encode("utf-16"),
    "records.json": '{"instances": [{"x": [1, 2], "id": 1}, {"x": [3, 4.5]}]}',
    "bare.csv": "1,2\n3,4.5",
    "a=b [1].CSV": "1,2\n3,4.5",
    "sheet.csv": '\r\nwidth, height,\r\n"1", 2,\r\n,,\r\n3,45e-1,\r\n\r\n'.encode("utf-8-sig"),
    "indexed.csv": ",x[1],x[0]\n0,2,1\n1,4.5,3\n",
}


@pytest.mark.parametrize("name", SAME)
def test_each_format_gives_the_same_answer(model, tmp_path, name):
    assert values(model, written(tmp_path, name, SAME[name])) == {"y": [[21], [48]]}


BAD = [
    ("x.csv", "", "it is empty"),
    ("x.csv", "a,b\n", "no rows"),
    ("x.csv", "1;2\n3;4\n", "line 1, column 1: .* --delimiter ';'"),
    ("x.csv", "a,b\n1,2\n3\n", "line 3 has 1 cell"),
    ("x.csv", "a,b\n1,\n", "line 2, column 2"),
    ("x.csv", "1,O\n3,4\n", "line 1, column 2"),
    ("x.csv", 'a,b\n"1,5",2\n', "'1,5' is not a number"),
    ("x.csv", "0,1\n3,4\n", "--header or --no-header"),
    ("x.csv", ",a\n0,4\n", "column 1 has no name"),
    ("x.csv", "1,2,3\n", "3 column"),
    ("x.csv", "é,b\n1,2".encode("cp1252"), "not UTF-8"),
    ("x.csv", POINTER, "Git LFS"),
    ("x.json", "[[1, 2], [3]]", "differ in length"),
    ("x.json", "[[1, null]]", "null where a number"),
    ("x.json", "[[1, 1e39]]", "does not fit float32"),
    ("x.json", '{"x": [1, 2], "x": [3, 4]}', "twice"),
    ("x.json", '{"a": 1, "b": 2}', r"none of \['x'\]"),
    ("x.json", "[[1, 2],]", "not JSON"),
    ("x.npy", saved(np.save, X)[:-1], "cut off"),
    ("x.npy", saved(np.save, X.astype(object)), "pickled"),
    ("x.npy", saved(np.save, np.ones((2, 3))), r"shape \(2, 3\)"),
    ("x.npy", b"", "not a file that numpy"),
    ("x.npz", saved(np.savez, X)[:-30], "zip"),
    ("x.txt", "1 2", "come from a .npy"),
]


@pytest.mark.parametrize(("name", "data", "cause"), BAD, ids=[cause for *_, cause in BAD])
def test_a_bad_input_is_refused_with_its_file_and_cause(model, tmp_path, name, data, cause):
    assert re.search(f"{name}: .*{cause}", refusal("predict", model, written(tmp_path, name, data)))


def test_the_options_of_a_table(model, tmp_path):
    path = written(tmp_path, "x.csv", "0\t1\n3\t4\n")
    assert values(model, path, "--delimiter=\\t", "--header") == {"y": [[43]]}
    assert values(model, path, "--delimiter=\\t", "--no-header") == {"y": [[10], [43]]}


def test_several_inputs_and_exact_integers(model, tmp_path):
    large, two = 2**60 + 1, (model, "--signature=two")
    table = written(tmp_path, "t.csv", f"n,x[0],x[1]\n{large},1,2\n3.0,3,4.5\n")
    expected = {"n": [large + 1, 4], "x": X.tolist()}
    assert values(*two, table) == expected
    array = written(tmp_path, "x.npy", SAME["x.npy"])
    assert values(*two, array, f"n={table}[n]") == expected
    assert "say which" in refusal("predict", *two, array)
    assert "twice" in refusal("predict", *two, table, f"x={array}")
    assert "1.5 at [0] does not fit int64" in refusal("predict", *two, array, "--set=n=[1.5, 2]")


def test_strings_and_bytes(model, tmp_path):
    text, expected = (model, "--signature=text"), {"s": ["é, 1", "007"]}
    assert values(*text, written(tmp_path, "s.csv", 's\n"é, 1"\n007\n')) == expected
    assert values(*text, written(tmp_path, "s.npy", saved(np.save, expected["s"]))) == expected
    assert values(*text, written(tmp_path, "s.csv", "id, s\n1, a b\n")) == {"s": ["a b"]}
    assert values(*text, written(tmp_path, "s.csv", "id,s\n1, a b\n")) == {"s": [" a b"]}
    assert "--no-header" in refusal("predict", *text, written(tmp_path, "s.csv", "a\nb\n"))
    assert "line 3 is empty" in refusal("predict", *text, written(tmp_path, "s.csv", "s\na\n\nb"))
    sound, encoded = written(tmp_path, "s.wav", b"\xff\0"), {"s": [{"b64": "/wA="}]}
    assert values(*text, sound) == encoded
    assert values(*text, written(tmp_path, "s.json", json.dumps(encoded))) == encoded
    assert "zero bytes" in refusal("predict", *text, sound, "-o", tmp_path / "y.npy")


def test_outputs_are_written_in_each_format(model, tmp_path):
    two = "predict", model, "--signature=two", "--set=x=[[0.1, 2]]", "--set=n=[1]", "-o"
    for name in ("y.csv", "y.json", "y.npz"):
        assert command(*two, tmp_path / name).stdout.startswith("Wrote")
    assert (tmp_path / "y.csv").read_text() == "n,x[0],x[1]\n2,0.1,2.0\n"
    x = np.float32([[0.1, 2]]).tolist()
    assert json.loads((tmp_path / "y.json").read_text()) == {"n": [2], "x": x}
    with np.load(tmp_path / "y.npz") as stored:
        assert {key: stored[key].tolist() for key in stored} == {"n": [2], "x": x}
    assert "--fetch" in refusal(*two, tmp_path / "y.npy")
    command(*two, tmp_path / "y.npy", "--fetch=n")
    assert np.load(tmp_path / "y.npy").tolist() == [2]
    assert "is an input" in refusal(*two, tmp_path / "y.csv", tmp_path / "y.csv")


LONG = np.arange(600)


@pytest.mark.parametrize(
    ("options", "expected", "is_split"),
    [
        (["--signature=scaled", "--set=k=2"], LONG * 2, True),
        (["--signature=scaled", "--set=k=2", "--batch-size=0"], LONG * 2, False),
        (["--signature=single"], LONG * 2, True),
        (["--signature=running"], LONG.cumsum(), False),
        (["--signature=total"], LONG.sum(), False),
        (["--signature=counting"], LONG + 1, False),
        (["--signature=counting", "--batch-size=400"], LONG + 1 + LONG // 400, True),
    ],
)
def test_long_inputs_go_in_batches_if_rows_are_examples(
    model, tmp_path, options, expected, is_split
):
    path = written(tmp_path, "x.npy", saved(np.save, LONG))
    result = command("predict", model, path, "--json", *options)
    assert json.loads(result.stdout)["outputs"]["y"]["values"] == expected.tolist()
    assert result.stderr.endswith("600 of 600 rows\n") == is_split


@pytest.mark.parametrize("verb", ["inspect", "predict"])
@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("m.h5", b"\x89HDF\r\n\x1a\n", "HDF5"),
        ("m.keras", b"PK\x03\x04", ".keras file"),
        ("m.tflite", b"\x1c\0\0\0TFL3", "Lite"),
        ("m.pb", POINTER, "Git LFS"),
        ("m.pb", b"", "empty"),
        ("m.pb", b"\n\x10ab", "cut off"),
        ("m.pbtxt", node("y", "Neg", "x", attr("T", "type: DT_FLOAT")), "lacks the node 'x'"),
    ],
)
def test_what_is_no_model_is_named(tmp_path, verb, name, data, cause):
    message = refusal(verb, written(tmp_path, name, data))
    assert name in message and cause in message


def test_inspect_checks_the_checksums(model, tmp_path):
    shard = shutil.copytree(model, tmp_path / "m") / "variables/variables.data-00000-of-00001"
    data = shard.read_bytes()
    shard.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))
    result = command("inspect", tmp_path / "m", "--json")
    assert result.exit_code == 2 and "checksum" in json.loads(result.stdout)["load_error"]


def test_a_model_reads_other_files_only_if_trusted(tmp_path):
    nodes = text_constant("path", written(tmp_path, "a.txt", "text")), node("y", "ReadFile", "path")
    folder = write_model(tmp_path / "model", *nodes)
    assert "pass --trusted" in refusal("predict", folder)
    assert values(folder, "--trusted") == {"y": "text"}


def test_the_other_commands_import_nothing_for_models():
    program = "import sys, keenflow.cli; print(*sys.modules)"
    names = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    heavy = ("keenflow.cli.models", "keenflow.formats", "keenflow.saving", "google.protobuf")
    assert "keenflow.cli" in names and not [name for name in names if name.startswith(heavy)]
