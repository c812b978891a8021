"""Files and their formats. `tf.data` is a layer of its own."""

import importlib

from keenflow.core import op

EXPORTS: dict[str, str] = {
    "formats.example_features": """
        io.FixedLenFeature io.FixedLenSequenceFeature io.VarLenFeature io.parse_example
        io.parse_single_example
    """,
    "formats.examples": """
        train.BytesList train.Example train.Feature train.FeatureList train.FeatureLists
        train.Features train.FloatList train.Int64List train.SequenceExample
    """,
    "formats.file_ops": """
        io.matching_files io.parse_tensor io.read_file io.serialize_tensor io.write_file
    """,
    "formats.gfile": """
        io.gfile.GFile io.gfile.copy io.gfile.exists io.gfile.get_registered_schemes io.gfile.glob
        io.gfile.isdir io.gfile.join io.gfile.listdir io.gfile.makedirs io.gfile.mkdir
        io.gfile.remove io.gfile.rename io.gfile.rmtree io.gfile.stat io.gfile.walk
    """,
    "formats.records": "io.TFRecordOptions io.TFRecordWriter",
    "ops.csv_fields": "io.decode_csv",
    "ops.decoding": "io.decode_base64 io.decode_compressed io.decode_raw io.encode_base64",
}


def _load_ops() -> None:
    """These ops need protobuf or the file system, so they are declared above `ops`."""
    for module in ("example_ops", "file_ops"):
        importlib.import_module(f"keenflow.formats.{module}")


op.LOADERS.append(_load_ops)
