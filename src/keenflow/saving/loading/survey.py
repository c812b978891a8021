"""What a model's graph offers and needs, found without restoring or running anything."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from keenflow.core.dtypes import DType
from keenflow.core.shapes import Shape
from keenflow.formats import messages
from keenflow.formats.graph_reader import PLACEHOLDERS, absent_ops
from keenflow.formats.model_files import ModelFiles, read_message
from keenflow.formats.nodes import Node, Reference, graph_reference
from keenflow.formats.origins import ModelOrigin
from keenflow.formats.tensors import read_dtype, read_shape
from keenflow.saving.graphs.graph import Graph
from keenflow.saving.graphs.pruning import PrunedFunction
from keenflow.saving.loading.version1 import graph_signatures

# Nobody wants the value of one of these, even if no node uses it.
_NEVER_OUTPUTS = PLACEHOLDERS | {
    *("Const", "NoOp", "Assert", "PrintV2", "Save", "SaveV2", "MergeV2Checkpoints"),
    *("Variable", "VariableV2", "VarHandleOp", "Assign", "AssignVariableOp"),
    *("Switch", "Exit", "TensorArraySizeV3", "TensorArrayCloseV3"),
}


class StoredVariable(NamedTuple):
    name: str
    dtype: DType
    shape: Shape


def _needed(graph: Graph, names: Iterable[str], fed: Sequence[Reference] = ()) -> list[Node]:
    return graph._nodes.needed([graph_reference(x).source for x in names], fed.__contains__)


def _dependent_on_placeholders(nodes: Sequence[Node]) -> set[str]:
    users = defaultdict(list)
    for node in nodes:
        for source in node.sources:
            users[source].append(node.name)
    pending = [node.name for node in nodes if node.op in PLACEHOLDERS]
    found = set()
    while pending:
        found.add(name := pending.pop())
        pending += users.pop(name, ())
    return found


class ModelSurvey:
    """One graph of a SavedModel. Its `signatures` describe themselves, and are not to be called."""

    def __init__(self, model: ModelFiles) -> None:
        self._model, self._graph = model, Graph()
        with model.blamed():
            self._graph._import(model.meta.graph_def, model.origin, "", {})
            self.signatures = graph_signatures(model, self._graph)

    def absent_from(self, signature: PrunedFunction) -> set[str]:
        with self._model.blamed():
            fetched = [x.source for x in signature._fetches if x not in signature._feeds]
            return absent_ops(_needed(self._graph, fetched, signature._feeds))

    def absent_at_load(self) -> set[str]:
        with self._model.blamed():
            return absent_ops(_needed(self._graph, self._model.init_ops))

    def functions(self) -> dict[str, set[str]]:
        """The functions of the saved object itself, each with the ops that it lacks."""
        objects, origin = self._model.meta.object_graph_def.nodes, self._model.origin
        found = {}
        with self._model.blamed():
            for child in objects[0].children if objects else ():
                if traces := objects[child.node_id].function.concrete_functions:
                    nodes = [node for name in traces for node in origin.find(name).nodes]
                    found[child.local_name] = absent_ops(nodes, origin)
        return found

    def variables(self) -> list[StoredVariable]:
        meta = self._model.meta
        with self._model.blamed():
            if meta.HasField("object_graph_def"):
                saved = [x.variable for x in meta.object_graph_def.nodes if x.HasField("variable")]
                return [
                    StoredVariable(x.name, read_dtype(x.dtype), read_shape(x.shape)) for x in saved
                ]
            if not (meta.saver_def.restore_op_name or self._model.variable_defs("variables")):
                return []
            return [StoredVariable(x, *y) for x, y in self._model.checkpoint.tensors.items()]


class FrozenGraph:
    """A GraphDef in a file. Its likely outputs are the nodes that no other uses."""

    def __init__(self, path: str) -> None:
        graph_def = read_message(messages.GraphDef, path)
        if not graph_def.node or not all(node.op for node in graph_def.node):
            raise OSError(f"Cannot read {path}: it is empty, corrupt, or no TensorFlow graph")
        self.graph = graph = Graph()
        graph._import(graph_def, ModelOrigin(graph_def), "", {})
        nodes = [graph._nodes[name] for name in graph._nodes]
        used = {source for node in nodes for source in node.sources}
        if dangling := used - {node.name for node in nodes}:
            raise OSError(
                f"Cannot read {path}: it is cut off, and lacks the node {min(dangling)!r}"
            )
        ends = [x.name for x in nodes if x.name not in used and x.op not in _NEVER_OUTPUTS]
        # What depends on no placeholder is left over from training or from the export.
        dependent = _dependent_on_placeholders(nodes)
        computed = [x for x in ends if x in dependent]
        self.likely_outputs = [f"{name}:0" for name in computed or ends]

    def placeholders(self, outputs: Iterable[str], fed: Iterable[str] = ()) -> dict[str, bool]:
        """Those that the outputs depend on, and whether each has a default."""
        return {
            f"{node.name}:0": node.op == "PlaceholderWithDefault"
            for node in _needed(self.graph, outputs, list(map(graph_reference, fed)))
            if node.op in PLACEHOLDERS
        }

    def absent_from(self, outputs: Iterable[str]) -> set[str]:
        return absent_ops(_needed(self.graph, outputs))

    def tensor(self, name: str) -> Any:
        """A node's name means its first output."""
        try:
            return self.graph.get_tensor_by_name(name if ":" in name else f"{name}:0")
        except KeyError:
            raise ValueError(f"The graph has no tensor {name!r}") from None
