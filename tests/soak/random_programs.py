"""Random programs' values and gradients: python -m tests.soak.random_programs COUNT [WAY...]

Each is run eagerly, and must give the same in each other way: `interpreted` and `compiled`, or
`tensorflow`, which needs the environment that has it. COUNT may be a range of seeds, as `17:20`.
"""

import functools
import importlib
import os
import random
import sys
from typing import NamedTuple
from unittest import mock

import numpy as np

import keenflow
import keenflow.jit.executable  # Once, and not in each child.
from tests.probing import attempt
from tests.soak import isolation
from tests.soak.program_steps import STEPS

_SIZES = [1, 2, 3, 3, 4, 5, 8, 9, 17]
_MOST_ELEMENTS, _LARGEST_VALUE = 3000, 30
# As a share of the largest element of any value or gradient, or of 1.
_TOLERANCES = {"float32": 5e-5, "float64": 1e-12}
_SEEDS_PER_PROCESS = 2500


def _name(step):
    return f"{STEPS.index(step)}:{step.__name__}"


class Program(NamedTuple):
    seed: int
    arrays: list
    # Each is a step, the places of its operands among the values so far, and a seed for it.
    steps: list
    # The steps that keenflow refused, each with its operands and its seed.
    refused: list

    def __str__(self):
        names = [f"{_name(step)}({x}, {y})" for step, x, y, _ in self.steps]
        return f"seed {self.seed}, {self.arrays[0].dtype} {self.arrays[0].shape}: {' '.join(names)}"


def drawn(seed):
    """Two to five steps that suit their operands, each on the result of the one before."""
    r, rng = random.Random(seed), np.random.default_rng(seed)
    shape, dtype = r.choices(_SIZES, k=r.choice([1, 2, 2, 3, 3])), r.choice(list(_TOLERANCES))
    narrow = [r.choice([1, size]) for size in shape][r.randrange(len(shape)) :]
    arrays = [rng.normal(size=each).astype(dtype) for each in (shape, narrow, shape)]
    values, steps, count = list(map(keenflow.constant, arrays)), [], r.randint(2, 5)
    refused = []
    while len(steps) < count:
        operands = [len(values) - 1, r.randrange(len(values))]
        step, choices = r.choice(STEPS), r.getrandbits(32)
        try:
            value = step(keenflow, *(values[x] for x in operands), random.Random(choices))
        except (keenflow.errors.InvalidArgumentError, ValueError, IndexError):
            refused.append((step, [values[x].numpy() for x in operands], choices))
            continue
        array = value.numpy()
        is_modest = array.size <= _MOST_ELEMENTS and not (abs(array) > _LARGEST_VALUE).any()
        if array.size and array.ndim <= 4 and is_modest:
            values.append(value)
            steps.append((step, *operands, choices))
    return Program(seed, arrays, steps, refused)


def _run(tf, program, wrap):
    """The last value, and its gradients for two tensors and a variable."""
    variable = tf.Variable(program.arrays[0])

    def body(*inputs):
        with tf.GradientTape() as tape:
            tape.watch(inputs)
            values = [tf.convert_to_tensor(variable), *inputs]
            for step, x, y, choices in program.steps:
                values.append(step(tf, values[x], values[y], random.Random(choices)))
        last = values[-1]
        weights = np.random.default_rng(0).normal(size=last.shape).astype(program.arrays[0].dtype)
        found = tape.gradient(last, [variable, *inputs], tf.constant(weights), "zero")
        return [last, *map(tf.convert_to_tensor, found)]

    return [x.numpy() for x in wrap(body)(*map(tf.constant, program.arrays[1:]))]


def eager(program):
    return _run(keenflow, program, lambda body: body)


def interpreted(program):
    with mock.patch.dict(os.environ, KEENFLOW_JIT="0"):
        return _run(keenflow, program, keenflow.function(autograph=False))


def compiled(program):
    return _run(keenflow, program, keenflow.function(autograph=False, jit_compile=True))


def tensorflow(program):
    tf = importlib.import_module("tensorflow")
    for step, arrays, choices in program.refused:
        result = attempt(step, tf, *map(tf.constant, arrays), random.Random(choices))
        shapes = [x.shape for x in arrays]
        assert isinstance(result, Exception), f"only keenflow refuses {_name(step)} on {shapes}"
    return _run(tf, program, lambda body: body)


WAYS = {way.__name__: way for way in (interpreted, compiled, tensorflow)}


def _difference(ours, theirs):
    """In units of the tolerance."""
    if [(x.shape, x.dtype) for x in ours] != [(x.shape, x.dtype) for x in theirs]:
        return np.inf
    assert all(np.isfinite(x).all() for x in ours), "an eager result is not finite"
    scale = max(1, *(abs(x).max() for x in ours)) * _TOLERANCES[ours[0].dtype.name]
    gaps = [np.nan_to_num(abs(x - y), nan=np.inf).max() for x, y in zip(ours, theirs, strict=True)]
    return max(gaps) / scale


def fault_of(ways, program):
    try:
        expected = eager(program)
        gaps = {way: _difference(expected, WAYS[way](program)) for way in ways}
    except Exception as error:
        return f"{error!r}"[:400]
    wrong = [f"{way} is {gap:.3g} tolerances from eager" for way, gap in gaps.items() if gap > 1]
    return "; ".join(wrong)


def trials(seeds, ways):
    return ((drawn(seed), functools.partial(fault_of, ways)) for seed in seeds)


def main(count, *ways):
    ways = ways or ("interpreted", "compiled")
    seeds = range(*map(int, count.split(":")))
    size = min(_SEEDS_PER_PROCESS, -(-len(seeds) // 2))
    shares = [seeds[start : start + size] for start in range(0, len(seeds), size)]
    failing = isolation.report({f"from {x[0]}": functools.partial(trials, x, ways) for x in shares})
    print(f"{len(seeds):,} programs, {' and '.join(ways)}; {failing} of their groups have faults")
    return bool(failing)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
