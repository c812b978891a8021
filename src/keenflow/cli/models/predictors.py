"""A signature or a frozen graph, as a function from named arrays to named arrays."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keenflow.cli.models import locating
from keenflow.core import nest
from keenflow.core.convert import to_tensor
from keenflow.core.tensor import Array, Tensor
from keenflow.core.tensor_spec import TensorSpec
from keenflow.formats.model_names import DEFAULT_SIGNATURE, SERVING
from keenflow.saving.graphs.pruning import prune
from keenflow.saving.loading.functions import LoadedFunction
from keenflow.saving.loading.load import load
from keenflow.saving.loading.survey import FrozenGraph


class Call(NamedTuple):
    """`apply` calls `function` on tensors by name."""

    function: LoadedFunction
    specs: Mapping[str, TensorSpec]
    apply: Callable[[dict[str, Tensor]], Mapping[str, Any]]

    def __call__(self, arrays: Mapping[str, Array]) -> dict[str, Array]:
        tensors = {name: to_tensor(x, self.specs[name].dtype) for name, x in arrays.items()}
        outputs = {}
        for name, value in self.apply(tensors).items():
            parts = nest.flatten(value, expand_composites=True)
            names = [name] if len(parts) == 1 else [f"{name}.{n}" for n in range(len(parts))]
            for key, part in zip(names, parts, strict=True):
                is_text = part.dtype.name == "string"
                outputs[key] = np.asarray(part.numpy(), object if is_text else None)
        return outputs


class SignaturePredictor:
    def __init__(self, function: LoadedFunction, fetch: Sequence[str]) -> None:
        signature = function._signature
        self.inputs = dict(zip(signature.names(None), signature.saved.values, strict=True))
        self.required = [x for x in self.inputs if x not in signature._declared.defaults]
        self._aliases = signature._declared.aliases
        self._function = function
        outputs = list(function.structured_outputs)
        if unknown := [name for name in fetch if name not in outputs]:
            raise ValueError(f"The signature has no output {unknown[0]!r}, only {outputs}")
        self._fetch = fetch or sorted(outputs)

    def find(self, name: str, anywhere: bool = False) -> str | None:
        """The key in `inputs` that a name means."""
        return name if name in self.inputs else self._aliases.get(name)

    def bound(self, names: Sequence[str]) -> Call:
        _require([x for x in self.required if x not in names])

        def apply(tensors: dict[str, Tensor]) -> dict[str, Any]:
            outputs = self._function(**tensors)
            return {name: outputs[name] for name in self._fetch}

        return Call(self._function, self.inputs, apply)


class GraphPredictor:
    def __init__(self, frozen: FrozenGraph, fetch: Sequence[str]) -> None:
        self._frozen = frozen
        self._outputs = {x.name: x for x in map(frozen.tensor, fetch or frozen.likely_outputs)}
        if not self._outputs:
            raise ValueError("No tensor of the graph looks like an output. Name one with --fetch")
        placeholders = frozen.placeholders(self._outputs)
        self.inputs = {name: TensorSpec.from_tensor(frozen.tensor(name)) for name in placeholders}
        self.required = [name for name, has_default in placeholders.items() if not has_default]

    def find(self, name: str, anywhere: bool = False) -> str | None:
        """With `anywhere`, any tensor that is named becomes an input."""
        if not anywhere:
            return next((x for x in (name, f"{name}:0") if x in self.inputs), None)
        try:
            tensor = self._frozen.tensor(name)
        except ValueError:
            return None
        self.inputs.setdefault(tensor.name, TensorSpec.from_tensor(tensor))
        return str(tensor.name)

    def bound(self, names: Sequence[str]) -> Call:
        unfed = self._frozen.placeholders(self._outputs, names)
        _require([x for x, has_default in unfed.items() if not has_default and x not in names])
        function = prune(self._frozen.graph, list(names), self._outputs)
        return Call(function, self.inputs, lambda tensors: function(*map(tensors.get, names)))


Predictor = SignaturePredictor | GraphPredictor


def _require(missing: Sequence[str]) -> None:
    if missing:
        raise ValueError(f"No value is given for {missing}. Pass NAME=FILE or --set NAME=JSON")


def open_model(path: Path, tags: str | None, name: str | None, fetch: Sequence[str]) -> Predictor:
    path = locating.locate(path)
    sets = locating.tag_sets(path, tags)
    if not sets:
        if name is not None:
            raise ValueError(f"{path} is a frozen graph, which has no signatures. Use --fetch")
        return GraphPredictor(FrozenGraph(str(path)), fetch)
    if len(sets) > 1 and [SERVING] not in sets:
        raise ValueError(f"{path} has several graphs. Pass {locating.listed(sets)}")
    signatures = getattr(load(path, sets[0] if len(sets) == 1 else [SERVING]), "signatures", {})
    if not signatures:
        raise ValueError(f"{path} has no signatures. Call it from Python, by tf.saved_model.load")
    if name is None:
        name = next(iter(signatures)) if len(signatures) == 1 else DEFAULT_SIGNATURE
    if name not in signatures:
        raise ValueError(
            f"There is no signature {name!r}. Pass one of {list(signatures)} as --signature"
        )
    return SignaturePredictor(signatures[name], fetch)
