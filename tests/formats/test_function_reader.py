"""FunctionDefs that TensorFlow would not write: unusual ones run, and broken ones are refused."""

import base64

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import keenflow as tf
from keenflow import runtime
from keenflow.formats import function_reader
from tests import answers
from tests.formats import texts
from tests.formats.definitions import traced
from tests.formats.parsing import context_with, parsed, serialized
from tests.formats.texts import FLOAT, attr, const, function, node, partitioned_call, shape

Invalid, Unbuilt = tf.errors.InvalidArgumentError, tf.errors.UnimplementedError


def call(functions, *inputs, **options):
    first = parsed(functions[0])
    with context_with([first, *functions[1:]], **options):
        return first(*(inputs or [[1.0, 2.0]]))[0]


@pytest.mark.parametrize("name", texts.EXAMPLES)
def test_example(name):
    example, v = texts.EXAMPLES[name], tf.Variable([10.0, 20.0])
    result = call(example.functions, *[v.handle] * bool(example.variable), [1.0, 2.0])
    assert result.numpy().tolist() == example.result
    assert v.numpy().tolist() == (example.variable or [10, 20])


def neg(name="n", inputs="x", *rest):
    return node(name, "Neg", inputs, FLOAT, *rest)


def of(*body, result="x", **options):
    return function("f", result, *body, **options)


def split(count):
    axis = const("axis", "DT_INT32", "int_val: 0")
    return axis, node("s", "Split", "axis:output:0 x", FLOAT, attr("num_split", f"i: {count}"))


BROKEN = [
    ("has no name", ""),
    ("2 arguments or nodes are named 'n'", of(neg(), neg())),
    ("2 arguments or nodes are named 'x'", of(neg("x"))),
    ("2 outputs are named 'y'", of(signature='output_arg { name: "y" type: DT_FLOAT }')),
    ("'z' has no value", of(signature='output_arg { name: "z" type: DT_FLOAT }')),
    ("refers to 'gone'", of(neg("n", "gone:y:0"))),
    ("refers to 'gone'", of(neg("n", "x ^gone"))),
    ("refers to 'gone'", of(result="gone:y:0")),
    ("control output refers to 'gone'", of('control_ret { key: "a" value: "gone" }')),
    ("malformed", of(neg("n", "x:y:z:0"))),
    ("malformed", of(neg(), result="n:y:-1")),
    ("no output named 'z'", of(neg(), result="n:z:0")),
    ("none at 1", of(neg(), result="n:y:1")),
    ("'n' depends on itself", of(neg("n", "n:y:0"))),
    ("'[ab]' depends on itself", of(neg("c", "a:y:0"), neg("a", "b:y:0"), neg("b", "x ^a"))),
    ("outputs have the dtypes", of(output="DT_INT32")),
    ("outputs have the dtypes", of(*split(2), result="s:output")),
    ("'n' .Neg.: 2 inputs do not fit", of(neg("n", "x x"))),
    ("no attribute 'fast'", of(neg("n", "x", attr("fast", "b: true")))),
    ("inputs make it tf.float32", of(node("n", "Neg", "x", attr("T", "type: DT_INT32")))),
    ("of kind type, but holds the field i", of(node("n", "Neg", "x", attr("T", "i: 1")))),
    ("99 is not the number of a dtype", of(inputs="x:99")),
    ("Malformed device", of(neg("n", "x", 'device: "/nowhere"'))),
    ("from 0 to 100000", of(*split(2**40))),
    ("from 0 to 100000", of(*split(-1))),
    ("must hold a tensor", of(node("c", "Const"))),
    ("has 3 bytes, not 8", of(const("c", "DT_FLOAT", shape(2) + ' tensor_content: "abc"'))),
    ("has 1 bytes", of(const("c", "DT_INT8", shape(2**60) + ' tensor_content: "a"'))),
    ("do not add up", of(const("c", "DT_STRING", shape(2**60) + ' tensor_content: "a"'))),
    ("repeated elements would take", of(const("c", "DT_FLOAT", shape(2**40) + " float_val: 1"))),
    ("lists 2 elements", of(const("c", "DT_FLOAT", "float_val: 1 float_val: 2"))),
    ("fully known shape", of(const("c", "DT_FLOAT", shape(-1)))),
    ("size under -1", of(const("c", "DT_FLOAT", shape(-2)))),
    ("cannot be read", of(const("c", "DT_FLOAT", shape(0, 2**62, 2**62)))),
    ("cannot be read", of(const("c", "DT_FLOAT", shape(*[1] * 100)))),
    ("'f' calls itself", of(node("n", "f", "x"))),
    ("inputs have the dtypes", of(node("n", "square", "x x"))),
    ("no attribute 'T'", of(node("n", "square", "x", FLOAT))),
    ("no attribute 'more'", of(partitioned_call("n", "square", "x", attr("more", "i: 1")))),
]


@pytest.mark.parametrize(("cause", "text"), BROKEN, ids=[cause for cause, _ in BROKEN])
def test_a_broken_definition_is_rejected_with_its_cause(cause, text):
    with pytest.raises(Invalid, match=cause):
        call([text, texts.SQUARE])


@pytest.mark.parametrize(
    ("cause", "text"),
    [
        ("DT_FLOAT8_E5M2", of(inputs="x:DT_FLOAT8_E5M2")),
        ("own attribute 'T'", of(signature='attr { name: "T" type: "type" }')),
        ("argument 'xs'", of(signature='input_arg { name: "xs" type_list_attr: "T" }')),
        ("resource.. tensor cannot be a constant", of(const("c", "DT_RESOURCE", ""))),
    ],
)
def test_what_is_not_built_is_refused_by_name(cause, text):
    with pytest.raises(Unbuilt, match=cause):
        parsed(text)


def test_all_absent_ops_and_functions_are_listed_at_once():
    inner = function("g", "x", node("n", "Zeta9", "x"))
    outer = of(node("a", "Alpha9", "x"), partitioned_call("b", "g"), partitioned_call("c", "h"))
    with pytest.raises(tf.errors.NotFoundError, match="'Alpha9', 'Zeta9', 'h'"):
        call([outer, inner])


def calling(level, times):
    """The function of that level calls the next one."""
    calls = [node(f"n{i}", f"f{level + 1}", f"n{i - 1}:y:0" if i else "x") for i in range(times)]
    return function(f"f{level}", f"n{times - 1}:y:0", *calls)


def test_calls_may_go_deeper_than_pythons_stack():
    last = function("f1500", "n:y:0", neg())
    assert call([*[calling(i, 1) for i in range(1500)], last]).numpy().tolist() == [-1, -2]


def test_a_chain_of_nodes_may_be_longer_than_pythons_stack():
    chain = [neg(f"n{i}", f"n{i - 1}:y:0" if i else "x") for i in reversed(range(1501))]
    assert call([of(*chain, result="n1500:y:0")]).numpy().tolist() == [-1, -2]


def test_calls_that_multiply_are_refused_before_they_are_inlined():
    with pytest.raises(Invalid, match="over 1000000 nodes"):
        call([*[calling(i, 2) for i in range(60)], function("f60", "x")])


def test_recursion_through_another_function_is_rejected():
    with pytest.raises(Invalid, match="calls itself"):
        call([calling(0, 1), calling(1, 1), function("f2", "n:y:0", node("n", "f1", "x"))])


def test_constants_share_one_limit_on_repeated_elements():
    zeros = [const(name, "DT_UINT8", shape(2**29 + 1)) for name in "ab"]
    with pytest.raises(Invalid, match=r"node 'b' .Const.*repeated elements"):
        parsed(of(*zeros))


def test_lists_share_one_limit(monkeypatch):
    monkeypatch.setattr(function_reader, "MOST_TENSORS", 20)
    sums = [node(f"n{i}", "AddN", "s:output", FLOAT) for i in range(2)]
    parsed(of(*split(8), *sums[:1]))
    with pytest.raises(Invalid, match="over 20 inputs and outputs"):
        parsed(of(*split(8), *sums))


def test_attributes_nested_without_end_are_rejected():
    def field(number, data):
        size = bytearray()
        for shift in range(0, 28, 7):
            size.append(len(data) >> shift & 0x7F | 0x80)
        return bytes([number << 3 | 2]) + size + b"\0" + data

    value = b""
    for _ in range(3000):
        value = field(10, field(2, field(2, value)))
    with pytest.raises(Invalid, match="Unparseable FunctionDef"):
        runtime.Function.parse(serialized(of()) + field(5, field(2, value)))


def test_a_node_runs_on_its_device_merged_with_that_of_its_call():
    inner = function("g", "n:y:0", neg("n", "x", 'device: "/device:CPU:1"'))
    plain = function("g", "n:y:0", neg())
    outer = of(partitioned_call("c", "g", "x", 'device: "/device:CPU:2"'), result="c:output:0")
    assert call([outer, inner], cpu_count=3).device.endswith("CPU:1")
    assert call([outer, plain], cpu_count=3).device.endswith("CPU:2")
    with pytest.raises(Invalid, match="CPU:2"):
        call([outer, plain])


def test_unknown_fields_survive():
    unknown = b"\xf8\x07\x2a"
    assert runtime.Function.parse(serialized(of()) + unknown).serialize().endswith(unknown)


RECORDED = [base64.b64decode(x["definitions"][0]) for x in answers.load(traced).values()]


@settings(max_examples=300)
@given(st.sampled_from([x for x in RECORDED if len(x) < 4000]), st.randoms(use_true_random=False))
def test_damaged_bytes_parse_or_raise_an_op_error(data, random):
    damaged = bytearray(data)
    damaged[random.randrange(len(data))] = random.randrange(128)
    try:
        function = runtime.Function.parse(damaged[: random.choice([None, len(data) // 2])])
    except tf.errors.OpError as error:
        assert error.message
    else:
        assert runtime.Function.parse(function.serialize()) == function
