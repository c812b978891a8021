"""Builds the message of a SavedModel: its objects, its functions and its serving graph."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from keenflow.core import errors
from keenflow.core.dtypes import DType
from keenflow.core.tensor import Array
from keenflow.core.version import VERSION
from keenflow.formats import messages
from keenflow.formats.graph_writer import PRODUCER
from keenflow.formats.messages import Message
from keenflow.formats.model_messages import models
from keenflow.formats.model_names import OWN_TENSORS
from keenflow.formats.tensors import shape_proto
from keenflow.formats.writing.library import Library
from keenflow.formats.writing.loadable import check_objects
from keenflow.formats.writing.serving_graph import ServingGraph
from keenflow.formats.writing.structures import function_spec, structured_value

# The oldest reader that knows function libraries.
_MIN_CONSUMER = 12


class ModelWriter:
    """Objects are known by their places. Each is described once, by one of the methods."""

    def __init__(self, tags: Sequence[str]) -> None:
        self._model = models.SavedModel(saved_model_schema_version=1)
        self._meta_graph = self._model.meta_graphs.add(
            meta_info_def={"tags": tags, "tensorflow_git_version": f"keenflow-{VERSION}"},
            graph_def={"versions": {"producer": PRODUCER, "min_consumer": _MIN_CONSUMER}},
        )
        self._objects = self._meta_graph.object_graph_def
        self.library = Library()
        self.serving = ServingGraph(self._meta_graph)

    def user_object(self, place: int, identifier: str) -> None:
        described = self._node(place).user_object
        described.identifier = identifier
        described.version.producer = described.version.min_consumer = 1

    def variable(self, place: int, variable: Any, key: str) -> None:
        described = models.SavedVariable(
            dtype=variable.dtype.as_datatype_enum,
            shape=shape_proto(variable._shape),
            trainable=variable.trainable,
            synchronization=variable.synchronization.value,
            aggregation=variable.aggregation.value,
            name=variable.name.removesuffix(":0"),
        )
        self._node(place).variable.CopyFrom(described)
        self.serving.add_variable(place, key, variable.dtype, variable._shape)

    def asset(self, place: int, name: str) -> None:
        self._node(place).asset.asset_file_def_index = self.serving.add_asset(place, name)

    def constant(self, place: int, array: Array, dtype: DType) -> None:
        name = self.serving.tensors[place] = self.serving.add_constant(array, dtype)
        self._node(place).constant.operation = name

    def resource(self, place: int) -> None:
        self._node(place).resource.SetInParent()

    def captured_tensor(self, place: int, function_name: str, tensor_name: str) -> None:
        described = self._node(place).captured_tensor
        described.concrete_function, described.name = function_name, tensor_name

    def function(self, place: int, traces: Sequence[str], *spec: Any) -> None:
        """`spec` is what `function_spec` takes."""
        described = self._node(place).function
        described.concrete_functions.extend(traces)
        described.function_spec.CopyFrom(function_spec(*spec))

    def concrete_function(
        self,
        place: int,
        name: str,
        keywords: Sequence[str],
        positional: int,
        signature: inspect.Signature | None,
    ) -> None:
        described = self._node(place).bare_concrete_function
        described.concrete_function_name = name
        described.argument_keywords.extend(keywords)
        described.allowed_positional_arguments = positional
        if signature is not None:
            described.function_spec.CopyFrom(function_spec(signature))

    def own_tensors(self, place: int, save: int, restore: int) -> None:
        functions = self._node(place).saveable_objects[OWN_TENSORS]
        functions.save_function, functions.restore_function = save, restore

    def trace(self, name: str, bound: Sequence[int], inputs: Any, outputs: Any) -> None:
        """Says how a function of the library is called."""
        described = self._objects.concrete_functions[name]
        described.bound_inputs.extend(bound)
        described.canonicalized_input_signature.CopyFrom(structured_value(inputs))
        described.output_signature.CopyFrom(structured_value(outputs))

    def gradient(self, function_name: str) -> str:
        """Registers a function as a gradient, under the name that is returned."""
        registered = self.library.proto.registered_gradients
        name = f"CustomGradient-{len(registered) + 1}"
        registered.add(gradient_func=function_name, registered_op_type=name)
        return name

    def alias(self, function_name: str, alias: str) -> None:
        self._meta_graph.meta_info_def.function_aliases[function_name] = alias

    def finish(self, children: Sequence[Mapping[str, int]]) -> bytes:
        for place, named in enumerate(children):
            for name, child in named.items():
                self._node(place).children.add(local_name=name, node_id=child)
        self.serving.finish()
        self._meta_graph.graph_def.library.CopyFrom(self.library.proto)
        try:
            check_objects(self._objects)
            return messages.readable(self._model)
        except errors.InvalidArgumentError as error:
            raise ValueError(f"The model could not be loaded again. {error.message}.") from None

    def _node(self, place: int) -> Message:
        while len(self._objects.nodes) <= place:
            self._objects.nodes.add()
        return self._objects.nodes[place]
