from tests.ops.samples import Bad, Differs, Record, Sample, rand, raw

KINDS = ("float32", "complex128", "float16", "int32", "bool")
ALIGNMENTS = ("LEFT_RIGHT", "RIGHT_RIGHT")


def diag(**options):
    return lambda tf, x: tf.linalg.diag(x, **options)


def part(**options):
    return lambda tf, x: tf.linalg.diag_part(x, **options)


def replace(**options):
    return lambda tf, x, y: tf.linalg.set_diag(x, y, **options)


def band(lower, upper):
    return lambda tf, x: tf.linalg.band_part(x, lower, upper)


def old(name, *arguments, **fixed):
    return lambda tf, *xs: raw(tf, name, **dict(zip(arguments, xs, strict=True)), **fixed)


def left_aligned(make, k):
    reason = "TensorFlow's gradient of a V2 op aligns the diagonals unlike the op."
    return Differs(reason, instead=make(k=k, align="LEFT_LEFT"))


EARLY = Differs("The shape rule finds the error while tracing.", traced="ValueError")

RECORDS = [
    Record("MatrixDiag", Sample(old("MatrixDiag", "diagonal"), rand(2, 3))),
    Record(
        "MatrixDiagV2",
        Sample(
            old("MatrixDiagV2", "diagonal", k=(-1, 1), num_rows=-1, num_cols=-1, padding_value=0.0),
            rand(3, 3),
            differs=left_aligned(diag, (-1, 1)),
        ),
    ),
    Record(
        "MatrixDiagV3",
        Sample(diag(), rand(2, 3), dtypes=KINDS),
        Sample(
            diag(k=-1, num_cols=4, padding_value=7),
            rand(2),
            differs=Differs(
                "TensorFlow's static shape has 0 rows.", any_size=[[None, 4]], any_rank=[None]
            ),
        ),
        Sample(diag(k=(-1, 2)), rand(2, 4, 3)),
        Sample(diag(k=(1, 2), num_rows=2, align="LEFT_RIGHT"), rand(2, 2)),
        Sample(diag(), rand(2, 0)),
        Bad(diag(), rand()),
        Bad(diag(num_rows=3, num_cols=3), rand(2)),
        Bad(diag(k=(1, 0)), rand(2, 2)),
        Bad(diag(k=(0, 2)), rand(2, 2)),
    ),
    Record("MatrixDiagPart", Sample(old("MatrixDiagPart", "input"), rand(2, 2, 3))),
    Record(
        "MatrixDiagPartV2",
        Sample(
            old("MatrixDiagPartV2", "input", k=(-1, 1), padding_value=0.0),
            rand(3, 3),
            differs=left_aligned(part, (-1, 1)),
        ),
    ),
    Record(
        "MatrixDiagPartV3",
        Sample(part(), rand(2, 3, 2), dtypes=KINDS),
        Sample(part(k=-1), rand(3, 4)),
        Sample(part(k=(-2, 1), padding_value=9), rand(2, 3, 4)),
        [Sample(part(k=(-1, 2), align=align), rand(3, 3)) for align in ALIGNMENTS],
        Sample(part(), rand(2, 0, 3)),
        Sample(lambda tf, x: tf.linalg.trace(x), rand(2, 3, 3)),
        Bad(part(), rand(3)),
        Bad(part(k=2), rand(2, 2)),
    ),
    Record("MatrixSetDiag", Sample(old("MatrixSetDiag", "input", "diagonal"), rand(2, 3), rand(2))),
    Record(
        "MatrixSetDiagV2",
        Sample(
            old("MatrixSetDiagV2", "input", "diagonal", k=(0, 1)),
            rand(3, 3),
            rand(2, 3),
            differs=left_aligned(replace, (0, 1)),
        ),
    ),
    Record(
        "MatrixSetDiagV3",
        Sample(replace(), rand(2, 3, 2), rand(2, 2), dtypes=KINDS),
        Sample(replace(k=(-1, 1)), rand(2, 3, 4), rand(2, 3, 3)),
        Bad(replace(), rand(2, 3, 3), rand(3)),
        Bad(replace(), rand(3, 3), rand(2), differs=EARLY),
    ),
    Record(
        "MatrixBandPart",
        Sample(band(-1, 0), rand(2, 3, 4), dtypes=KINDS),
        Sample(band(1, -1), rand(4, 3)),
        Sample(band(0, 1), [[1, 2, float("nan")], [float("inf"), 5, 6]], order=0),
        Sample(band(0, 0), rand(2, 0, 3)),
        Bad(band(3, 0), rand(2, 2)),
        Bad(band(0, 0), rand(2), differs=EARLY),
    ),
    Record(
        "Diag",
        Sample(lambda tf, x: tf.linalg.tensor_diag(x), rand(2, 3), dtypes=KINDS[:4]),
        Bad(lambda tf, x: tf.linalg.tensor_diag(x), rand()),
    ),
    Record(
        "DiagPart",
        Sample(lambda tf, x: tf.linalg.tensor_diag_part(x), rand(2, 3, 2, 3), dtypes=KINDS[:4]),
        Bad(lambda tf, x: tf.linalg.tensor_diag_part(x), rand(2, 3)),
    ),
]
