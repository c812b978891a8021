"""The functions of a graph, whichever file or call each one came from."""

from keenflow.core.errors import invalid
from keenflow.formats import messages
from keenflow.formats.graph_writer import PRODUCER
from keenflow.formats.messages import Message
from keenflow.formats.origins import ModelOrigin
from keenflow.formats.outlines import Outline, canonical
from keenflow.saving.graphs.op_defs import find_op_def


class FunctionLibrary:
    """`gradients` names the function that is the gradient of another."""

    def __init__(self) -> None:
        self.functions: dict[str, Message] = {}
        self.gradients: dict[str, str] = {}
        self._registered_gradients: list[Message] = []
        self._origins: dict[str, ModelOrigin] = {}
        self._outlines: dict[str, Outline] = {}

    def own_origin(self) -> ModelOrigin:
        """For what the program itself has made, which may use any file."""
        origin = ModelOrigin(messages.GraphDef(versions={"producer": PRODUCER}))
        origin.is_trusted, origin.find = True, self.find
        return origin

    def add(self, library: Message, origin: ModelOrigin) -> None:
        """All of it or none. From now on, the nodes of `origin` find their functions here."""
        added: dict[str, Message] = {}
        for function in library.function:
            name = function.signature.name
            known = added.get(name) or self.functions.get(name)
            if known is None and not name.startswith("__") and find_op_def(name) is not None:
                raise invalid(f"A function cannot have the name of the op {name!r}")
            if known is not None and canonical(known) != canonical(function):
                raise invalid(f"The graph has a different function named {name!r}")
            if known is None:
                added[name] = function
        gradients = {x.function_name: x.gradient_func for x in library.gradient}
        for name, gradient in gradients.items():
            if self.gradients.get(name, gradient) != gradient:
                raise invalid(f"The function {name!r} has the gradient {self.gradients[name]!r}")
        self.functions |= added
        self.gradients |= gradients
        self._origins |= dict.fromkeys(added, origin)
        self._registered_gradients += library.registered_gradients
        origin.find = self.find

    def remove(self, name: str) -> None:
        if name not in self.functions:
            raise invalid(f"The graph has no function named {name!r}")
        for by_name in (self.functions, self.gradients, self._origins, self._outlines):
            by_name.pop(name, None)

    def find(self, name: str) -> Outline | None:
        if name not in self._outlines and name in self.functions:
            outline, origin = Outline(self.functions[name], pruned=True), self._origins[name]
            # A function from a file is trusted no further because the program's own node calls it.
            outline.nodes = [node._replace(origin=origin) for node in outline.nodes]
            self._outlines[name] = outline
        return self._outlines.get(name)

    def to_message(self) -> Message:
        return messages.FunctionDefLibrary(
            function=self.functions.values(),
            gradient=[{"function_name": x, "gradient_func": y} for x, y in self.gradients.items()],
            registered_gradients=self._registered_gradients,
        )
