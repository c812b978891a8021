"""GraphDefs and SavedModels in the text format, for what TensorFlow would not write."""

import keenflow as tf
from keenflow.formats import messages
from tests.formats import texts
from tests.formats.texts import attr


def node(*parts):
    return texts.node(*parts).replace("node_def", "node", 1)


def text_constant(name, value):
    return texts.const(name, "DT_STRING", f'string_val: "{value}"').replace("node_def", "node", 1)


def placeholder(name="x", dtype="DT_FLOAT"):
    return node(name, "Placeholder", "", attr("dtype", f"type: {dtype}"))


def session_of(*nodes):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(messages.parse_text(messages.GraphDef, " ".join(nodes)), name="")
    return tf.compat.v1.Session(graph=graph)


def write_model(folder, *nodes, inputs=(), more=""):
    """Its signature `run` gives the node `y`."""

    def entry(side, name):
        return f'{side} {{ key: "{name}" value {{ name: "{name}:0" dtype: DT_STRING }} }}'

    entries = " ".join([entry("outputs", "y"), *[entry("inputs", name) for name in inputs]])
    signature = f'signature_def {{ key: "run" value {{ {entries} }} }}'
    folder.mkdir(exist_ok=True)
    text = f"meta_graphs {{ graph_def {{ {' '.join(nodes)} }} {signature} {more} }}"
    (folder / "saved_model.pbtxt").write_text(text)
    return folder
