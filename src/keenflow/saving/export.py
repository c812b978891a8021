"""`tf.saved_model.save`."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from keenflow.core.convert import to_tensor
from keenflow.core.device_tensors import outside_scopes
from keenflow.core.trackable import SAVED_MODEL, Trackable, TrackableResource
from keenflow.formats.model_names import DICT, LIST, SERVING, SIGNATURES, TUPLE
from keenflow.formats.writing.folder import write_folder
from keenflow.formats.writing.model import ModelWriter
from keenflow.function.concrete import ConcreteFunction
from keenflow.function.methods import BoundFunction
from keenflow.function.polymorphic import function
from keenflow.ops.assets import Asset
from keenflow.ops.variable import Variable
from keenflow.ops.variable_saving import VALUE
from keenflow.saving.checkpoint import as_path, check_file_options, require_eager
from keenflow.saving.containers import FUNCTIONS, DictWrapper, ListWrapper, TupleNode
from keenflow.saving.exported_functions import Functions, Trace, obstacle, specs_of, trace_of
from keenflow.saving.exported_signatures import chosen_signatures, keywords_of
from keenflow.saving.object_graph import KnownFunctions, ObjectGraph, children_of

_log = logging.getLogger("keenflow")
_CONTAINERS = {ListWrapper: LIST, DictWrapper: DICT, TupleNode: TUPLE}


class SaveOptions:
    """`namespace_whitelist` has no effect, since no op here has a namespace."""

    def __init__(
        self,
        namespace_whitelist: Sequence[str] | None = None,
        save_debug_info: bool = False,
        function_aliases: Mapping[str, Any] | None = None,
        experimental_debug_stripper: bool = False,
        experimental_io_device: str | None = None,
        experimental_variable_policy: None = None,
        experimental_custom_gradients: bool = True,
        experimental_image_format: bool = False,
        experimental_skip_saver: bool = False,
        experimental_sharding_callback: None = None,
        extra_tags: Sequence[str] | None = None,
    ) -> None:
        check_file_options(experimental_io_device, experimental_sharding_callback)
        unbuilt = {
            "save_debug_info": save_debug_info,
            "experimental_debug_stripper": experimental_debug_stripper,
            "experimental_variable_policy": experimental_variable_policy,
            "experimental_image_format": experimental_image_format,
            "experimental_skip_saver": experimental_skip_saver,
        }
        for option, given in unbuilt.items():
            if given:
                raise NotImplementedError(f"keenflow's SaveOptions has no `{option}`.")
        self.namespace_whitelist = namespace_whitelist
        self.function_aliases = dict(function_aliases or {})
        self.experimental_io_device = experimental_io_device
        self.experimental_custom_gradients = experimental_custom_gradients
        self.extra_tags = extra_tags


def save(
    obj: Any, export_dir: Any, signatures: Any = None, options: SaveOptions | None = None
) -> None:
    """Writes an object, with the variables, tables, assets and traced functions that it leads to.

    `signatures` is a function or a dict of them, for servers and other languages.
    """
    require_eager("tf.saved_model.save")
    folder = as_path(export_dir)
    if not isinstance(obj, Trackable):
        raise ValueError(f"Only a Trackable, such as a tf.Module, can be saved, not {obj!r}.")
    with outside_scopes():
        # Tracing may create variables, so it comes before the objects are listed for good.
        known: KnownFunctions = {}
        for member in ObjectGraph(obj, {}, SAVED_MODEL, known).objects:
            if isinstance(member, FUNCTIONS):
                _traces(member)
        chosen = chosen_signatures(signatures, children_of(obj, SAVED_MODEL, known), obj)
        export = _Export(obj, chosen, options or SaveOptions(), known)
        model = export.serialized()
    write_folder(folder, model, export.assets, export.objects.write)


def _traces(member: Any) -> Sequence[ConcreteFunction]:
    return (
        [member] if isinstance(member, ConcreteFunction) else member._list_all_concrete_functions()
    )


class _Export:
    def __init__(
        self,
        root: Any,
        signatures: Mapping[str, Trace],
        options: SaveOptions,
        known: KnownFunctions,
    ) -> None:
        self._signature_map = Trackable()
        self.objects = ObjectGraph(root, {"signatures": self._signature_map}, SAVED_MODEL, known)
        self.assets: dict[str, str] = {}
        self._signatures = signatures
        self._aliases = options.function_aliases
        self._model = ModelWriter([SERVING, *(options.extra_tags or ())])
        saves_gradients = options.experimental_custom_gradients
        self._functions = Functions(self.objects, self._model, saves_gradients)

    def serialized(self) -> bytes:
        """What functions capture is described before they are."""
        members = list(enumerate(self.objects.objects))
        for place, member in members:
            if not isinstance(member, FUNCTIONS):
                self._add_object(place, member)
        resources = [(place, x) for place, x in members if isinstance(x, TrackableResource)]
        for place, owner in resources:
            create = self._add_hook(place, "_create_resource", owner._create_resource)
            self._model.serving.add_resource(place, create)
        for place, owner in resources:
            initialize = self._add_hook(place, "_initialize", _returning_one(owner._initialize))
            self._model.serving.add_initializer(initialize)
            self._add_hook(place, "_destroy_resource", _returning_one(owner._destroy_resource))
        for place, member in members:
            if isinstance(member, FUNCTIONS):
                self._add_function(place, member)
            elif not isinstance(member, Variable) and member._saved_names():
                self._add_own_tensors(place, member)
        for key, trace in self._signatures.items():
            self._add_signature(key, trace)
        for alias, member in self._aliases.items():
            for concrete in _traces(member):
                self._model.alias(self._functions.add_concrete(concrete).name, alias)
        return self._model.finish(self.objects.children)

    def _add_object(self, place: int, member: Any) -> None:
        if isinstance(member, Variable):
            if member._parallel_device() is not None:
                raise NotImplementedError(
                    f"The variable {member.name!r} is on a parallel device. A SavedModel has one "
                    "value for a variable; a tf.train.Checkpoint keeps every component."
                )
            self._model.variable(place, member, self.objects.key(place, VALUE))
            self._functions.provide_variable(member, place)
        elif isinstance(member, Asset):
            self._model.asset(place, self._asset_name(as_path(member)))
            self._functions.provide(member.asset_path, place)
        elif isinstance(member, TrackableResource):
            self._model.resource(place)
            self._functions.provide(member.resource_handle, place)
        elif member is self._signature_map:
            self._model.user_object(place, SIGNATURES)
        else:
            self._model.user_object(place, _CONTAINERS.get(type(member), "_generic_user_object"))

    def _asset_name(self, path: str) -> str:
        """The file's own name, unless another file has that."""
        name = base = os.path.basename(path)
        count = 0
        while self.assets.setdefault(name, path) != path:
            name = f"{base}{(count := count + 1)}"
        return name

    def _add_function(self, place: int, member: Any) -> None:
        if isinstance(member, ConcreteFunction):
            name, keywords = self._functions.add_concrete(member).name, keywords_of(member)
            signature = member._signature._signature
            self._model.concrete_function(place, name, keywords, len(keywords), signature)
            return
        names = []
        for concrete in _traces(member):
            if problem := obstacle(trace_of(concrete)):
                _log.warning("A trace of %s is not saved: %s.", self.objects.paths[place], problem)
            else:
                names.append(self._functions.add_concrete(concrete).name)
        owner = member._function if type(member) is BoundFunction else member
        spec = owner._signature._signature, owner.input_signature, owner._options.jit_compile
        self._model.function(place, names, *spec)

    def _add_hook(self, parent: int, name: str, hook: Callable[[], Any]) -> Any:
        traced = function(lambda: hook(), input_signature=[], autograph=False)
        self._add_function(self.objects.attach(parent, name, traced), traced)
        return self._functions.add_concrete(traced.get_concrete_function())

    def _add_own_tensors(self, place: int, owner: Any) -> None:
        start = owner._LEGACY_SAVEABLE_NAME

        def save_fn() -> Any:
            return {start + name: to_tensor(x) for name, x in owner._serialize_to_tensors().items()}

        def restore_fn(restored_tensors: Mapping[str, Any]) -> None:
            own = {name.removeprefix(start): x for name, x in restored_tensors.items()}
            owner._restore_from_tensors(own)

        saving = function(save_fn).get_concrete_function()
        specs = specs_of(saving.structured_outputs)
        traces = saving, function(restore_fn).get_concrete_function(specs)
        places = [self.objects.add(concrete, "") for concrete in traces]
        for at, concrete in zip(places, traces, strict=True):
            self._add_function(at, concrete)
        self._model.own_tensors(place, *places)
        keys = [self.objects.key(place, name.removeprefix(start)) for name in sorted(specs)]
        self._model.serving.add_state(keys, *map(self._functions.add_concrete, traces))

    def _add_signature(self, key: str, trace: Trace) -> None:
        callee, inputs = self._functions.add(trace), trace.inputs[1]
        place = self.objects.attach(self.objects.children[0]["signatures"], key, callee)
        self._model.concrete_function(place, callee.name, [*inputs], int(len(inputs) == 1), None)
        self._model.serving.add_signature(key, callee, inputs, trace.outputs)


def _returning_one(hook: Callable[[], Any]) -> Callable[[], int]:
    """A function with no output would give a session nothing to wait for."""

    def call() -> int:
        hook()
        return 1

    return call
