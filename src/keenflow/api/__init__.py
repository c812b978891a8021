"""TensorFlow's namespaces."""

from typing import Any

from keenflow.core.contexts import default_context
from keenflow.devices.gpu import discovery
from keenflow.function import stages


def _stablehlo(*arguments: Any) -> str:
    from keenflow.formats.stablehlo.functions import write_function  # Loaded on first use.

    return write_function(*arguments)


def _cuda(*arguments: Any) -> str:
    from keenflow.devices.gpu.functions import cuda_source

    return cuda_source(*arguments)


def _graph(concrete: Any) -> Any:
    from keenflow.saving.graphs.views import FunctionGraph

    return FunctionGraph(concrete)


stages.EXPORTS["stablehlo"] = _stablehlo
stages.BACK_ENDS["cuda"] = _cuda
stages.VIEWS["graph"] = _graph

if discovery.may_have_cards():
    default_context()._devices.expect(lambda: discovery.devices_of(discovery.cards()))
