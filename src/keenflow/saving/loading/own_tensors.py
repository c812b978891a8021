"""The saved functions through which an object, such as a mutable table, is checkpointed."""

from collections.abc import Mapping
from typing import Any

from keenflow.core import nest
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Tensor
from keenflow.formats.model_names import OWN_TENSORS


class OwnTensors:
    """`functions` has pairs that save and restore, by name.

    Under the name `.TENSORS` they give and take a dict. Otherwise the first takes the start of the
    keys and lists records of them, and the second takes the tensors in that order.
    """

    def __init__(self, functions: Mapping[str, tuple[Any, Any]]) -> None:
        self._functions = {name: tuple(map(_only_trace, x)) for name, x in functions.items()}

    def serialize(self) -> dict[str, Tensor]:
        return {key: x for name in self._functions for key, x in self._saved(name).items()}

    def restore(self, restored_tensors: Mapping[str, Tensor]) -> None:
        for name, (_, restore) in self._functions.items():
            args, _ = restore.structured_input_signature
            keys = list(self._saved(name)) if name != OWN_TENSORS else sorted(args[0])
            restore(*nest.pack_sequence_as(args, [restored_tensors[key] for key in keys]))

    def _saved(self, name: str) -> dict[str, Tensor]:
        save = self._functions[name][0]
        if name == OWN_TENSORS:
            return dict(save())
        return {_text(record["name"]): record["tensor"] for record in save(to_tensor(name))}


def _only_trace(function: Any) -> Any:
    return getattr(function, "concrete_functions", [function])[0]


def _text(name: Any) -> str:
    return str(name._known.item().decode())
