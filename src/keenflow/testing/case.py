"""`tf.test.TestCase`: Abseil's test case, with assertions on tensors."""

import operator
import random
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from absl import flags
from absl.testing import absltest

from keenflow.core import dtypes, errors
from keenflow.core.tensor import Array, TensorLike
from keenflow.ops import random_streams
from keenflow.testing import comparing
from keenflow.testing.comparing import as_array

# What TensorFlow seeds each test with, so that tests draw the numbers that they drew there.
_SEED = 87654321


def main(argv: Sequence[str] | None = None) -> None:
    absltest.main(argv=argv)


def _bound(relation: Callable[[Any, Any], Any], words: str) -> Callable[..., None]:
    def check(self: "TestCase", a: Any, comparison_target: Any) -> None:
        values, limits = np.broadcast_arrays(as_array(a), as_array(comparison_target))
        self._assert_everywhere(f"Not all {words}", values, limits, relation)

    return check


class TestCase(absltest.TestCase):
    """Each test starts with Python's, NumPy's and keenflow's random numbers seeded."""

    def __init__(self, methodName: str = "runTest") -> None:
        super().__init__(methodName)
        self._temp_dir: str | None = None

    def setUp(self) -> None:
        super().setUp()
        # Abseil's helpers read flags, which another runner, such as pytest, leaves unparsed.
        flags.FLAGS.mark_as_parsed()
        random.seed(_SEED)
        np.random.seed(_SEED)  # noqa: NPY002 (tests draw from the global generator)
        random_streams.set_seed(_SEED)

    def get_temp_dir(self) -> str:
        """An empty folder of this test's own."""
        if self._temp_dir is None:
            self._temp_dir = self.create_tempdir().full_path
        return self._temp_dir

    def evaluate(self, tensors: Any) -> Any:
        return comparing.evaluated(tensors)

    @contextmanager
    def session(self, *settings: Any, **named: Any) -> Iterator["_Evaluator"]:
        """Tests run eagerly, so this only gives something with a `run`, which is `evaluate`."""
        yield _Evaluator()

    cached_session = session

    def _assert_everywhere(
        self, title: str, a: Array, b: Array, relation: Callable[..., Any], msg: str | None = None
    ) -> None:
        if a.shape != b.shape:
            self.fail(f"{title}: the shapes {a.shape} and {b.shape} differ. {msg or ''}")
        holds = np.asarray(relation(a, b))
        if not holds.all():
            self.fail(f"{title}. {msg or ''}\n{comparing.describe(a, b, holds)}")

    def _assert_fails(self, title: str, check: Callable[[], None]) -> None:
        try:
            check()
        except AssertionError:
            return
        self.fail(title)

    def assertAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        if hasattr(a, "to_list") or hasattr(b, "to_list"):
            a, b = [x.to_list() if hasattr(x, "to_list") else x for x in (a, b)]
        for path, left, right in comparing.pairs(a, b):
            self._assert_everywhere(f"Not equal{path}", left, right, comparing.equal, msg)

    def assertAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None
    ) -> None:
        def close(left: Array, right: Array) -> Any:
            return np.isclose(left, right, rtol, atol, equal_nan=True)

        a, b = [x.to_list() if hasattr(x, "to_list") else x for x in (a, b)]
        for path, left, right in comparing.pairs(a, b):
            title = f"Not close{path}, with rtol={rtol} and atol={atol}"
            self._assert_everywhere(title, left, right, close, msg)

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: str | None = None,
    ) -> None:
        wider = {
            "float32": (float_rtol, float_atol),
            "complex64": (float_rtol, float_atol),
            "float16": (half_rtol, half_atol),
            "bfloat16": (bfloat16_rtol, bfloat16_atol),
        }
        for value in (a, b):
            relative, absolute = wider.get(np.asarray(self.evaluate(value)).dtype.name, (0, 0))
            rtol, atol = max(rtol, relative), max(atol, absolute)
        self.assertAllClose(a, b, rtol, atol, msg)

    def assertNotAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: str | None = None
    ) -> None:
        title = f"The two values are close at all elements. {msg or ''}"
        self._assert_fails(title, lambda: self.assertAllClose(a, b, rtol, atol))

    def assertNotAllEqual(self, a: Any, b: Any, msg: str | None = None) -> None:
        title = f"The two values are equal at all elements. {msg or ''}"
        self._assert_fails(title, lambda: self.assertAllEqual(a, b))

    assertAllGreater = _bound(operator.gt, "greater")
    assertAllGreaterEqual = _bound(operator.ge, "greater or equal")
    assertAllLess = _bound(operator.lt, "less")
    assertAllLessEqual = _bound(operator.le, "less or equal")

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        above: Any = self.assertAllGreater if open_lower_bound else self.assertAllGreaterEqual
        below: Any = self.assertAllLess if open_upper_bound else self.assertAllLessEqual
        above(target, lower_bound)
        below(target, upper_bound)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        if strangers := np.setdiff1d(as_array(target), list(expected_set)).tolist():
            self.fail(f"These elements are not in {expected_set}: {strangers}")

    def assertNear(self, f1: Any, f2: Any, err: float, msg: str | None = None) -> None:
        self.assertTrue(f1 == f2 or abs(f1 - f2) <= err, f"{f1} != {f2} +/- {err} {msg or ''}")

    def assertArrayNear(
        self, farray1: Any, farray2: Any, err: float, msg: str | None = None
    ) -> None:
        self.assertEqual(len(farray1), len(farray2), msg)
        for left, right in zip(farray1, farray2, strict=True):
            self.assertNear(float(left), float(right), err, msg)

    def assertNDArrayNear(
        self, ndarray1: Any, ndarray2: Any, err: float, msg: str | None = None
    ) -> None:
        self.assertLess(np.linalg.norm(as_array(ndarray1) - as_array(ndarray2)), err, msg)

    def assertShapeEqual(self, input_a: Any, input_b: Any, msg: str | None = None) -> None:
        for value in (input_a, input_b):
            if not isinstance(value, np.ndarray | np.generic | TensorLike):
                raise TypeError(f"Expected an array or a tensor, but got a {type(value).__name__}")
        self.assertEqual(list(input_a.shape), list(input_b.shape), msg)

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        given = np.asarray(self.evaluate(target)).dtype
        self.assertEqual(dtypes.as_dtype(given), dtypes.as_dtype(expected_dtype))

    @contextmanager
    def assertRaisesWithPredicateMatch(  # type: ignore[override]
        self, exception_type: Any, expected_err_re_or_predicate: Any
    ) -> Iterator[None]:
        wanted = expected_err_re_or_predicate
        with self.assertRaises(exception_type) as caught:
            yield
        error = caught.exception
        if not (wanted(error) if callable(wanted) else re.search(wanted, str(error))):
            self.fail(f"{error!r} does not match {wanted!r}")

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> Any:
        return self.assertRaisesWithPredicateMatch(errors.OpError, expected_err_re_or_predicate)

    def assertRaisesIncompatibleShapesError(
        self, exception_type: Any = errors.InvalidArgumentError
    ) -> Any:
        return self.assertRaisesWithPredicateMatch(exception_type, "(?i)incompatible shapes")


class _Evaluator:
    run = staticmethod(comparing.evaluated)
