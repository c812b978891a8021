"""eagerpy's TensorFlow tensors against its NumPy ones. Its package ships no tests."""

import inspect
import operator
from types import SimpleNamespace

import eagerpy as ep
import numpy as np
import pytest
import tensorflow as tf

_RANDOM = np.random.default_rng(0)
ARRAYS = {
    "x": _RANDOM.uniform(-0.9, 0.9, (3, 4)).astype("float32"),
    "y": _RANDOM.uniform(0.5, 2, (3, 4)).astype("float32"),
    "row": np.float32([1, 0, -2, 3]),
    "cube": _RANDOM.normal(size=(2, 3, 4)).astype("float32"),
    "square": _RANDOM.normal(size=(2, 3, 3)).astype("float32"),
    "edges": np.float32([np.nan, np.inf, -np.inf, 0]),
    "one": np.float32([[1.5]]),
    "labels": np.int64([2, 0, 3]),
    "picks": np.int64([[0, 3], [1, 1], [2, 0]]),
    "mask": np.array([[True, False, True, True], [False] * 4, [True] * 4]),
}

_AXES = [(), (0,), (-1, True), ((0, 1),)]
_PADS = ((0, 0), (0, 0), (2, 1))
# Each row: methods, the tensor that they are called on, and the arguments of each call.
# A string among the arguments names one of the arrays.
_TABLE = [
    ("abs arctanh exp log1p sign square tanh __abs__ __neg__", "x", [()]),
    ("log log2 log10 sqrt float64 ones_like zeros_like __len__ __iter__ numpy", "y", [()]),
    ("isnan isinf bool", "edges", [()]),
    ("item __bool__", "one", [()]),
    ("float32 logical_not sum prod", "mask", [()]),
    ("sum prod mean min max", "cube", _AXES),
    ("all any", "mask", _AXES),
    ("argmin argmax argsort sort softmax log_softmax expand_dims", "cube", [(0,), (-1,)]),
    ("cumsum flip", "cube", [(), (1,)]),
    ("flatten", "cube", [(), (1,), (0, 1)]),
    ("squeeze", "one", [(), (0,), ((0, 1),)]),
    ("minimum maximum __add__ __sub__ __mul__ __truediv__", "x", [("y",), (0.25,)]),
    ("__floordiv__ __mod__ __lt__ __le__ __gt__ __ge__", "x", [("y",), (0.25,)]),
    ("__eq__ __ne__", "row", [("row",), (3.0,)]),
    ("__radd__ __rsub__ __rmul__ __rtruediv__ __rfloordiv__ full_like", "y", [(3.0,)]),
    ("pow __pow__", "y", [("x",), (2,), (-0.5,)]),
    ("logical_and logical_or", "mask", [("mask",), (False,)]),
    ("where", "mask", [("x", "y"), (1.0, "y"), ("x", 0)]),
    ("clip", "x", [(-0.5, 0.25)]),
    ("reshape", "cube", [(-1,), ((4, 6),)]),
    ("transpose", "cube", [(), ((1, 2, 0),)]),
    ("tile", "x", [((2, 3),)]),
    ("topk", "cube", [(1,), (3,)]),
    ("ones zeros", "x", [(3,), ((2, 0),)]),
    ("full", "x", [(2, 4.5), ((2, 3), -1.0)]),
    ("from_numpy", "x", [(np.arange(3.0),)]),
    ("meshgrid", "row", [(), ("edges",)]),
    ("pad", "cube", [(_PADS,)]),
    ("onehot_like crossentropy", "x", [("labels",)]),
    ("take_along_axis", "x", [("picks", 1), ("picks", -1)]),
    ("slogdet", "square", [()]),
    ("index_update", "x", [(1, "row"), (ep.index[:, 2], 7.0)]),
    ("__getitem__", "x", [(1,), (ep.index[::-1, None, 1:],), ([2, 0],), ("mask",), (range(2),)]),
]


def _call(method, target, arguments):
    def call(t):
        given = [getattr(t, x) if isinstance(x, str) else x for x in arguments]
        return getattr(getattr(t, target), method)(*given)

    return call


CASES = {
    f"{method}-{target}{number}": _call(method, target, arguments)
    for methods, target, calls in _TABLE
    for method in methods.split()
    for number, arguments in enumerate(calls)
} | {
    "arange": lambda t: [t.x.arange(*bounds).float32() for bounds in ((4,), (1, 9, 3))],
    "astype": lambda t: t.labels.astype(t.x.dtype),
    "matmul": lambda t: t.x.matmul(t.y.T),
    "__matmul__": lambda t: t.x.T @ t.y,
    "__getitem__-tensors": lambda t: (t.x[t.x.arange(3), t.labels], t.row[t.picks]),
    "index_update-tensors": lambda t: t.x.index_update((t.x.arange(3), t.labels), 0.0),
    "pad-modes": lambda t: (t.cube.pad(_PADS, "reflect"), t.cube.pad(_PADS, value=-2)),
    "meshgrid-ij": lambda t: t.row.meshgrid(t.x[:, 0], indexing="ij"),
    "concatenate": lambda t: [ep.concatenate([t.x, t.y], axis) for axis in (0, -1)],
    "stack": lambda t: [ep.stack([t.x, t.y], axis) for axis in (0, -1)],
    "kl_div_with_logits": lambda t: ep.kl_div_with_logits(t.x, t.y),
    "norms": lambda t: [getattr(t.x.norms, p)(axis=1) for p in ("l1", "l2", "linf")],
    "norms-l0-lp": lambda t: (t.row.norms.l0(), t.x.norms.lp(3)),
    "properties": lambda t: (t.cube.shape, t.cube.ndim, t.x.T),
}


def _tensors(convert):
    return SimpleNamespace(**{name: ep.astensor(convert(x)) for name, x in ARRAYS.items()})


def _leaves(result):
    if isinstance(result, list | tuple) or inspect.isgenerator(result):
        return [leaf for item in result for leaf in _leaves(item)]
    return [np.asarray(result.raw if ep.istensor(result) else result)]


def _assert_same(got, expected):
    for ours, theirs in zip(_leaves(got), _leaves(expected), strict=True):
        # eagerpy leaves the width of a number to each framework.
        assert (ours.shape, ours.dtype.kind) == (theirs.shape, theirs.dtype.kind)
        np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("name", CASES)
def test_agrees_with_numpy(name):
    tensors = _tensors(tf.constant)
    assert type(tensors.x) is ep.TensorFlowTensor
    _assert_same(CASES[name](tensors), CASES[name](_tensors(np.array)))


def _loss(x):
    return (x.square() * x).sum()


# eagerpy's NumPy tensors have no gradients, so these are held to the derivative of x³.
GRADIENTS = {
    "value_and_grad": lambda x: x.value_and_grad(_loss),
    "value_aux_and_grad": lambda x: x.value_aux_and_grad(lambda x: (_loss(x), None))[::2],
    "value_and_grad_fn": lambda x: ep.value_and_grad_fn(x, _loss)(x),
}


@pytest.mark.parametrize("name", GRADIENTS)
def test_gradient(name):
    x = ARRAYS["x"]
    _assert_same(GRADIENTS[name](ep.astensor(tf.constant(x))), ((x**3).sum(), 3 * x**2))


DRAWS = {"uniform": ((1.0, 3.0), 2.0, 3**-0.5), "normal": ((1.0, 3.0), 1.0, 3.0)}


@pytest.mark.parametrize("name", DRAWS)
def test_moments_of_random_numbers(name):
    parameters, mean, deviation = DRAWS[name]
    tf.random.set_seed(0)
    drawn = operator.methodcaller(name, (100, 400), *parameters)(_tensors(tf.constant).x).numpy()
    assert (drawn.shape, drawn.dtype) == ((100, 400), np.float32)
    # Five standard errors of the mean of 40,000 draws.
    np.testing.assert_allclose([drawn.mean(), drawn.std()], [mean, deviation], atol=deviation / 40)


def test_the_tables_cover_every_method():
    methods = {
        name
        for name, member in vars(ep.Tensor).items()
        if inspect.isfunction(member) and (name.endswith("__") or not name.startswith("_"))
    }
    covered = {name.partition("-")[0] for name in (*CASES, *GRADIENTS, *DRAWS)}
    assert methods - covered == {"__init__", "__repr__", "__format__"}
