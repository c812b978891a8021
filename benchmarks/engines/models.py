"""Loads a real model through TensorFlow's API, with `tf` passed in."""

from benchmarks.case import Case


def build(tf, model, compiler):
    usage = model.usage
    inputs = [tf.constant(array) for array in model.inputs()]
    if usage["kind"] == "saved_model":
        loaded = tf.saved_model.load(str(model.folder / "model"), tags=usage["tags"])
        signature = loaded.signatures[usage["signature"]]
        named, keys = dict(zip(usage["inputs"], inputs, strict=True)), usage["outputs"]

        # TensorFlow's signatures need their model to be kept alive.
        def run(_kept=loaded):
            outputs = signature(**named)
            return [outputs[key] for key in keys]

        return Case(run)
    graph_def = tf.compat.v1.GraphDef()
    graph_def.ParseFromString((model.folder / "model.pb").read_bytes())
    wrapped = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    pruned = wrapped.prune(usage["inputs"], usage["outputs"])
    return Case(lambda: pruned(*inputs))
