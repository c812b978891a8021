"""A list of tensors of one shape, as a length, a mark, and an array with room for the rows.

The mark is `_LONGEST` less the lowest index that was written, or zero. The kernels need a written
element to learn the shape of the others from, and it tells whether they would find one.

A list of lists is the same with one more axis. What no result depends on is never computed, so a
list that was saved only for its length costs nothing.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from keenflow.core import dtypes, shapes
from keenflow.core.dtypes import DType
from keenflow.core.lowering import NotLowered
from keenflow.core.shapes import Shape, Size
from keenflow.jit import indexing
from keenflow.jit.extents import key, keys, same
from keenflow.jit.indexing import known
from keenflow.jit.terms import Blank, Splat, Term, Trimmed

if TYPE_CHECKING:
    from keenflow.jit.flow.builder import FlowBuilder

# The kernels give no memory to an element that was never written, so they take larger lists.
_MOST_BYTES = 1 << 28
_LONGEST = 1 << 28


class Form(NamedTuple):
    """What is fixed about a list. `item` is a shape or a form, or None until a write shows it.

    If `tidy`, the rows beyond the length are zeros. If `pinned`, a loop has set the capacity.
    A length beyond `limit` is an error, unless that is negative.
    """

    dtype: DType
    declared: Shape
    capacity: Size
    item: Any = None
    tidy: bool = True
    pinned: bool = False
    limit: Size = -1

    def parts(self) -> list[tuple[DType, tuple[Size, ...]]]:
        """The dtype and the shape of each of the list's arrays."""
        rows: Any = [] if self.item is None else [(self.dtype, self.item)]
        rows = self.item.parts() if isinstance(self.item, Form) else rows
        scalars: Any = [(dtypes.int32, ())] * 2
        return [*scalars, *[(dtype, (self.capacity, *shape)) for dtype, shape in rows]]

    def key(self) -> Any:
        item = self.item.key() if isinstance(self.item, Form) else self.item and keys(self.item)
        return self.dtype, key(self.capacity), item, self.tidy


def is_too_large(dtype: DType, shape: Sequence[Size]) -> bool:
    return bool(math.prod(shape) * dtype.size > _MOST_BYTES)


def joined(m: "FlowBuilder", a: Form, b: Form) -> Form:
    """A form that holds the lists of both."""
    if a.dtype is not b.dtype or a.limit != b.limit:
        raise NotLowered
    item = b.item if a.item is None else a.item
    if isinstance(a.item, Form) and isinstance(b.item, Form):
        item = joined(m, a.item, b.item)
    elif a.item is not None and b.item is not None and a.item != b.item:
        raise NotLowered
    declared = shapes.generalize(a.declared, b.declared)
    capacity = m.room.larger(a.capacity, b.capacity)
    return Form(a.dtype, declared, capacity, item, a.tidy and b.tidy, a.pinned or b.pinned, a.limit)


def new_list(
    m: "FlowBuilder", dtype: DType, shape: Shape, length: Term | None, limit: Size = -1
) -> "Listed":
    if dtype not in m.native_dtypes and dtype is not dtypes.variant:
        raise NotLowered
    item = shape if shapes.is_known(shape) and dtype is not dtypes.variant else None
    empty = Listed(
        Form(dtype, shape, 0, tidy=length is not None, limit=limit), [m.splat(0, dtypes.int32)] * 2
    )
    empty = empty.conformed(empty.form._replace(item=item))
    return empty if length is None else empty.resized(length)


def list_of(m: "FlowBuilder", x: Term, shape: Shape) -> "Listed":
    if x.dtype not in m.native_dtypes or not x.shape or not shapes.compatible(shape, x.shape[1:]):
        raise NotLowered
    form = Form(x.dtype, shape, x.shape[0], x.shape[1:])
    return Listed(form, [m.splat(x.shape[0], dtypes.int32), m.splat(_LONGEST, dtypes.int32), x])


def parts_of(x: Term) -> list[Term]:
    """The arrays of a list or of a tensor."""
    return x.parts if isinstance(x, Listed) else [x]


def with_parts(x: Term, parts: Sequence[Term]) -> Term:
    """A value like `x`, made of other arrays."""
    return Listed(x.form, parts) if isinstance(x, Listed) else parts[0]


class Listed(Term):
    """The `Items` of `core/lowering.py`. Only `parts` reach a plan, never this term itself.

    If `addends` is not None, the rows are zeros plus these, each at its index.
    """

    builder: "FlowBuilder"

    def __init__(
        self,
        form: Form,
        parts: Sequence[Term],
        addends: Sequence[tuple[Term, Term]] | None = None,
    ) -> None:
        super().__init__(parts[0].builder, dtypes.variant, ())
        self.form = form
        self.parts = list(parts)
        self.length, self.mark, *self.rows = parts
        self.addends = () if not self.rows else addends

    @property
    def is_new(self) -> bool:
        """Whether it reads no array, and so is valid in every native call."""
        return all(isinstance(part, Splat) for part in self.parts)

    def conformed(self, form: Form) -> "Listed":
        """The same list in a form that holds it."""
        m, parts = self.builder, []
        is_flat = form.item is not None and not isinstance(form.item, Form)
        if is_flat and is_too_large(form.dtype, (form.capacity, *form.item)):
            raise NotLowered
        for place, (dtype, shape) in enumerate(form.parts()):
            part = self.parts[place] if place < len(self.parts) else None
            if part is None or isinstance(part, Blank) or same(part.size, 0):
                blank = not self.form.tidy and known(self.length) == 0
                part = m.make(Blank, dtype, shape, value=0) if blank else m.splat(0, dtype, shape)
            elif keys(part.shape) != keys(shape):
                part = m.embed(part, shape, [0] * len(shape), [1] * len(shape))
            parts.append(part)
        return Listed(form, parts, self.addends)

    def _require(self, index: Term, end: Term) -> None:
        self.builder.check((index >= 0) & (index < end))

    def _with_room_for(self, length: Term, most: Size | None = None) -> "Listed":
        """`most` is a capacity that is sure to do."""
        m, form = self.builder, self.form
        if form.limit >= 0:
            m.check(length <= form.limit)
        needed = most if (exact := known(length)) is None else exact
        if not form.pinned:
            if needed is not None:
                capacity = m.room.larger(form.capacity, needed)
                return self.conformed(form._replace(capacity=capacity))
            form = form._replace(capacity=form.capacity + m.room.size())
        m.check_room(length <= form.capacity, form.capacity)
        return self.conformed(form)

    def _tidied(self) -> "Listed":
        if self.form.tidy:
            return self
        m = self.builder
        rows = [m.select(m.iota(x.shape, 0, dtypes.int32) < self.length, x, 0) for x in self.rows]
        return Listed(self.form._replace(tidy=True), [self.length, self.mark, *rows])

    def _cut(self, length: Term, tidy: bool) -> "Listed":
        mark = self.mark
        if known(mark) != 0:
            mark = self.builder.select(mark + length > _LONGEST, mark, 0)
        addends = () if self.addends == () else None
        return Listed(self.form._replace(tidy=tidy), [length, mark, *self.rows], addends)

    def _sized(self, dtype: DType, shape: Shape) -> "Listed":
        """With the shape of the elements settled, of which a reader knows `shape`."""
        form = self.form
        if dtype is not form.dtype or (dtype is dtypes.variant and form.item is None):
            raise NotLowered
        if isinstance(form.item, Form):
            return self
        if not (shapes.compatible(form.declared, shape) and shapes.compatible(form.item, shape)):
            raise NotLowered
        told = shapes.merge(form.declared, shape)
        if not shapes.is_known(told):
            if form.item is None:
                raise NotLowered
            self.builder.check(self.mark + self.length > _LONGEST)
        return self.conformed(form._replace(item=told)) if form.item is None else self

    def get(self, index: Term, dtype: DType, shape: Shape) -> Term:
        held = self._sized(dtype, shape)
        if index.shape and dtype is dtypes.variant:
            raise NotLowered
        self._require(index, self.length)
        found = [self.builder.gather(part, 0, index) for part in held.rows]
        return Listed(held.form.item, found) if dtype is dtypes.variant else found[0]

    def _holding(self, dtype: DType, shape: Shape, item: Any) -> "Listed":
        form = self.form
        if dtype is not form.dtype or not shapes.compatible(form.declared, shape):
            raise NotLowered
        return self.conformed(joined(self.builder, form, form._replace(item=item)))

    def _written(self, index: Term, item: Term, length: Term) -> "Listed":
        m = self.builder
        if item.dtype is dtypes.variant:
            held = self._holding(item.dtype, (), m.items(item).form)
            new, addends = m.items(item).conformed(held.form.item).parts, None
        else:
            held = self._holding(item.dtype, item.shape, item.shape)
            new, addends = [item], [(index, item)] if self.addends == () else None
        rows = [m.put(x, 0, index, row) for x, row in zip(held.rows, new, strict=True)]
        return Listed(held.form, [length, m.maximum(self.mark, _LONGEST - index), *rows], addends)

    def set(self, index: Term, item: Term, extends: bool) -> "Listed":
        held, length = self, self.length
        if extends:
            length = self.builder.maximum(length, index + 1)
            self._require(index, self.builder.splat(_LONGEST, dtypes.int32))
            held = self._tidied()._with_room_for(length)
        else:
            self._require(index, length)
        return held._written(index, item, length)

    def scattered(self, indices: Term, items: Term) -> "Listed":
        m, shape = self.builder, items.shape[1:]
        if (
            items.dtype not in items.builder.native_dtypes
            or known(self.length) == 0
            or indices.size == 0
        ):
            raise NotLowered
        # An index beyond the end would lengthen the list, which is left to the kernels.
        self._require(indices, self.length)
        held = self._holding(items.dtype, shape, shape)
        mark = m.maximum(self.mark, _LONGEST - m.reduce("min", indices, [0]))
        return Listed(held.form, [self.length, mark, m.scatter(None, held.rows[0], indices, items)])

    def pushed(self, item: Term) -> "Listed":
        length = self.length + 1
        held = self._with_room_for(length, self.form.capacity + 1)
        return held._written(self.length, item, length)

    def resized(self, length: Term) -> "Listed":
        m = self.builder
        if (count := known(length)) is not None and not 0 <= count <= _LONGEST:
            raise NotLowered
        if m.depth and not self.form.tidy:
            # A gradient shortens its list in each turn. To tidy it each time would be quadratic.
            self._require(length, self.length + 1)
            return self._cut(length, tidy=False)
        self._require(length, m.splat(_LONGEST + 1, dtypes.int32))
        held = self._tidied()._with_room_for(length)
        return held._cut(length, tidy=held.addends == ())

    def popped(self) -> "Listed":
        self.builder.check(self.length > 0)
        return self._cut(self.length - 1, tidy=False)

    def stacked(self, dtype: DType, shape: Shape, count: Size | None) -> Term:
        m, held = self.builder, self._sized(dtype, shape)
        if dtype is dtypes.variant:
            raise NotLowered
        count = known(self.length) if count is None else count
        if count is None:
            return Trimmed(m, dtype, held.rows[0].shape, held.rows[0], self.length)
        m.check(m.equal(self.length, m.splat(count, dtypes.int32)))
        capacity = m.room.larger(held.form.capacity, count)
        (rows,) = held.conformed(held.form._replace(capacity=capacity)).rows
        rank = len(rows.shape)
        return m.slice(rows, [0] * rank, (count, *rows.shape[1:]), [1] * rank)

    def zeros_like(self) -> "Listed":
        form = self.form._replace(tidy=True, pinned=False, limit=-1)
        scalars = [self.length, self.builder.splat(0, dtypes.int32)]
        return Listed(form._replace(item=None), scalars).conformed(form)

    def __add__(self, other: Term) -> "Listed":
        m = self.builder
        a, b = self._tidied(), m.items(other)._tidied()
        form = joined(m, a.form._replace(limit=-1), b.form._replace(limit=-1))
        a, b = (b, a) if b.addends is None else (a, b)
        length = a.length if a.length is b.length else m.maximum(a.length, b.length)
        scalars, rows = [length, m.maximum(a.mark, b.mark)], a.conformed(form).rows
        if b.addends is None:
            if isinstance(form.item, Form):
                raise NotLowered
            return Listed(form, [*scalars, rows[0] + b.conformed(form).rows[0]])
        for index, row in b.addends:
            rows = [indexing.added_at(rows[0], 0, index, row)]
        addends = None if a.addends is None else (*a.addends, *b.addends)
        return Listed(form, [*scalars, *rows], addends)
