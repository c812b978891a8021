"""The tensors that a function sees while it is traced."""

from collections.abc import Iterator
from typing import Any, NoReturn

from keenflow.core import shapes
from keenflow.core.device_spec import ANYWHERE
from keenflow.core.errors import OperatorNotAllowedInGraphError
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.core.tensor_shape import as_shape
from keenflow.graph.inference import complete_value
from keenflow.graph.ir import Graph, Value


class TracedTensor(Tensor):
    """A value of a graph. `_label` says in messages which parameter or op it came from."""

    __slots__ = ("_graph", "_ir", "_label")

    def __init__(self, graph: Graph, value: Value, label: str) -> None:
        self._graph = graph
        self._ir = value
        self._label = label
        self._dtype = value.dtype
        self._node = None

    @property
    def _shape(self) -> Shape:
        return self._ir.shape

    @property
    def _known(self) -> Array | None:
        return self._ir.value

    @property
    def _held(self) -> Shape:
        return self._ir.held

    def _alias(self, node: Any) -> "TracedTensor":
        alias = TracedTensor(self._graph, self._ir, self._label)
        alias._node = node
        return alias

    @property
    def name(self) -> str:
        return self._label

    @property
    def device(self) -> str:
        """The device that its op asks for. It is empty if there is none."""
        # From the end, since it is mostly asked of a tensor that has just been made.
        placed = reversed(self._graph.devices.items())
        asked = (spec for node, spec in placed if self._ir in node.outputs)
        return next(asked, ANYWHERE).to_string()

    @property
    def numpy(self) -> NoReturn:
        # An AttributeError, since programs ask `hasattr(x, "numpy")` to learn if they run eagerly.
        raise AttributeError(
            f"{self!r} has no attribute 'numpy': it has no value while its function is traced. "
            "Return it from the function, or call tf.config.run_functions_eagerly(True)."
        )

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape. The claim is not checked when the function runs."""
        claimed = as_shape(shape)
        if not shapes.compatible(self._shape, claimed):
            raise ValueError(
                f"The shape {shapes.show(self._shape)} is not compatible with "
                f"{shapes.show(claimed)}."
            )
        self._ir.shape = shapes.merge(self._shape, claimed)

    def __bool__(self) -> NoReturn:
        raise OperatorNotAllowedInGraphError(
            "Using a symbolic `tf.Tensor` as a Python `bool` is not allowed. The code that tests "
            f"{self!r} was not converted by autograph: it is off, or the function has no source "
            "or is of a kind that is left alone. Use tf.cond, tf.while_loop or tf.debugging."
        )

    def __len__(self) -> int:
        if not self._shape or self._shape[0] is None:
            raise TypeError(f"len is not well defined for {self!r}. Use tf.shape(x)[0].")
        return int(self._shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        if not self._shape or self._shape[0] is None:
            raise OperatorNotAllowedInGraphError(
                f"Iterating over {self!r} is not allowed, since its first size is unknown. Only "
                "a `for` statement that autograph converts can do that."
            )
        return (self[index] for index in range(self._shape[0]))

    def _number(self) -> Any:
        value = complete_value(self._ir)
        if value is None or value.ndim:
            raise TypeError(f"{self!r} cannot be a Python number while its function is traced.")
        return value[()]

    def __index__(self) -> int:
        if not self._dtype.is_integer:
            raise TypeError(f"{self!r} cannot be interpreted as an integer.")
        return int(self._number())

    def __int__(self) -> int:
        return int(self._number())

    def __float__(self) -> float:
        return float(self._number())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise NotImplementedError(
            f"Cannot convert a symbolic tf.Tensor ({self._label}) to a numpy array: NumPy calls "
            "cannot be traced."
        )

    def __repr__(self) -> str:
        return f"<tf.Tensor {self._label!r} shape={self.shape} dtype={self._dtype.name}>"

    def __str__(self) -> str:
        shape = "" if self._shape is None else f"shape={self.shape}, "
        return f'Tensor("{self._label}", {shape}dtype={self._dtype.name})'


def out_of_scope(tensor: Tensor) -> TypeError:
    return TypeError(
        f"{tensor!r} is out of scope and cannot be used here: it belongs to another traced "
        "function. Return it from that function, or keep it in a variable."
    )
