"""Formatting and printing. What is printed is checked in `tests/function/control`."""

from tests.ops.samples import EDGES, FLOATS, Bad, Record, Sample, rand, raw


def _format(tf, *xs, template="<%s>", **more):
    return raw(tf, "StringFormat", inputs=xs, template=template, **more)


def _print(tf, x, **more):
    raw(tf, "PrintV2", input=x, end="", **more)
    return x


def _is_now(tf, x):
    first, second = raw(tf, "Timestamp"), raw(tf, "Timestamp")
    return first > 1.7e9, second - first < 3600


RECORDS = [
    Record(
        "StringFormat",
        Sample(_format, rand(2, 3), dtypes=(*FLOATS, "int8", "uint64", "bool", "string")),
        Sample(_format, (*EDGES[:5], 1e-7), dtypes=FLOATS[:2]),
        Sample(_format, [1 / 3, 1e10, 123456789, 100000, 1234567], dtypes=FLOATS[:2]),
        [Sample(_format, rand(*shape), dtypes="int32") for shape in [(), (0,), (2, 0), (2, 7, 7)]],
        Sample(lambda tf, x: [_format(tf, x, summarize=n) for n in (-1, 0, 1)], rand(3, 7)),
        Sample(lambda tf, x: _format(tf, x, x, template="a@b@", placeholder="@"), rand()),
        Sample(_format, [b"a\n\t\"'\\\x01\x7f", "é".encode()], dtypes="string"),
        Bad(lambda tf, x: _format(tf, x, x), rand(2)),
    ),
    Record(
        "PrintV2",
        Sample(_print, b"", dtypes="string"),
        Bad(_print, [b"a", b"b"], dtypes="string"),
        Bad(lambda tf, x: _print(tf, x, output_stream="elsewhere"), b"", dtypes="string"),
    ),
    Record("Timestamp", Sample(_is_now, rand())),
]
