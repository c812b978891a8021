"""`tf.train.Example` and the messages that it is made of."""

from typing import Any

from keenflow.formats.messages import Table

_TABLE = Table(
    "examples",
    {
        "BytesList": "1 value bytes*",
        "FloatList": "1 value float*",
        "Int64List": "1 value int64*",
        "Feature": """
            1 bytes_list BytesList|kind, 2 float_list FloatList|kind, 3 int64_list Int64List|kind
        """,
        "Features": "1 feature string:Feature",
        "Example": "1 features Features",
        "FeatureList": "1 feature Feature*",
        "FeatureLists": "1 feature_list string:FeatureList",
        "SequenceExample": "1 context Features, 2 feature_lists FeatureLists",
    },
)


def __getattr__(name: str) -> Any:
    return getattr(_TABLE, name)
