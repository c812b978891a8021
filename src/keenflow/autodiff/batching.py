"""Runs code that is written for one row on a whole batch, by each op's rule (`ops/batching.py`).

The code sees `RowTensor`s, and so do the tapes that it opens. The ops that the rules run go to
the enclosing context and tapes, which see whole batches. So batching composes with tracing, with
differentiation on either side, and with itself.
"""

import importlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple, NoReturn

from keenflow.autodiff.overrides import Backward, KeepsOverrides, override
from keenflow.core import dispatch, dtypes, errors, nest
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.kernels import foreseen
from keenflow.core.op import Effect, Op
from keenflow.core.shapes import Shape
from keenflow.core.state import changed, local
from keenflow.core.tensor import Array, Tensor
from keenflow.core.tensor_shape import TensorShape
from keenflow.ops import batching, creation, joining, reduce, splitting
from keenflow.ops.batching import Batch, NotBatched, Shared

# Such an op acts once for each row, even if the rows share all its inputs.
_OF_EACH_ROW = Effect.WRITE | Effect.RANDOM


class _Axis:
    """The batch axis of one call of `vmap`. `size` is an int, or else an int32 scalar tensor."""

    def __init__(self, size: Any, on_loop: Callable[[Op], None] | None) -> None:
        self.size = size
        self.on_loop = on_loop


class RowTensor(Tensor):
    """Any one row of `_whole`; or, unless `_batched`, all of it, which the rows share."""

    __slots__ = ("_axis", "_batched", "_whole")

    def __init__(self, axis: _Axis, whole: Tensor, batched: bool) -> None:
        self._axis = axis
        self._whole = whole
        self._batched = batched
        self._dtype = whole._dtype
        self._node = None

    @property
    def _shape(self) -> Shape:
        shape = self._whole._shape
        return shape[1:] if self._batched and shape is not None else shape

    @property
    def _known(self) -> Array | None:
        return None if self._batched else self._whole._known

    def _alias(self, node: Any) -> "RowTensor":
        alias = RowTensor(self._axis, self._whole, self._batched)
        alias._node = node
        return alias

    @property
    def device(self) -> str:
        return self._whole.device

    @property
    def numpy(self) -> NoReturn:
        raise AttributeError(
            f"{self!r} has no attribute 'numpy'. If a gradient function needs its value, take the "
            "Jacobian with experimental_use_pfor=False."
        )

    def set_shape(self, shape: Any) -> None:
        whole: Any = self._whole
        whole.set_shape(TensorShape([None]).concatenate(shape) if self._batched else shape)

    def __len__(self) -> int:
        if not self._shape or self._shape[0] is None:
            raise TypeError(f"len is not well defined for {self!r}. Use tf.shape(x)[0].")
        return int(self._shape[0])

    def __iter__(self) -> Iterator[Tensor]:
        return (self[index] for index in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise errors.OperatorNotAllowedInGraphError(
            f"{self!r} stands for all the rows of a batch, so it is no Python `bool`. Use tf.where."
        )

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NoReturn:
        raise NotImplementedError(
            f"{self!r} stands for all the rows of a batch, so it is no NumPy array."
        )

    def __repr__(self) -> str:
        return f"<tf.Tensor of a vectorized function shape={self.shape} dtype={self._dtype.name}>"


class _Operand(NamedTuple):
    dtype: DType
    shape: Shape
    value: Array | None
    held: Shape = None


class Batching(KeepsOverrides):
    """The context that hides one axis. Its ops go to the context and tapes of its making."""

    def __init__(self, axis: _Axis) -> None:
        self._axis = axis
        self._enclosing = local.state.context
        self._watcher = local.state.watcher

    def execute(self, op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> list[Tensor]:
        if op.body is not None:
            return list(op.body.replay(inputs))
        wholes, batched = [*map(self._whole, inputs)], [*map(self._is_batched, inputs)]
        with self._outside():
            outputs: Sequence[Tensor | Shared]
            if any(batched) or op.effects & _OF_EACH_ROW:
                rows = [x._shape for x in inputs]
                found = _output_shapes(op, inputs, attrs)
                outputs = self._run(Batch(op, wholes, batched, attrs, self._axis.size, rows, found))
            else:
                outputs = [*map(Shared, dispatch.execute(op, wholes, attrs))]
        return [
            RowTensor(self._axis, y.tensor, False)
            if isinstance(y, Shared)
            else RowTensor(self._axis, y, True)
            for y in outputs
        ]

    def variable_created(self, variable: Any) -> None:
        if self._enclosing is not None:
            self._enclosing.variable_created(variable)

    def variable_read(self, variable: Any) -> None:
        for listener in (self._watcher, self._enclosing):
            if listener is not None:
                listener.variable_read(variable)

    def evaluate(self, tensor: Tensor) -> Tensor:
        if self._is_batched(tensor):
            raise ValueError(
                f"The initial value of a variable cannot be {tensor!r}, which varies by row."
            )
        whole = self._whole(tensor)
        return whole if self._enclosing is None else self._enclosing.evaluate(whole)

    def keep_override(
        self, name: str, backward: Backward, inputs: Sequence[Tensor], outputs: Sequence[Any]
    ) -> None:
        """Gives the whole batch the gradient of its rows, for the tapes outside."""
        wholes = [*map(self._whole, inputs)]
        watcher: Any = self._watcher
        is_watched = watcher is not None and any(map(watcher.tracks, wholes))
        if is_watched or isinstance(self._enclosing, KeepsOverrides):
            of_batch = _batched_backward(self._axis, backward, [*map(self._is_batched, inputs)])
            with self._outside():
                results = override(name, of_batch, wholes, [*map(self.stacked, outputs)])
            for output, result in zip(outputs, results, strict=True):
                output._whole, output._batched = result, True

    def owns(self, tensor: Tensor) -> bool:
        """Whether the tensor is a row of this context's axis."""
        return isinstance(tensor, RowTensor) and tensor._axis is self._axis

    def stacked(self, row: Tensor) -> Tensor:
        """All the rows of a tensor of this context, as one of the enclosing context."""
        whole = self._whole(row)
        return whole if self._is_batched(row) else batching.repeated(whole, self._axis.size)

    def _outside(self) -> AbstractContextManager[None]:
        return changed(context=self._enclosing, watcher=self._watcher)

    def _whole(self, x: Tensor) -> Tensor:
        return x._whole if isinstance(x, RowTensor) and x._axis is self._axis else x

    def _is_batched(self, x: Tensor) -> bool:
        return isinstance(x, RowTensor) and x._axis is self._axis and x._batched

    def _run(self, batch: Batch) -> Sequence[Tensor | Shared]:
        try:
            if batch.op.batch is None:
                raise NotBatched
            results = batch.op.batch(batch)
        except NotBatched:
            if self._axis.on_loop is not None:
                self._axis.on_loop(batch.op)
            outputs = _row_by_row(batch)
        else:
            outputs = [results] if batch.op.single_output else list(results)
        # A rule that computes its sizes may hide from a trace what is known of a row's.
        count = None if isinstance(self._axis.size, Tensor) else self._axis.size
        for output, shape in zip(outputs, batch.output_shapes, strict=True):
            y: Any = output
            if isinstance(output, Shared):
                y.tensor.set_shape(shape)
            elif shape is not None and y._shape != (count, *shape):
                y.set_shape((count, *shape))
        return outputs


def open_batchings() -> tuple[list[Batching], Any]:
    """The batching contexts on top of the thread's context, and the one beneath them."""
    found, context = [], local.state.context
    while isinstance(context, Batching):
        found.append(context)
        context = context._enclosing
    return found, context


def _batched_backward(axis: _Axis, backward: Backward, batched: Sequence[bool]) -> Backward:
    """`backward` may refer to rows of the forward pass, so it runs over the same axis."""

    def of_batch(upstream: Sequence[Tensor], reads: Sequence[Tensor]) -> list[Tensor | None]:
        found = _over(axis, lambda *rows: list(backward(rows, ())), upstream)
        return [
            g if g is None or has_rows else reduce.reduce_sum(g, 0)
            for g, has_rows in zip(found, batched, strict=True)
        ]

    return of_batch


def _output_shapes(op: Op, inputs: Sequence[Tensor], attrs: Mapping[str, Any]) -> Sequence[Shape]:
    """Those of one row."""
    operands = [
        _Operand(x._dtype, x._shape, None if x._dtype is dtypes.resource else x._known)
        for x in inputs
    ]
    return list(foreseen(op, operands, attrs)[1])


def _row_by_row(batch: Batch) -> list[Tensor]:
    """The fallback for an op without a rule."""
    if local.state.context is not None:
        # A higher layer has the loops, and with them a graph that does not grow with the batch.
        return list(importlib.import_module("keenflow.function.control.maps").row_by_row(batch))
    op, size = batch.op, int(batch.size)
    if not size:
        found = op.output_dtypes(tuple([x._dtype for x in batch.inputs]), batch.attrs)
        return [
            creation.zeros([0, *[each or 0 for each in shape or ()]], dtype)
            for shape, dtype in zip(batch.output_shapes, found, strict=True)
        ]
    columns = [
        splitting.unstack(x, size) if batched else [x] * size
        for x, batched in zip(batch.inputs, batch.batched, strict=True)
    ]
    rows = [
        dispatch.execute(op, [column[row] for column in columns], batch.attrs)
        for row in range(size)
    ]
    return [joining.Pack(*outputs) for outputs in zip(*rows, strict=True)]


def vmap(
    function: Callable[..., Any],
    inputs: Sequence[Tensor],
    size: Any = None,
    on_loop: Callable[[Op], None] | None = None,
) -> Any:
    """`function(*row)` for each row of `inputs`, with each tensor of the results stacked.

    What the rows share, `function` takes from its closure. `size`, if given, is the first size of
    every input. `on_loop` hears of each op that is about to run
    row by row, and may refuse by raising.
    """
    return _over(_Axis(first_size(inputs[0]) if size is None else size, on_loop), function, inputs)


def _over(axis: _Axis, function: Callable[..., Any], inputs: Sequence[Tensor]) -> Any:
    context = Batching(axis)
    with changed(context=context, watcher=None):
        returned = function(*[RowTensor(axis, x, True) for x in inputs])
        rows = [None if y is None else to_tensor(y) for y in nest.flatten(returned)]
    return nest.pack_sequence_as(returned, [y if y is None else context.stacked(y) for y in rows])


def first_size(x: Tensor) -> Any:
    """An int if it is known, else a scalar tensor."""
    shape = x._shape
    return shape[0] if shape and shape[0] is not None else batching.sizes_of(x)[0]
