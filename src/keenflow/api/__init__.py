"""TensorFlow's namespaces."""

from typing import Any

from keenflow.function import stages


def _stablehlo(*arguments: Any) -> str:
    from keenflow.formats.stablehlo.functions import write_function  # Loaded on first use.

    return write_function(*arguments)


def _graph(concrete: Any) -> Any:
    from keenflow.saving.graphs.views import FunctionGraph

    return FunctionGraph(concrete)


stages.EXPORTS["stablehlo"] = _stablehlo
stages.VIEWS["graph"] = _graph
