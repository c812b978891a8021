"""What an op's record is written in.

`tests/ops/records/<family>.py` imports neither framework, and lists one `Record` for each op:

    RECORDS = [
        unary("Tanh", lambda tf, x: tf.tanh(x), INEXACT),
        unary("Log", lambda tf, x: tf.math.log(x), INEXACT, low=0.1),
        binary("Mul", lambda tf, x, y: x * y, NUMBERS, Sample(lambda tf, x: 2 * x, rand(3))),
        Record(
            "Sum",
            Sample(lambda tf, x: tf.reduce_sum(x, 1), rand(2, 3), dtypes=NUMBERS),
            Sample(lambda tf, x, axes: tf.reduce_sum(x, axes), [[1, inf]], np.int32([0])),
            Bad(lambda tf, x: tf.reduce_sum(x, 2), rand(2, 3)),
        ),
        binary("ReluGrad", lambda tf, g, x: raw(tf, "ReluGrad", gradients=g, features=x), FLOATS),
    ]

The function gets each input as a tensor, and returns a tensor or a list of them. It is run once for
each of `dtypes`: `rand(...)` and Python values take that dtype, and NumPy values keep their own.
What should be constant in a trace goes inside the function. `variable(input)` arrives as a
`tf.Variable`, whose value afterwards is checked too.

`.venv-peers/bin/python -m tests.record <family>` writes TensorFlow's answers to `<family>.json`,
and `pytest tests/ops/test_records.py -k <family>` runs every check on them.
"""

import zlib
from dataclasses import dataclass
from math import inf, nan
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np

from tests.answers import dtype_name, numpy_dtype
from tests.fingerprint import fingerprint

HALVES = ("float16", "bfloat16")
FLOATS = ("float32", "float64", *HALVES)
COMPLEX = ("complex64", "complex128")
SIGNED = ("int32", "int64", "int8", "int16")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INDICES = ("int32", "int64")
INTEGERS = SIGNED + UNSIGNED
INEXACT = FLOATS + COMPLEX
REALS = FLOATS + INTEGERS
NUMBERS = INEXACT + INTEGERS
PLAIN = (*NUMBERS, "bool", "string")

EDGES = (nan, inf, -inf, 0.0, -0.0, 1.0, -1.0, 0.5)


class rand(NamedTuple("rand", [("shape", tuple), ("low", Any), ("high", Any), ("dtype", Any)])):
    """Seeded values in [low, high), different for each input: ±2 for floats, ±9 for integers."""

    def __new__(cls, *shape, low=None, high=None, dtype=None):
        return super().__new__(cls, shape, low, high, dtype)

    def draw(self, dtype, seed):
        dtype = self.dtype or dtype
        # The one generator whose stream NumPy promises to keep.
        generator = np.random.RandomState(zlib.crc32(f"{self.shape}{seed}".encode()))
        if dtype == "bool":
            return np.asarray(generator.uniform(size=self.shape) < 0.5)
        if dtype == "string":
            words = np.array([b"", b"a", b"bc", b"\xff\x00", b"def"], object)
            return np.asarray(words[generator.randint(len(words), size=self.shape)], object)
        bound = 9 if dtype in INTEGERS else 2
        low = -bound if self.low is None else self.low
        high = max(bound, low + 1) if self.high is None else self.high
        if dtype in INTEGERS:
            low = max(low, 0) if dtype in UNSIGNED else low
            values = generator.randint(np.ceil(low), np.ceil(high), self.shape, np.int64)
        else:
            values = generator.uniform(low, high, self.shape).round(3)
            if dtype in COMPLEX:
                values = values + 1j * generator.uniform(low, high, self.shape).round(3)
        return np.asarray(values).astype(numpy_dtype(dtype))


class variable(NamedTuple):
    """An input that is a `tf.Variable`. A traced sample captures it."""

    initial: Any


class Differs:
    """A deliberate difference from TensorFlow: the reason, and the parts of the right answer.

    For a `Sample`: `outputs`, `first` and `second`, each a list with one entry for each tensor,
    written like inputs; and `static`, `any_size` and `any_rank`, each a list of static shapes, or
    None if there is no such trace. For a `Bad`: `eager` and `traced`, the names of error classes.
    Gradients depend on seeded weights, so often it is clearer to give `instead`: a function like
    the sample's, from other ops that TensorFlow gets right, which is recorded in its place.
    """

    def __init__(self, reason, *, instead=None, **right):
        self.reason, self.instead, self.right = reason, instead, right


class Sample:
    """A call that works.

    - `order`: how many times it is differentiated. Half types stop at the first gradient.
    - `exact`: the outputs must be equal bit for bit, the sign of zero included.
    - `traced`: False if it cannot go inside `tf.function`, as when it makes variables.
    - `derivative`: False if its gradient is by convention not the derivative of its values, as for
      an op that reads half of a symmetric matrix. Central differences then leave it out.
    """

    names = None

    def __init__(
        self,
        function,
        *inputs,
        dtypes="float32",
        order=2,
        exact=False,
        traced=True,
        derivative=True,
        differs=None,
    ):
        self.derivative = derivative
        self.function, self.inputs = function, inputs
        self.dtypes = (dtypes,) if isinstance(dtypes, str) else tuple(dtypes)
        self.order, self.exact, self.traced, self.differs = order, exact, traced, differs


class Bad(Sample):
    """A call that fails. `names` is the op that the message names, if not the record's."""

    def __init__(self, function, *inputs, dtypes="float32", traced=True, names=None, differs=None):
        super().__init__(function, *inputs, dtypes=dtypes, traced=traced, differs=differs)
        self.names = names


@dataclass
class Case:
    """A sample at one dtype. Only a sample's first is `leading`, and meets unknown shapes."""

    key: str
    sample: Sample
    dtype: str
    arrays: list
    leading: bool

    @property
    def order(self):
        has_halves = any(dtype_name(array) in HALVES for array in self.arrays)
        return min(self.sample.order, 1 if has_halves else 2)


class Record:
    """An op's samples and bad inputs, given one by one or in lists."""

    def __init__(self, op, *samples):
        self.op = op
        self.samples = flatten(samples)

    def cases(self):
        found = {}
        for sample in self.samples:
            for dtype in sample.dtypes:
                arrays = [to_array(x, dtype, seed) for seed, x in enumerate(sample.inputs)]
                leading = dtype == sample.dtypes[0]
                digest = fingerprint(
                    (sample.function, sample.differs and sample.differs.instead, arrays),
                    [isinstance(x, variable) for x in sample.inputs],
                    (isinstance(sample, Bad), sample.order, sample.traced, leading),
                )
                given = [f"{dtype_name(x)}{list(x.shape)}".replace(" ", "") for x in arrays]
                key = " ".join([self.op, *given, digest])
                found[key] = Case(key, sample, dtype, arrays, leading)
        return list(found.values())


def to_array(value, dtype, seed=0):
    if isinstance(value, variable):
        value = value.initial
    if isinstance(value, rand):
        return value.draw(dtype, seed)
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    return np.array(value, numpy_dtype(dtype))


def flatten(value):
    if isinstance(value, list | tuple):
        return [leaf for item in value for leaf in flatten(item)]
    return [] if value is None else [value]


def raw(tf, op_name, **arguments):
    """Calls an op by its name, with inputs and attributes by theirs."""
    return getattr(tf.raw_ops, op_name)(**arguments)


def limits(dtype):
    """The least and greatest values of an integer dtype, and their neighbours."""
    info = ml_dtypes.iinfo(dtype)
    return np.array([info.min, info.min + 1, info.max - 1, info.max], dtype)


def _among(dtypes, wanted):
    return [dtype for dtype in wanted if dtype in dtypes]


def unary(op, function, dtypes, *more, low=None, high=None, order=2, edges=EDGES):
    """The usual samples of an elementwise op, and `more`.

    Every dtype with values in [low, high), a scalar, an empty tensor, and the `edges` as floats.
    """
    first = dtypes[0]
    return Record(
        op,
        Sample(function, rand(2, 3, low=low, high=high), dtypes=dtypes, order=order),
        Sample(function, rand(low=low, high=high), dtypes=first, order=order),
        Sample(function, rand(0, 2), dtypes=first, order=order),
        Sample(function, edges, dtypes=_among(dtypes, FLOATS[:3]) if edges else (), order=0),
        *more,
    )


def binary(op, function, dtypes, *more, low=None, high=None, order=2, edges=EDGES, broadcasts=True):
    """The usual samples of an elementwise op of two inputs, and `more`.

    As for `unary`, with broadcasting, every pair of `edges`, and shapes that do not fit.
    """
    first = dtypes[0]

    def of_shapes(a, b, dtypes=first):
        x, y = rand(*a, low=low, high=high), rand(*b, low=low, high=high)
        return Sample(function, x, y, dtypes=dtypes, order=order)

    pairs = [x for x in edges for _ in edges], [y for _ in edges for y in edges]
    unequal = [((2, 1, 3), (2, 1)), ((), (3,)), ((2, 3), ()), ((0, 2), (1, 2))]
    return Record(
        op,
        of_shapes((2, 3), (2, 3), dtypes),
        of_shapes((), ()),
        [of_shapes(a, b) for a, b in (unequal if broadcasts else [((0, 2), (0, 2))])],
        Sample(function, *pairs, dtypes=_among(dtypes, FLOATS[:2]) if edges else (), order=0),
        Bad(function, rand(2, 3), rand(2, 2), dtypes=first),
        *more,
    )
