"""The outer graph of a SavedModel, by which a session or a model server runs it.

It makes the variables and resources, restores and initialises them, and calls the signatures.
`tf.saved_model.load` reads only its constants.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from keenflow.core import dtypes, nest
from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array
from keenflow.core.tensor_shape import as_shape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.formats.attr_values import attr_value
from keenflow.formats.graph_writer import Writer, plain_name, spell_in_graph
from keenflow.formats.messages import Message
from keenflow.formats.model_messages import models
from keenflow.formats.model_names import INIT_COLLECTION, INIT_SIGNATURE
from keenflow.formats.tensors import shape_proto
from keenflow.formats.writing.structures import type_spec_proto
from keenflow.graph.ir import Value

PREDICT_METHOD = "tensorflow/serving/predict"
_KINDS = {
    **dict.fromkeys(["dtype", "T"], "type"),
    **dict.fromkeys(["dtypes", "Tin", "Tout"], "list(type)"),
    "shape": "shape",
    "shared_name": "string",
}


class Callee(NamedTuple):
    """A function of the library. `bound` has the objects that it takes after its arguments."""

    name: str
    bound: Sequence[int]
    input_dtypes: Sequence[DType]
    output_dtypes: Sequence[DType]


class ServingGraph:
    """`tensors` has, by the place of an object, what a function that captures it gets."""

    def __init__(self, meta_graph: Message) -> None:
        self.tensors: dict[int, str] = {}
        self._meta_graph = meta_graph
        self._nodes = meta_graph.graph_def.node
        self._writer = Writer(self._nodes, spell_in_graph)
        self._initializers: list[str] = []
        self._asset_writes: list[str] = []
        self._fed_paths: dict[int, str] = {}
        self._file = self._add("Placeholder", "saver_filename", dtype=dtypes.string, shape=())
        self._saved: dict[str, tuple[str, DType]] = {}
        self._restores: list[str] = []

    def add_constant(self, array: Array, dtype: DType) -> str:
        value = Value(dtype, array.shape)
        self._writer.add_constant(value, array)
        return self._writer.references[value]

    def add_variable(self, place: int, key: str, dtype: DType, shape: Shape) -> None:
        handle = self.tensors[place] = self._add_handle(f"variable_{place}", dtype, shape)
        self._saved[key] = self._add("ReadVariableOp", inputs=[handle], dtype=dtype), dtype
        inputs = [handle, self._restored(key, dtype)]
        self._restores.append(self._add("AssignVariableOp", inputs=inputs, dtype=dtype))

    def add_asset(self, place: int, name: str) -> int:
        """Its index among the assets. A loader feeds the path once, so a variable keeps that."""
        path = self._add("Placeholder", "asset_path", dtype=dtypes.string, shape=())
        handle = self._add_handle(f"asset_{place}", dtypes.string, ())
        write = self._add("AssignVariableOp", inputs=[handle, path], dtype=dtypes.string)
        self._asset_writes.append(write)
        self.tensors[place] = self._add("ReadVariableOp", inputs=[handle], dtype=dtypes.string)
        self._fed_paths[place] = path
        self._meta_graph.asset_file_def.add(filename=name, tensor_info={"name": f"{path}:0"})
        return len(self._meta_graph.asset_file_def) - 1

    def add_resource(self, place: int, create: Callee) -> None:
        self.tensors[place] = self._call(create, [])

    def add_initializer(self, initialize: Callee) -> None:
        self._initializers.append(self._call(initialize, [], self._fed_paths))

    def add_state(self, keys: Sequence[str], save: Callee, restore: Callee) -> None:
        """For an object with tensors of its own, which `save` gives and `restore` takes."""
        node, pairs = self._call(save, []), list(zip(keys, save.output_dtypes, strict=True))
        self._saved |= {key: (f"{node}:{at}", dtype) for at, (key, dtype) in enumerate(pairs)}
        self._restores.append(self._call(restore, [self._restored(*pair) for pair in pairs]))

    def add_signature(
        self, key: str, callee: Callee, inputs: Mapping[str, TensorSpec], outputs: Mapping[str, Any]
    ) -> None:
        """The specs are in the order of the function's inputs and outputs."""
        signature, fed = self._meta_graph.signature_def[key], []
        signature.method_name = PREDICT_METHOD
        for name, spec in inputs.items():
            shape = as_shape(spec.shape)
            fed.append(self._add("Placeholder", f"{key}_{name}", dtype=spec.dtype, shape=shape))
            signature.inputs[name].CopyFrom(_tensor_info(spec, iter([f"{fed[-1]}:0"])))
        node = self._call(callee, fed)
        names = (f"{node}:{at}" for at in range(len(callee.output_dtypes)))
        for name, spec in outputs.items():
            signature.outputs[name].CopyFrom(_tensor_info(spec, names))

    def finish(self) -> None:
        init = self._group("init", [*self._asset_writes, *self._initializers])
        info = self._meta_graph.signature_def[INIT_SIGNATURE].outputs[INIT_SIGNATURE]
        info.name, info.tensor_shape.unknown_rank = init, True
        self._meta_graph.collection_def[INIT_COLLECTION].node_list.value.append(init)
        saves = []
        if self._saved:
            tensors, kinds = zip(*self._saved.values(), strict=True)
            inputs = [self._file, *self._names(list(self._saved)), *tensors]
            saves.append("^" + self._add("SaveV2", inputs=inputs, dtypes=kinds))
        saved = self._add("Identity", "save", [self._file, *saves], T=dtypes.string)
        saver = models.SaverDef(
            filename_tensor_name=f"{self._file}:0",
            save_tensor_name=f"{saved}:0",
            restore_op_name=self._group("restore", self._restores),
            version="V2",
        )
        self._meta_graph.saver_def.CopyFrom(saver)

    def _add(self, op: str, name: str = "", inputs: Sequence[str] = (), **attrs: Any) -> str:
        values = {key: attr_value(key, _KINDS[key], value) for key, value in attrs.items()}
        name = self._writer.unique(plain_name(name or op))
        self._nodes.add(name=name, op=op, input=inputs, attr=values)
        return name

    def _add_handle(self, name: str, dtype: DType, shape: Shape) -> str:
        return self._add("VarHandleOp", name, dtype=dtype, shape=shape, shared_name=name)

    def _group(self, name: str, nodes: Sequence[str]) -> str:
        return self._add("NoOp", name, [f"^{node}" for node in nodes])

    def _call(self, callee: Callee, inputs: Sequence[str], fed: Mapping[int, str] = {}) -> str:
        inputs = [*inputs, *[fed.get(place) or self.tensors[place] for place in callee.bound]]
        kinds = {"Tin": callee.input_dtypes, "Tout": callee.output_dtypes}
        node = self._add("StatefulPartitionedCall", "", inputs, **kinds)
        self._nodes[-1].attr["f"].func.name = callee.name
        return node

    def _names(self, keys: Sequence[str]) -> list[str]:
        """The keys, and for each the slice that stands for all of it."""
        arrays = [key.encode() for key in keys], [b""] * len(keys)
        return [self.add_constant(np.array(x, object), dtypes.string) for x in arrays]

    def _restored(self, key: str, dtype: DType) -> str:
        return self._add("RestoreV2", inputs=[self._file, *self._names([key])], dtypes=[dtype])


def _tensor_info(spec: Any, names: Any) -> Message:
    """It takes from the iterator `names` one for each of its tensors."""
    shape, dtype = shape_proto(as_shape(spec.shape)), spec.dtype.as_datatype_enum
    if isinstance(spec, TensorSpec):
        return models.TensorInfo(name=next(names), dtype=dtype, tensor_shape=shape)
    parts = [_tensor_info(part, names) for part in nest.flatten(spec, expand_composites=True)]
    if type(spec).__name__ != "SparseTensorSpec":
        described = {"type_spec": type_spec_proto(spec), "components": parts}
        return models.TensorInfo(composite_tensor=described)
    fields = ("indices_tensor_name", "values_tensor_name", "dense_shape_tensor_name")
    sparse = {field: part.name for field, part in zip(fields, parts, strict=True)}
    return models.TensorInfo(coo_sparse=sparse, dtype=dtype, tensor_shape=shape)
