"""Each limit of `formats/limits.py`, on files that ask for more than it allows."""

import collections
import gzip
import os
import resource
import signal
import struct
from pathlib import Path

import numpy as np
import pytest

import keenflow as tf
from keenflow.data import stored
from keenflow.formats import limits, messages, records, streams, tensors
from keenflow.formats.bundle import encoding, table
from keenflow.formats.model_messages import models
from keenflow.formats.origins import ModelOrigin
from keenflow.formats.writing import loadable
from keenflow.saving.graphs.merging import MergeOptions, merge
from keenflow.saving.graphs.typed_graph import TypedGraph
from keenflow.saving.loading import objects as loaded_objects
from tests.formats import texts
from tests.formats.texts import FLOAT, attr, function, shape
from tests.loading.graphs import node, placeholder, session_of

Invalid, DataLoss = tf.errors.InvalidArgumentError, tf.errors.DataLossError
Exhausted = tf.errors.ResourceExhaustedError


@pytest.fixture(autouse=True)
def capped():
    """Each test has 1 GiB more of address space, and a minute, which only a hang would use."""
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    usual = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + 2**30, usual[1]))
    handler = signal.signal(signal.SIGALRM, lambda *_: pytest.fail("it hung"))
    signal.alarm(60)
    yield
    signal.alarm(0)
    signal.signal(signal.SIGALRM, handler)
    resource.setrlimit(resource.RLIMIT_AS, usual)


def edited_model(folder, module, edit):
    """Saves the module, and lets `edit` change the graph of its objects."""
    tf.saved_model.save(module, folder)
    path = folder / "saved_model.pb"
    model = models.SavedModel.FromString(path.read_bytes())
    edit(model.meta_graphs[0].object_graph_def)
    path.write_bytes(model.SerializeToString())
    return folder


def constant(name, dtype, tensor):
    return texts.const(name, dtype, tensor).replace("node_def", "node", 1)


def library(functions):
    return f"library {{ {' '.join(f'function {{ {x} }}' for x in functions)} }}"


# Messages


def test_a_model_file_is_measured_before_it_is_read(tmp_path):
    (tmp_path / "saved_model.pb").touch()
    os.truncate(tmp_path / "saved_model.pb", limits.MOST_MESSAGE_BYTES + 1)
    with pytest.raises(OSError, match="over 2147483647 bytes"):
        tf.saved_model.load(tmp_path)


def nested_lists(depth):
    return "list_value { values { " * depth + "} }" * depth


def test_text_may_be_as_deep_as_a_binary_message():
    assert messages.parse_text(models.StructuredValue, nested_lists(limits.MOST_MESSAGE_DEPTH // 2))


@pytest.mark.parametrize("text", [nested_lists(51), nested_lists(5000), "x { " * 5000], ids=len)
def test_deeper_text_is_refused(text):
    with pytest.raises(Invalid, match="nested over 100 deep"):
        messages.parse_text(models.StructuredValue, text)


def in_lists(depth, leaf):
    return [in_lists(depth - 1, leaf)] if depth else leaf


def traced(body, *arguments):
    made = tf.function(body, autograph=False)
    made(*arguments)
    return made


def wide_result(count):
    wide = collections.namedtuple("Wide", [f"f{i}" for i in range(count)])
    return traced(lambda: wide(*[None] * count))


class Relay(tf.saved_model.experimental.TrackableResource):
    """A table that is filled from another."""

    def __init__(self, source):
        super().__init__()
        self.source = source
        self._resource_handle = self._create_resource()

    def _create_resource(self):
        return tf.raw_ops.HashTableV2(
            key_dtype=tf.int32, value_dtype=tf.int32, shared_name=str(id(self))
        )

    def _initialize(self):
        size = 0
        if self.source is not None:
            size = tf.raw_ops.LookupTableSizeV2(table_handle=self.source.resource_handle)
        values = [tf.cast(size, tf.int32)]
        tf.raw_ops.LookupTableImportV2(table_handle=self.resource_handle, keys=[0], values=values)


def relays(count):
    """Each is filled from the one before."""
    made = [None]
    for _ in range(count):
        made.append(Relay(made[-1]))
    return made[1:]


# What to save, the largest size that loads, and the cause of the refusal after that.
EDGES = {
    "argument": (lambda n: traced(lambda x: 1, in_lists(n, tf.ones([]))), 44, "over 100 deep"),
    "result": (lambda n: traced(lambda: in_lists(n, tf.ones([]))), 46, "over 100 deep"),
    "fields": (wide_result, limits.MOST_TUPLE_FIELDS, "over 10000 fields"),
    "gaps": (lambda n: [*[0] * n, tf.Module()], 1000, "over 1000 items"),
    "resources": (lambda n: relays(n)[::-1], limits.MOST_RESOURCE_NESTING, "over 16 deep"),
}


@pytest.mark.parametrize(("build", "most", "cause"), EDGES.values(), ids=EDGES)
def test_only_what_loads_replaces_a_model(tmp_path, monkeypatch, build, most, cause):
    for user in (loadable, loaded_objects):
        monkeypatch.setattr(user, "MOST_LIST_GAPS", 1000)  # A million take too long to walk.
    module = tf.Module()
    module.part = build(most)
    tf.saved_model.save(module, tmp_path)
    saved = (tmp_path / "saved_model.pb").read_bytes()
    module.part = build(most + 1)
    with pytest.raises(ValueError, match=cause):
        tf.saved_model.save(module, tmp_path)
    assert (tmp_path / "saved_model.pb").read_bytes() == saved
    assert tf.saved_model.load(tmp_path).part is not None


def test_resources_that_come_after_their_sources_may_form_a_long_chain(tmp_path):
    module = tf.Module()
    module.tables = relays(2 * limits.MOST_RESOURCE_NESTING)
    tf.saved_model.save(module, tmp_path)
    assert len(tf.saved_model.load(tmp_path).tables) == len(module.tables)


# Checkpoints


def index_of(block, compression=0):
    """A table of one block."""
    out = bytearray()

    def add(content, kind):
        handle = encoding.varint(len(out)) + encoding.varint(len(content))
        content += bytes([kind])
        out.extend(content + struct.pack("<I", encoding.checksum(content)))
        return handle

    handle = add(block, compression)
    handles = handle + add(bytes([0, 0, len(handle)]) + handle + bytes(4), 0)
    return bytes(out) + handles.ljust(40, b"\0") + table.write_table({})[-8:]


def growing_keys(first, count):
    """Each key is the one before and one more byte."""
    rest = [encoding.varint(first + more) + b"\1\0k" for more in range(count)]
    return b"".join([b"\0", encoding.varint(first), b"\0", b"k" * first, *rest, bytes(4)])


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (index_of(encoding.varint(2**40), 1), "grow by over 268435456 bytes"),
        (index_of(encoding.varint(2**20), 1), "claims to hold"),
        (index_of(growing_keys(10_000, 1000)), "malformed"),
        (encoding.varint(2**40).rjust(10, b"\0").ljust(40, b"\0") + index_of(b"")[-8:], "block"),
    ],
    ids=["huge block", "block beyond its ratio", "keys that grow", "block beyond the file"],
)
def test_an_index_that_asks_for_too_much(tmp_path, index, cause):
    (tmp_path / "c.index").write_bytes(index)
    with pytest.raises(DataLoss, match=cause):
        tf.train.list_variables(tmp_path / "c")


def test_the_keys_of_an_index_share_its_limit(monkeypatch):
    index = index_of(growing_keys(1000, 20))
    assert len(table.read_table(index)) == 21
    monkeypatch.setattr(table, "MOST_INDEX_GROWTH", 10_000)
    with pytest.raises(ValueError, match="grow by over 10000 bytes"):
        table.read_table(index)


def test_a_tensor_beyond_its_shard_is_not_allocated(tmp_path):
    entry = models.BundleEntryProto(dtype=1, shape={"dim": [{"size": 2**50}]}, size=2**52)
    entries = {b"": models.BundleHeaderProto(num_shards=1), b"w": entry}
    index = table.write_table({key: messages.serialize(x) for key, x in entries.items()})
    (tmp_path / "c.index").write_bytes(index)
    (tmp_path / "c.data-00000-of-00001").write_bytes(b"1234")
    with pytest.raises(DataLoss, match="cut off: it has 4 bytes"):
        tf.train.load_variable(tmp_path / "c", "w")


def test_a_checkpoints_objects_may_form_a_long_ring(tmp_path):
    def ring(value):
        members = [tf.train.Checkpoint() for _ in range(1500)]
        for member, following in zip(members, [*members[1:], members[0]], strict=True):
            member.next = following
        members[-1].v = tf.Variable(value)
        return members

    ring(3.0)[0].write(tmp_path / "c")
    members = ring(0.0)
    members[0].read(tmp_path / "c").assert_consumed()
    assert float(members[-1].v) == 3


# Records and lines


def record_head(length):
    stated = struct.pack("<Q", length)
    return stated + struct.pack("<I", encoding.checksum(stated))


def test_a_record_beyond_its_file_is_not_read(tmp_path, monkeypatch):
    (tmp_path / "r").write_bytes(record_head(2**62) + b"abc")
    monkeypatch.delattr(streams, "read_up_to")
    with pytest.raises(DataLoss, match="byte 0 is truncated"):
        list(tf.data.TFRecordDataset(tmp_path / "r"))


def test_a_compressed_record_is_refused_by_its_stated_length(tmp_path):
    head = record_head(limits.MOST_RECORD_BYTES + 1)
    (tmp_path / "r").write_bytes(gzip.compress(records.framed(b"a") + head + bytes(2**20)))
    found = tf.data.TFRecordDataset(tmp_path / "r", "GZIP").as_numpy_iterator()
    assert next(found) == b"a"
    with pytest.raises(Exhausted, match="byte 17 has over 1073741824 bytes"):
        next(found)


def test_a_record_that_its_file_really_holds_has_no_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "MOST_RECORD_BYTES", 2)
    (tmp_path / "r").write_bytes(records.framed(b"abc"))
    assert list(tf.data.TFRecordDataset(tmp_path / "r").as_numpy_iterator()) == [b"abc"]


def csv_dataset(path, compression):
    return tf.data.experimental.CsvDataset(path, [""], compression)


@pytest.mark.parametrize(
    ("read", "rest", "cause"),
    [
        (tf.data.TextLineDataset, b"a" * 101, "a line"),
        (csv_dataset, b"a" * 101, "a line"),
        (csv_dataset, b'"' + b"a\n" * 51, "open quote in line 2"),
    ],
    ids=["text", "csv", "open quote"],
)
def test_a_line_without_end(tmp_path, monkeypatch, read, rest, cause):
    for module in (streams, stored):
        monkeypatch.setattr(module, "MOST_LINE_BYTES", 100)
    (tmp_path / "r").write_bytes(gzip.compress(b"a" * 99 + b"\n" + rest))
    found = iter(read(tmp_path / "r", "GZIP"))
    next(found)
    with pytest.raises(Exhausted, match=f"{cause} has over 100 bytes"):
        next(found)


# Graphs


def test_a_huge_constant_spoils_no_other():
    huge = constant("huge", "DT_FLOAT", shape(2**20, 2**20) + " float_val: 1")
    session = session_of(huge, constant("small", "DT_FLOAT", shape(2) + " float_val: 1"))
    with pytest.raises(Invalid, match="repeated elements would take over 1073741824 bytes"):
        session.run("huge:0")
    assert session.run("small:0").tolist() == [1, 1]


@pytest.mark.parametrize(
    ("cause", "callees"),
    [
        ("calls itself", lambda level: [(level + 1) % 40]),
        ("over 1000000 nodes", lambda level: [level + 1] * 2 * (level < 39)),
    ],
)
def test_calls_that_never_end_or_that_double(cause, callees):
    def calling(level):
        calls = [texts.node(f"n{i}", f"f{x}", "x") for i, x in enumerate(callees(level))]
        after = " ".join(f"^n{i}" for i in range(len(calls)))
        return function(f"f{level}", "n:y:0", *calls, texts.node("n", "Neg", f"x {after}"))

    session = session_of(placeholder(), node("y", "f0", "x"), library(map(calling, range(40))))
    with pytest.raises(Invalid, match=cause):
        session.run("y:0", {"x:0": 1})


def named(**functions):
    return [attr(key, f'func {{ name: "{name}" }}') for key, name in functions.items()]


def nested_conditionals(depth):
    def level(n):
        branches = named(then_branch=f"f{n + 1}", else_branch="same")
        return function(f"f{n}", "c:output:0", texts.node("c", "StatelessIf", "x x", *branches))

    last = function(f"f{depth}", "n:y:0", texts.node("n", "Neg", "x"))
    functions = [*map(level, range(depth)), last, function("same", "x")]
    return node("y", "f0", "x"), library(functions)


_ZERO = texts.const("zero", "DT_FLOAT", "")
POSITIVE = function(
    "positive", "g:z:0", _ZERO, texts.node("g", "Greater", "x zero:output:0"), output="DT_BOOL"
)


def nested_loops(depth):
    def level(n):
        loop = texts.node("w", "StatelessWhile", "x", *named(cond="positive", body=f"f{n + 1}"))
        return function(f"f{n}", "w:output:0", loop)

    last = function(f"f{depth}", "n:y:0", texts.node("n", "Neg", "x"))
    return node("y", "f0", "x"), library([*map(level, range(depth)), last, POSITIVE])


def nested_switches(depth):
    nodes = [node(f"m{depth}", "Neg", f"s{depth - 1}:1")]
    for n in range(depth):
        nodes += [
            node(f"p{n}", "Cast", "x", attr("DstT", "type: DT_BOOL")),
            node(f"s{n}", "Switch", f"{f's{n - 1}:1' if n else 'x'} p{n}"),
            node(f"m{n}", "Merge", f"s{n} m{n + 1}"),
        ]
    return *nodes, node("y", "Identity", "m0")


def nested_frames(depth):
    """Each level turns while its value is positive, and the innermost negates it."""
    nodes = [node(f"out{depth}", "Neg", f"s{depth - 1}:1")]
    for n in range(depth):
        nodes += [
            node(f"e{n}", "Enter", f"s{n - 1}:1" if n else "x", attr("frame_name", f's: "{n}"')),
            node(f"m{n}", "Merge", f"e{n} next{n}"),
            node(f"z{n}", "ZerosLike", f"m{n}"),
            node(f"g{n}", "Greater", f"m{n} z{n}"),
            node(f"c{n}", "LoopCond", f"g{n}"),
            node(f"s{n}", "Switch", f"m{n} c{n}"),
            node(f"next{n}", "NextIteration", f"out{n + 1}"),
            node(f"out{n}", "Exit", f"s{n}"),
        ]
    return *nodes, node("y", "Identity", "out0")


def negation(nodes):
    scalar = node(
        "x", "PlaceholderV2", "", attr("dtype", "type: DT_FLOAT"), attr("shape", "shape {}")
    )
    graph_def = messages.parse_text(messages.GraphDef, " ".join([scalar, *nodes]))

    @tf.function(input_signature=[tf.TensorSpec([])], autograph=False)
    def imported(x):
        return tf.import_graph_def(graph_def, {"x:0": x}, ["y:0"])[0]

    return imported


NESTED = [nested_conditionals, nested_loops, nested_switches, nested_frames]


@pytest.mark.parametrize("nested", NESTED)
def test_deep_control_flow_runs(nested):
    imported = negation(nested(70))
    assert [float(imported(2.0)) for _ in range(4)] == [-2] * 4


@pytest.mark.parametrize("nested", NESTED)
def test_deeper_control_flow_is_refused(nested):
    with pytest.raises(Invalid, match="nested too deeply for Python's stack"):
        negation(nested(400))(2.0)


def test_loops_whose_reading_doubles_at_each_level():
    def level(n):
        """Its loop starts with a scalar and gives a vector, so the body is read twice."""
        loop = named(cond="positive", body=f"f{n + 1}")
        body = [
            _ZERO,
            texts.node("w", "StatelessWhile", "zero:output:0", *loop),
            texts.node("p", "Pack", "zero:output:0 ^w", attr("N", "i: 1")),
        ]
        return function(f"f{n}", "p:output:0", *body)

    functions = [*map(level, range(40)), function("f40", "x"), POSITIVE]
    with pytest.raises(Invalid, match="do not settle in 1000 readings"):
        negation([node("y", "f0", "x"), library(functions)])(2.0)


def test_a_chain_of_switches_that_never_merge():
    count = limits.MOST_CONDITIONS + 1
    nodes = [x for x in nested_switches(count)[1:-1] if "Merge" not in x]
    with pytest.raises(Invalid, match="over 1000 Switch nodes"):
        negation([*nodes, node("y", "Neg", f"s{count - 1}:1")])(2.0)


def merged(*nodes):
    """As the C library imports a graph."""
    graph, graph_def = TypedGraph(), messages.parse_text(messages.GraphDef, " ".join(nodes))
    merge(graph, graph_def, MergeOptions(uniquify_names=True), ModelOrigin(graph_def))
    return graph


def test_a_dtype_is_found_through_a_chain_longer_than_pythons_stack():
    chain = [node(f"n{i + 1}", "Neg", f"n{i}") for i in range(1500)]
    graph = merged(placeholder("n0", "DT_INT64"), *chain)
    assert graph.outputs("n1500")[0].type == tf.int64.as_datatype_enum


def test_a_dtype_that_depends_on_itself():
    with pytest.raises(Invalid, match=r"dtype of the node .* depends on itself"):
        merged(node("m", "Merge", "next", attr("N", "i: 1")), node("next", "NextIteration", "m"))


def test_an_absent_op_has_no_endless_outputs():
    graph = merged(node("a", "Alpha9"), node("y", "Neg", "a:999999999", FLOAT))
    with pytest.raises(Invalid, match="over 100000 outputs"):
        graph.outputs("a")


def test_a_name_may_have_any_number_of_scopes():
    name = "a/" * 300_000 + "x"
    assert merged(placeholder(name)).names == [name]


@pytest.mark.parametrize(
    "name", ["/cpu:" + "9" * 1000, "/job:a" * 100, "/task:1234567890"], ids=len
)
def test_a_device_has_four_parts_and_short_numbers(name):
    with pytest.raises(ValueError, match="Malformed device name"):
        tf.DeviceSpec.from_string(name)


def test_a_device_name_has_a_longest_length():
    assert tf.DeviceSpec.from_string("/job:" + "a" * 1019).job == "a" * 1019
    with pytest.raises(ValueError, match="at most 1024 characters, not 1025"):
        tf.DeviceSpec.from_string("/job:" + "a" * 1020)


def test_a_string_inflates_only_so_far_and_only_if_whole(monkeypatch):
    monkeypatch.setattr("keenflow.ops.decoding.MOST_INFLATED_BYTES", 100)
    assert tf.io.decode_compressed(gzip.compress(bytes(100)), "GZIP").numpy() == bytes(100)
    with pytest.raises(Exhausted, match="more than 100 bytes"):
        tf.io.decode_compressed(gzip.compress(bytes(101)), "GZIP")
    with pytest.raises(tf.errors.DataLossError, match="cut short"):
        tf.io.decode_compressed(gzip.compress(bytes(50))[:-3], "GZIP")


# The objects of a SavedModel


def test_lists_share_one_limit_on_their_gaps(tmp_path):
    def spread(objects):
        for child in [x for each in objects.nodes for x in each.children if x.local_name == "0"]:
            child.local_name = str(next(places))

    module, places = tf.Module(), iter([1000, limits.MOST_LIST_GAPS])
    module.a, module.b = [tf.Module()], [tf.Module()]
    with pytest.raises(Invalid, match="over 1000000 items that are not saved"):
        tf.saved_model.load(edited_model(tmp_path, module, spread))


def test_a_function_that_is_read_late_still_blames_the_file(tmp_path):
    def astray(objects):
        for trace in objects.concrete_functions.values():
            trace.bound_inputs[:] = [999]

    module = tf.Module()
    module.f = tf.function(lambda x: x + 1)
    module.f(tf.ones([])), module.f(tf.ones([2]))
    with pytest.raises(tf.errors.DataLossError, match="inconsistent"):
        tf.saved_model.load(edited_model(tmp_path, module, astray)).f(tf.ones([]))


def test_objects_may_form_a_long_ring(tmp_path):
    def ring(objects):
        del objects.nodes[:]
        for place in range(5000):
            objects.nodes.add(children=[{"local_name": "next", "node_id": (place + 1) % 5000}])

    found = root = tf.saved_model.load(edited_model(tmp_path, tf.Module(), ring))
    for _ in range(5000):
        found = found.next
    assert found is root


def ragged(rank):
    parts = [{"none_value": {}}, {"tensor_dtype_value": 1}, {"int64_value": rank}]
    state = {"tuple_value": {"values": parts}}
    return {"type_spec_value": {"type_spec_class": "RAGGED_TENSOR_SPEC", "type_state": state}}


ZEROS = {"numpy_value": {"dtype": 4, "tensor_shape": {"dim": [{"size": 2**29 + 1}]}}}
STRUCTURES = {
    "ragged axes, which is over 254": ragged(10**12),
    "over 10000 fields": {"named_tuple_value": {"name": "T", "values": [{}] * 10_001}},
    "rank 255": {"tensor_shape_value": {"dim": [{}] * 255}},
    "repeated elements": {"list_value": {"values": [ZEROS] * 2}},
}


@pytest.mark.parametrize("cause", STRUCTURES)
def test_a_structure_that_asks_for_too_much(tmp_path, cause):
    def replace(objects):
        for saved in objects.concrete_functions.values():
            saved.canonicalized_input_signature.CopyFrom(
                models.StructuredValue(**STRUCTURES[cause])
            )

    module = tf.Module()
    module.f = tf.function(tf.square, input_signature=[tf.TensorSpec([])])
    with pytest.raises(Invalid, match=cause):
        tf.saved_model.load(edited_model(tmp_path, module, replace))


@pytest.mark.parametrize(("count", "cause"), [(1, "made of itself"), (17, "over 16 deep")])
def test_resources_that_are_made_of_each_other(tmp_path, count, cause):
    def chain(objects):
        places = [place for place, x in enumerate(objects.nodes) if x.HasField("resource")]
        for place, needed in zip(places, [*places[1:], places[0]], strict=True):
            hooks = {x.local_name: objects.nodes[x.node_id] for x in objects.nodes[place].children}
            (name,) = hooks["_create_resource"].function.concrete_functions
            objects.concrete_functions[name].bound_inputs.append(needed)

    module, pairs = tf.Module(), lambda: tf.lookup.KeyValueTensorInitializer(["a"], [1])
    module.tables = [tf.lookup.StaticHashTable(pairs(), -1) for _ in range(count)]
    with pytest.raises(Invalid, match=cause):
        tf.saved_model.load(edited_model(tmp_path, module, chain))


def test_variables_that_take_one_stored_value_count_as_repeats(tmp_path, monkeypatch):
    def multiply(objects):
        (saved,) = [x for x in objects.nodes if x.HasField("variable")]
        for _ in range(3):
            objects.nodes[0].children.add(local_name="v", node_id=len(objects.nodes))
            objects.nodes.append(saved)

    module = tf.Module()
    module.v = tf.Variable(np.ones(100, np.float32))
    monkeypatch.setattr(tensors, "MOST_REPEATED_BYTES", 1000)
    with pytest.raises(Invalid, match=r"Many variables have the value v/.* over 1000 bytes"):
        tf.saved_model.load(edited_model(tmp_path, module, multiply))
