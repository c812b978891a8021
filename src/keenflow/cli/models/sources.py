"""Reads the files and values of the command line into a model's inputs."""

import contextlib
import json
import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from keenflow.cli.models import arrays, tables
from keenflow.cli.models.predictors import Predictor
from keenflow.core import dtypes
from keenflow.core.tensor import Array
from keenflow.core.tensor_spec import TensorSpec
from keenflow.formats import files

_KEYED = re.compile(r"(.+)\[(.+)\]")
# What a request to a model server wraps its values in.
_ENVELOPES = ("instances", "inputs")


class Source(NamedTuple):
    """`NAME=FILE[KEY]`. `key` is the file's own name for the input `name`."""

    name: str | None
    path: Path
    key: str | None


def parse(text: str) -> Source:
    name, rest = (None, text) if os.path.exists(text) or "=" not in text else text.split("=", 1)
    keyed = None if os.path.exists(rest) else _KEYED.fullmatch(rest)
    path, key = keyed.groups() if keyed else (rest, None)
    if not os.path.isfile(path):
        raise OSError(f"There is no file {path}")
    return Source(name, Path(path), key)


def read_all(
    predictor: Predictor, sources: Sequence[Source], values: Sequence[str], layout: tables.Layout
) -> dict[str, Array]:
    """What names its input comes first, so that a file without a name can be for the one left."""
    found: dict[str, Array] = {}

    def add(read: Mapping[str, Array]) -> None:
        if twice := read.keys() & found.keys():
            raise ValueError(f"the input {min(twice)!r} is given twice")
        found.update(read)

    for text in values:
        with _blaming(f"--set {text:.60}"):
            name, _, value = text.partition("=")
            name = _input(predictor, name)
            add({name: _converted(predictor, name, _json(value), arrays.from_json)})
    for source in sorted(sources, key=lambda x: x.name is None):
        with _blaming(str(source.path)):
            left = [name for name in predictor.required if name not in found]
            add(_read(predictor, source, layout, left or list(predictor.inputs)))
    return found


@contextlib.contextmanager
def _blaming(subject: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, RecursionError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{subject}: {error}") from None


def _input(predictor: Predictor, name: str) -> str:
    if (found := predictor.find(name, anywhere=True)) is None:
        raise ValueError(f"the model has no input {name!r}, only {list(predictor.inputs)}")
    return found


def _read(
    predictor: Predictor, source: Source, layout: tables.Layout, left: Sequence[str]
) -> dict[str, Array]:
    path, suffix = source.path, source.path.suffix.lower()
    named = None if source.name is None else _input(predictor, source.name)
    only = named or (left[0] if len(left) == 1 else None)
    if only is None and source.key is not None:
        raise ValueError(f"say which of the inputs {left} it is for, as NAME=FILE[KEY]")

    def find(name: str) -> str | None:
        if source.key is not None:
            return only if name == source.key else None
        found = predictor.find(name)
        return found if named in (None, found) else None

    with path.open("rb") as file:
        head = file.read(files.HEAD_BYTES)
    if files.impostor(head) == files.LFS_POINTER:
        raise ValueError(f"it is {files.LFS_POINTER}")
    if suffix == ".csv":
        specs = {name: _dense(name, spec) for name, spec in predictor.inputs.items()}
        return tables.read(path, layout, specs, find, None if source.key else only)
    convert: Callable[[Any, TensorSpec], Array]
    if suffix in (".npy", ".npz"):
        held, convert = _numpy(path, head), arrays.from_numpy
    elif suffix == ".json":
        held, convert = _by_name(_json(path.read_bytes()), find), arrays.from_json
    else:
        held, convert = path.read_bytes(), _whole_file
    if not isinstance(held, dict) or arrays.is_bytes(held):
        if source.key is not None:
            raise ValueError(f"it holds one value, and nothing named {source.key!r}")
        if only is None:
            raise ValueError(f"say which of the inputs {left} it is for, as NAME=FILE")
        return {only: _converted(predictor, only, held, convert)}
    keys = {key: name for key in held if (name := find(key))}
    if not keys and only and len(held) == 1 and source.key is None:
        keys = dict.fromkeys(held, only)
    if not keys:
        wanted = [source.key] if source.key else [named] if named else left
        raise ValueError(f"it has {list(held)!r:.300}, and none of {wanted}. Pass 'NAME=FILE[KEY]'")
    if len(set(keys.values())) < len(keys):
        raise ValueError(f"two of {list(keys)} mean the same input")
    if (unused := [key for key in held if key not in keys]) and not (named or source.key):
        print(f"keenflow: {path}: no input takes {unused}", file=sys.stderr)
    return {name: _converted(predictor, name, held[key], convert) for key, name in keys.items()}


def _dense(name: str, spec: Any) -> TensorSpec:
    if type(spec) is not TensorSpec or spec.dtype in dtypes.OPAQUE:
        raise ValueError(f"the input {name!r} is a {spec}, which only Python can pass")
    return spec


def _converted(
    predictor: Predictor, name: str, value: Any, convert: Callable[[Any, TensorSpec], Array]
) -> Array:
    spec = _dense(name, predictor.inputs[name])
    with _blaming(f"for the input {name!r}"):
        return arrays.fitted(convert(value, spec), spec)


def _whole_file(data: bytes, spec: TensorSpec) -> Array:
    if spec.dtype is not dtypes.string:
        raise ValueError(f"{spec.dtype.name} values come from a .npy, .npz, .json or .csv file")
    return np.array(data, object).reshape([1] * (spec.shape.rank or 0))


def _numpy(path: Path, head: bytes) -> Any:
    if not head.startswith((np.lib.format.MAGIC_PREFIX, b"PK")):
        raise ValueError("it is not a file that numpy.save or numpy.savez wrote")
    try:
        # Mapping checks the stated size against the file, and reads only a batch at a time.
        held = np.load(path, mmap_mode="r", allow_pickle=False)
        if isinstance(held, np.ndarray):
            return np.asarray(held)
        with held:
            return {key: np.asarray(held[key]) for key in held}
    except ValueError as error:
        if "object" in str(error).lower():
            raise ValueError("it holds pickled objects. Save numbers, or `astype(str)`") from None
        raise ValueError(f"it is cut off or corrupt: {error}") from None


def _json(data: bytes | str) -> Any:
    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise ValueError(f"an object has a key twice, among {[key for key, _ in pairs]!r:.200}")
        return found

    try:
        return json.loads(data, object_pairs_hook=unique)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"it is not JSON in UTF-8: {error}") from None


def _by_name(held: Any, find: Callable[[str], str | None]) -> Any:
    """A list of objects, one for each example, becomes an object of lists."""
    if isinstance(held, dict) and len(held) == 1:
        ((key, inner),) = held.items()
        held = inner if key in _ENVELOPES and not find(key) else held
    is_records = isinstance(held, list) and held and all(isinstance(x, dict) for x in held)
    if not is_records or arrays.is_bytes(held[0]):
        return held
    keys = dict.fromkeys(key for record in held for key in record)
    for place, record in enumerate(held, 1):
        if lacking := [key for key in keys if key not in record and find(key)]:
            raise ValueError(f"object {place} of the list has no {lacking[0]!r}")
    return {key: [record.get(key) for record in held] for key in keys}
