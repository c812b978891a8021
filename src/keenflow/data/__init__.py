"""`tf.data`: input pipelines."""

from keenflow.data import experimental, unbuilt
from keenflow.data.dataset import Dataset, DatasetSpec
from keenflow.data.iterators import Iterator, IteratorSpec, NumpyIterator
from keenflow.data.options import Options, ThreadingOptions
from keenflow.data.pipeline import AUTOTUNE
from keenflow.data.pipeline import INFINITE as INFINITE_CARDINALITY
from keenflow.data.pipeline import UNKNOWN as UNKNOWN_CARDINALITY
from keenflow.data.readers import FixedLengthRecordDataset, TextLineDataset, TFRecordDataset

__all__ = [
    "AUTOTUNE",
    "INFINITE_CARDINALITY",
    "UNKNOWN_CARDINALITY",
    "Dataset",
    "DatasetSpec",
    "FixedLengthRecordDataset",
    "Iterator",
    "IteratorSpec",
    "NumpyIterator",
    "Options",
    "TFRecordDataset",
    "TextLineDataset",
    "ThreadingOptions",
    "experimental",
]

__getattr__ = unbuilt.refusing(__name__)
