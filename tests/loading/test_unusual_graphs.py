"""Graphs that were edited, that come from another version, or that are broken."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keenflow as tf
from tests import answers
from tests.formats import texts
from tests.formats.texts import FLOAT, attr
from tests.loading import recording
from tests.loading.exported import frozen_graphs
from tests.loading.graphs import node, placeholder, session_of

Invalid = tf.errors.InvalidArgumentError
FRAME = attr("frame_name", 's: "loop"')


def run(*nodes):
    return session_of(placeholder(), *nodes).run("y:0", {"x:0": [1, -2]}).tolist()


def library(*functions):
    return f"library {{ {' '.join(f'function {{ {x} }}' for x in functions)} }}"


def flag(value):
    return texts.const("flag", "DT_BOOL", f"bool_val: {value}").replace("node_def", "node", 1)


CHOICE = [
    node("switch", "Switch", "x flag", FLOAT),
    node("absent", "Alpha9", "switch:1"),
    node("negated", "Neg", "switch", FLOAT),
    node("y", "Merge", "absent negated", FLOAT),
]

UNUSUAL = {
    "an absent op that nothing reaches": [node("y", "Neg", "x"), node("other", "Alpha9", "y")],
    "an absent op in a branch that is known not to be taken": [flag("false"), *CHOICE],
    "a device that is not there": [node("y", "Neg", "x", 'device: "/job:w/device:GPU:7"')],
    "a new attribute at its default": [node("y", "Neg", "x", attr("future", "b: false"))],
    "users before their inputs": [node("y", "Identity", "n"), node("n", "Neg", "x")],
    "a Merge whose Switch was cut": [node("n", "Neg", "x"), node("y", "Merge", "n", FLOAT)],
    "a control input on what is fed": [node("y", "Neg", "x ^x")],
    "a function called by name": [
        library(texts.function("f", "n:y:0", texts.node("n", "Neg", "x", FLOAT))),
        node("y", "f", "x"),
    ],
}


@pytest.mark.parametrize("name", UNUSUAL)
def test_it_runs(name):
    assert run(*UNUSUAL[name]) == [-1, 2]


def test_the_first_top_k():
    assert run(node("y", "TopK", "x", attr("k", "i: 1"))) == [1]


def test_all_absent_ops_are_listed_at_once():
    inner = texts.function("f", "n:y:0", texts.node("n", "Zeta9", "x"))
    nodes = [library(inner), node("a", "Beta9", "x"), node("b", "f", "a"), node("y", "Alpha9", "b")]
    with pytest.raises(tf.errors.NotFoundError, match=r"absent: 'Alpha9', 'Beta9', 'Zeta9'$"):
        run(*nodes)


BROKEN = [
    ("no such node", [node("y", "Neg", "gone")]),
    ("malformed", [node("y", "Neg", "x:a:b")]),
    ("depends on itself", [node("y", "Neg", "z"), node("z", "Neg", "y")]),
    ("none at 3", [node("n", "Neg", "x"), node("y", "Neg", "n:3")]),
    ("no attribute 'future'", [node("y", "Neg", "x", attr("future", "b: true"))]),
    ("must feed .* 'z'", [placeholder("z"), node("y", "Neg", "z")]),
    ("outside any loop", [node("y", "Exit", "x")]),
    ("has 0 conditions", [node("in", "Enter", "x", FRAME), node("y", "Exit", "in")]),
    (
        "different loops",
        [node("in", "Enter", "x", FRAME), node("n", "Neg", "x"), node("y", "Add", "in n")],
    ),
    ("lacks an input", [node("y", "Merge")]),
    ("must be a variable", [node("y", "Assign", "x x")]),
    (
        "calls itself",
        [library(texts.function("f", "n:y:0", texts.node("n", "f", "x"))), node("y", "f", "x")],
    ),
]


@pytest.mark.parametrize(("cause", "nodes"), BROKEN, ids=[cause for cause, _ in BROKEN])
def test_a_broken_graph_is_rejected_with_its_cause(cause, nodes):
    with pytest.raises(Invalid, match=cause):
        run(*nodes)


def test_a_chain_may_be_longer_than_pythons_stack():
    chain = [node(f"n{i}", "Neg", f"n{i - 1}" if i else "x") for i in range(2001)]
    assert run(*chain, node("y", "Identity", "n2000")) == [-1, 2]


def test_a_graph_exported_for_one_shape_takes_another():
    with tf.Graph().as_default() as graph:
        y = tf.raw_ops.Shape(input=tf.compat.v1.placeholder(tf.float32, [1, 2], "x"))
    wrapped = tf.compat.v1.wrap_function(
        lambda: tf.import_graph_def(graph.as_graph_def(), name=""), []
    )
    shape = wrapped.prune("x:0", y.name)
    assert [shape(tf.ones([n, 2])).numpy().tolist() for n in (1, 3, 1)] == [[1, 2], [3, 2], [1, 2]]
    with pytest.raises(ValueError, match=r"placeholders \['x'\]"):
        wrapped.prune([], y.name)


@pytest.fixture(scope="module")
def looping(tmp_path_factory):
    folder = tmp_path_factory.mktemp("graph")
    case = frozen_graphs.loops_in_conditionals_in_loops
    recording.unpack(answers.load(frozen_graphs)[case.key], folder)
    return (folder / "graph.pb").read_bytes()


@settings(max_examples=150, deadline=None, derandomize=True)
@given(data=st.data())
def test_a_rewired_graph_is_read_or_rejected(looping, data):
    """It is only traced, since such a loop may be endless."""
    graph_def = tf.compat.v1.GraphDef.FromString(looping)
    nodes = st.sampled_from([x for x in graph_def.node if x.input])
    changed = data.draw(nodes)
    place = data.draw(st.integers(0, len(changed.input) - 1))
    changed.input[place : place + 1] = data.draw(st.lists(nodes.map(lambda x: x.name), max_size=1))
    read = tf.function(lambda x: tf.import_graph_def(graph_def, {"x": x}, ["y:0"]), autograph=False)
    try:
        assert len(read.get_concrete_function(tf.TensorSpec([None, 3])).outputs) == 1
    except Invalid as error:
        assert error.message
