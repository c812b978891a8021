"""Signatures: traces that take tensors by name and return tensors by name."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

from keenflow.core import dtypes, nest
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_spec import TensorSpec
from keenflow.formats.model_names import DEFAULT_SIGNATURE
from keenflow.function.concrete import ConcreteFunction
from keenflow.saving.containers import FUNCTIONS
from keenflow.saving.exported_functions import Trace, results_of, specs_of, trace_of


def chosen_signatures(given: Any, children: Mapping[str, Any], root: Any) -> dict[str, Trace]:
    """With none `given`: those that the root was loaded with, or its one function that can be."""
    loaded = getattr(root, "signatures", None)
    is_loaded = isinstance(loaded, Mapping) and all(map(_is_concrete, loaded.values()))
    if "signatures" in children and not is_loaded:
        raise ValueError("A saved object's attribute `signatures` is reserved. Rename it.")
    if given is None:
        given = (loaded if is_loaded else None) or children.get("_default_save_signature")
    if given is None:
        found = [x for x in map(_as_candidate, children.values()) if x is not None]
        return {DEFAULT_SIGNATURE: found[0]} if len(found) == 1 else {}
    named = given if isinstance(given, Mapping) else {DEFAULT_SIGNATURE: given}
    return {key: _as_signature(function) for key, function in named.items()}


def keywords_of(concrete: ConcreteFunction) -> list[str]:
    """The name of each of its flat inputs."""
    parameters: Sequence[Any] = concrete._parameters
    return [tensor.name.removesuffix(":0") for tensor in parameters]


def _is_concrete(function: Any) -> bool:
    return isinstance(function, ConcreteFunction)


def _has_one_trace(function: Any) -> bool:
    declared = isinstance(function, FUNCTIONS) and getattr(function, "input_signature", None)
    return _is_concrete(function) or isinstance(declared, Sequence)


def _as_candidate(function: Any) -> Trace | None:
    try:
        signature = _as_signature(function)
    except ValueError:
        return None
    return signature if signature.outputs else None


def _as_signature(function: Any) -> Trace:
    """The same graph, with its inputs and outputs in the order of their names."""
    if not _has_one_trace(function):
        raise ValueError(
            "A signature must be a concrete function, or a tf.function with an input_signature, "
            f"but got {function!r}."
        )
    concrete = function if _is_concrete(function) else function.get_concrete_function()
    trace, outputs = trace_of(concrete), _named_outputs(concrete)
    names, graph = keywords_of(concrete), copy.copy(trace.graph)
    values = dict(sorted(zip(names, graph.inputs, strict=False), key=lambda pair: pair[0]))
    if any(value.dtype is dtypes.resource for value in values.values()):
        raise ValueError(f"{concrete.name} takes a variable, so it cannot be a signature.")
    graph.name = f"signature_wrapper_{graph.name}"
    graph.inputs = [*values.values(), *graph.inputs[len(names) :]]
    graph.outputs = [tensor._ir for tensor in nest.flatten(outputs, expand_composites=True)]
    specs = {name: TensorSpec(value.shape, value.dtype, name) for name, value in values.items()}
    results = {name: _named(spec, name) for name, spec in sorted(specs_of(outputs).items())}
    return trace._replace(graph=graph, inputs=((), specs), outputs=results)


def _named(spec: Any, name: str) -> Any:
    return TensorSpec(spec.shape, spec.dtype, name) if isinstance(spec, TensorSpec) else spec


def _named_outputs(concrete: ConcreteFunction) -> dict[str, Any]:
    outputs = results_of(concrete)
    if hasattr(outputs, "_asdict"):
        outputs = outputs._asdict()
    elif not isinstance(outputs, Mapping):
        listed = outputs if isinstance(outputs, Sequence) else [outputs]
        outputs = {f"output_{place}": output for place, output in enumerate(listed)}
    for key, output in outputs.items():
        if not (isinstance(key, str) and isinstance(output, Tensor | nest.Composite)):
            raise ValueError(
                f"A signature returns a tensor, a sequence of tensors or a dict from strings to "
                f"tensors, but {concrete.name} returns {output!r} for {key!r}."
            )
    return dict(outputs)
