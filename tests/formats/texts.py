"""FunctionDefs that TensorFlow runs but would not write, in text, with their right results.

`tests/interop/test_function_defs.py` holds TensorFlow to the same results.
"""

from typing import NamedTuple

FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'
HELD = 'attr { key: "dtype" value { type: DT_FLOAT } }'


def attr(name, value):
    return f'attr {{ key: "{name}" value {{ {value} }} }}'


def node(name, op, inputs="", *rest):
    listed = " ".join(f'input: "{x}"' for x in inputs.split())
    return f'node_def {{ name: "{name}" op: "{op}" {listed} {" ".join(rest)} }}'


def const(name, dtype, tensor, *rest):
    value = attr("value", f"tensor {{ dtype: {dtype} {tensor} }}")
    return node(name, "Const", "", attr("dtype", f"type: {dtype}"), value, *rest)


def shape(*sizes):
    return "tensor_shape { " + " ".join(f"dim {{ size: {size} }}" for size in sizes) + " }"


def partitioned_call(name, callee, inputs="x", *rest):
    types = [attr(key, "list { type: DT_FLOAT }") for key in ("Tin", "Tout")]
    function = attr("f", f'func {{ name: "{callee}" }}')
    return node(name, "PartitionedCall", inputs, function, *types, *rest)


def function(name, result, *body, inputs="x:DT_FLOAT", output="DT_FLOAT", signature=""):
    """A function of one output, `y`."""
    pairs = [x.split(":") for x in inputs.split()]
    args = " ".join(f'input_arg {{ name: "{x}" type: {dtype} }}' for x, dtype in pairs)
    args += f' output_arg {{ name: "y" type: {output} }} {signature}'
    ret = f'ret {{ key: "y" value: "{result}" }}'
    return f'signature {{ name: "{name}" {args} }} {" ".join(body)} {ret}'


class Example(NamedTuple):
    """The first function is called on [1, 2], after a variable holding [10, 20] if it takes one."""

    functions: list
    result: list
    variable: list | None = None


SQUARE = function("square", "m:z:0", node("m", "Mul", "x x", FLOAT))
_SPLIT = [
    const("axis", "DT_INT32", "int_val: 0"),
    node("s", "Split", "axis:output:0 x", FLOAT, attr("num_split", "i: 2")),
]
_WITH_VARIABLE = {"inputs": "v:DT_RESOURCE x:DT_FLOAT"}


def _constant(name, dtype, tensor, result):
    text = function(name, "c:output:0", const("c", dtype, tensor), output=dtype)
    return Example([text], result)


EXAMPLES = {
    "nodes come in any order": Example(
        [
            function(
                "reversed",
                "c:y:0",
                node("c", "Neg", "b:z:0", FLOAT),
                node("b", "AddV2", "a:y:0 x", FLOAT),
                node("a", "Square", "x", FLOAT),
            )
        ],
        [-2, -6],
    ),
    "an output may be an argument": Example([function("same", "x")], [1, 2]),
    "a reference picks a member of a list": Example(
        [function("member", "s:output:1", *_SPLIT)], [2]
    ),
    "a reference without a place is the whole list": Example(
        [
            function(
                "whole", "n:sum:0", *_SPLIT, node("n", "AddN", "s:output", FLOAT, attr("N", "i: 2"))
            )
        ],
        [3],
    ),
    "control inputs order the effects": Example(
        [
            function(
                "ordered",
                "read:value:0",
                node("add", "AssignAddVariableOp", "v x ^read", HELD),
                node("read", "ReadVariableOp", "v ^wait", HELD),
                node("wait", "NoOp", "^set"),
                node("set", "AssignVariableOp", "v x ^x", HELD),
                'control_ret { key: "done" value: "add" }',
                signature='control_output: "done" is_stateful: true',
                **_WITH_VARIABLE,
            )
        ],
        [1, 2],
        [2, 4],
    ),
    "an effect runs though no output depends on it": Example(
        [function("loose", "x", node("add", "AssignAddVariableOp", "v x", HELD), **_WITH_VARIABLE)],
        [1, 2],
        [11, 22],
    ),
    "functions are called by name and by PartitionedCall": Example(
        [
            function(
                "caller",
                "b:output:0",
                node("a", "square", "x"),
                partitioned_call("b", "square", "a:y:0"),
            ),
            SQUARE,
        ],
        [1, 16],
    ),
    "attributes with a leading underscore are notes": Example(
        [function("noted", "n:y:0", node("n", "Neg", "x", FLOAT, attr("_note", "i: 3")))], [-1, -2]
    ),
    "an attribute that is left out takes its default": Example(
        [
            function(
                "defaults",
                "s:output:0",
                const("axes", "DT_INT32", "int_val: 0"),
                node("s", "Sum", "x axes:output:0", FLOAT),
            )
        ],
        3,
    ),
    "a constant repeats its last element": _constant(
        "repeats", "DT_INT32", shape(4) + " int_val: 7 int_val: 8", [7, 8, 8, 8]
    ),
    "a constant with no elements is zeros": _constant("zeros", "DT_DOUBLE", shape(2), [0, 0]),
    "a string constant with no elements is empty": _constant(
        "blank", "DT_STRING", shape(2), [b"", b""]
    ),
    "strings may be packed": _constant(
        "packed", "DT_STRING", shape(3) + r' tensor_content: "\002\000\001abc"', [b"ab", b"", b"c"]
    ),
}
