"""Holds the gradients of every op's record to central differences, and forward mode to reverse.

A share of the samples runs in double precision, and moves along a seeded direction, one input at a
time, up to the sample's `order`. One that sits on a kink or a jump is checked a little way off it.
One that rounds to single precision is a staircase, and is left out. So are the inputs that get no
gradient, which the record holds to TensorFlow's.
"""

import functools
import importlib
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
import pytest

import keenflow as tf
from keenflow.core.op import Effect, all_ops, not_differentiable
from keenflow.runtime import numerical_gradient
from tests import probing
from tests.answers import dtype_name
from tests.ops.running import Run, differentiable
from tests.ops.samples import INEXACT, Bad, rand
from tests.ops.shares import share

WIDE = {"float32": "float64", "complex64": "complex128"}
STEP = 1e-4


def widened(case):
    arrays = [x.astype(WIDE.get(dtype_name(x), x.dtype)) for x in case.arrays]
    return replace(case, arrays=arrays)


@functools.cache
def cases_of(record):
    """The samples that are differentiated: once as real numbers, and once as complex ones."""
    found = {}
    for case in record.cases():
        names = {dtype_name(x) for x in case.arrays} & set(INEXACT)
        is_differentiated = case.order and names and not isinstance(case.sample, Bad)
        if is_differentiated and names <= {*WIDE, *WIDE.values()}:
            kind = any("complex" in name for name in names)
            found.setdefault((id(case.sample), kind), widened(case))
    return list(found.values())


@functools.cache
def wide_points(record):
    """The samples that stay in double precision, and have a gradient."""
    points = []
    for case in cases_of(record):
        try:
            point = Point(case)
        except (tf.errors.NotFoundError, tf.errors.InvalidArgumentError, TypeError):
            continue  # The op, or a constant in the sample, is bound to a narrower type.
        is_wide = all(x.dtype.name in WIDE.values() for x in point.weights)
        if is_wide and any(x.shape.num_elements() for x in point.weights) and any(point.reached):
            points.append(point)
    return points


def points_of(record, count, wanted=lambda sample: True):
    points = [point for point in wide_points(record) if wanted(point.case.sample)]
    if not points:
        pytest.skip("no sample has this gradient in double precision")
    return share(points, count)


def is_checked(record):
    op = all_ops()[record.op]
    return op.gradient is not not_differentiable and Effect.RANDOM not in op.effects


RECORDS = [
    pytest.param(record, id=record.op)
    for name in probing.module_names("records")
    for record in importlib.import_module(name).RECORDS
    if is_checked(record) and cases_of(record)
]


def directions(tensors, seed):
    return [
        tf.constant(rand(*x.shape, low=-1, high=1).draw(x.dtype.name, f"{seed}{position}"))
        for position, x in enumerate(tensors)
    ]


def inner(tensors, weights):
    pairs = [(x, w) for x, w in zip(tensors, weights, strict=True) if x is not None]
    return sum(np.vdot(np.asarray(w, complex), np.asarray(x, complex)).real for x, w in pairs)


class Point:
    """A sample as a function of its inexact inputs, which are given as tensors."""

    def __init__(self, case):
        self.case = case
        self.places = [i for i, x in enumerate(case.arrays) if dtype_name(x) in INEXACT]
        self.at = [tf.constant(case.arrays[place]) for place in self.places]
        self.weights = directions(self.outputs(self.at), "weights")

    @functools.cached_property
    def reached(self):
        """Which of the inputs get a gradient."""
        return [g is not None for g in self.gradients(self.at, self.weights)]

    def run(self, values):
        arrays = list(self.case.arrays)
        for place, value in zip(self.places, values, strict=True):
            arrays[place] = np.asarray(value)
        return Run(tf, replace(self.case, arrays=arrays))

    def outputs(self, values):
        run = self.run(values)
        return differentiable(run.outputs(*run.inputs))

    def gradients(self, values, weights):
        run = self.run(values)
        return run.first(weights, *run.inputs)


def along(f, values, position, direction):
    """`f(values)` as a function of how far one of them has moved."""

    @functools.cache
    def moved(distance):
        x = np.asarray(values[position]) + distance * np.asarray(direction)
        return np.float64(f([*values[:position], tf.constant(x), *values[position + 1 :]]))

    return lambda distance: moved(float(distance))


def is_smooth(line):
    """Halving the step halves a smooth function's rise, and quarters its bend."""
    below, near_below, middle, near_above, above = (line(k * STEP / 2) for k in range(-2, 3))
    rise = (above - below) - 2 * (near_above - near_below)
    bend = (above + below - 2 * middle) - 4 * (near_above + near_below - 2 * middle)
    return max(abs(rise), abs(bend)) < 1e-9 * (1 + abs(middle))


def check(f, gradients, values, moving):
    """Compares the two if it can. The outcome depends only on the values of `f`."""
    moves = directions(values, "moves")
    places = [place for place, is_moving in enumerate(moving) if is_moving]
    lines = [along(f, values, place, moves[place]) for place in places]
    try:
        with np.errstate(all="ignore"):
            if not all(np.isfinite(line(step)) for line in lines for step in (-STEP, STEP)):
                return "not finite"
    except tf.errors.InvalidArgumentError:
        return "outside the op's domain"
    if not all(map(is_smooth, lines)):
        return "not smooth"
    expected = [float(numerical_gradient(line, [np.float64(0)])) for line in lines]
    found = gradients(values)
    got = [inner([found[place]], [moves[place]]) for place in places]
    np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6)
    return "checked"


def check_first(point, at):
    return check(
        lambda values: inner(point.outputs(values), point.weights),
        lambda values: point.gradients(values, point.weights),
        at,
        point.reached,
    )


def check_second(point, at):
    """The gradient's own gradient, for the inputs and for what comes from upstream."""
    count, seeds = len(at), directions(at, "second")

    def gradients(values):
        run, weights = point.run(values[:count]), values[count:]
        sources = differentiable(run.inputs) + weights
        with tf.GradientTape() as tape:
            tape.watch(sources)
            pairs = zip(run.first(weights, *run.inputs), seeds, strict=True)
            pairs = [pair for pair in pairs if pair[0] is not None]
        found = tape.gradient([g for g, _ in pairs], sources, [seed for _, seed in pairs])
        return [None if g is None else tf.convert_to_tensor(g) for g in found]

    return check(
        lambda values: inner(point.gradients(values[:count], values[count:]), seeds),
        gradients,
        [*at, *point.weights],
        point.reached + [True] * len(point.weights),
    )


@pytest.mark.parametrize("order", [1, 2], ids=["first", "second"])
@pytest.mark.parametrize("record", RECORDS)
def test_gradients_match_central_differences(record, order):
    check_order, outcomes = check_first if order == 1 else check_second, []
    for point in points_of(record, 5, lambda sample: sample.derivative and sample.order >= order):
        # Two draws, since one has so few digits that it can leave a tie.
        shifts = zip(
            point.at, directions(point.at, "far"), directions(point.at, "near"), strict=True
        )
        nearby = [x + far / 2 + near / 7 for x, far, near in shifts]
        with naming(point.case):
            outcome = check_order(point, point.at)
            outcomes.append(outcome if outcome == "checked" else check_order(point, nearby))
    assert "checked" in outcomes


def tangents_of(run, chosen, moves, *inputs, call=None):
    sources = differentiable(inputs)
    with tf.autodiff.ForwardAccumulator([sources[i] for i in chosen], moves) as accumulator:
        outputs = differentiable((call or run.outputs)(*inputs))
    return accumulator.jvp(outputs)


def eagerly(run, body):
    return body(*run.inputs)


def in_a_function(run, body):
    try:
        run.staged(run.outputs, "any_size")[0].get_concrete_function()
    except ValueError:
        return run.call_staged(body)  # The sample itself needs to know its sizes.
    return run.call_staged(body, "any_size")


def around_a_function(run, body):
    return body(*run.inputs, call=tf.function(run.outputs))


@pytest.mark.parametrize("way", [eagerly, in_a_function, around_a_function])
@pytest.mark.parametrize("record", RECORDS)
def test_forward_mode_is_the_transpose_of_reverse_mode(record, way):
    # Without a forward rule, the tangent is found by differentiating the gradient.
    count, has_rule = 5 if way is eagerly else 2, all_ops()[record.op].tangent is not None
    for point in points_of(record, count, lambda sample: has_rule or sample.order == 2):
        moves = directions(point.at, "moves")
        gradients = point.gradients(point.at, point.weights)
        choices = {tuple(range(len(moves)))}
        if way is eagerly:
            choices |= {(i,) for i in range(len(moves))}
        for chosen in choices if way is eagerly or point.case.sample.traced else ():
            given = [moves[i] for i in chosen]
            with naming(point.case), np.errstate(all="ignore"):
                run = point.run(point.at)
                found = way(run, functools.partial(tangents_of, run, chosen, given))
                for y, tangent in zip(point.weights, found, strict=True):
                    assert tangent is None or (tangent.shape, tangent.dtype) == (y.shape, y.dtype)
                expected = inner([gradients[i] for i in chosen], given)
                np.testing.assert_allclose(inner(found, point.weights), expected, 1e-9, 1e-12)


@contextmanager
def naming(case):
    try:
        yield
    except Exception as error:
        error.add_note(f"The case is {case.key}")
        raise
