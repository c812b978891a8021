"""The files of a SavedModel, and what its MetaGraphDef says about them."""

import functools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from keenflow.core import errors
from keenflow.core.tensor import EagerTensor, wrap
from keenflow.formats import files, messages, pending
from keenflow.formats.bundle.reader import BundleReader, Region
from keenflow.formats.limits import MOST_MESSAGE_BYTES
from keenflow.formats.messages import Message
from keenflow.formats.model_messages import models
from keenflow.formats.model_names import (
    ASSETS,
    BINARY_NAME,
    INIT_COLLECTION,
    INIT_SIGNATURE,
    TEXT_NAME,
    VARIABLES_PREFIX,
)
from keenflow.formats.origins import ModelOrigin
from keenflow.formats.reading.confinement import is_within
from keenflow.formats.structures import StructureReader

_INIT_COLLECTIONS = (INIT_COLLECTION, "legacy_init_op")


def model_file(folder: str) -> str | None:
    names = BINARY_NAME + pending.suffix_in(folder), TEXT_NAME
    paths = [os.path.join(folder, name) for name in names]
    return next(filter(os.path.isfile, paths), None)


def contains_saved_model(export_dir: Any) -> bool:
    """Whether the folder has a `saved_model.pb` or a `saved_model.pbtxt`. It is not read."""
    return model_file(os.fsdecode(export_dir)) is not None


def read_message(kind: Any, path: str) -> Message:
    """The message in a file, which is text if its name ends in `.pbtxt`."""
    with files.reporting("read", path):
        size = os.path.getsize(path)
    if size > MOST_MESSAGE_BYTES and not path.endswith(".pbtxt"):
        cause = _impostor_at(path) or f"over {MOST_MESSAGE_BYTES} bytes, which is protobuf's limit"
        raise OSError(f"Cannot read {path}: it is {cause}")
    data = files.read(path)
    if what := files.impostor(data):
        raise OSError(f"Cannot read {path}: it is {what}")
    try:
        return (messages.parse_text if path.endswith(".pbtxt") else messages.parse)(kind, data)
    except errors.InvalidArgumentError as error:
        raise OSError(f"Cannot read {path}: it is cut off or corrupt. {error.message}") from None


def read_meta_graphs(folder: str) -> Sequence[Message]:
    path = model_file(folder)
    if path is None:
        raise OSError(
            f"SavedModel file does not exist at: {folder}/{{{TEXT_NAME}|{BINARY_NAME}}}"
            f"{_what_it_is(folder)}"
        )
    meta_graphs: Sequence[Message] = read_message(models.SavedModel, path).meta_graphs
    if not meta_graphs:
        raise OSError(f"Cannot read {path}: it is empty or corrupt, since it holds no graph")
    return meta_graphs


def _what_it_is(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    return f". {path} is {_impostor_at(path) or 'a file, and a SavedModel is a folder'}"


def _impostor_at(path: str) -> str | None:
    with open(path, "rb") as file:
        return files.impostor(file.read(files.HEAD_BYTES))


class ModelFiles:
    """One MetaGraphDef of the SavedModel in a folder."""

    def __init__(self, export_dir: Any, tags: str | Iterable[str] | None) -> None:
        self.folder = os.path.abspath(os.fsdecode(export_dir))
        self.meta = meta = _chosen(read_meta_graphs(self.folder), tags)
        self.path = str(model_file(self.folder))
        op_defs = meta.meta_info_def.stripped_op_list.op
        self.origin = ModelOrigin(meta.graph_def, self.folder, op_defs)
        self.structures = StructureReader(self.origin.tensors)
        self.prefix = os.path.join(self.folder, VARIABLES_PREFIX)
        # The elements of each stored tensor that no variable has taken yet.
        self._untaken: dict[str, int] = {}

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """While it is loaded, whatever does not add up is the file's fault."""
        try:
            yield
        except errors.InvalidArgumentError as error:
            raise errors.invalid(f"Cannot load {self.path}: {error.message}") from None
        except (ValueError, TypeError, LookupError, AttributeError, RecursionError) as failure:
            raise files.damaged(self.path, f"it is inconsistent: {failure!r:.300}") from failure

    @functools.cached_property
    def checkpoint(self) -> BundleReader:
        return BundleReader(self.prefix)

    def stored(self, name: str, region: Region = ()) -> EagerTensor:
        """What was taken before counts as a repeat, since the files do not bound that memory."""
        array, dtype = self.checkpoint.read(name, region), self.checkpoint.tensors[name].dtype
        left = self._untaken.get(name, math.prod(self.checkpoint.tensors[name].shape))
        self._untaken[name] = left - array.size
        if left < array.size:
            texts = sum(map(len, array.flat)) if array.dtype.hasobject else 0
            try:
                self.origin.tensors.count_repeats(array.nbytes + texts)
            except ValueError as failure:
                raise errors.invalid(f"Many variables have the value {name}: {failure}") from None
        return wrap(array, dtype)

    def collection(self, name: str, kind: str) -> Sequence[Any]:
        collections = self.meta.collection_def
        return getattr(collections[name], kind).value if name in collections else []

    def variable_defs(self, name: str) -> list[Message]:
        return [messages.parse(models.VariableDef, x) for x in self.collection(name, "bytes_list")]

    @property
    def init_ops(self) -> Sequence[str]:
        if INIT_SIGNATURE in self.meta.signature_def:
            return [x.name for x in self.meta.signature_def[INIT_SIGNATURE].outputs.values()]
        found = [self.collection(name, "node_list") for name in _INIT_COLLECTIONS]
        return next(filter(None, found), [])

    @functools.cached_property
    def assets(self) -> list[tuple[str, str]]:
        """For each asset, the tensor that is to hold its path, and that path."""
        packed = self.collection("saved_model_assets", "any_list")
        found = self.meta.asset_file_def or [
            messages.parse(models.AssetFileDef, x.value) for x in packed
        ]
        suffix = pending.suffix_in(self.folder)
        paths = [
            pending.current(os.path.join(self.folder, ASSETS, x.filename), suffix) for x in found
        ]
        pairs = [(x.tensor_info.name, path) for x, path in zip(found, paths, strict=True)]
        for _, path in pairs:
            if not (self.origin.is_trusted or is_within(path, self.folder)):
                raise files.damaged(self.path, f"the asset {path} is outside the model's folder")
            # Unlike any other, this damage would leave a vocabulary that can be read.
            if os.path.isfile(path) and (what := _impostor_at(path)) == files.LFS_POINTER:
                raise files.damaged(path, f"it is {what}")
        return pairs


def _chosen(meta_graphs: Sequence[Message], tags: str | Iterable[str] | None) -> Message:
    sets = [set(x.meta_info_def.tags) for x in meta_graphs]
    if tags is None:
        if len(sets) > 1:
            raise ValueError(f"The SavedModel has graphs with the tags {sets}. Pass one as `tags`.")
        return meta_graphs[0]
    wanted = {tags} if isinstance(tags, str) else set(tags)
    if wanted not in sets:
        # TensorFlow's two loaders differ in the class.
        kind = ValueError if meta_graphs[0].HasField("object_graph_def") else RuntimeError
        raise kind(f"The SavedModel has no graph with the tags {wanted}, only with {sets}.")
    return meta_graphs[sets.index(wanted)]
