"""Rebuilds the objects of a version 2 SavedModel."""

import functools
import re
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from keenflow.core import errors, nest
from keenflow.core.tensor import Tensor, wrap
from keenflow.core.tensor_shape import TensorShape
from keenflow.core.tensor_spec import TensorSpec
from keenflow.core.trackable import TrackableResource
from keenflow.formats import files
from keenflow.formats.function_reader import Reader, gather
from keenflow.formats.graph_reader import listing_absent
from keenflow.formats.limits import MOST_LIST_GAPS, MOST_RESOURCE_NESTING
from keenflow.formats.linking import is_lacking
from keenflow.formats.messages import Message
from keenflow.formats.model_files import ModelFiles
from keenflow.formats.model_names import DICT, LIST, SIGNATURES, TUPLE
from keenflow.formats.nodes import graph_reference
from keenflow.formats.object_graphs import ATTRIBUTES, Attribute, escape, read_object_graph
from keenflow.formats.origins import NewResources, Resources, unset_variable
from keenflow.formats.tensors import read_dtype, read_shape
from keenflow.ops.assets import Asset
from keenflow.ops.variable import Variable
from keenflow.saving.containers import DictWrapper, ListWrapper
from keenflow.saving.loading.functions import (
    LoadedFunction,
    Parameters,
    RestoredFunction,
    SavedSignature,
    packed,
)
from keenflow.saving.loading.own_tensors import OwnTensors
from keenflow.saving.tracking import AutoTrackable

_JIT_COMPILE = {1: True}


class LoadedObject(AutoTrackable):
    """It has the variables, functions and other objects of the one that was saved."""


class LoadedCallable(LoadedObject):
    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return vars(self)["__call__"](*args, **kwargs)


class LoadedResource(LoadedObject, TrackableResource):
    """A table, or another resource that the model's own functions create and fill."""


class Loader:
    """The functions keep it, and so all that they capture, alive."""

    def __init__(self, model: ModelFiles) -> None:
        self._model = model
        self._saved: Sequence[Message] = model.meta.object_graph_def.nodes
        self._concrete = model.meta.object_graph_def.concrete_functions
        self._structure = model.structures.read
        self._resources = Resources()
        self._list_gaps = 0
        # The resources that are being made, each for the one before.
        self._making: list[int] = []
        # The trace that makes each resource.
        self._creators = {
            place: name
            for place, saved in enumerate(self._saved)
            for child in saved.children
            if saved.HasField("resource") and child.local_name == "_create_resource"
            for name in self._saved[child.node_id].function.concrete_functions[:1]
        }
        self._creator_names = set(self._creators.values())
        self._attributes = self._checkpointed()
        # Why a resource is not there. Only the functions that capture it fail.
        self._failures: dict[int, errors.OpError] = {}
        for x in model.origin.library.registered_gradients:
            gradient = functools.partial(self._gradient, x.gradient_func)
            model.origin.gradients[x.registered_op_type] = gradient
        self._objects = [self._create(place, x) for place, x in enumerate(self._saved)]
        for place, saved in enumerate(self._saved):
            self._adopt(place, {x.local_name: self._finished(x.node_id) for x in saved.children})
        for place, saved in enumerate(self._saved):
            try:
                self._fill(place, saved)
            except errors.OpError as error:
                if not is_lacking(error):
                    raise
                self._failures[place] = error
        self.root = self._objects[0]

    def _checkpointed(self) -> dict[int, Sequence[Attribute]]:
        """Each object's values in the checkpoint, whose own graph has the same names on edges."""
        if not any(x.HasField("variable") or x.saveable_objects for x in self._saved):
            return {}
        stored = read_object_graph(self._model.checkpoint)
        if stored is None:
            raise files.damaged(self._model.prefix, "it has no object graph")
        twins, pending = {0: 0}, [0]
        while pending:
            place = pending.pop()
            saved, twin = self._saved[place], stored[twins[place]]
            pairs = [(x.node_id, twin.children.get(x.local_name)) for x in saved.children]
            slots = [x.slot_variable_node_id for x in saved.slot_variables]
            for child, other in [*pairs, *zip(slots, twin.slots, strict=False)]:
                if other is not None and child not in twins:
                    twins[child] = other
                    pending.append(child)
        return {place: stored[twin].attributes for place, twin in twins.items()}

    def _create(self, place: int, saved: Message) -> Any:
        kind = saved.WhichOneof("kind")
        if kind == "variable":
            return self._variable(saved.variable, self._attributes.get(place, ()))
        if kind == "asset":
            return Asset(self._model.assets[saved.asset.asset_file_def_index][1])
        if kind == "constant":
            return self._constant(saved.constant.operation)
        if kind == "resource":
            return LoadedResource()
        if kind == "function":
            return self._function(saved.function)
        if kind == "bare_concrete_function":
            return None
        identifier = saved.user_object.identifier
        if identifier in (LIST, TUPLE):
            return ListWrapper([])
        if identifier in (DICT, SIGNATURES):
            return DictWrapper({})
        is_callable = any(child.local_name == "__call__" for child in saved.children)
        return LoadedCallable() if is_callable else LoadedObject()

    def _variable(self, saved: Message, attributes: Sequence[Attribute]) -> Variable:
        dtype, shape = read_dtype(saved.dtype), read_shape(saved.shape)
        settings = {
            "name": saved.name or None,
            "trainable": saved.trainable,
            "synchronization": saved.synchronization,
            "aggregation": saved.aggregation,
        }
        if not attributes:
            return unset_variable(dtype, shape, **settings)
        value = self._model.stored(attributes[0].checkpoint_key)
        return Variable(value, dtype=dtype, shape=TensorShape(shape), **settings)

    def _constant(self, operation: str) -> Tensor:
        return wrap(*self._model.origin.tensors.read(self._nodes[operation].attr["value"].tensor))

    @functools.cached_property
    def _nodes(self) -> dict[str, Message]:
        return {node.name: node for node in self._model.meta.graph_def.node}

    def _adopt(self, place: int, children: dict[str, Any]) -> None:
        parent = self._objects[place]
        if isinstance(parent, ListWrapper):
            items = {int(name): child for name, child in children.items() if name.isdecimal()}
            length = max(items, default=-1) + 1
            self._list_gaps += length - len(items)
            if self._list_gaps > MOST_LIST_GAPS:
                raise errors.invalid(
                    f"Its lists have over {MOST_LIST_GAPS} items that are not saved"
                )
            parent.extend(map(items.get, range(length)))
        elif isinstance(parent, DictWrapper):
            parent.update(children)
        elif isinstance(parent, LoadedObject):
            for name, child in children.items():
                setattr(parent, name, child)

    def _finished(self, place: int) -> Any:
        """A concrete function lists the variables that it captures, so it is made after them."""
        if self._objects[place] is None:
            self._objects[place] = self._bare(self._saved[place].bare_concrete_function)
        return self._objects[place]

    def _fill(self, place: int, saved: Message) -> None:
        """Makes a resource, and restores what is neither a variable nor part of one."""
        made = self._objects[place]
        if isinstance(made, LoadedResource):
            self._handle(place)
        if not (isinstance(made, LoadedObject) and saved.saveable_objects):
            return
        own = OwnTensors(
            {
                name: (self._finished(x.save_function), self._finished(x.restore_function))
                for name, x in saved.saveable_objects.items()
            }
        )
        vars(made).update(_serialize_to_tensors=own.serialize, _restore_from_tensors=own.restore)
        for attribute in self._attributes.get(place, ())[:1]:
            stem = attribute.checkpoint_key.rpartition(ATTRIBUTES)[0] + ATTRIBUTES
            own.restore({x: self._model.stored(stem + escape(x)) for x in own.serialize()})

    def _handle(self, place: int) -> Tensor:
        made = self._objects[place]
        if place in self._failures:
            raise self._failures[place]
        if "_resource_handle" not in vars(made):
            # A trace may be the first to ask, and `_initialize` captures the handle in its turn.
            self._resources.once(("resource", place), functools.partial(self._make, place))
        return made.resource_handle

    def _make(self, place: int) -> None:
        """The loaded resource is also the one that any other node of its name means."""
        made = self._objects[place]
        name = self._creators.get(place)
        if place in self._making:
            raise errors.invalid("A resource is made of itself")
        if len(self._making) >= MOST_RESOURCE_NESTING:
            raise errors.invalid(
                f"Resources are made of each other over {MOST_RESOURCE_NESTING} deep"
            )
        self._making.append(place)
        try:
            made._resource_handle = (
                self._read(name, self._resources, []) if name else made.resource_handle
            )
            made._initialize()
        finally:
            self._making.pop()

    def _captured(self, place: int) -> Tensor:
        made = self._objects[place]
        if isinstance(made, LoadedResource):
            return self._handle(place)
        if isinstance(made, Variable):
            return made._accessed().handle
        if isinstance(made, Asset | Tensor):
            return made._as_tensor()
        raise errors.UnimplementedError(
            None, None, f"Loading a function that captures a {type(made).__name__} is not built"
        )

    def _function(self, saved: Message) -> RestoredFunction:
        spec, names = saved.function_spec, list(saved.concrete_functions)
        parameters = _parameters(spec, self._structure)

        @functools.cache
        def traces() -> list[LoadedFunction]:
            with self._model.blamed():
                return [self._trace(name, parameters, spec.jit_compile) for name in names]

        title = _python_name(names[0]) if names else "function"
        input_signature = functools.partial(self._structure, spec.input_signature)
        return RestoredFunction(title, parameters, traces, input_signature)

    def _bare(self, saved: Message) -> LoadedFunction:
        """Besides its Python parameters, it takes its flat tensors, under names of their own."""
        name, flat = saved.concrete_function_name, list(saved.argument_keywords)
        parameters = _parameters(saved.function_spec, self._structure)
        args, kwargs = self._structure(self._concrete[name].canonicalized_input_signature)
        names = [*parameters.positional[: len(args)], *flat[len(parameters.positional) : len(args)]]
        names += sorted(kwargs)
        values = [*args, *map(kwargs.get, sorted(kwargs))]
        if len(flat) == len(names) and all(isinstance(x, TensorSpec) for x in values):
            count = max(len(args), saved.allowed_positional_arguments)
            parameters = Parameters(
                names[:count], parameters.defaults, dict(zip(flat, names, strict=True))
            )
        return self._trace(name, parameters, saved.function_spec.jit_compile)

    def _trace(self, name: str, parameters: Parameters, jit_compile: int) -> LoadedFunction:
        saved = self._concrete[name]
        inputs = self._structure(saved.canonicalized_input_signature)
        captured = {place: self._objects[place] for place in saved.bound_inputs}
        resources = NewResources() if name in self._creator_names else self._resources
        return LoadedFunction(
            SavedSignature(_python_name(name), parameters, *inputs),
            functools.partial(self._read, name, resources),
            functools.partial(self._structure, saved.output_signature),
            [x for x in captured.values() if isinstance(x, Variable)],
            _JIT_COMPILE.get(jit_compile),
        )

    def _gradient(self, name: str, made: Mapping[str, Any], upstream: Sequence[Tensor]) -> Any:
        """A custom gradient. What it captures may be tensors of the function that has `made`."""
        captures = []
        for place in self._concrete[name].bound_inputs:
            if inner := self._saved[place].captured_tensor.name:
                reference = graph_reference(inner)
                # A function's arguments have its placeholders' names, spelled as identifiers.
                source = reference.source
                source = source if source in made else re.sub(r"\W", "_", source).lower()
                captures += gather(made, [reference._replace(source=source)])
            else:
                captures.append(self._captured(place))
        return nest.flatten(self._call(name, self._resources, [*upstream, *captures]))

    def _read(self, name: str, resources: Resources, inputs: list[Tensor]) -> Any:
        captures = map(self._captured, self._concrete[name].bound_inputs)
        return self._call(name, resources, [*inputs, *captures])

    def _call(self, name: str, resources: Resources, inputs: list[Tensor]) -> Any:
        origin, outputs = self._model.origin, self._structure(self._concrete[name].output_signature)
        outline = origin.find(name)
        if outline is None:
            raise files.damaged(self._model.path, f"it lacks the function {name!r}")
        with listing_absent(f"The function {_python_name(name)!r}", outline.nodes, origin):
            return packed(outputs, Reader(resources).function(outline, origin, inputs))


def _python_name(name: str) -> str:
    return re.sub(r"^__inference_|_[0-9]+$", "", name)


def _parameters(function_spec: Message, read: Callable[[Message], Any]) -> Parameters:
    spec = read(function_spec.fullargspec)
    if spec is None:
        return Parameters()
    names, defaults = list(spec.args or ()), spec.defaults or ()
    by_name = dict(zip(reversed(names), reversed(defaults), strict=False))
    return Parameters(
        names[function_spec.is_method :],
        by_name | (spec.kwonlydefaults or {}),
        keyword_only=spec.kwonlyargs or (),
        varargs=spec.varargs,
        varkw=spec.varkw,
    )


def load_objects(model: ModelFiles) -> Any:
    root = Loader(model).root
    if isinstance(root, LoadedObject):
        vars(root)["signatures"] = MappingProxyType(dict(getattr(root, "signatures", {})))
        root._delete_tracking("signatures")
    return root
