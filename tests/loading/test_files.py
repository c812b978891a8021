"""Models whose files are damaged, and models that reach for files that are not theirs."""

import pytest

import keenflow as tf
from tests import answers
from tests.formats.texts import attr
from tests.loading import recording
from tests.loading.exported import saved_models
from tests.loading.graphs import node, placeholder, session_of, text_constant, write_model

Denied = tf.errors.PermissionDeniedError
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12\n"
GRAPH, INDEX = "saved_model.pb", "variables/variables.index"
SHARD = "variables/variables.data-00000-of-00001"
CASES = {
    "objects": (saved_models.objects_and_their_functions, ".", None),
    "version 1": (saved_models.version_1_as_an_object, "model", ["serve"]),
}


@pytest.fixture(params=CASES)
def model(request, tmp_path):
    case, inner, tags = CASES[request.param]
    recording.unpack(answers.load(saved_models)[case.key], tmp_path)
    return tmp_path / inner, tags


DAMAGE = [
    (GRAPH, lambda data: data[: len(data) // 2], "cut off or corrupt"),
    (GRAPH, lambda data: b"", "empty"),
    (GRAPH, lambda data: POINTER, "Git LFS"),
    (GRAPH, None, "does not exist"),
    (INDEX, lambda data: data[:-5], "Cannot read"),
    (INDEX, None, "No such file"),
    (SHARD, lambda data: data[:-1], "cut off"),
    (SHARD, lambda data: bytes([data[0] ^ 1]) + data[1:], "checksum"),
    (SHARD, lambda data: POINTER, "Git LFS"),
    (SHARD, None, "No such file"),
]


@pytest.mark.parametrize(("name", "damage", "cause"), DAMAGE)
def test_damage_is_found_at_load(model, name, damage, cause):
    folder, tags = model
    path = folder / name
    path.unlink() if damage is None else path.write_bytes(damage(path.read_bytes()))
    with pytest.raises((OSError, tf.errors.OpError), match=cause) as raised:
        tf.saved_model.load(folder, tags)
    assert path.name in str(raised.value)


def test_any_changed_byte_of_the_graph_loads_or_raises_an_error_of_ours(model):
    folder, tags = model
    data = (folder / GRAPH).read_bytes()
    refused = 0
    for place in range(0, len(data), len(data) // 300):
        (folder / GRAPH).write_bytes(data[:place] + bytes([data[place] ^ 4]) + data[place + 1 :])
        try:
            tf.saved_model.load(folder, tags)
        except (OSError, tf.errors.OpError):
            refused += 1
        except RuntimeError as error:
            assert "tags" in str(error)
    assert refused


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\x89HDF\r\n\x1a\n", r"\.h5"),
        (b"PK\x03\x04", r"\.keras"),
        (b"\x1c\0\0\0TFL3", "Lite"),
        (b"anything", "is a folder"),
    ],
)
def test_a_file_of_another_format_is_named(tmp_path, content, cause):
    (tmp_path / "model.bin").write_bytes(content)
    with pytest.raises(OSError, match=f"model.bin is .*{cause}"):
        tf.saved_model.load(tmp_path / "model.bin")


@pytest.fixture
def outside(tmp_path):
    path = tmp_path / "outside.txt"
    path.write_text("private")
    return path


def reading(folder, path):
    return write_model(folder, text_constant("path", path), node("y", "ReadFile", "path"))


@pytest.mark.parametrize("way", ["{outside}", "{model}/../outside.txt", "{model}/link"])
def test_a_model_reads_outside_its_folder_only_if_trusted(tmp_path, outside, way):
    folder = tmp_path / "model"
    reading(folder, way.format(outside=outside, model=folder))
    (folder / "link").symlink_to(outside)
    with pytest.raises(Denied, match="outside the model's folder"):
        tf.saved_model.load(folder).signatures["run"]()
    with tf.saved_model.trusted():
        model = tf.saved_model.load(folder)
    assert model.signatures["run"]()["y"].numpy() == b"private"


def test_a_path_that_is_computed_is_checked_at_each_call(tmp_path, outside):
    nodes = placeholder("path", "DT_STRING"), node("y", "ReadFile", "path")
    folder = write_model(tmp_path / "model", *nodes, inputs=["path"])
    (folder / "own.txt").write_text("own")
    run = tf.saved_model.load(folder).signatures["run"]
    for _ in range(4):
        assert run(tf.constant(str(folder / "own.txt")))["y"].numpy() == b"own"
        with pytest.raises(Denied):
            run(tf.constant(str(outside)))


def test_an_asset_is_in_the_folder(tmp_path, outside):
    asset = 'asset_file_def { tensor_info { name: "y:0" } filename: "../../outside.txt" }'
    with pytest.raises(tf.errors.DataLossError, match="outside the model's folder"):
        tf.saved_model.load(write_model(tmp_path / "model", text_constant("y", ""), more=asset))


def test_an_asset_that_was_not_fetched_is_found_at_load(tmp_path):
    asset = 'asset_file_def { tensor_info { name: "y:0" } filename: "words.txt" }'
    (write_model(tmp_path, text_constant("y", ""), more=asset) / "assets").mkdir()
    (tmp_path / "assets/words.txt").write_bytes(POINTER)
    with pytest.raises(tf.errors.DataLossError, match=r"words\.txt: it is a Git LFS pointer"):
        tf.saved_model.load(tmp_path)


@pytest.mark.parametrize("op", ["WriteFile", "PrintV2", "ReadFile", "MatchingFiles"])
def test_a_graph_touches_no_file(outside, op):
    stream = attr("output_stream", f's: "file://{outside}"')
    rest = {"WriteFile": ["path path"], "PrintV2": ["path", stream]}.get(op, ["path"])
    with pytest.raises(Denied, match=f"{op} reaches outside"):
        session_of(text_constant("path", outside), node("y", op, *rest)).run("y")
    assert outside.read_text() == "private"


def test_a_write_in_the_op_that_runs_at_load_is_refused(tmp_path, outside):
    nodes = text_constant("y", outside), node("init", "WriteFile", "y y")
    main = 'collection_def { key: "saved_model_main_op" value { node_list { value: "init" } } }'
    with pytest.raises(Denied, match="WriteFile"):
        tf.saved_model.load(write_model(tmp_path / "model", *nodes, more=main))
    assert outside.read_text() == "private"


@pytest.mark.parametrize("op", ["PyFunc", "EagerPyFunc"])
def test_a_graph_never_calls_python(op):
    with tf.saved_model.trusted(), pytest.raises(tf.errors.NotFoundError, match=f"absent: .{op}"):
        session_of(node("y", op, "", attr("token", 's: "pyfunc_0"'))).run("y")
