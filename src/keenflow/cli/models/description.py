"""What `keenflow inspect` says about a model."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from keenflow.cli.models import locating
from keenflow.core.errors import OpError
from keenflow.core.tensor_shape import TensorShape
from keenflow.formats.model_files import ModelFiles
from keenflow.saving.loading.load import load
from keenflow.saving.loading.survey import FrozenGraph, ModelSurvey


def describe(path: Path, tags: str | None) -> dict[str, Any]:
    path = locating.locate(path)
    sets = locating.tag_sets(path, tags)
    return _saved_model(path, sets) if sets else _frozen_graph(path)


def reason(error: BaseException) -> str:
    text = error.message if isinstance(error, OpError) else str(error) or type(error).__name__
    return text.replace("load it within `with tf.saved_model.trusted():`", "pass --trusted")


def _saved_model(path: Path, sets: list[list[str]]) -> dict[str, Any]:
    graphs = [_graph(path, tags) for tags in sets]
    missing = sorted({op for graph in graphs for op in graph["missing_ops"]})
    failure = None
    try:
        # Only a load checks the checksums and the assets.
        for tags in sets:
            load(path, tags)
    except (OpError, OSError) as error:
        failure = reason(error)
    found = {"graphs": graphs, "missing_ops": missing, "load_error": failure}
    return {"path": str(path), "kind": "saved_model", **found}


def _graph(path: Path, tags: list[str]) -> dict[str, Any]:
    model = ModelFiles(path, tags)
    survey = ModelSurvey(model)
    signatures: dict[str, Any] = {
        name: {
            "inputs": {key: _spec(x) for key, x in function.structured_input_signature[1].items()},
            "outputs": {key: _spec(x) for key, x in function.structured_outputs.items()},
            "missing_ops": sorted(survey.absent_from(function)),
        }
        for name, function in survey.signatures.items()
    }
    functions = {name: {"missing_ops": sorted(ops)} for name, ops in survey.functions().items()}
    callables = [*signatures.values(), *functions.values()]
    return {
        "tags": tags,
        "tensorflow_version": model.meta.meta_info_def.tensorflow_version,
        "signatures": signatures,
        "functions": functions,
        "variables": [{"name": x.name, **_spec(x)} for x in survey.variables()],
        "missing_ops": sorted(
            survey.absent_at_load().union(*[x["missing_ops"] for x in callables])
        ),
    }


def _frozen_graph(path: Path) -> dict[str, Any]:
    frozen = FrozenGraph(str(path))
    outputs = frozen.likely_outputs
    return {
        "path": str(path),
        "kind": "frozen_graph",
        "inputs": {
            name: {**_spec(frozen.tensor(name)), "optional": has_default}
            for name, has_default in frozen.placeholders(outputs).items()
        },
        "outputs": {name: _spec(frozen.tensor(name)) for name in outputs},
        "missing_ops": sorted(frozen.absent_from(outputs)),
        "load_error": None,
    }


def _spec(x: Any) -> dict[str, Any]:
    shape = TensorShape(getattr(x, "shape", None))
    found = {
        "dtype": x.dtype.name if hasattr(x, "dtype") else None,
        "shape": None if shape.rank is None else shape.as_list(),
    }
    kind = type(x).__name__
    is_composite = kind.endswith("Spec") and kind != "TensorSpec"
    return found | ({"composite": kind.removesuffix("Spec")} if is_composite else {})


def as_text(found: dict[str, Any]) -> str:
    if found["kind"] == "frozen_graph":
        lines = [f"Frozen graph {found['path']}", ""]
        lines += _rows({"likely input": found["inputs"], "likely output": found["outputs"]})
    else:
        lines = [f"SavedModel {found['path']}"]
        lines += [line for graph in found["graphs"] for line in _graph_lines(graph)]
    lacking = ", ".join(found["missing_ops"])
    lines += [
        "",
        f"keenflow lacks: {lacking}" if lacking else "keenflow has every op that it needs.",
    ]
    # A name is a stranger's text, and must not steer the terminal.
    return "\n".join(x if x.isprintable() else repr(x)[1:-1] for x in lines)


def _graph_lines(graph: dict[str, Any]) -> Iterator[str]:
    version = graph["tensorflow_version"]
    origin = f" Saved by TensorFlow {version}." if version else ""
    yield from ("", f"Tags: {','.join(graph['tags']) or 'none'}.{origin}")
    for name, signature in graph["signatures"].items():
        yield from ("", f"Signature {name}{_lacks(signature)}")
        yield from _rows({"input": signature["inputs"], "output": signature["outputs"]})
    if not graph["signatures"]:
        yield from ("", "No signatures")
    if functions := graph["functions"]:
        yield from ("", "Functions", *[f"  {name}{_lacks(x)}" for name, x in functions.items()])
    variables = graph["variables"]
    count = sum(math.prod(size or 0 for size in x["shape"] or ()) for x in variables)
    yield from ("", f"Variables: {len(variables)}, with {count:,} elements")
    yield from _aligned([[x["name"], *_cells(x)] for x in variables])


def _lacks(function: dict[str, Any]) -> str:
    return f" (lacks {', '.join(function['missing_ops'])})" if function["missing_ops"] else ""


def _rows(sides: dict[str, dict[str, Any]]) -> list[str]:
    return _aligned([[side, key, *_cells(x)] for side in sides for key, x in sides[side].items()])


def _cells(spec: dict[str, Any]) -> list[str]:
    shape = "any shape" if spec["shape"] is None else str(tuple(spec["shape"]))
    return [spec["dtype"] or "", shape, spec.get("composite", "optional" * spec.get("optional", 0))]


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]
