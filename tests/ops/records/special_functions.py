"""Trigonometric, hyperbolic and special functions. `tests/jit` bounds their error everywhere."""

from math import inf, nan

from tests.ops.samples import (
    COMPLEX,
    EDGES,
    FLOATS,
    INEXACT,
    Bad,
    Differs,
    Record,
    Sample,
    binary,
    rand,
    raw,
    unary,
)

WIDE = FLOATS[:2]
POSITIVE = (nan, 0.0, 0.5, 1.0, 30.0)
FINITE = (nan, 0.0, -1.0, 0.5, 9.0)


def in_math(name):
    return lambda tf, *inputs: getattr(tf.math, name)(*inputs)


def of_one(op, dtypes, *more, **options):
    return unary(op, in_math(op.lower()), dtypes, *more, **options)


def special(op, name, dtypes=WIDE, edges=EDGES):
    def function(tf, x):
        return getattr(tf.math.special, name)(x)

    return Record(
        op,
        Sample(function, rand(2, 3, low=0.5, high=2.5), dtypes=dtypes),
        Sample(function, rand(low=0.5)),
        Sample(function, edges, dtypes=WIDE, order=0),
    )


def guarded(op, pole, plain):
    function = in_math(op.lower())
    true_slope = Differs("No derivative by x is lost at x = 0.", instead=plain)
    conjugated = Differs("A complex gradient is conjugated.", instead=plain)
    return binary(
        op,
        function,
        FLOATS,
        Sample(function, rand(3), rand(3, low=0.5), dtypes=COMPLEX, differs=conjugated),
        Sample(function, [0, 0], [pole, pole], order=1),
        Sample(function, [0, 0], [0.5, 3], differs=true_slope),
        low=0.5,
    )


def incomplete_gamma(op, function, order):
    a, x = [0, 1, -1, 1, 0, 1, nan, 1], [1, 0, 1, -1, 0, 40, 1, nan]
    return binary(
        op, function, WIDE, Sample(function, a, x, order=0), low=0.5, high=4, edges=(), order=order
    )


RECORDS = [
    of_one(
        "Erf",
        FLOATS,
        Sample(
            in_math("erf"),
            [inf, -inf],
            dtypes=WIDE,
            order=0,
            differs=Differs("In float64 too, erf has its limits.", outputs=[[1, -1]]),
        ),
        Bad(in_math("erf"), [1], dtypes="int32"),
        edges=FINITE,
    ),
    of_one("Erfc", FLOATS),
    of_one("Erfinv", WIDE, low=-0.9, high=0.9),
    of_one("Ndtri", WIDE, low=0.1, high=0.9),
    of_one("Tan", INEXACT, low=-1, high=1),
    of_one("Asin", INEXACT, low=-0.9, high=0.9),
    of_one("Acos", INEXACT, low=-0.9, high=0.9),
    of_one("Atan", INEXACT),
    of_one("Sinh", INEXACT),
    of_one("Cosh", INEXACT),
    of_one("Asinh", INEXACT),
    of_one("Acosh", INEXACT, low=1.2, high=4),
    of_one("Atanh", INEXACT, low=-0.9, high=0.9),
    binary("Atan2", in_math("atan2"), FLOATS),
    of_one("Angle", COMPLEX),
    of_one("Lgamma", FLOATS[:3], Sample(in_math("lgamma"), [-2.3, -0.4, 11], dtypes=WIDE), low=0.3),
    of_one("Digamma", WIDE, Sample(in_math("digamma"), [-2.3, 11], dtypes=WIDE), low=0.3),
    Record(
        "Polygamma",
        Sample(in_math("polygamma"), [[0], [1], [2]], rand(2, low=0.5), dtypes=WIDE),
        Sample(in_math("polygamma"), 1, rand(low=0.5)),
        Sample(in_math("polygamma"), [1.5, -1, 2, 1, 1, 2], [2, 2, -1.25, 0, -1, -1], order=0),
        Bad(in_math("polygamma"), [1, 2], [1, 2, 3]),
    ),
    binary(
        "Zeta",
        in_math("zeta"),
        WIDE,
        Sample(
            in_math("zeta"), [1, 0.5, 2, 3, 2.5, 2.5, 2], [1, 1, 0, -1, -1.5, -1, -1.5], order=0
        ),
        low=1.5,
        high=4,
        edges=(),
    ),
    Record(
        "Betainc",
        Sample(in_math("betainc"), *[rand(3, low=1)] * 2, rand(3, low=0.1, high=0.9), dtypes=WIDE),
        Sample(in_math("betainc"), 2, rand(2, 2, low=1), 0.25, order=0),
        Sample(in_math("betainc"), 2, 3, [0, 1, 2, -1, nan], order=0),
        Bad(in_math("betainc"), [1, 2], [1, 2, 3], 0.5),
        Bad(in_math("betainc"), [1, 2], [[1]], 0.5, traced=False),
    ),
    incomplete_gamma("Igamma", in_math("igamma"), 1),
    incomplete_gamma("Igammac", in_math("igammac"), 1),
    incomplete_gamma("IgammaGradA", lambda tf, a, x: raw(tf, "IgammaGradA", a=a, x=x), 0),
    guarded("Xlogy", 0, lambda tf, x, y: x * tf.math.log(y)),
    guarded("Xlog1py", -1, lambda tf, x, y: x * tf.math.log1p(y)),
    guarded("Xdivy", 0, lambda tf, x, y: x / y),
    special("BesselI0", "bessel_i0", FLOATS[:3], FINITE),
    special("BesselI1", "bessel_i1", edges=FINITE),
    special("BesselI0e", "bessel_i0e"),
    special("BesselI1e", "bessel_i1e"),
    special("BesselJ0", "bessel_j0"),
    special("BesselJ1", "bessel_j1"),
    special("BesselY0", "bessel_y0", edges=POSITIVE),
    special("BesselY1", "bessel_y1", edges=(nan, 0.5, 30.0)),
    special("BesselK0", "bessel_k0", edges=(*POSITIVE, inf)),
    special("BesselK1", "bessel_k1", edges=(*POSITIVE, inf)),
    special("BesselK0e", "bessel_k0e", edges=(*POSITIVE, inf)),
    special("BesselK1e", "bessel_k1e", edges=(*POSITIVE, inf)),
    special("Dawsn", "dawsn"),
    special("Expint", "expint", edges=POSITIVE),
    special("FresnelSin", "fresnel_sin"),
    special("FresnelCos", "fresnel_cos"),
    special("Spence", "spence"),
]
