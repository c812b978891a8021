"""Prints a model's outputs, or writes them to a file."""

import base64
import csv
import io
import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from keenflow.core.tensor import Array
from keenflow.formats import files

Outputs = Mapping[str, Array]


def check_destination(path: Path, inputs: Sequence[Path]) -> None:
    """What can be known before a long run."""
    if path.suffix.lower() not in _ENCODERS:
        raise ValueError(f"Cannot write {path}: its name must end in one of {list(_ENCODERS)}")
    if not os.access(path.resolve().parent, os.W_OK) or path.is_dir():
        raise OSError(f"Cannot write {path}: it is not a file in a folder that can be written")
    if path.exists() and any(map(path.samefile, inputs)):
        raise ValueError(f"Cannot write {path}: it is an input")


def write(path: Path, outputs: Outputs) -> None:
    files.replace(os.path.realpath(path), _ENCODERS[path.suffix.lower()](outputs))


def as_json(outputs: Outputs, written: Path | None) -> str:
    described = {
        name: {"dtype": _dtype(x), "shape": x.shape} | ({} if written else {"values": _plain(x)})
        for name, x in outputs.items()
    }
    return json.dumps({"file": written and str(written), "outputs": described}, default=_encoded)


def as_text(outputs: Outputs, written: Path | None) -> str:
    lines = [f"Wrote {written}"] if written else []
    for name, x in outputs.items():
        lines += [f"{name}  {_dtype(x)}  {x.shape}", *([] if written else [str(x)])]
    return "\n".join(lines)


def _dtype(array: Array) -> str:
    return "string" if array.dtype == object else array.dtype.name


def _standard(array: Array) -> Array:
    """NumPy's files and JSON have no bfloat16."""
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def _plain(array: Array) -> Any:
    return _standard(array).tolist()


def _encoded(value: bytes | complex) -> Any:
    if isinstance(value, complex):
        return [value.real, value.imag]
    try:
        return value.decode()
    except UnicodeDecodeError:
        return {"b64": base64.b64encode(value).decode()}


def _json(outputs: Outputs) -> bytes:
    plain = {name: _plain(x) for name, x in outputs.items()}
    return (json.dumps(plain, default=_encoded, ensure_ascii=False) + "\n").encode()


def _npy(outputs: Outputs) -> bytes:
    if len(outputs) != 1:
        raise ValueError(f"A .npy file holds one of {list(outputs)}. Use --fetch, or .npz")
    ((name, array),) = outputs.items()
    if array.dtype == object:
        if any(x.endswith(b"\0") for x in array.flat):
            raise ValueError(f"NumPy would drop the zero bytes that end {name!r}. Use .json")
        array = array.astype(bytes)
    np.save(buffer := io.BytesIO(), _standard(array), allow_pickle=False)
    return buffer.getvalue()


def _npz(outputs: Outputs) -> bytes:
    # `numpy.savez` would take an output named `file` for its own argument.
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, array in outputs.items():
            archive.writestr(f"{name}.npy", _npy({name: array}))
    return buffer.getvalue()


def _csv(outputs: Outputs) -> bytes:
    lengths = {name: len(np.atleast_1d(x)) for name, x in outputs.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"The outputs differ in their rows: {lengths}. Use --fetch, or .npz")
    header, columns = [], []
    for name, array in outputs.items():
        flat = _standard(array).reshape(lengths[name], np.prod(array.shape[1:], dtype=int))
        width = flat.shape[1]
        header += [name] if width == 1 else [f"{name}[{place}]" for place in range(width)]
        try:
            columns += [[x.decode() for x in c] if c.dtype == object else c for c in flat.T]
        except UnicodeDecodeError:
            raise ValueError(f"{name!r} has bytes that are not text. Use .json") from None
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(header)
    writer.writerows(zip(*columns, strict=True))
    return text.getvalue().encode()


_ENCODERS = {".npy": _npy, ".npz": _npz, ".json": _json, ".csv": _csv}
