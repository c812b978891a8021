"""`tf.train.Checkpoint`."""

import inspect
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.core.device_tensors import outside_scopes
from keenflow.core.naming import name_scope
from keenflow.core.state import local
from keenflow.core.tensor import TensorLike
from keenflow.formats.bundle.reader import BundleReader
from keenflow.formats.checkpoint_state import write_state
from keenflow.formats.model_names import VARIABLES_PREFIX
from keenflow.formats.object_graphs import read_object_graph
from keenflow.ops.variable import Variable
from keenflow.ops.variable_creators import using_creators
from keenflow.saving.containers import as_child
from keenflow.saving.object_graph import ObjectGraph, children_of
from keenflow.saving.restoring import LoadStatus, Restoration, restore_by_name
from keenflow.saving.tracking import AutoTrackable


class CheckpointOptions:
    """A save has ended when its call returns, even with `enable_async`."""

    def __init__(
        self,
        experimental_io_device: str | None = None,
        experimental_enable_async_checkpoint: bool = False,
        experimental_write_callbacks: Sequence[Callable[..., Any]] | None = None,
        enable_async: bool = False,
        experimental_skip_slot_variables: bool = False,
        experimental_sharding_callback: None = None,
    ) -> None:
        check_file_options(experimental_io_device, experimental_sharding_callback)
        self.experimental_io_device = experimental_io_device
        self.enable_async = experimental_enable_async_checkpoint or enable_async
        self.experimental_enable_async_checkpoint = self.enable_async
        self.experimental_write_callbacks = experimental_write_callbacks
        self.experimental_skip_slot_variables = experimental_skip_slot_variables
        self.experimental_sharding_callback = None


def check_file_options(io_device: str | None, sharding_callback: Any) -> None:
    if io_device and "job:" in io_device and "job:localhost" not in io_device:
        raise NotImplementedError(f"Files are written by this process, not on {io_device}.")
    if sharding_callback is not None:
        raise NotImplementedError("keenflow has no `experimental_sharding_callback`.")


def as_path(path: Any) -> str:
    """From text, bytes, a path object or a string tensor."""
    text = os.fsdecode(
        np.asarray(path._as_tensor()).item() if isinstance(path, TensorLike) else path
    )
    if "://" in text:
        raise NotImplementedError(f"keenflow reads and writes only local files, not {text}.")
    return text


def require_eager(what: str) -> None:
    if local.state.context is not None:
        raise NotImplementedError(f"{what} cannot be called in a tf.function. Call it outside.")


class Checkpoint(AutoTrackable):
    """Saves and restores the values of `root`, if given, and of the objects named by keywords."""

    _root: Any
    _save_counter: Any

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        vars(self).update(_root=root, _save_counter=None)
        own = {}
        if root is not None:
            kwargs["root"] = root
            own = children_of(self._top())
            vars(self)["_save_counter"] = own.get("save_counter")
        for name, value in sorted(kwargs.items()):
            setattr(self, name, value)
            stored = _strong(getattr(self, name))
            if as_child(stored) is None:
                raise ValueError(
                    f"`Checkpoint` was expecting {name} to be a trackable object, such as a "
                    f"variable, a module or a container of those, but got {value!r}."
                )
            if own.get(name, stored) is not stored:
                raise ValueError(f"The keyword {name} is taken: root.{name} already exists.")

    @property
    def save_counter(self) -> Variable:
        """Counts the calls of `save`, and is itself saved."""
        if self._save_counter is None:
            with outside_scopes(), using_creators(()), name_scope(""):
                counter = Variable(np.int64(0), trainable=False, name="save_counter")
            vars(self)["_save_counter"] = counter
            self._top()._handle_deferred_dependencies("save_counter", counter)
        return self._save_counter

    def write(self, file_prefix: Any, options: CheckpointOptions | None = None) -> str:
        """Writes exactly to `file_prefix`, and leaves the counter and the folder's list alone."""
        return self._write(as_path(file_prefix), options, lambda prefix: None)

    def save(self, file_prefix: Any, options: CheckpointOptions | None = None) -> str:
        """Writes to `file_prefix-N`, and records that as the folder's latest checkpoint."""
        prefix = f"{as_path(file_prefix)}-{self._count_save()}"
        return self._write(prefix, options, lambda x: write_state(os.path.dirname(x), [x]))

    def read(self, save_path: Any, options: CheckpointOptions | None = None) -> LoadStatus:
        """Restores what `write` wrote. An object that is attached later gets its values then."""
        if save_path is None:
            return LoadStatus(None, self)
        require_eager("Checkpoint.restore")
        reader = BundleReader(as_path(save_path))
        nodes = read_object_graph(reader)
        if nodes is None:
            return LoadStatus(restore_by_name(reader, self._object_graph()), self)
        restoration = Restoration(reader, nodes)
        try:
            restoration.bind(0, self._top(), self._attached())
        except BaseException:
            restoration.warning.detach()
            raise
        skips_slots = options is not None and options.experimental_skip_slot_variables
        return LoadStatus(restoration, self, skips_slots)

    def restore(self, save_path: Any, options: CheckpointOptions | None = None) -> LoadStatus:
        """As `read`, with the counter. It also takes the folder of a SavedModel."""
        if save_path is not None:
            variables = os.path.join(as_path(save_path), VARIABLES_PREFIX)
            save_path = variables if os.path.isdir(os.path.dirname(variables)) else save_path
        status = self.read(save_path, options)
        _ = self.save_counter
        return status

    def sync(self) -> None:
        """No save is ever under way."""

    def _count_save(self) -> int:
        require_eager("Checkpoint.save")
        with outside_scopes():
            return int(self.save_counter.assign_add(1))  # type: ignore[arg-type]

    def _write(
        self, prefix: str, options: CheckpointOptions | None, record: Callable[[str], None]
    ) -> str:
        require_eager("Checkpoint.write")
        self._object_graph().write(prefix)
        record(prefix)
        for callback in (options and options.experimental_write_callbacks) or ():
            callback(*[prefix][: len(inspect.signature(callback).parameters)])
        return prefix

    def _top(self) -> Any:
        return self if self._root is None else as_child(_strong(getattr(self, "root", self._root)))

    def _attached(self) -> dict[str, Any]:
        """The children that the top object has only in this checkpoint."""
        weak = {k: x() for k, x in vars(self).items() if type(x) is weakref.ref and k != "_root"}
        found = weak | {"save_counter": self._save_counter}
        if self._root is not None:
            found = super()._trackable_children() | found
        return {name: child for name, child in found.items() if child is not None}

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        counter = {} if self._save_counter is None else {"save_counter": self._save_counter}
        return super()._trackable_children(save_type, **kwargs) | counter

    def _object_graph(self) -> ObjectGraph:
        return ObjectGraph(self._top(), self._attached())


def _strong(value: Any) -> Any:
    return value() if type(value) is weakref.ref else value
