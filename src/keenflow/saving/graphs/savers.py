"""The nodes by which a graph writes and reads checkpoints. Only a session runs them."""

import os
from collections.abc import Sequence
from typing import Any

from keenflow.core import dispatch, dtypes, errors
from keenflow.core.attributes import Attr
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import Effect, Op, not_differentiable
from keenflow.core.tensor import Array, Tensor
from keenflow.formats.bundle.reader import BundleReader, region_of
from keenflow.formats.bundle.writer import write_bundle
from keenflow.formats.reading import Handler
from keenflow.formats.reading.confinement import confined
from keenflow.formats.reading.sites import Site


def _texts(strings: Array, count: int, what: str) -> list[str]:
    if strings.size != count:
        raise invalid(f"It needs {count} {what}, not {strings.size}")
    return list(map(os.fsdecode, strings.flat))


def _save(
    prefix: Array, names: Array, slices: Array, *arrays: Array, stored: Sequence[DType]
) -> None:
    if any(_texts(slices, len(arrays), "slices")):
        raise errors.UnimplementedError(None, None, "Saving a slice of a tensor is not built")
    entries = zip(_texts(names, len(arrays), "names"), arrays, stored, strict=True)
    write_bundle(_texts(prefix, 1, "prefix")[0], entries)


def _restore(prefix: Array, names: Array, slices: Array, dtypes: Sequence[DType]) -> list[Array]:
    reader, arrays = BundleReader(_texts(prefix, 1, "prefix")[0]), []
    wanted = _texts(names, len(dtypes), "names"), _texts(slices, len(dtypes), "slices")
    for name, spec, dtype in zip(*wanted, dtypes, strict=True):
        array = reader.read(name, region_of(spec))
        if (found := reader.tensors[name].dtype) is not dtype:
            raise invalid(f"{name} is stored as {found.name}, not as {dtype.name}")
        arrays.append(array)
    return arrays


_NAMING = "prefix: string, tensor_names: string, shape_and_slices: string"
_SaveV2 = Op(
    "SaveV2",
    f"{_NAMING}, tensors: dtypes*dtypes",
    "",
    types={"dtypes": dtypes.PLAIN},
    attrs={"stored": Attr("list(type)")},
    effects=Effect.IO,
    kernel=_save,
    shape=lambda *operands, stored: [],
    gradient=not_differentiable,
    listed=False,
)
_RestoreV2 = Op(
    "RestoreV2",
    _NAMING,
    "tensors: dtypes*dtypes",
    types={"dtypes": dtypes.PLAIN},
    attrs={"dtypes": Attr("list(type)")},
    effects=Effect.IO,
    kernel=_restore,
    shape=lambda *operands, dtypes: [None] * len(dtypes),
    gradient=not_differentiable,
    listed=False,
)


def _read_save(site: Site, *inputs: Tensor) -> Sequence[Any]:
    stored = tuple(x._dtype for x in inputs[3:])
    return dispatch.execute(_SaveV2, confined(site, _SaveV2, inputs), {"stored": stored})


def _read_restore(site: Site, *inputs: Tensor) -> Sequence[Any]:
    return site.execute(_RestoreV2, confined(site, _RestoreV2, inputs))["tensors"]


# For `Resources.overrides`.
SAVER_HANDLERS = {
    "SaveV2": Handler(_read_save, ["output"], False),
    "RestoreV2": Handler(_read_restore, ["tensors"], False),
}
