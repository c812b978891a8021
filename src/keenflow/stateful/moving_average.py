"""`tf.train.ExponentialMovingAverage`."""

from collections.abc import Iterable
from typing import Any

from keenflow.core import dtypes
from keenflow.core.contexts import device_scope
from keenflow.core.convert import to_tensor
from keenflow.core.naming import name_scope
from keenflow.core.tensor import Reference
from keenflow.function.modes import init_scope
from keenflow.ops.cast import cast
from keenflow.ops.piecewise import minimum
from keenflow.ops.variable import Variable


class ExponentialMovingAverage:
    """Keeps a shadow of each variable, which every `apply` moves `1 - decay` of the way to it.

    With `num_updates`, the decay is at most `(1 + num_updates) / (10 + num_updates)`. `zero_debias`
    concerns only the averages of tensors, which TensorFlow 2 does not take.
    """

    def __init__(
        self,
        decay: Any,
        num_updates: Any = None,
        zero_debias: bool = False,
        name: str = "ExponentialMovingAverage",
    ) -> None:
        self.name = name
        self._decay = decay
        self._num_updates = num_updates
        self._averages: dict[Reference, Variable] = {}

    def apply(self, var_list: Iterable[Variable] | None = None) -> None:
        """Updates the averages of these variables. A new one starts at its variable's value."""
        variables = list(() if var_list is None else var_list)
        for variable in variables:
            if not isinstance(variable, Variable) or variable.dtype not in dtypes.FLOATS:
                raise TypeError(f"Only variables of floats can be averaged, not {variable!r}.")
        decay = to_tensor(self._decay, dtypes.float32)
        if self._num_updates is not None:
            count = cast(self._num_updates, dtypes.float32)
            decay = minimum(decay, (1 + count) / (10 + count))
        for variable in variables:
            shadow = self._shadow(variable)
            shadow.assign_sub((shadow - variable) * cast(1 - decay, variable.dtype))

    def average(self, var: Variable) -> Variable | None:
        """The variable's shadow, or None before its first `apply`."""
        return self._averages.get(var.ref())

    def _shadow(self, variable: Variable) -> Variable:
        if variable.ref() not in self._averages:
            name = f"{variable.name.removesuffix(':0')}/{self.name}"
            with init_scope(), name_scope(""), device_scope(variable.device):
                self._averages[variable.ref()] = Variable(variable.read_value(), False, name=name)
        return self._averages[variable.ref()]
