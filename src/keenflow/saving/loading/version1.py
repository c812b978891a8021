"""Loads a SavedModel as the graph that it holds, which is all that version 1 wrote."""

import functools
import os
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import Any

from keenflow.core.convert import to_tensor
from keenflow.core.errors import invalid
from keenflow.core.state import switch_context
from keenflow.core.tensor import Tensor, literal
from keenflow.core.tensor_spec import TensorSpec
from keenflow.formats.bundle.reader import region_of
from keenflow.formats.messages import Message
from keenflow.formats.model_files import ModelFiles
from keenflow.formats.nodes import graph_reference
from keenflow.formats.origins import Resources
from keenflow.formats.reading import Handler
from keenflow.formats.reading.sites import Site
from keenflow.formats.tensors import read_dtype, read_shape
from keenflow.ops.assets import Asset
from keenflow.saving.graphs.graph import Graph
from keenflow.saving.graphs.pruning import PrunedFunction, prune
from keenflow.saving.loading.functions import Parameters, SavedSignature
from keenflow.saving.loading.objects import LoadedObject


class Importer:
    """Adds a model's nodes to a graph, and gives values to its variables in `resources`."""

    def __init__(self, model: ModelFiles, graph: Graph, resources: Resources, scope: str) -> None:
        self._model, self._graph, self._resources = model, graph, resources
        self._prefix = graph._import(model.meta.graph_def, model.origin, scope, {})
        trainable = model.variable_defs("trainable_variables")
        resources.trainable.update(self._node(x.variable_name) for x in trainable)
        defs = model.variable_defs("variables")
        self.run([x.variable_name for x in defs], {})
        self.variables = [resources.by_node[self._node(x.variable_name)] for x in defs]
        assets = {name: to_tensor(os.fsencode(path)) for name, path in model.assets}
        if model.meta.saver_def.restore_op_name:
            self._run_saver(assets)
        else:
            self._restore_by_name(defs)
        self.run(model.init_ops, assets)
        self.assets = assets

    def _node(self, name: str) -> str:
        return self._prefix + graph_reference(name).source

    def run(self, targets: Sequence[str], feeds: Mapping[str, Tensor]) -> None:
        fed = {graph_reference(self._prefix + name): x for name, x in feeds.items()}
        self._graph._nodes.read(fed, [], list(map(self._node, targets)), self._resources)

    def _run_saver(self, assets: Mapping[str, Tensor]) -> None:
        saver = self._model.meta.saver_def
        self._resources.overrides = {"RestoreV2": Handler(self._restored, ["tensors"], False)}
        try:
            prefix = {saver.filename_tensor_name: to_tensor(os.fsencode(self._model.prefix))}
            self.run([saver.restore_op_name], {**assets, **prefix})
        finally:
            self._resources.overrides = {}

    def _restored(self, site: Site, prefix: Tensor, names: Any, slices: Any) -> list[Tensor]:
        """Whatever prefix the graph computes, the values are those of the model's checkpoint."""
        pairs = zip(names.numpy().tolist(), slices.numpy().tolist(), strict=True)
        return [
            self._model.stored(name.decode(errors="surrogateescape"), region_of(spec.decode()))
            for name, spec in pairs
        ]

    def _restore_by_name(self, defs: Sequence[Message]) -> None:
        for saved, variable in zip(defs, self.variables, strict=True):
            part = saved.save_slice_info_def
            spans = zip(part.var_offset, part.var_shape, strict=True)
            region = tuple(slice(start, start + size) for start, size in spans)
            name = graph_reference(part.full_name or saved.variable_name).source
            variable.assign(self._model.stored(name, region))


def load_graph(model: ModelFiles) -> LoadedObject:
    graph, root = Graph(), LoadedObject()
    importer = Importer(model, graph, graph._resources, "")
    if not model.init_ops:
        local = [x.initializer_name for x in model.variable_defs("local_variables")]
        importer.run([*local, *model.collection("table_initializer", "node_list")], importer.assets)
    root.variables = importer.variables
    root.asset_paths = [Asset(path) for _, path in model.assets]
    signatures = graph_signatures(model, graph)
    vars(root).update(
        signatures=MappingProxyType(signatures), graph=graph, prune=functools.partial(prune, graph)
    )
    return root


def graph_signatures(model: ModelFiles, graph: Graph) -> dict[str, PrunedFunction]:
    return {
        name: _signature(model, graph, name, saved)
        for name, saved in sorted(model.meta.signature_def.items())
        if not name.startswith("__saved_model_")
    }


def _signature(model: ModelFiles, graph: Graph, name: str, saved: Message) -> PrunedFunction:
    inputs = {key: _described(model, saved.inputs[key], key) for key in sorted(saved.inputs)}
    outputs = {key: _described(model, saved.outputs[key], key) for key in sorted(saved.outputs)}
    specs = {key: spec for key, (spec, _) in inputs.items()}
    for key, (spec, names) in inputs.items():
        # The signature may say less than the graph, or call an unknown shape a scalar's.
        if isinstance(spec, TensorSpec):
            specs[key] = TensorSpec.from_tensor(graph.get_tensor_by_name(names[0]), key)
    defaults = {key: literal(*model.origin.tensors.read(x)) for key, x in saved.defaults.items()}
    parameters = Parameters(list(specs) if len(specs) == 1 else (), defaults)
    results = {key: spec for key, (spec, _) in outputs.items()}
    return PrunedFunction(
        graph,
        SavedSignature(name, parameters, (), specs),
        [graph_reference(x) for _, names in inputs.values() for x in names],
        [graph_reference(x) for _, names in outputs.values() for x in names],
        results,
        outputs=lambda: results,
    )


def _described(model: ModelFiles, info: Message, key: str) -> tuple[Any, list[str]]:
    """A spec, and the names of its components' tensors."""
    encoding = info.WhichOneof("encoding")
    if encoding == "composite_tensor":
        parts = info.composite_tensor
        return model.structures.type_spec(parts.type_spec), [x.name for x in parts.components]
    dtype, shape = read_dtype(info.dtype), read_shape(info.tensor_shape)
    if encoding == "name":
        return TensorSpec(shape, dtype, key), [info.name]
    if encoding is None:
        raise invalid(f"The signature's {key!r} names no tensor")
    from keenflow.ops.sparse.tensor import SparseTensorSpec

    parts = info.coo_sparse
    names = [parts.indices_tensor_name, parts.values_tensor_name, parts.dense_shape_tensor_name]
    return SparseTensorSpec(shape, dtype), names


def load_into_session(
    sess: Any, tags: Any, export_dir: Any, import_scope: str | None = None, **saver_kwargs: Any
) -> Message:
    """Adds a SavedModel to the session's graph, restores it, and returns its MetaGraphDef."""
    # No device that a model names is used, so `clear_devices` changes nothing.
    if unbuilt := saver_kwargs.keys() - {"clear_devices"}:
        raise NotImplementedError(f"keenflow's loader has no `{min(unbuilt)}`.")
    model = ModelFiles(export_dir, tags)
    with switch_context(None), model.blamed():
        Importer(model, sess.graph, sess._resources, import_scope or "")
    return model.meta
