"""`tf.import_graph_def`."""

from collections.abc import Iterable, Mapping
from typing import Any

from keenflow.core.convert import to_tensor
from keenflow.core.state import local
from keenflow.formats import messages
from keenflow.formats.messages import Message
from keenflow.formats.nodes import graph_reference
from keenflow.formats.origins import ModelOrigin
from keenflow.saving.graphs.building import Builder
from keenflow.saving.graphs.graph import Graph, get_default_graph


def import_graph_def(
    graph_def: Message,
    input_map: Mapping[str, Any] | None = None,
    return_elements: Iterable[str] | None = None,
    name: str | None = None,
    op_dict: None = None,
    producer_op_list: Message = None,
) -> list[Any] | None:
    """Adds the nodes to the default graph, with `name/` before their names.

    `input_map` has tensors to use in place of the GraphDef's, by name. In a `tf.function`, what
    `return_elements` depend on becomes part of the function.
    """
    if not hasattr(graph_def, "SerializeToString"):
        raise TypeError("Argument `graph_def` must be a GraphDef proto.")
    if isinstance(return_elements, str | bytes):
        raise TypeError("Argument `return_elements` must be a list of strings.")
    # A copy, since the nodes are read later. It also admits TensorFlow's own class.
    graph_def = messages.parse("GraphDef", graph_def.SerializeToString())
    origin = ModelOrigin(graph_def, op_defs=() if producer_op_list is None else producer_op_list.op)
    mapped = {_text(key): to_tensor(value) for key, value in (input_map or {}).items()}
    wanted = list(map(_text, return_elements or ()))
    names = {node.name for node in graph_def.node} if mapped or wanted else ()
    for key in [*mapped, *wanted]:
        if key.partition(":")[0] not in names:
            raise ValueError(f"{key!r} is not found in the GraphDef.")

    context = local.state.context
    if context is None or isinstance(context, Builder):
        graph = get_default_graph()
        prefix = graph._import(graph_def, origin, "import" if name is None else name, mapped)
        found = [graph.as_graph_element(mapped.get(x, prefix + x)) for x in wanted]
    else:
        graph = Graph()
        graph._nodes.add_all(graph_def, origin)
        feeds = {graph_reference(key): value for key, value in mapped.items()}
        fetches = [graph_reference(x) for x in wanted if ":" in x]
        targets = [x for x in wanted if ":" not in x]
        tensors = iter(graph._nodes.read(feeds, fetches, targets, graph._resources))
        found = [next(tensors) if ":" in x else graph.get_operation_by_name(x) for x in wanted]
    return None if return_elements is None else found


def _text(name: str | bytes) -> str:
    return name.decode() if isinstance(name, bytes) else name
