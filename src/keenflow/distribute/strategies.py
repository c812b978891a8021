"""The strategies within one process, and the questions about the one that is in force."""

import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from keenflow.core import dtypes, nest
from keenflow.core.contexts import current_context, device_scope
from keenflow.core.convert import to_tensor
from keenflow.core.device_spec import HOST, as_spec
from keenflow.core.tensor import Tensor
from keenflow.distribute import roles
from keenflow.distribute.extended import DefaultExtended, OneDeviceExtended, StrategyExtended
from keenflow.distribute.options import ReduceOp, as_reduce_op
from keenflow.distribute.reducers import CrossDeviceOps, ReductionToOneDevice, column_of
from keenflow.distribute.replica_context import ReplicaContext
from keenflow.distribute.values import ValueContext, local_results, regroup, select
from keenflow.function import autograph
from keenflow.function.methods import BoundFunction
from keenflow.function.polymorphic import Function, function
from keenflow.ops import cast, measures, reduce
from keenflow.ops.variable import Variable


class Strategy:
    """Runs one function on several replicas, whose variables are kept in step."""

    def __init__(self, extended: StrategyExtended) -> None:
        self._extended = extended
        self._staged: weakref.WeakKeyDictionary[Function, Any] = weakref.WeakKeyDictionary()

    @property
    def extended(self) -> StrategyExtended:
        return self._extended

    @property
    def num_replicas_in_sync(self) -> int:
        return self._extended._replica_count

    @property
    def cluster_resolver(self) -> None:
        return None

    def scope(self) -> AbstractContextManager[Any]:
        """Inside, new variables get a copy on each replica, and the context is cross-replica."""
        return _Scope(self)

    def run(
        self,
        fn: Callable[..., Any],
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
        options: None = None,
    ) -> Any:
        """Calls `fn` in each replica, with that replica's part of each distributed argument.

        If `fn` is a `tf.function`, all the replicas are traced into one function.
        """
        if not isinstance(args, list | tuple):
            raise ValueError(f"The `args` of `run` must be a list or a tuple, not {args!r:.200}.")
        if options is not None:
            raise NotImplementedError("keenflow's `run` has no `options`, which are for TPUs.")
        extended = self._extended
        roles.require_cross_replica(extended, "run")
        try:
            if isinstance(fn, Function | BoundFunction) and self is not _default:
                return regroup(self._stage(fn)(*args, **(kwargs or {})))
            with self.scope():
                return regroup(extended._results(autograph.callback(fn), args, kwargs or {}))
        except BaseException as failure:
            extended._abandon(failure)
            raise

    def _stage(self, fn: Function | BoundFunction) -> Any:
        """A function that traces `fn` for every replica, and lasts as long as `fn` does."""
        inner = fn._function if isinstance(fn, BoundFunction) else fn
        staged = self._staged.get(inner)
        if staged is None:
            reference = weakref.ref(inner)

            def replicated(*args: Any, **kwargs: Any) -> list[Any]:
                with self.scope():
                    return self._extended._results(_body_of(reference()), args, kwargs)

            replicated.__name__ = inner._signature.name
            options = inner._options
            staged = self._staged[inner] = function(
                replicated,
                autograph=options.autograph,
                experimental_autograph_options=options.autograph_options,
                jit_compile=options.jit_compile,
                reduce_retracing=options.reduce_retracing or options.input_signature is not None,
            )
        return staged

    def reduce(self, reduce_op: Any, value: Any, axis: Any) -> Any:
        """The sum or mean over the replicas and, unless it is None, over `axis` too."""
        roles.require_cross_replica(self._extended, "reduce")
        reduce_op = as_reduce_op(reduce_op)
        if nest.is_nested(value):
            return nest.map_structure(lambda leaf: self.reduce(reduce_op, leaf, axis), value)
        extended = self._extended
        if axis is None:
            if not extended._has_parts(reduce_op, value):
                return value if isinstance(value, Variable) else to_tensor(value)
            return extended._total(reduce_op, column_of(value))
        axes = list(axis) if isinstance(axis, list | tuple) else [axis]
        sums, counts = [], []
        for place, device in enumerate(extended.worker_devices):
            with device_scope(device):
                part = to_tensor(select(value, place, len(extended.worker_devices), True))
                sums.append(_sum_over(part, axes))
                if reduce_op is ReduceOp.MEAN:
                    sizes = measures.shape(part, dtypes.int64)
                    counts.append(reduce.reduce_prod([sizes[each] for each in axes]))
        total = extended._total(ReduceOp.SUM, sums)
        if reduce_op is ReduceOp.SUM:
            return total
        return total / cast.cast(extended._total(ReduceOp.SUM, counts), total._dtype)

    def gather(self, value: Any, axis: int) -> Any:
        """The replicas' tensors joined along `axis`, in which alone their sizes may differ."""
        roles.require_cross_replica(self._extended, "gather")
        return nest.map_structure(lambda leaf: self._extended._gather(column_of(leaf), axis), value)

    def experimental_distribute_dataset(self, dataset: Any, options: None = None) -> Any:
        """Cuts each of the dataset's batches into one for each replica."""
        from keenflow.distribute import datasets  # Most programs that distribute need no tf.data.

        return datasets.divided(self._extended, dataset, options)

    def distribute_datasets_from_function(
        self, dataset_fn: Callable[..., Any], options: None = None
    ) -> Any:
        """Each replica takes the next batch of what `dataset_fn` makes for its worker."""
        from keenflow.distribute import datasets

        return datasets.from_function(self._extended, dataset_fn, options)

    experimental_distribute_datasets_from_function = distribute_datasets_from_function

    def experimental_local_results(self, value: Any) -> tuple[Any, ...]:
        """The value of each replica in this process."""
        return local_results(value)

    unwrap = experimental_local_results

    def experimental_distribute_values_from_function(
        self, value_fn: Callable[[ValueContext], Any]
    ) -> Any:
        """A distributed value whose parts `value_fn` makes, one for each replica."""
        extended = self._extended
        ids = [extended._first_replica + place for place in range(len(extended.worker_devices))]
        return regroup([value_fn(ValueContext(each, extended._replica_count)) for each in ids])

    def __copy__(self) -> "Strategy":
        return self

    def __deepcopy__(self, memo: Any) -> "Strategy":
        """A copy of a model stays under the same strategy."""
        return self


class _Scope:
    """It can be kept, and entered again."""

    def __init__(self, strategy: Strategy) -> None:
        self._strategy = strategy
        self._entered: list[AbstractContextManager[None]] = []

    def __enter__(self) -> Strategy:
        scope = self._strategy._extended._scope()
        scope.__enter__()
        self._entered.append(scope)
        return self._strategy

    def __exit__(self, *exception: object) -> None:
        self._entered.pop().__exit__(None, None, None)


def _body_of(fn: Any) -> Callable[..., Any]:
    """A function's Python code as one replica calls it."""

    def body(*args: Any, **kwargs: Any) -> Any:
        if fn.input_signature is not None:
            leaves = fn._describe(args, kwargs)[2][: len(nest.flatten(fn.input_signature))]
            args, kwargs = nest.pack_sequence_as(fn.input_signature, leaves), {}
        code = fn.python_function
        results = (autograph.callback(code) if fn._options.autograph else code)(*args, **kwargs)
        return nest.map_structure(lambda x: x.value() if isinstance(x, Variable) else x, results)

    return body


def _sum_over(part: Tensor, axes: Sequence[Any]) -> Tensor:
    rank = None if part._shape is None else len(part._shape)
    for axis in axes:
        if rank is not None and isinstance(axis, int) and not -rank <= axis < rank:
            raise ValueError(f"Cannot reduce over axis {axis} of a value of shape {part.shape}.")
    return reduce.reduce_sum(part, list(axes))


def _resolve(devices: Sequence[Any]) -> list[str]:
    """Full names. With soft placement, an absent device means CPU:0, as it does for an op."""
    context = current_context()
    specs = [HOST.make_merged_spec(as_spec(getattr(x, "name", x))) for x in devices]
    if len(set(specs)) < len(specs):
        raise AssertionError(f"A strategy's devices must all differ, but are {list(devices)}.")
    return [context._devices.get(spec, context.soft_placement).name for spec in specs]


class MirroredStrategy(Strategy):
    """One replica on each device. By default those are this process's GPUs, or else its CPUs."""

    def __init__(
        self, devices: Sequence[Any] | None = None, cross_device_ops: CrossDeviceOps | None = None
    ) -> None:
        if isinstance(devices, str):
            raise ValueError(f"`devices` must be a list of devices, not the one name {devices!r}.")
        if not isinstance(cross_device_ops, CrossDeviceOps | None):
            raise TypeError(f"Expected a CrossDeviceOps, but got {cross_device_ops!r}.")
        own = current_context().devices()
        gpus, cpus = [x for x in own if x.is_preferred], [x for x in own if x.is_host]
        names = _resolve(devices or gpus or cpus)
        super().__init__(StrategyExtended(self, names, cross_device_ops or ReductionToOneDevice()))


class OneDeviceStrategy(Strategy):
    """One replica, and ordinary variables, on one device."""

    def __init__(self, device: Any) -> None:
        super().__init__(OneDeviceExtended(self, _resolve([device]), ReductionToOneDevice()))


class _DefaultStrategy(Strategy):
    def __init__(self) -> None:
        super().__init__(DefaultExtended(self, [HOST.to_string()], ReductionToOneDevice()))


_default = _DefaultStrategy()


def get_strategy() -> Strategy:
    """The strategy whose scope is open, or else the default one, which has one replica."""
    role = roles.current()
    strategy: Strategy = _default if role is None else role.extended._strategy
    return strategy


def has_strategy() -> bool:
    return get_strategy() is not _default


def get_replica_context() -> ReplicaContext | None:
    """None in a cross-replica context."""
    return (roles.current() or _default._extended._replica_roles[0]).replica


def in_cross_replica_context() -> bool:
    return get_replica_context() is None
