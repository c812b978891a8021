"""What `Op.batch` is, and the makers of the usual rules.

A rule runs an op for all the rows of a batch at once. It takes a `Batch` and returns the outputs
(a bare one if the op always has one), each with the batch as a new first axis, or else wrapped in
`Shared`. It is called when some input is batched, and always for an op that writes or draws random
numbers. The op's shape rule has accepted the rows by then. An op without a rule, or whose rule
raises `NotBatched`, runs once for each row.

Most rules are one of these. Names are those of the declaration, separated by spaces.

    batch=batching.elementwise                       the inputs broadcast against each other
    batch=batching.broadcast(2, 1)                   so do all but their last 2 and 1 axes
    batch=batching.mapped()                          leading axes are a batch to the op already
    batch=batching.mapped("input")                   so, but the other inputs, as `k`, are shared
    batch=batching.mapped("x", axes="axis")          an input or attribute numbers axes: shift it
    batch=batching.mapped("x", prepend={"reps": 1})  one has an entry for each axis: add one
    batch=batching.folded("images")                  the first axis is a batch: fold ours into it

Every family of ops depends on this module, so it finds the ops that it runs by name.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from keenflow.core import dtypes, schema
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.op import REGISTRY, Op
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Tensor

# A size or a list of sizes: Python ints where they are known, else an integer tensor.
Sizes = Any

# In `prepend`, the number of rows.
SIZE: Any = object()


class NotBatched(Exception):
    """Raised by a rule, before it has any effect, for a case that it leaves to a loop."""


class Shared(NamedTuple):
    """An output that is the same for every row, and so has no batch axis."""

    tensor: Tensor


class Batch(NamedTuple):
    """One op, to be run for `size` rows. That is an int32 scalar tensor if a trace cannot tell.

    `inputs` is flat, and those marked in `batched` have the rows along a new first axis. `shapes`
    and `output_shapes` are those of one row.
    """

    op: Op
    inputs: Sequence[Tensor]
    batched: Sequence[bool]
    attrs: Mapping[str, Any]
    size: Any
    shapes: Sequence[Shape]
    output_shapes: Sequence[Shape]

    def run(self, *inputs: Any, **changed: Any) -> Any:
        """The op on other inputs, with some attributes changed."""
        return self.op(*inputs, **{**self.attrs, **changed})

    def shared(self, position: int) -> Tensor:
        """An input that the rule needs to be the same for every row."""
        if self.batched[position]:
            raise NotBatched
        return self.inputs[position]

    def stacked(self, position: int) -> Tensor:
        """An input with the batch axis, repeated along it if it had none."""
        x = self.inputs[position]
        return x if self.batched[position] else repeated(x, self.size)

    def sizes(self, position: int) -> Sizes:
        """The shape of one row of an input."""
        shape = self.shapes[position]
        if shape is not None and None not in shape:
            return shape
        return sizes_of(self.inputs[position])[int(self.batched[position]) :]

    def rank(self, position: int) -> Sizes:
        """The rank of one row of an input."""
        shape = self.shapes[position]
        if shape is not None:
            return len(shape)
        return REGISTRY["Rank"](self.inputs[position]) - int(self.batched[position])

    def padded(self, position: int, rank: Sizes) -> Tensor:
        """A batched input, with axes of size 1 after the first so that its rows have `rank`."""
        x, missing = self.inputs[position], rank - self.rank(position)
        if isinstance(missing, Tensor):
            return reshaped(x, [self.size], ones(missing), self.sizes(position))
        for _ in range(missing):
            x = REGISTRY["ExpandDims"](x, 1)
        return x


Rule = Callable[[Batch], Any]


# Sizes that may be known only when a function runs


def sizes_of(x: Tensor) -> Sizes:
    shape = x._shape
    return shape if shape is not None and None not in shape else REGISTRY["Shape"](x)


def joined(*parts: Sizes, dtype: DType | None = None) -> Tensor:
    """One vector of sizes, from vectors and from lists of ints and scalar tensors.

    Unless `dtype` is given, it is int64 if one of the vectors is, and otherwise int32.
    """
    if dtype is None:
        wide = any(isinstance(x, Tensor) and x._dtype is dtypes.int64 for x in parts)
        dtype = dtypes.int64 if wide else dtypes.int32
    if not any(isinstance(x, Tensor) or any(isinstance(y, Tensor) for y in x) for x in parts):
        return to_tensor([size for part in parts for size in part], dtype)
    vectors = [
        as_dtype(x, dtype)
        if isinstance(x, Tensor)
        else REGISTRY["Pack"](*[as_dtype(size, dtype) for size in x])
        for x in parts
        if isinstance(x, Tensor) or len(x)
    ]
    return vectors[0] if len(vectors) == 1 else REGISTRY["ConcatV2"](*vectors, 0)


def as_dtype(size: Sizes, dtype: DType) -> Tensor:
    if isinstance(size, Tensor) and size._dtype is not dtype:
        return REGISTRY["Cast"](size, DstT=dtype)
    return to_tensor(size, dtype)


def ones(count: Sizes) -> Sizes:
    return REGISTRY["Fill"](joined([count]), 1) if isinstance(count, Tensor) else [1] * count


def as_vector(sizes: Sizes) -> Sizes:
    """Some ops take a scalar for a shape of one axis."""
    if isinstance(sizes, Tensor) and len(sizes._shape or ()) != 1:
        return reshaped(sizes, [-1])
    return sizes


def reshaped(x: Tensor, *parts: Sizes) -> Tensor:
    """`x` in the shape `joined(*parts)`."""
    return REGISTRY["Reshape"](x, joined(*parts))


def repeated(x: Tensor, size: Sizes) -> Tensor:
    """`size` copies of `x`, along a new first axis."""
    return REGISTRY["BroadcastTo"](x, joined([size], sizes_of(x)))


def shifted(axes: Any) -> Any:
    """An axis of a row, or several, as axes of the batch. Negative ones stay as they are."""
    if isinstance(axes, Tensor):
        known = axes._known
        if known is not None and known.dtype == axes._dtype._numpy:
            return to_tensor(known + (known >= 0), axes._dtype)
        return axes + as_dtype(axes >= 0, axes._dtype)
    if isinstance(axes, Sequence):
        return tuple(map(shifted, axes))
    return axes + 1 if axes >= 0 else axes


# The makers of rules


def aligned(batch: Batch, cores: Sequence[int] = ()) -> list[Tensor]:
    """The inputs, made to broadcast as their rows do. The last `cores[i]` axes take no part."""
    cores = cores or [0] * len(batch.inputs)
    ranks = [batch.rank(position) - core for position, core in enumerate(cores)]
    rank = max([0, *[each for each in ranks if not isinstance(each, Tensor)]])
    for each in ranks:
        if isinstance(each, Tensor):
            rank = REGISTRY["Maximum"](each, rank)
    return [
        batch.padded(position, rank + cores[position]) if batch.batched[position] else x
        for position, x in enumerate(batch.inputs)
    ]


def elementwise(batch: Batch) -> Any:
    """The rule of an op whose inputs broadcast against each other."""
    return batch.run(*(batch.inputs if len(batch.inputs) == 1 else aligned(batch)))


def broadcast(*cores: int) -> Rule:
    """For an op that works on the last `cores[i]` axes of input `i`, and broadcasts the others."""
    return lambda batch: batch.run(*aligned(batch, cores))


def mapped(
    data: str | None = None, *, axes: str = "", prepend: Mapping[str, Any] | None = None
) -> Rule:
    """For an op that can itself carry one more leading axis through.

    - `data`: the inputs that get the batch axis; by default, all that are not named otherwise.
      The rest must be shared.
    - `axes`: the inputs and attributes that hold numbers of axes.
    - `prepend`: for each input or attribute with an entry per axis, the entry of the batch axis:
      a number, `SIZE`, or a list such as the `[0, 0]` of paddings. It is added after any shift.
    """
    entries = prepend or {}

    def adapted(name: str, value: Any, size: Sizes) -> Any:
        if name in axes.split():
            value = shifted(value)
        if name not in entries:
            return value
        entry = size if entries[name] is SIZE else entries[name]
        if not isinstance(value, Tensor):
            return (entry, *value)
        if isinstance(entry, list):
            return REGISTRY["ConcatV2"](to_tensor([entry], value._dtype), value, 0)
        return joined([entry], value, dtype=value._dtype)

    def rule(batch: Batch) -> Any:
        names = _names(batch)
        rows = {*names} - {*axes.split(), *entries} if data is None else data.split()
        shared = {i: batch.shared(i) for i, name in enumerate(names) if name not in rows}
        inputs = [
            adapted(name, shared[i], batch.size) if i in shared else batch.stacked(i)
            for i, name in enumerate(names)
        ]
        attrs = {name: adapted(name, value, batch.size) for name, value in batch.attrs.items()}
        return batch.run(*inputs, **attrs)

    return rule


def folded(data: str | None = None) -> Rule:
    """For an op that treats the first axis of its outputs and of the inputs `data` as a batch.

    By default `data` is every input. The others must be shared.
    """

    def rule(batch: Batch) -> Any:
        names = _names(batch)
        rows = names if data is None else data.split()
        inputs = {i: batch.shared(i) for i, name in enumerate(names) if name not in rows}
        for position in range(len(names)):
            if position not in inputs:
                sizes = batch.sizes(position)
                count = sizes[0]
                inputs[position] = reshaped(
                    batch.stacked(position), [batch.size * count], sizes[1:]
                )
        results = batch.run(*[inputs[position] for position in range(len(names))])
        outputs = [
            reshaped(y, [batch.size, count], sizes_of(y)[1:])
            for y in ([results] if batch.op.single_output else results)
        ]
        return outputs[0] if batch.op.single_output else outputs

    return rule


def _names(batch: Batch) -> list[str]:
    return [arg.name for arg in schema.spread(batch.op.inputs, len(batch.inputs))]
