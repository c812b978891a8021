"""`tf.Variable`: a handle to storage, read and written through ops."""

import enum
import itertools
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from keenflow.core import dispatch, dtypes, shapes
from keenflow.core.convert import to_tensor
from keenflow.core.device_tensors import CustomTensor
from keenflow.core.naming import scoped
from keenflow.core.op import Op
from keenflow.core.resources import Storage, make_handle
from keenflow.core.shapes import Shape
from keenflow.core.state import local, switch_context
from keenflow.core.tensor import Array, EagerTensor, ForeignTensor, Reference, Tensor, TensorLike
from keenflow.core.tensor_shape import TensorShape, as_shape
from keenflow.ops import resource
from keenflow.ops.variable_creators import Creatable
from keenflow.ops.variable_parts import PartAccess
from keenflow.ops.variable_saving import SavedValue

__all__ = ["Variable", "VariableAggregation", "VariableSynchronization"]

_serials = itertools.count()


class VariableSynchronization(enum.Enum):
    """When the replicas of a distributed variable are combined. A plain variable has only one."""

    AUTO = 0
    NONE = 1
    ON_WRITE = 2
    ON_READ = 3


class VariableAggregation(enum.Enum):
    """How the replicas of a distributed variable are combined."""

    NONE = 0
    SUM = 1
    MEAN = 2
    ONLY_FIRST_REPLICA = 3


def _refusal(symbol: str, instead: str) -> Callable[[Any, Any], NoReturn]:
    def refuse(variable: Any, other: Any) -> NoReturn:
        raise RuntimeError(
            f"`v {symbol}= x` is not supported on a variable. Use `v.{instead}` to change it, or "
            f"`v = v {symbol} x` to get a tensor."
        )

    return refuse


class Variable(PartAccess, SavedValue, TensorLike, metaclass=Creatable):
    """A tensor that can be assigned to. Each read is a snapshot that later writes leave alone."""

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: None = None,
        name: str | None = None,
        variable_def: None = None,
        dtype: Any = None,
        import_scope: None = None,
        constraint: Callable[[Tensor], Tensor] | None = None,
        synchronization: VariableSynchronization | None = VariableSynchronization.AUTO,
        aggregation: VariableAggregation | None = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> None:
        unbuilt = {
            "caching_device": caching_device,
            "variable_def": variable_def,
            "import_scope": import_scope,
        }
        for argument, given in unbuilt.items():
            if given is not None:
                raise NotImplementedError(f"keenflow's Variable has no `{argument}` yet.")
        if initial_value is None:
            raise ValueError("A Variable needs an `initial_value`.")
        if constraint is not None and not callable(constraint):
            raise ValueError(f"A Variable's `constraint` must be callable, not {constraint!r}.")
        if name is not None and not isinstance(name, str):
            raise ValueError(f"A Variable's `name` must be a string, not {name!r}.")
        self._synchronization = VariableSynchronization(synchronization or 0)
        self._aggregation = VariableAggregation(aggregation or 0)
        if trainable is None:
            trainable = self._synchronization is not VariableSynchronization.ON_READ
        context = local.state.context
        if context is not None:
            if experimental_enable_variable_lifting is False:
                raise NotImplementedError("A variable made in a trace is always lifted out of it.")
            context.variable_created(self)
        value = initial_tensor(initial_value, None if dtype is None else dtypes.as_dtype(dtype))
        self._dtype = value._dtype
        self._shape: Shape = value._shape if shape is None else _declared(shape, value._shape)
        self._trainable = bool(trainable)
        self._validate_shape = bool(validate_shape) and shapes.is_known(self._shape)
        self._name = scoped("Variable" if name is None else name)
        self._constraint = constraint
        self._serial = next(_serials)
        self._read_attrs = {"dtype": self._dtype}
        self._handle = _create(value, self._shape)
        # Only a variable on CPU:0 has the short paths.
        on_host = type(self._handle) is EagerTensor
        self._storage: Storage | None = self._handle._known.item() if on_host else None

    def _on_handle(self, handle: Tensor) -> "Variable":
        """A variable like this one behind a traced handle, for a function's parameter."""
        stand_in = object.__new__(type(self))
        stand_in.__dict__.update(self.__dict__, _handle=handle, _storage=None)
        return stand_in

    @property
    def handle(self) -> Tensor:
        return self._handle

    @property
    def device(self) -> str:
        return self._handle.device

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._shape)

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Narrows the shape that reads are known to have, and that assignments must have."""
        self._shape = as_shape(self.shape.merge_with(shape))

    @property
    def name(self) -> str:
        return f"{self._name}:0"

    @property
    def _unique_id(self) -> str:
        """Keras's optimizers know a variable by it."""
        return f"{self._name}_{self._serial}"

    @property
    def trainable(self) -> bool:
        return self._trainable

    @property
    def constraint(self) -> Callable[[Tensor], Tensor] | None:
        return self._constraint

    @property
    def synchronization(self) -> VariableSynchronization:
        return self._synchronization

    @property
    def aggregation(self) -> VariableAggregation:
        return self._aggregation

    @property
    def initializer(self) -> None:
        """None: a variable has its value from the moment that it is made."""
        return None

    @property
    def initial_value(self) -> NoReturn:
        raise RuntimeError("A variable does not keep its initial value under eager execution.")

    def is_initialized(self, name: str | None = None) -> Tensor:
        return to_tensor(True)

    def experimental_ref(self) -> Reference:
        return self.ref()

    def _identity(self) -> Tensor:
        return self._handle

    def read_value(self) -> Tensor:
        """A snapshot of the value."""
        state = local.state
        if not state.plain or self._storage is None:
            handle = self._accessed()._handle
            return dispatch.execute(resource.ReadVariableOp, (handle,), self._read_attrs)[0]
        out = EagerTensor()
        out._value = self._storage.read()
        out._dtype = self._dtype
        out._node = None
        if state.watcher is not None:
            state.watcher.record_read(resource.ReadVariableOp, self, self._read_attrs, out)
        return out

    value = _as_tensor = read_value

    def assign(
        self,
        value: Any,
        use_locking: bool | None = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> "Variable | None":
        tensor = to_tensor(value, self._dtype)
        if not shapes.compatible(self._shape, tensor._shape):
            raise ValueError(
                f"Cannot assign a value of shape {tensor.shape} to the variable {self.name!r} of "
                f"shape {self.shape}: the shapes are not compatible."
            )
        attrs = {"validate_shape": self._validate_shape}
        dispatch.execute(resource.AssignVariableOp, (self._handle, tensor), attrs)
        return self._accessed() if read_value else None

    def assign_add(
        self,
        delta: Any,
        use_locking: bool | None = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> "Variable | None":
        """Adds `delta`. Every update is atomic, whatever `use_locking` says."""
        self._update(resource.AssignAddVariableOp, np.add, delta)
        return self._accessed() if read_value else None

    def assign_sub(
        self,
        delta: Any,
        use_locking: bool | None = False,
        name: str | None = None,
        read_value: bool = True,
    ) -> "Variable | None":
        self._update(resource.AssignSubVariableOp, np.subtract, delta)
        return self._accessed() if read_value else None

    __iadd__ = _refusal("+", "assign_add(x)")
    __isub__ = _refusal("-", "assign_sub(x)")
    __imul__ = _refusal("*", "assign(v * x)")
    __itruediv__ = _refusal("/", "assign(v / x)")
    __ipow__ = _refusal("**", "assign(v ** x)")

    def _update(self, op: Op, combine: np.ufunc, delta: Any) -> None:
        if type(delta) is not EagerTensor or delta._dtype is not self._dtype:
            delta = to_tensor(delta, self._dtype)
        state = local.state
        storage = self._storage
        is_plain = state.plain and type(delta) is EagerTensor
        if is_plain and storage is not None and self._dtype in dtypes.NUMBERS:
            try:
                state.run(storage.update, combine, delta._value)
                return
            except Exception:
                pass  # Nothing has changed, and the op names the cause.
        dispatch.execute(op, (self._handle, delta), {})

    def _accessed(self) -> "Variable":
        """Makes tapes watch the variable. An update that returns it counts as a read."""
        state = local.state
        if state.watcher is not None and self._trainable:
            state.watcher.variable_read(self)
        if state.context is not None:
            state.context.variable_read(self)
        return self

    def _is_traced(self) -> bool:
        return local.state.context is not None or not isinstance(self._handle, EagerTensor)

    def _peek(self) -> Any:
        """The value now, out of the tapes' sight."""
        if self._is_traced():
            raise NotImplementedError(
                f"The value of the variable {self.name!r} is not available while tracing."
            )
        with switch_context(None):
            return self.read_value()

    def numpy(self) -> Any:
        return self._peek().numpy()

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self._peek(), dtype, copy=copy)

    def __bool__(self) -> bool:
        return bool(self.read_value())

    def __int__(self) -> int:
        return int(self._peek())

    def __float__(self) -> float:
        return float(self._peek())

    def __complex__(self) -> complex:
        return complex(self._peek())

    def __reduce__(self) -> tuple[Any, ...]:
        settings = (self._trainable, self._validate_shape, None, self._name, None, self._dtype)
        more = (None, self._constraint, self._synchronization, self._aggregation, self.shape)
        return Variable, (self.numpy(), *settings, *more)

    def __copy__(self) -> "Variable":
        """The same variable, as in TensorFlow. `deepcopy` makes a new one."""
        return self

    def __repr__(self) -> str:
        text = f"<tf.Variable {self.name!r} shape={self.shape} dtype={self._dtype.name}"
        if self._is_traced():
            return text + ">"
        if isinstance(self._handle, CustomTensor):
            return f"{text}, value={self._peek()}>"
        value = self.numpy()
        shown = repr(value.item() if isinstance(value, np.generic) else value)
        return f"{text}, numpy={chr(10) if chr(10) in shown else ''}{shown}>"


def unwrapped(value: Any) -> Any:
    """The variable that a library's class wraps, where it is the variable that matters."""
    if isinstance(value, ForeignTensor):
        held = (x for x in vars(value).values() if isinstance(x, Variable))
        return next(held, value)
    return value


def initial_tensor(initial_value: Any, dtype: dtypes.DType | None) -> EagerTensor:
    """The initial value, computed now even if a function is being traced."""
    context = local.state.context
    if callable(initial_value):
        initial_value = initial_value()
    tensor = to_tensor(initial_value, dtype)
    if context is not None and not isinstance(tensor, EagerTensor):
        tensor = context.evaluate(tensor)
    if not isinstance(tensor, EagerTensor):
        raise TypeError(f"{tensor!r} is out of scope and cannot initialise a variable.")
    return tensor


def _create(value: EagerTensor, shape: Shape) -> Tensor:
    """The handle of a new variable on the device of the scope, outside any trace."""
    if local.state.plain and type(value) is EagerTensor:
        storage = Storage(value._dtype, shape)
        storage.assign(value._value)
        return make_handle(storage)
    with switch_context(None):
        handle: Tensor = resource.VarHandleOp(
            dtype=value._dtype, shape=shape, shared_name=resource.ANONYMOUS
        )
        resource.AssignVariableOp(handle, value)
    return handle


def _declared(shape: Any, initial: Shape) -> Shape:
    wanted = TensorShape(shape)
    declared = as_shape(wanted)
    if not shapes.compatible(declared, initial):
        raise ValueError(
            f"The initial value's shape {TensorShape(initial)} is not compatible with the "
            f"`shape` argument {wanted}."
        )
    return declared
