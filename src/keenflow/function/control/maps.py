"""Loops over the rows of tensors: `tf.map_fn`, `tf.scan`, `tf.foldl` and `tf.foldr`."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.autodiff import batching
from keenflow.core import dispatch, nest
from keenflow.core.composite_tensors import CompositeTensor
from keenflow.core.convert import to_tensor
from keenflow.core.state import local
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_spec import TensorSpec
from keenflow.core.type_spec import CompositeSpec
from keenflow.function import autograph
from keenflow.function.control.loops import loop, without_gradient
from keenflow.ops.batching import Batch
from keenflow.ops.tensor_array import TensorArray

__all__ = ["foldl", "foldr", "map_fn", "scan"]


class Rows:
    """The rows of a nest of tensors. They are read from lists, whose gradients stay sparse."""

    def __init__(self, elems: Any) -> None:
        self._structure = elems
        self.tensors: list[Any] = [
            x if isinstance(x, CompositeTensor) else to_tensor(x) for x in nest.flatten(elems)
        ]
        if not self.tensors or any(x._shape == () for x in self.tensors):
            raise ValueError(f"`elems` must be tensors of rank 1 or more, but is {elems!r}.")
        sizes, self._readers = zip(*map(_reader, self.tensors), strict=True)
        known = {size for size in sizes if not isinstance(size, Tensor)}
        if len(known) > 1:
            raise ValueError(f"The tensors of `elems` differ in their first size: {sorted(known)}.")
        self.count: Any = known.pop() if known else sizes[0]

    def __getitem__(self, index: Any) -> Any:
        return nest.pack_sequence_as(self._structure, [read(index) for read in self._readers])

    def fold(self, step: Callable[[Any, Any], Any], state: Any, skip: int, reverse: bool) -> Any:
        """`state = step(index, state)` for each row but the first `skip`."""

        def turn(pair: Any) -> Any:
            done, carried = pair
            return done + 1, step(self.count - 1 - done if reverse else done, carried)

        if local.state.context is not None:
            return loop(lambda pair: pair[0] < self.count, turn, (skip, state))[1]
        for done in range(skip, int(self.count)):
            state = turn((done, state))[1]
        return state


def _composites() -> Any:
    from keenflow.function.control import composite_rows  # It loads the sparse and ragged ops.

    return composite_rows


def _reader(x: Any) -> Any:
    if isinstance(x, CompositeTensor):
        return _composites().reader(x)
    count = batching.first_size(x)
    return count, _array(x._dtype, count).unstack(x).read


def _array(dtype: Any, size: Any, shape: Any = None, infer_shape: bool = True) -> TensorArray:
    return TensorArray(
        dtype, size, clear_after_read=False, infer_shape=infer_shape, element_shape=shape
    )


def _written(arrays: Any, index: Any, values: Any) -> Any:
    nest.assert_same_structure(arrays, values, check_types=False)
    pairs = zip(nest.flatten(arrays), nest.flatten(values), strict=True)
    return nest.pack_sequence_as(arrays, [array.write(index, value) for array, value in pairs])


def _finished(results: Any, back_prop: bool) -> Any:
    return results if back_prop else without_gradient(results)


def _converted(fn: Any) -> Callable[..., Any]:
    if not callable(fn):
        raise TypeError(f"`fn` must be callable, not {fn!r}.")
    return autograph.callback(fn)


def map_fn(
    fn: Callable[[Any], Any],
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """`fn` of each row of `elems`, stacked. The results are like the rows or the signature."""
    fn = _converted(fn)
    rows = Rows(elems)
    signature = dtype if fn_output_signature is None else fn_output_signature
    if signature is None:
        like = [
            x._dtype if isinstance(x, Tensor) else _composites().row_spec(x) for x in rows.tensors
        ]
        signature = nest.pack_sequence_as(elems, like)
    columns = [_Column(spec, rows.count, infer_shape) for spec in nest.flatten(signature)]

    def step(index: Any, arrays: Any) -> Any:
        results = fn(rows[index])
        nest.assert_same_structure(signature, results, check_types=False)
        pairs = zip(columns, nest.flatten(results), strict=True)
        return _written(arrays, index, [column.pieces(index, x) for column, x in pairs])

    arrays = rows.fold(step, [column.arrays for column in columns], 0, False)
    stacked = [*map(_Column.stacked, columns, arrays)]
    return _finished(nest.pack_sequence_as(signature, stacked), back_prop)


class _Column:
    """One of the results of `map_fn`. A sparse or ragged one is collected in pieces."""

    def __init__(self, spec: Any, count: Any, infer_shape: bool) -> None:
        self._count = count
        self._composite = _composites().collector(spec) if isinstance(spec, CompositeSpec) else None
        if self._composite:
            specs, infer_shape = self._composite.piece_specs, False
        else:
            specs = [spec if isinstance(spec, TensorSpec) else TensorSpec(None, spec)]
        self.arrays = [_array(x.dtype, count, x.shape, infer_shape) for x in specs]

    def pieces(self, index: Any, result: Any) -> Any:
        return self._composite.pieces(index, result) if self._composite else [result]

    def stacked(self, arrays: Sequence[TensorArray]) -> Any:
        if self._composite:
            return self._composite.joined(self._count, [x.concat() for x in arrays])
        return arrays[0].stack()


def scan(
    fn: Callable[[Any, Any], Any],
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Each value that `total = fn(total, row)` takes, stacked."""
    fn = _converted(fn)
    rows = Rows(elems)
    first, skip = _start(rows, initializer, reverse)
    arrays = nest.map_structure(
        lambda x: _array(x._dtype, rows.count, x.shape if infer_shape else None, infer_shape), first
    )
    if skip:
        arrays = _written(arrays, rows.count - 1 if reverse else 0, first)

    def step(index: Any, state: Any) -> Any:
        total = fn(state[0], rows[index])
        return total, _written(state[1], index, total)

    _, arrays = rows.fold(step, (first, arrays), skip, reverse)
    return _finished(nest.map_structure(TensorArray.stack, arrays), back_prop)


def _start(rows: Rows, initializer: Any, reverse: bool) -> tuple[Any, int]:
    if initializer is None:
        return rows[rows.count - 1 if reverse else 0], 1
    return nest.map_structure(to_tensor, initializer), 0


def _fold(reverse: bool) -> Callable[..., Any]:
    def fold(
        fn: Callable[[Any, Any], Any],
        elems: Any,
        initializer: Any = None,
        parallel_iterations: int = 10,
        back_prop: bool = True,
        swap_memory: bool = False,
        name: str | None = None,
    ) -> Any:
        """The last value that `total = fn(total, row)` takes."""
        fn = _converted(fn)
        rows = Rows(elems)
        first, skip = _start(rows, initializer, reverse)
        total = rows.fold(lambda index, total: fn(total, rows[index]), first, skip, reverse)
        return _finished(total, back_prop)

    return fold


foldl = _fold(reverse=False)
foldr = _fold(reverse=True)


def row_by_row(batch: Batch) -> Sequence[Tensor]:
    """How a trace vectorizes an op that has no batch rule, with a graph that does not grow."""
    found = batch.op.output_dtypes(tuple([x._dtype for x in batch.inputs]), batch.attrs)
    arrays = [*map(_array, found, [batch.size] * len(found), batch.output_shapes)]
    inputs = [
        _array(x._dtype, batch.size).unstack(x) if batched else x
        for x, batched in zip(batch.inputs, batch.batched, strict=True)
    ]

    def turn(pair: Any) -> Any:
        index, arrays = pair
        row = [x.read(index) if isinstance(x, TensorArray) else x for x in inputs]
        return index + 1, _written(
            arrays, index, list(dispatch.execute(batch.op, row, batch.attrs))
        )

    return [x.stack() for x in loop(lambda pair: pair[0] < batch.size, turn, (0, arrays))[1]]
