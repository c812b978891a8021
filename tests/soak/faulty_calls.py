"""Calls ops with what they do not expect: a sample's valid call, spoilt along the op's schema."""

import random
import traceback
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import keenflow as tf
from keenflow.core import attributes, dispatch, dtypes, placement
from keenflow.core.op import Effect, all_ops
from tests.ops.running import Run
from tests.ops.samples import Bad, rand
from tests.probing import attempt

INTEGERS = [-(2**63), -(2**31), -7, -2, -1, 0, 0, 1, 1, 2, 3, 5, 64, 2**31 - 1, 2**40, 2**63 - 1]
FLOATS = [np.nan, np.inf, -np.inf, -1e30, -1.0, -0.0, 0.0, 1e-40, 0.5, 1.0, 3.0, 1e30]
# No text names a file outside the working folder.
TEXTS = ["", "a", "SAME", "VALID", "EXPLICIT", "NCHW", "NHWC", "(", "%s", "ab,bc->z", "\0", "é"]
DTYPES = sorted(dtypes.NUMBERS | {dtypes.bool, dtypes.string}, key=lambda dtype: dtype.name)
# A wait that is asked for is no hang.
_KEPT_ATTRS = ("timeout_seconds",)
_MOST_SAMPLES = 12


class Call(NamedTuple):
    op: Any
    inputs: list
    attrs: dict

    def __str__(self):
        given = [x if x.dtype in dtypes.OPAQUE else repr(x.numpy()) for x in self.inputs]
        return " ".join(f"{self.op.name}({', '.join(map(str, given))}; {self.attrs})".split())[:900]


def valid_calls(record):
    """The calls of its own op that the record's samples make."""
    op, calls, execute = all_ops()[record.op], [], placement.execute

    def noting(called, inputs, attrs):
        if called is op:
            calls.append(Call(op, list(inputs), dict(attrs)))
        return execute(called, inputs, attrs)

    cases = [case for case in record.cases() if not isinstance(case.sample, Bad)]
    for case in sorted(cases, key=lambda case: not case.leading)[:_MOST_SAMPLES]:
        # A cancellation manager keeps every op off the short paths.
        with (
            mock.patch.object(placement, "execute", noting),
            tf.runtime.CancellationManager().scope(),
        ):
            run = Run(tf, case)
            attempt(run.outputs, *run.inputs)
    return calls


def _odd_elements(rng, array, dtype):
    array = array.copy()
    for _ in range(rng.choice([1, 1, 2, array.size]) if array.size else 0):
        place = rng.randrange(array.size)
        if dtype is dtypes.string:
            text = array.flat[place]
            damaged = text[: rng.randrange(len(text) + 1)] if b"/" not in text else b""
            array.flat[place] = rng.choice([damaged, rng.choice(TEXTS).encode()])
        elif dtype.is_integer:
            array.flat[place] = min(max(rng.choice(INTEGERS), int(dtype.min)), int(dtype.max))
        else:
            with np.errstate(all="ignore"):
                array.flat[place] = np.array(rng.choice(FLOATS)).astype(array.dtype)
    return array


def _other_shape(rng, shape):
    shape, axis = list(shape), rng.randrange(len(shape) + 1)
    change = rng.choice(["add", "drop", "resize", "resize", "anew"])
    if change == "anew":
        return [rng.choice([0, 1, 2, 3]) for _ in range(rng.randrange(6))]
    size = [rng.choice([0, 0, 1, 2, 3, 9])]
    if change == "add" or axis == len(shape):
        return shape[:axis] + size + shape[axis:]
    return shape[:axis] + size * (change == "resize") + shape[axis + 1 :]


def _spoilt_tensor(rng, x):
    change = rng.choice(["elements"] * 4 + ["shape"] * 4 + ["dtype"])
    if x.dtype in dtypes.OPAQUE or x.dtype.is_quantized:
        others = [
            tf.Variable([1.0]).handle,
            tf.experimental.Optional.empty(())._variant,
            tf.ones([]),
        ]
        return rng.choice(others) if x.dtype in dtypes.OPAQUE else x
    array = np.asarray(x)
    if change == "dtype":
        return tf.constant(rand(*array.shape).draw(rng.choice(DTYPES).name, 0))
    if change == "elements":
        return tf.constant(_odd_elements(rng, array, x.dtype), x.dtype)
    shape = _other_shape(rng, array.shape)
    filled = np.resize(array, shape) if array.size else rand(*shape).draw(x.dtype.name, 0)
    return tf.constant(filled, x.dtype)


def _spoilt_attribute(rng, kind, value):
    if kind.startswith("list("):
        items, inner = list(value or ()), kind[5:-1]
        place, new = rng.randrange(len(items) + 1), _spoilt_attribute(rng, inner, None)
        items[place : place + rng.choice([0, 1, 1, 1])] = [new] * rng.choice([0, 1, 1, 1])
        return tuple(items)
    shapes = [None, (), (None,), (0,), (2, 3), (2**40, 2**40)]
    pools = {"int": INTEGERS, "float": FLOATS, "string": TEXTS, "type": DTYPES, "shape": shapes}
    return rng.choice(pools.get(kind, [False, True]))


def spoilt(rng, call):
    op, inputs, attrs = call.op, list(call.inputs), dict(call.attrs)
    names = [x for x in attrs if op.attr_kinds[x] != attributes.PRIVATE and x not in _KEPT_ATTRS]
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        if names and (not inputs or rng.random() < 0.3):
            name = rng.choice(names)
            attrs[name] = _spoilt_attribute(rng, op.attr_kinds[name], attrs[name])
        elif inputs:
            place = rng.randrange(len(inputs))
            inputs[place] = _spoilt_tensor(rng, inputs[place])
    return Call(op, inputs, attrs)


def eagerly(call):
    return dispatch.execute(call.op, call.inputs, call.attrs)


def compiled(call):
    """Small integers are constants of the trace, as axes and sizes mostly are."""
    is_passed = [not (x.dtype.is_integer and x.shape.num_elements() <= 8) for x in call.inputs]

    def body(*passed):
        rest = iter(passed)
        inputs = [
            next(rest) if is_so else x for x, is_so in zip(call.inputs, is_passed, strict=True)
        ]
        return list(dispatch.execute(call.op, inputs, call.attrs))

    passed = [x for x, is_so in zip(call.inputs, is_passed, strict=True) if is_so]
    return tf.function(body, autograph=False, jit_compile=True)(*passed)


def is_deliberate(error):
    """Whether keenflow raised it by name, and not NumPy, Python or a failed `assert`."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    last = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = frame.f_globals["__name__"].startswith("keenflow")
    return isinstance(error, tf.errors.OpError) or (is_ours and last.line.startswith("raise"))


def fault_of(way, call):
    """What is wrong with the call's end, or None. A trace raises ValueError and TypeError too."""
    outcome = attempt(way, call)
    allowed = (tf.errors.OpError, *((ValueError, TypeError) if way is compiled else ()))
    if isinstance(outcome, Exception):
        is_own = isinstance(outcome, allowed) and is_deliberate(outcome)
        return None if is_own else f"{way.__name__}, {type(outcome).__name__}: {outcome}"[:300]
    for x in outcome:
        if x._value.dtype != x.dtype._numpy:
            return f"a {x.dtype.name} result holds {x._value.dtype}"
    return None


def calls_for(record, count, every):
    """Seeded pairs of a way and a call. One in `every` is compiled."""
    rng, valid = random.Random(record.op), valid_calls(record)
    assert valid, f"no sample calls {record.op} eagerly"
    may_be_traced = Effect.WAIT not in valid[0].op.effects
    for number in range(count):
        way = compiled if may_be_traced and number % every == every - 1 else eagerly
        yield way, spoilt(rng, rng.choice(valid))
