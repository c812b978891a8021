import numpy as np

from tests.ops.samples import Bad, Differs, Record, Sample, rand, raw


def einsum(equation, *shapes, kind=Sample, **options):
    return kind(lambda tf, *xs: tf.einsum(equation, *xs), *[rand(*s) for s in shapes], **options)


def as_op(equation, *shapes, kind=Sample):
    return kind(
        lambda tf, *xs: raw(tf, "Einsum", inputs=list(xs), equation=equation),
        *[rand(*s) for s in shapes],
    )


WIDE = ("float64", "complex128")

RECORDS = [
    Record(
        "Einsum",
        einsum("ij,jk->ik", (2, 3), (3, 2), dtypes=("float32", *WIDE, "float16", "int32", "int64")),
        einsum("bqhd,bkhd->bhqk", (2, 1, 2, 3), (2, 2, 2, 3)),
        einsum("...i,ij->...j", (2, 2, 3), (3, 2), dtypes=WIDE),
        einsum("a...i, ...i -> ...a", (2, 1, 3), (2, 2, 3), dtypes=WIDE),
        Sample(
            lambda tf, x, y: tf.einsum("i...,ij...", x, y),
            rand(2),
            rand(2, 3, 2),
            differs=Differs(
                "An implicit output keeps the ellipsis, as in NumPy.",
                instead=lambda tf, x, y: tf.einsum("i...,ij...->...j", x, y),
            ),
        ),
        einsum("bA", (2, 3)),
        einsum("ii", (3, 3)),
        einsum("iji,kk->ij", (2, 3, 2), (2, 2)),
        einsum("ij,k->ki", (2, 3), (2,)),
        einsum(",i", (), (2,)),
        einsum("ij,jk", (2, 0), (0, 3)),
        einsum("ij,jk,...k->i...", (2, 3), (3, 2), (2, 2), dtypes="float64"),
        as_op("ij->iji", (2, 3)),
        einsum("ij,jk", (2, 1), (3, 2), kind=Bad),
        einsum("ij,jk", (2, 3, 1), (3, 2), kind=Bad),
        einsum("...i,...i", (2, 3), (3, 3), kind=Bad),
        einsum("...i->i", (2, 3), kind=Bad),
        einsum("ij->k", (2, 3), kind=Bad),
        einsum("i1", (2, 3), kind=Bad),
        einsum("ij,jk", (2, 3), kind=Bad),
        as_op("ij", (2, 3), kind=Bad),
        Bad(lambda tf, x, y: tf.einsum("i,i", x, y), rand(2), np.float64([1, 2]), traced=False),
    )
]
