"""Fits the polynomials of the special functions, and writes them to `keenflow/ops/fitted.py`.

Run it where mpmath is installed: `.venv-peers/bin/python -m tests.fit_polynomials`.
Those in `FITS` are the function's Chebyshev series, cut where the rest is below a quarter of a unit
in the last place.
"""

import textwrap
from pathlib import Path

import mpmath as mp

mp.mp.dps = 40
NODES = 48
BITS = {"float32": 24, "float64": 53}
TARGET = Path(__file__).resolve().parent.parent / "src/keenflow/ops/fitted.py"


def over_root(function):
    """For an odd function: `P` such that f(x) = x + x^3 P(x^2)."""
    return lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z


def scaled_erfc(x):
    return mp.exp(x * x) * mp.erfc(x)


def erfc_rest(q):
    x = 3 * (1 + q) / (1 - q)
    return (1 + 2 * x) * scaled_erfc(x) - 1


def erfinv_ratio(w):
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    log_tail = -w - mp.log1p(x)
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - log_tail, mp.sqrt(w)) / x


def erfinv_tail(log_w):
    return erfinv_ratio(mp.exp(log_w)) / mp.exp(log_w / 2)


def scaled_bessel(order):
    return lambda u: mp.besseli(order, 1 / u) * mp.exp(-1 / u) / mp.sqrt(u)


def stirling_rest(z):
    x = 1 / mp.sqrt(z)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x


DIGAMMA_ROOT = mp.findroot(mp.digamma, 1.46)

# Name: what is fitted, the function, the interval (or one for each dtype), the variable's origin,
# and the size of an error that would cost one unit in the last place, as a multiple of that unit.
FITS = {
    "ERF": ("erf(x) / x - 1, of x^2", lambda z: mp.erf(z**0.5) / z**0.5 - 1, (0, 1), 0, 1),
    "LOG_ERFC": (
        "log(erfc(x)) + x^2, of x",
        lambda x: mp.log(mp.erfc(x)) + x * x,
        {"float32": (1, 4), "float64": (1, 6)},
        2,
        6,
    ),
    "SCALED_ERFC": (
        "(1 + 2x) exp(x^2) erfc(x) - 1, of (x - 3) / (x + 3)",
        erfc_rest,
        {"float64": (-1, 0.81)},
        0,
        1,
    ),
    "ERFINV_CENTRE": ("erfinv(x) / x, of w = -log(1 - x^2)", erfinv_ratio, (0, 4), 2, 1),
    "ERFINV_TAIL": ("erfinv(x) / (x sqrt(w)), of log(w)", erfinv_tail, (1.38, 3.51), 2.5, 1),
    "ERFINV_FAR": (
        "the same, further out",
        erfinv_tail,
        {"float32": (3.49, 4.65), "float64": (3.49, 6.62)},
        4.5,
        1,
    ),
    "ATAN": ("(atan(x) - x) / x^3, of x^2", over_root(mp.atan), (0, 1), 0, 1),
    "ASIN": ("(asin(x) - x) / x^3, of x^2", over_root(mp.asin), (0, 0.25), 0, 4),
    "LGAMMA": ("lgamma(2 + t) / t, of t", lambda t: mp.loggamma(2 + t) / t, (-0.5, 0.5), 0, 0.25),
    "STIRLING": (
        "x times what Stirling's formula lacks of lgamma(x), of 1 / x^2",
        stirling_rest,
        (0, 1 / 42),
        0,
        16,
    ),
    "DIGAMMA": (
        "x digamma(x) / (x - its root), of x",
        lambda x: x * mp.digamma(x) / (x - DIGAMMA_ROOT),
        (1, 2),
        1.5,
        1,
    ),
    "DIGAMMA_TAIL": (
        "x (log(x) - digamma(x)), of 1 / x",
        lambda u: (-mp.log(u) - mp.digamma(1 / u)) / u,
        (0, 0.5),
        0.25,
        1,
    ),
    "BESSEL_I0_TAIL": (
        "sqrt(x) exp(-x) I0(x), of 1 / x",
        scaled_bessel(0),
        (0, 1 / 8),
        1 / 16,
        0.4,
    ),
    "BESSEL_I1_TAIL": (
        "sqrt(x) exp(-x) I1(x), of 1 / x",
        scaled_bessel(1),
        (0, 1 / 8),
        1 / 16,
        0.4,
    ),
}

HEADER = '''"""Polynomials for the special functions. `tests/fit_polynomials.py` writes this file.

Each has the origin of its variable, and its coefficients for float32 and for float64, lowest first.
"""

from typing import NamedTuple


class Fit(NamedTuple):
    origin: float
    float32: tuple[float, ...]
    float64: tuple[float, ...]


# fmt: off
'''


def fit(function, interval, origin, tolerance):
    low, high = map(mp.mpf, interval)
    middle, radius = (low + high) / 2, (high - low) / 2
    angles = [mp.pi * (k + 0.5) / NODES for k in range(NODES)]
    values = [function(middle + radius * mp.cos(angle)) for angle in angles]
    series = [
        mp.fdot(values, [mp.cos(n * angle) for angle in angles]) * (2 if n else 1) / NODES
        for n in range(NODES)
    ]
    count = next(n for n in range(NODES - 4) if mp.fsum(series[n:], absolute=True) < tolerance)

    def truncated(x):
        return mp.fsum(
            c * mp.chebyt(n, (x - middle) / radius) for n, c in enumerate(series[:count])
        )

    def shifted(t):
        return truncated(t + origin)

    return mp.chebyfit(shifted, [low - origin, high - origin], count)[::-1]


def erf_as_tanh(count=7):
    """`P` such that erf(x) = tanh(x P(x^2)), by least squares on the relative error of erf."""
    rows, wanted = [], []
    for x in mp.linspace(0.01, 4, 400):
        angle = mp.atanh(mp.erf(x))
        weight = 2 / mp.sinh(2 * angle)
        rows.append([weight * x ** (2 * n + 1) for n in range(count)])
        wanted.append(weight * angle)
    return mp.qr_solve(rows, wanted)[0]


def erfc_as_ratio(limit=10.1, degree=5, count=120):
    """`P` and `Q` such that exp(x^2) erfc(x) = P(x) / Q(x), both 1 at 0.

    Least squares on P - f Q, weighted by the last round's f Q, tends to the least relative error.
    """
    shares = [limit / (limit + 3) * (1 - mp.cospi((k + 1) / count)) / 2 for k in range(count)]
    points = [(x, scaled_erfc(x)) for x in (3 * u / (1 - u) for u in shares)]
    below = [1]
    for _ in range(6):
        rows, wanted = [], []
        for x, y in points:
            weight = 1 / (y * mp.polyval(below[::-1], x))
            powers = [weight * x**n for n in range(1, degree + 1)]
            rows.append([*powers[:-1], *(-y * power for power in powers)])
            wanted.append(weight * (y - 1))
        with mp.workdps(80):
            found = list(mp.lu_solve(rows, wanted))
        above, below = [1, *found[: degree - 1]], [1, *found[degree - 1 :]]
    return above, below


def written(coefficients, digits):
    text = f"({', '.join(format(float(c), digits) for c in coefficients)}),"
    return textwrap.wrap(text, 100, initial_indent=" " * 4, subsequent_indent=" " * 5)


def main():
    lines = ["# atanh(erf(x)) / x, of x^2", "ERF_AS_TANH = Fit(", "    0,"]
    lines += [*written(erf_as_tanh(), ".9g"), "    (),", ")"]
    lines.append("# Their ratio is exp(x^2) erfc(x), of x")
    for name, coefficients in zip(("ERFC_ABOVE", "ERFC_BELOW"), erfc_as_ratio(), strict=True):
        lines += [f"{name} = Fit(", "    0,", *written(coefficients, ".9g"), "    (),", ")"]
    for name, (summary, function, intervals, origin, weight) in FITS.items():
        lines += [f"# {summary}", f"{name} = Fit(", f"    {origin},"]
        for dtype, bits in BITS.items():
            interval = intervals.get(dtype) if isinstance(intervals, dict) else intervals
            tolerance = weight * 2.0**-bits / 4
            coefficients = fit(function, interval, origin, tolerance) if interval else ()
            lines += written(coefficients, ".9g" if dtype == "float32" else "")
        lines.append(")")
    TARGET.write_text(HEADER + "\n".join(lines) + "\n# fmt: on\n")


if __name__ == "__main__":
    main()
