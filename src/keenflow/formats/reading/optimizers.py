"""The fused steps of TensorFlow's optimisers, as reads, arithmetic and writes."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core.tensor import Tensor
from keenflow.formats.reading import handles
from keenflow.formats.reading.sites import Site, as_tensor, run
from keenflow.formats.reading.variables import handle_of
from keenflow.ops import resource

# Takes the site and the values of the inputs, and gives the variables' new values.
_Rule = Callable[..., Sequence[Tensor]]


def _step(name: str, variable_count: int) -> Callable[[_Rule], _Rule]:
    def register(rule: _Rule) -> _Rule:
        @handles(f"Apply{name} ResourceApply{name}", "out", takes_references=True)
        def read(site: Site, *inputs: Any) -> Sequence[Any]:
            variables, rest = inputs[:variable_count], inputs[variable_count:]
            is_resource = site.node.op.startswith("Resource")
            targets = variables if is_resource else list(map(handle_of, variables))
            values = [resource.ReadVariableOp(x, dtype=site.attr("T", "type")) for x in targets]
            updated = rule(site, *values, *map(as_tensor, rest))
            for handle, value in zip(targets, updated, strict=True):
                resource.AssignVariableOp(handle, value)
            return [] if is_resource else variables[:1]

        return rule

    return register


def _is_nesterov(site: Site) -> Any:
    return site.attr("use_nesterov", "bool", False)


@_step("GradientDescent", 1)
def _descent(site: Site, var: Any, rate: Any, grad: Any) -> Sequence[Tensor]:
    return [var - rate * grad]


@_step("Momentum", 2)
def _momentum(site: Site, var: Any, total: Any, rate: Any, grad: Any, decay: Any) -> Any:
    total = total * decay + grad
    return [var - rate * (grad + total * decay if _is_nesterov(site) else total), total]


@_step("KerasMomentum", 2)
def _keras_momentum(site: Site, var: Any, total: Any, rate: Any, grad: Any, decay: Any) -> Any:
    total = total * decay - rate * grad
    return [var + (total * decay - rate * grad if _is_nesterov(site) else total), total]


@_step("Adagrad", 2)
def _adagrad(site: Site, var: Any, total: Any, rate: Any, grad: Any) -> Any:
    return _adagrad_v2(site, var, total, rate, 0, grad)


@_step("AdagradV2", 2)
def _adagrad_v2(site: Site, var: Any, total: Any, rate: Any, epsilon: Any, grad: Any) -> Any:
    if site.attr("update_slots", "bool", True):
        total = total + grad * grad
    return [var - rate * grad / (run("Sqrt", total) + epsilon), total]


@_step("Adam", 3)
def _adam(site: Site, var: Any, m: Any, v: Any, *rest: Any) -> Any:
    power1, power2, rate, beta1, beta2, epsilon, grad = rest
    m = m + (grad - m) * (1 - beta1)
    v = v + (grad * grad - v) * (1 - beta2)
    direction = m * beta1 + (1 - beta1) * grad if _is_nesterov(site) else m
    rate = rate * run("Sqrt", 1 - power2) / (1 - power1)
    return [var - direction * rate / (run("Sqrt", v) + epsilon), m, v]


@_step("RMSProp", 3)
def _rmsprop(site: Site, var: Any, square: Any, total: Any, *rest: Any) -> Any:
    rate, rho, decay, epsilon, grad = rest
    square = square + (grad * grad - square) * (1 - rho)
    total = total * decay + rate * grad / run("Sqrt", square + epsilon)
    return [var - total, square, total]
