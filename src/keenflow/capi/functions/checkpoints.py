"""Reading checkpoints."""

from typing import Any

from keenflow.capi import graph_handles, host_tensors, native
from keenflow.capi.exports import Header
from keenflow.core import errors
from keenflow.core.tensor import wrap
from keenflow.formats.bundle.reader import BundleReader, Stored

export = Header("tensorflow/c/c_api_experimental.h", __name__)

_READER = "TF_CheckpointReader* reader"


class Reader(BundleReader):
    def __init__(self, prefix: str) -> None:
        super().__init__(prefix)
        self.names = sorted(map(native.encoded, self.tensors))

    def stored(self, name: str) -> Stored:
        if name not in self.tensors:
            raise errors.NotFoundError(None, None, f"{self.prefix} has no tensor named {name!r}")
        return self.tensors[name]


export("TF_CheckpointReader* TF_NewCheckpointReader(const char* filename, TF_Status* status)")(
    Reader
)
export.deleter("TF_DeleteCheckpointReader", "TF_CheckpointReader")
export(f"int TF_CheckpointReaderSize({_READER})")(lambda reader: len(reader.names))
export(f"int TF_CheckpointReaderHasTensor({_READER}, const char* name)")(
    lambda reader, name: name in reader.tensors
)
export(f"TF_DataType TF_CheckpointReaderGetVariableDataType({_READER}, const char* name)")(
    lambda reader, name: reader.stored(name).dtype.as_datatype_enum
)


@export(f"const char* TF_CheckpointReaderGetVariable({_READER}, int index)")
def name_at(reader: Reader, index: int) -> bytes:
    """The names are sorted, and are valid for as long as the reader."""
    if not 0 <= index < len(reader.names):
        raise errors.invalid(f"A checkpoint of {len(reader.names)} tensors has none at {index}")
    return reader.names[index]


@export(f"int TF_CheckpointReaderGetVariableNumDims({_READER}, const char* name)", "-1")
def rank(reader: Reader, name: str) -> int:
    return len(reader.tensors[name].shape) if name in reader.tensors else -1


@export(f"""void TF_CheckpointReaderGetVariableShape({_READER}, const char* name,
    optional int64_t* dims, int num_dims, TF_Status* status)""")
def get_shape(reader: Reader, name: str, dims: Any, count: int) -> None:
    shape = reader.stored(name).shape
    if count != len(shape):
        raise errors.invalid(f"{name} has the rank {len(shape)}, not {count}")
    graph_handles.fill(dims, shape, count)


@export(f"TF_Tensor* TF_CheckpointReaderGetTensor({_READER}, const char* name, TF_Status* status)")
def get_tensor(reader: Reader, name: str) -> host_tensors.HostTensor:
    return host_tensors.resolved(wrap(reader.read(name), reader.stored(name).dtype))
