"""Probes: small programs that must give in keenflow what they gave in TensorFlow.

Put them in `tests/<layer>/probes/<topic>.py`, which imports neither framework. Every function
there whose name has no leading underscore is a probe. It takes `tf`, and either raises or returns
nested lists, tuples and dicts of plain values, arrays, tensors, variables, dtypes and shapes:

    from tests.probing import Raises, attempt, differs

    def reading_is_a_snapshot(tf):
        v = tf.Variable([1.0])
        before = v.read_value()
        v.assign_add([1.0])
        return before, v, repr(before)

    def conversions(tf):
        return {repr(x): attempt(tf.constant, x) for x in (1, 2.5, None, [[1], []])}

    @differs("Subnormal numbers are kept.", np.float32(1e-40))
    def tiny_product(tf):
        return tf.constant(1e-20) * 1e-20

`.venv-peers/bin/python -m tests.record <topic>` writes `<topic>.json` beside the file, and
`pytest tests/test_probes.py -k <topic>` checks keenflow against it. Of an error only the class is
compared. Tensors and arrays are compared within `answers.TOLERANCES`; Python numbers must be equal,
so return `.numpy().tolist()` where every bit counts.
"""

import importlib
import inspect
from pathlib import Path

from tests import answers
from tests.answers import Raises
from tests.fingerprint import fingerprint

__all__ = ["Raises", "attempt", "differs"]

_ROOT = Path(__file__).resolve().parent.parent


def attempt(function, *args, **kwargs):
    """The function's result, or the error that it raised."""
    try:
        return function(*args, **kwargs)
    except Exception as error:
        return error


def differs(reason, right):
    """Marks a probe whose `right` result is, on purpose, not TensorFlow's.

    In `right`, NumPy values stand for tensors and `Raises("ValueError")` for an error. If the probe
    returns a dict, `right` need hold only the entries that differ.
    """

    def mark(probe):
        probe.reason, probe.right = reason, right
        return probe

    return mark


def module_names(folder):
    """The modules in every folder of that name under `tests`."""
    return [
        ".".join(path.relative_to(_ROOT).with_suffix("").parts)
        for path in sorted(_ROOT.glob(f"tests/**/{folder}/[!_]*.py"))
    ]


def probes(module_name):
    """The module's probes, by the key of their answers."""
    return {
        f"{name} {fingerprint(value)}": value
        for name, value in vars(importlib.import_module(module_name)).items()
        if inspect.isfunction(value) and value.__module__ == module_name and name[0] != "_"
    }


def expected(tf, probe, recorded):
    """The recorded answer, with the probe's deliberate difference if it has one."""
    if not hasattr(probe, "right"):
        return recorded
    right = answers.encode(tf, probe.right, arrays_as="Tensor")
    if type(probe.right) is dict and type(recorded) is dict and "dict" in recorded:
        changed = {repr(key): value for key, value in right["dict"]}
        entries = [[key, changed.pop(repr(key), value)] for key, value in recorded["dict"]]
        assert not changed, f"The probe's result has no entries {list(changed)}"
        right = {"dict": entries}
    assert answers.mismatch(right, recorded, exact=True), "TensorFlow agrees; drop `differs`"
    return right
