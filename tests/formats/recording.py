"""Records the FunctionDefs that TensorFlow writes for the samples in `definitions/`.

Each is kept in base64 with the functions that it calls, its outputs and its first gradients.
"""

import base64

from tests import answers
from tests.ops.running import Run, differentiable
from tests.probing import attempt


def definitions(concrete):
    """The serialized FunctionDef of one of TensorFlow's traces, then those of its callees."""
    protos = [concrete.function_def, *concrete.graph.as_graph_def().library.function]
    return [proto.SerializeToString(deterministic=True) for proto in protos]


def input_places(run, concrete):
    """For each input of the FunctionDef, its place among the sample's inputs."""
    handles = {id(x.handle): i for i, x in enumerate(run.inputs) if run.is_variable[i]}
    tensors = [place for place, held in enumerate(run.is_variable) if not held]
    return tensors + [handles[id(handle)] for handle in concrete.captured_inputs]


def answer(tf, module):
    found = {}
    for case in [case for record in module.RECORDS for case in record.cases()]:
        run = Run(tf, case)
        function, tensors = run.staged(run.outputs, "any_size")
        concrete = function.get_concrete_function()
        outputs = concrete(*tensors)
        found[case.key] = entry = {
            "definitions": [base64.b64encode(data).decode() for data in definitions(concrete)],
            "places": input_places(run, concrete),
            "outputs": answers.encode(tf, outputs),
        }
        weights = run.weights(outputs, "first")
        if case.order and weights and differentiable(run.inputs):
            run = Run(tf, case)
            entry["first"] = answers.encode(tf, attempt(run.first, weights, *run.inputs))
    return found
