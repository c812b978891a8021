"""`tf.py_function` and `tf.numpy_function`: Python that runs each time that its graph does.

Their ops hold a callable, so they are in no registry, and no file can name them.
"""

import functools
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from keenflow.autodiff.tape import GradientTape
from keenflow.core import dtypes, errors, nest
from keenflow.core.attributes import REQUIRED
from keenflow.core.convert import to_tensor
from keenflow.core.dtypes import INEXACT, DType
from keenflow.core.op import Effect, Forward, Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.state import local, switch_context
from keenflow.core.tensor import Array, Tensor, wrap
from keenflow.core.tensor_spec import TensorSpec
from keenflow.core.type_spec import TypeSpec
from keenflow.ops import creation

__all__ = ["numpy_function", "py_function"]

Flat = Callable[..., Sequence[Tensor]]

_ANYTHING = Effect.IO | Effect.READ | Effect.WRITE
_ERRORS = {
    (ValueError, TypeError): errors.InvalidArgumentError,
    (StopIteration,): errors.OutOfRangeError,
    (MemoryError,): errors.ResourceExhaustedError,
    (NotImplementedError,): errors.UnimplementedError,
    (Exception,): errors.UnknownError,
}


def _call(function: Callable[..., Any], arguments: Sequence[Any], count: int) -> list[Any]:
    """The function's `count` results. What it raises becomes the error of an op."""
    try:
        returned = function(*arguments)
    except errors.OpError:
        raise
    except Exception as error:
        kind = next(kind for causes, kind in _ERRORS.items() if isinstance(error, causes))
        where = "".join(traceback.format_tb(error.__traceback__)[1:])
        raise kind(None, None, f"{type(error).__name__}: {error}\n{where}") from error
    if not count:
        return []
    results = list(returned) if isinstance(returned, list | tuple) else [returned]
    if len(results) != count:
        raise errors.invalid(f"The function returned {len(results)} values, but `Tout` has {count}")
    return results


def _result(value: Any, dtype: DType, hint: DType | None) -> Tensor:
    try:
        tensor = to_tensor(value, hint=hint)
    except (TypeError, ValueError) as error:
        raise errors.invalid(f"The function returned what is no tensor. {error}") from None
    if tensor._dtype is not dtype:
        raise errors.invalid(f"The function returned {tensor._dtype.name}, not {dtype.name}")
    return tensor


def _declare(name: str, kernel: Callable[..., Any], **rules: Any) -> Op:
    def shape(*operands: Operand, Tout: Sequence[DType], **attrs: Any) -> list[Shape]:
        return [None] * len(Tout)

    return Op(
        name,
        "input: Tin*Tin?",
        "output: Tout*Tout",
        types={"Tin": dtypes.ANY, "Tout": dtypes.ANY},
        attrs=dict.fromkeys(("function", "Tin", "Tout"), REQUIRED),
        kernel=kernel,
        listed=False,
        shape=shape,
        effects=rules.pop("effects", _ANYTHING),
        gradient=rules.pop("gradient", not_differentiable),
        **rules,
    )


def _run(op: Op, function: Any, inputs: Sequence[Tensor], kinds: Sequence[DType]) -> Any:
    given = tuple([x._dtype for x in inputs])
    return op(*inputs, function=function, Tin=given, Tout=tuple(kinds))


def _listed(Tout: Any) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
    """The types of the results, and what packs the results as `Tout` is."""
    if Tout is None:
        raise TypeError("Missing required argument: `Tout`. For no results, pass [].")
    if isinstance(Tout, list | tuple):
        return list(Tout), list
    return [Tout], lambda results: results[0]


def _decorator(call: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    def decorate(func: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(func)
        def wrapper(*args: Any) -> Any:
            return call(func, args, **options)

        vars(wrapper)["_unconverted"] = func
        return wrapper

    return decorate


# On arrays


def _run_on_arrays(*arrays: Array, function: Any, Tin: Any, Tout: Sequence[DType]) -> list[Array]:
    with switch_context(None):
        results = _call(function, [x.copy() if x.ndim else x[()] for x in arrays], len(Tout))
        # A Python number has NumPy's default type, as in TensorFlow.
        results = [x if isinstance(x, str | bytes) else np.asarray(x) for x in results]
        return [_array(_result(x, dtype, None)) for x, dtype in zip(results, Tout, strict=True)]


def _array(tensor: Any) -> Array:
    array: Array = tensor._value
    return array


PyFunc = _declare("PyFunc", _run_on_arrays)
PyFuncStateless = _declare("PyFuncStateless", _run_on_arrays, effects=Effect.NONE)


def numpy_function(
    func: Callable[..., Any] | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """`func` of NumPy copies of `inp`. It has no gradient. Without `func`, it is a decorator."""
    kinds, pack = _listed(Tout)
    if func is None:
        return _decorator(numpy_function, Tout=Tout, stateful=stateful)
    inputs = list(map(to_tensor, _inputs(func, inp)))
    op = PyFunc if stateful else PyFuncStateless
    # A partial can be hashed, whatever it calls.
    return pack(_run(op, functools.partial(func), inputs, list(map(dtypes.as_dtype, kinds))))


def _inputs(func: Any, inp: Any) -> list[Any]:
    if not callable(func):
        raise ValueError(f"`func` must be callable, not {func!r}.")
    if inp is None:
        raise TypeError("Missing required argument: `inp`. For no inputs, pass [].")
    return list(inp)


# On tensors


class _Run:
    """One run of a function, under a tape. It is the op's last output, which the gradient reads."""

    def __init__(self, function: Flat, inputs: Sequence[Tensor]) -> None:
        self._sources = [x._alias(None) for x in inputs]
        with GradientTape(persistent=True, watch_accessed_variables=False) as self._tape:
            self._tape.watch(_inexact(self._sources))
            self.results = function(*self._sources)

    def gradients(self, upstream: Sequence[Tensor]) -> Sequence[Tensor]:
        """Both lists leave out the tensors that can have no gradient."""
        targets, sources = _inexact(self.results), _inexact(self._sources)
        found = self._tape.gradient(targets, sources, list(upstream), "zero")
        return list(map(to_tensor, found))

    def zeros_like(self) -> "_Run":
        return self


def _inexact(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [x for x in tensors if x._dtype in INEXACT]


def _run_on_tensors(*arrays: Array, function: Flat, Tin: Any, Tout: Any) -> list[Any]:
    with switch_context(None):
        run = _Run(function, list(map(wrap, arrays, Tin)))
    return [*map(_array, run.results), run]


def _gradients(
    op: Op, function: Flat, first: Sequence[Tensor], inputs: Sequence[Tensor], pairs: Any
) -> list[Tensor | None]:
    """`pairs` has each output after its gradient."""
    seeds = [creation.zeros_like(y) if g is None else g for g, y in pairs if y._dtype in INEXACT]
    kinds = [x._dtype for x in _inexact(inputs)]
    found = _run(op, (function, len(inputs)), [*first, *inputs, *seeds], kinds)
    for gradient, x in zip(found, _inexact(inputs), strict=True):
        gradient.set_shape(x.shape)
    return [found.pop(0) if x._dtype in INEXACT else None for x in inputs]


def _first_gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[Tensor | None]:
    pairs, run = zip(upstream, forward.output, strict=True), forward.output[-1]
    return _gradients(_FromRun, forward.attrs["function"], [run], forward.inputs, pairs)


def _rerun(function: Flat, count: int, *tensors: Tensor) -> Sequence[Tensor]:
    """The gradient as a function of the inputs and the seeds, which a tape can see through."""
    sources = [creation.convert_to_tensor(x) for x in tensors[:count]]
    with GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(_inexact(sources))
        targets = _inexact(function(*sources))
    found = tape.gradient(targets, _inexact(sources), list(tensors[count:]), "zero")
    return list(map(to_tensor, found))


def _gradient_op(name: str, has_run: int) -> Op:
    def kernel(*arrays: Array, function: tuple[Flat, int], Tin: Any, Tout: Any) -> list[Array]:
        tensors = list(map(wrap, arrays, Tin))[has_run:]
        with switch_context(None):
            if has_run:
                return list(map(_array, arrays[0].item().gradients(tensors[function[1] :])))
            return list(map(_array, _rerun(*function, *tensors)))

    def gradient(forward: Forward, upstream: Any, needs: Sequence[bool]) -> list[Tensor | None]:
        function = functools.partial(_rerun, *forward.attrs["function"])
        pairs = zip(upstream, forward.output, strict=True)
        found = _gradients(_Afresh, function, [], forward.inputs[has_run:], pairs)
        return [*[None] * has_run, *found]

    return _declare(name, kernel, saves="input out", gradient=gradient, effects=Effect.READ)


EagerPyFunc = _declare("EagerPyFunc", _run_on_tensors, saves="input out", gradient=_first_gradient)
_FromRun = _gradient_op("EagerPyFuncGrad", has_run=1)
_Afresh = _gradient_op("EagerPyFuncHigherGrad", has_run=0)


def py_function(
    func: Callable[..., Any] | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,
    name: str | None = None,
) -> Any:
    """`func` of eager tensors, differentiable in `inp`. Without `func`, it is a decorator."""
    kinds, pack = _listed(Tout)
    if func is None:
        return _decorator(py_function, Tout=Tout)
    given = [x if isinstance(x, nest.Composite) else to_tensor(x) for x in _inputs(func, inp)]
    specs = [x if isinstance(x, TypeSpec) else TensorSpec(None, x) for x in kinds]
    wanted = _parts(specs)

    def flat(*tensors: Tensor) -> Sequence[Tensor]:
        results = _call(func, _packed(given, tensors), len(specs))
        parts = [x for y in results for x in (_parts(y) if isinstance(y, nest.Composite) else [y])]
        return [_result(x, like.dtype, like.dtype) for x, like in zip(parts, wanted, strict=True)]

    if local.state.context is None:
        return pack(_packed(specs, flat(*_parts(given))))
    kinds = [*[spec.dtype for spec in wanted], dtypes.variant]
    *outputs, run = _run(EagerPyFunc, flat, _parts(given), kinds)
    run.set_shape(())
    return pack(_packed(specs, outputs))


def _parts(values: Any) -> list[Any]:
    return [x for x in nest.flatten(values, expand_composites=True) if x is not None]


def _packed(like: Any, tensors: Sequence[Tensor]) -> Any:
    rest = iter(tensors)
    flat = [None if x is None else next(rest) for x in nest.flatten(like, expand_composites=True)]
    return nest.pack_sequence_as(like, flat, expand_composites=True)
