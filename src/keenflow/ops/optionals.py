"""`tf.experimental.Optional`: a variant that holds a nest of tensors, or nothing."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from keenflow.core import dtypes, nest, shapes
from keenflow.core.attributes import Attr
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array, Tensor
from keenflow.core.tensor_shape import as_shape
from keenflow.core.tensor_spec import TensorSpec, type_spec_from_value
from keenflow.core.type_spec import CompositeSpec
from keenflow.ops import creation
from keenflow.ops.indices import Gradients


class _Contents:
    """What the variant holds. As a gradient, it adds up with another, and None is zero."""

    def __init__(self, arrays: Sequence[Array] | None) -> None:
        self.arrays = arrays

    def zeros_like(self) -> "_Contents":
        return _Contents(self.arrays and [creation.ZerosLike.kernel(x) for x in self.arrays])

    def __add__(self, other: Any) -> "_Contents":
        if type(other) is not _Contents or other.arrays is None:
            return self
        if self.arrays is None:
            return other
        return _Contents(
            [np.asarray(a + b) for a, b in zip(self.arrays, other.arrays, strict=True)]
        )

    __radd__ = __add__

    def __repr__(self) -> str:
        return "<empty Optional>" if self.arrays is None else "<Optional with a value>"


def _contents(optional: Array) -> _Contents:
    held = optional.item() if optional.shape == () else None
    if type(held) is not _Contents:
        raise invalid("The input is not an optional")
    return held


def _get(
    optional: Array, output_types: Sequence[DType], output_shapes: Sequence[Shape]
) -> Sequence[Array]:
    arrays = _contents(optional).arrays
    if arrays is None:
        raise invalid("The optional has no value")
    if len(arrays) != len(output_types):
        raise invalid(f"The optional has {len(arrays)} components, not {len(output_types)}")
    for array, dtype, shape in zip(arrays, output_types, output_shapes, strict=True):
        if array.dtype != dtype._numpy or not shapes.compatible(shape, array.shape):
            raise invalid(
                f"A component of the optional is {array.dtype}{shapes.show(array.shape)}, not "
                f"{dtype.name}{shapes.show(shape)}"
            )
    return arrays


def _components_like(optional: Tensor, likes: Sequence[Any]) -> Sequence[Tensor]:
    found: Sequence[Tensor] = OptionalGetValue(
        optional,
        output_types=tuple([x.dtype for x in likes]),
        output_shapes=tuple([as_shape(x.shape) for x in likes]),
    )
    return found


def _get_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> Gradients:
    pairs = zip(upstream, forward.output, strict=True)
    return [OptionalFromValue(*[creation.zeros_like(y) if g is None else g for g, y in pairs])]


OptionalNone = Op(
    "OptionalNone",
    "",
    "optional: variant",
    kernel=lambda: _Contents(None),
    shape=lambda: (),
    gradient=not_differentiable,
)
OptionalFromValue: Op = Op(
    "OptionalFromValue",
    "components: Toutput_types*Toutput_types",
    "optional: variant",
    types={"Toutput_types": dtypes.VALUES},
    kernel=lambda *arrays: _Contents(arrays),
    shape=lambda *operands: (),
    saves="components",
    gradient=lambda forward, upstream, needs: _components_like(upstream, forward.inputs),
)
OptionalHasValue = Op(
    "OptionalHasValue",
    "optional: variant",
    "has_value: bool",
    kernel=lambda optional: _contents(optional).arrays is not None,
    shape=lambda optional: (),
    gradient=not_differentiable,
)
OptionalGetValue: Op = Op(
    "OptionalGetValue",
    "optional: variant",
    "components: output_types*output_types",
    types={"output_types": dtypes.VALUES},
    attrs={"output_types": Attr("list(type)"), "output_shapes": Attr("list(shape)")},
    kernel=_get,
    shape=lambda optional, output_types, output_shapes: output_shapes,
    saves="out",
    gradient=_get_gradient,
)


def _key(element_spec: Any) -> Hashable:
    """A nest of specs may hold dicts and lists, which cannot be hashed."""
    return repr(nest.map_structure(lambda spec: 0, element_spec)), *nest.flatten(element_spec)


class Optional(nest.Composite):
    """Made by `from_value` or `empty`."""

    def __init__(self, variant: Tensor, element_spec: Any) -> None:
        self._variant = variant
        self._element_spec = element_spec

    @staticmethod
    def from_value(value: Any) -> "Optional":
        value = nest.map_structure(
            lambda x: x if x is None else to_tensor(x), value, expand_composites=True
        )
        spec = nest.map_structure(lambda x: x if x is None else type_spec_from_value(x), value)
        tensors = [x for x in nest.flatten(value, expand_composites=True) if x is not None]
        return Optional(OptionalFromValue(*tensors), spec)

    @staticmethod
    def empty(element_spec: Any) -> "Optional":
        return Optional(OptionalNone(), element_spec)

    @property
    def element_spec(self) -> Any:
        return self._element_spec

    def has_value(self, name: str | None = None) -> Tensor:
        present: Tensor = OptionalHasValue(self._variant)
        return present

    def get_value(self, name: str | None = None) -> Any:
        """Raises InvalidArgumentError if there is none."""
        specs = nest.flatten(self._element_spec, expand_composites=True)
        tensors = iter(_components_like(self._variant, [x for x in specs if x is not None]))
        flat = [None if spec is None else next(tensors) for spec in specs]
        return nest.pack_sequence_as(self._element_spec, flat, expand_composites=True)

    @property
    def _type_spec(self) -> "OptionalSpec":
        return OptionalSpec(self._element_spec)

    def _components(self) -> Sequence[Tensor]:
        return [self._variant]

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> "Optional":
        specs = [each._element_spec for each in (self, *others)]
        return Optional(components[0], nest.map_structure(_covering, *specs))

    def _static(self) -> Hashable:
        return _key(self._element_spec)

    def _fits(self, static: Any) -> bool:
        layout, *specs = static
        return layout == self._static()[0] and all(  # type: ignore[index]
            spec == own or spec.is_compatible_with(own)
            for spec, own in zip(specs, nest.flatten(self._element_spec), strict=True)
        )

    def __repr__(self) -> str:
        return f"<tf.experimental.Optional element_spec={self._element_spec!r}>"


def _covering(first: Any, *others: Any) -> Any:
    for other in others:
        if isinstance(first, TensorSpec) and other != first:
            if other.dtype is not first.dtype:
                raise TypeError(f"Optionals of {first!r} and of {other!r} cannot be merged.")
            shape = shapes.generalize(as_shape(first.shape), as_shape(other.shape))
            first = TensorSpec(shape, first.dtype)
    return first


class OptionalSpec(CompositeSpec):
    """Describes the optionals whose value fits `element_spec`."""

    def __init__(self, element_spec: Any) -> None:
        self._element_spec = element_spec

    @staticmethod
    def from_value(value: Optional) -> "OptionalSpec":
        return value._type_spec

    @property
    def value_type(self) -> type:
        return Optional

    def _components(self) -> Sequence[TensorSpec]:
        return [TensorSpec((), dtypes.variant)]

    def _rebuilt(self, components: Sequence[Any], others: Sequence[Any] = ()) -> Optional:
        return Optional(components[0], self._element_spec)

    _static = Optional._static
    _fits = Optional._fits

    def __repr__(self) -> str:
        return f"OptionalSpec({self._element_spec!r},)"
