"""`tf.data.Dataset`. Each method works out the new elements' spec, and stages a pipeline.

Stages run one element at a time and in order, so arguments about parallelism change nothing.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from keenflow.core import dtypes, nest
from keenflow.core.convert import to_tensor
from keenflow.core.state import local
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_spec import TensorSpec
from keenflow.data import (
    arguments,
    batches,
    elements,
    functions,
    pipeline,
    prefetching,
    rearranging,
    stages,
    stored,
)
from keenflow.data.arguments import flag, integer
from keenflow.data.functions import Traced
from keenflow.data.handles import Handle, HandleSpec, declare, staged
from keenflow.data.iterators import Iterator, NumpyIterator
from keenflow.data.kinds import layout_of
from keenflow.data.options import Options
from keenflow.formats import file_ops
from keenflow.function import autograph
from keenflow.function.autograph.iteration import Turns
from keenflow.ops import cast, checks, reduce

Function = Callable[..., Any]

_SAME = object()

cardinality_of = declare(
    "DatasetCardinality",
    "input_dataset: variant",
    "cardinality: int64",
    kernel=lambda dataset: dataset.item().count,
    shape=lambda dataset: (),
)


class Dataset(Handle):
    """A sequence of elements, each a tensor, a composite, or a tuple or dict of elements."""

    _options = Options()

    def __init__(self, variant_tensor: Tensor) -> None:
        self._variant = variant_tensor

    # Sources

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        return from_list([tensors])

    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        if isinstance(tensors, list) and tensors and isinstance(tensors[0], Dataset):
            return from_list(tensors)
        element = elements.normalized(tensors)
        whole = elements.spec_of(element)
        spec, _ = arguments.row_spec(whole, "from_tensor_slices")
        if not all(isinstance(leaf, TensorSpec) for leaf in elements.leaves(whole)):
            return from_list([element]).unbatch()
        return made(spec, pipeline.slices, elements.parts(element))

    @staticmethod
    def from_generator(
        generator: Function,
        output_types: Any = None,
        output_shapes: Any = None,
        args: Sequence[Any] | None = None,
        output_signature: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """Each iterator calls `generator` anew, with NumPy copies of `args`."""
        if not callable(generator):
            raise TypeError(f"`generator` must be callable, not {generator!r}.")
        spec = arguments.generator_spec(output_types, output_shapes, output_signature)
        build = functools.partial(functions.generated, generator, spec, output_signature is None)
        return made(spec, build, [] if args is None else list(map(to_tensor, args)))

    @staticmethod
    def range(*args: Any, output_type: Any = dtypes.int64, name: str | None = None) -> Dataset:
        if not 1 <= len(args) <= 3:
            raise ValueError(f"`range` takes 1 to 3 bounds, not {len(args)}.")
        bounds = [0, *args, 1] if len(args) == 1 else [*args, 1][:3]
        dtype = dtypes.as_dtype(output_type)
        if dtype not in dtypes.REALS:
            raise TypeError(f"A range holds real numbers, not {dtype.name}.")
        return made(TensorSpec((), dtype), pipeline.numbers, *map(integer, bounds), dtype)

    @staticmethod
    def counter(
        start: Any = 0, step: Any = 1, dtype: Any = dtypes.int64, name: str | None = None
    ) -> Dataset:
        spec = TensorSpec((), dtype)
        return made(spec, pipeline.counter, integer(start), integer(step), spec.dtype)

    @staticmethod
    def list_files(
        file_pattern: Any, shuffle: bool | None = None, seed: Any = None, name: str | None = None
    ) -> Dataset:
        """The paths that match any of the patterns. They are shuffled unless `shuffle` is False."""
        patterns = file_ops.as_paths(file_pattern)
        paths = file_ops.matching_files(patterns)
        found = made(TensorSpec((), dtypes.string), stored.matches, [patterns, paths])
        return found if shuffle is False else found.shuffle(pipeline.UNKNOWN, seed)

    @staticmethod
    def zip(*args: Any, datasets: Any = None, name: str | None = None) -> Dataset:
        if bool(args) == (datasets is not None):
            raise TypeError("`zip` takes its datasets either by position or as `datasets`.")
        given = datasets if not args else args[0] if len(args) == 1 else args
        if isinstance(given, list):
            raise TypeError("`zip` takes tuples and dicts of datasets, not a list.")
        sources = list(map(_checked, nest.flatten(given)))
        spec = nest.pack_sequence_as(given, [source._element_spec for source in sources])
        return made(spec, stages.zipped, *sources)

    # Transformations

    def _then(self, build: Function, *more: Any, spec: Any = _SAME) -> Dataset:
        return made(self._element_spec if spec is _SAME else spec, build, self, *more)

    def _traced(self, function: Function, action: str) -> Traced:
        return Traced(function, self._element_spec, action)

    def apply(self, transformation_func: Callable[[Dataset], Dataset]) -> Dataset:
        return _checked(transformation_func(self))

    def map(
        self,
        map_func: Function,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """`map_func` is traced once, now, as by `tf.function`."""
        traced = self._traced(map_func, "map")
        return self._then(stages.mapped, traced, spec=traced.spec)

    def filter(self, predicate: Function, name: str | None = None) -> Dataset:
        traced = self._traced(predicate, "filter").expect(dtypes.bool, "predicate")
        return self._then(stages.filtered, traced)

    def take_while(self, predicate: Function, name: str | None = None) -> Dataset:
        traced = self._traced(predicate, "take_while").expect(dtypes.bool, "predicate")
        return self._then(stages.taken_while, traced)

    def flat_map(self, map_func: Function, name: str | None = None) -> Dataset:
        return self.interleave(map_func, 1)

    def interleave(
        self,
        map_func: Function,
        cycle_length: Any = None,
        block_length: Any = None,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """By default, the cycle has a dataset for each core."""
        sources = self.map(map_func)
        inner = sources._element_spec
        if not isinstance(inner, DatasetSpec):
            raise TypeError(f"`map_func` must return a dataset, not {inner!r}.")
        lengths = integer(cycle_length, pipeline.AUTOTUNE), integer(block_length, 1)
        return sources._then(stages.interleaved, *lengths, spec=inner.element_spec)

    def scan(self, initial_state: Any, scan_func: Function, name: str | None = None) -> Dataset:
        def state_of(returned: Any) -> Any:
            if not (isinstance(returned, tuple) and len(returned) == 2):
                raise TypeError(f"`scan_func` must return a state and an output: {returned!r}")
            return returned[0]

        state = elements.normalized(initial_state)
        traced, _ = functions.traced_with_state(
            scan_func, elements.spec_of(state), self._element_spec, "scan", state_of
        )
        return self._then(stages.scanned, traced, elements.parts(state), spec=traced.spec[1])

    def batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        num_parallel_calls: Any = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        size, drops = integer(batch_size), flag(drop_remainder)
        spec = arguments.batch_spec(self._element_spec, size, drops, "batch")
        return self._then(batches.batched, size, drops, layout_of(self._element_spec), spec=spec)

    def padded_batch(
        self,
        batch_size: Any,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: Any = False,
        name: str | None = None,
    ) -> Dataset:
        size, drops = integer(batch_size), flag(drop_remainder)
        one, sizes, fillers = arguments.padding(self._element_spec, padded_shapes, padding_values)
        spec = arguments.batch_spec(one, size, drops, "padded_batch")
        return self._then(batches.padded, size, drops, sizes, fillers, spec=spec)

    def ragged_batch(
        self,
        batch_size: Any,
        drop_remainder: Any = False,
        row_splits_dtype: Any = dtypes.int64,
        name: str | None = None,
    ) -> Dataset:
        """A dense leaf whose shape is not fully known gives a ragged batch."""
        function, spec = arguments.as_ragged(self._element_spec, dtypes.as_dtype(row_splits_dtype))
        ragged = self._then(
            stages.mapped, Traced(function, (self._element_spec,), "batch"), spec=spec
        )
        return ragged.batch(batch_size, drop_remainder)

    def bucket_by_sequence_length(
        self,
        element_length_func: Function,
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Padded batches of elements whose lengths lie between the same two boundaries."""
        if len(bucket_batch_sizes) != len(bucket_boundaries) + 1:
            raise ValueError("There must be one more batch size than there are boundaries.")
        bounds, sizes = integer(bucket_boundaries), integer(bucket_batch_sizes)

        def bucket(*element: Any) -> Tensor:
            length = cast.cast(autograph.callback(element_length_func)(*element), dtypes.int64)
            return reduce.reduce_sum(cast.cast(bounds <= length, dtypes.int64))

        def batch(key: Tensor, window: Dataset) -> Dataset:
            if no_padding:
                return window.batch(sizes[key], drop_remainder)
            wanted = padded_shapes
            if pad_to_bucket_boundary:
                checks.Assert(key < len(bucket_boundaries), "An element is past the last boundary")
                wanted = arguments.filled_shapes(window._element_spec, wanted, bounds[key] - 1)
            return window.padded_batch(sizes[key], wanted, padding_values, drop_remainder)

        return self.group_by_window(bucket, batch, window_size_func=lambda key: sizes[key])

    def unbatch(self, name: str | None = None) -> Dataset:
        spec, size = arguments.row_spec(self._element_spec, "unbatch")
        return self._then(batches.unbatched, layout_of(self._element_spec), size, spec=spec)

    def rebatch(
        self, batch_size: Any, drop_remainder: Any = False, name: str | None = None
    ) -> Dataset:
        if to_tensor(batch_size).shape.rank:
            raise NotImplementedError("keenflow's `rebatch` takes one size, not a list of them.")
        return self.unbatch().batch(batch_size, drop_remainder)

    def window(
        self,
        size: Any,
        shift: Any = None,
        stride: Any = 1,
        drop_remainder: Any = False,
        name: str | None = None,
    ) -> Dataset:
        """Each leaf of an element becomes a dataset of up to `size` of its values."""
        steps = integer(size), integer(shift, size), integer(stride), flag(drop_remainder)
        spec = elements.map_leaves(DatasetSpec, self._element_spec)
        return self._then(stages.windows, *steps, elements.spans(self._element_spec), spec=spec)

    def group_by_window(
        self,
        key_func: Function,
        reduce_func: Function,
        window_size: Any = None,
        window_size_func: Function | None = None,
        name: str | None = None,
    ) -> Dataset:
        if (window_size is None) == (window_size_func is None):
            raise ValueError("Give either `window_size` or `window_size_func`.")
        key = TensorSpec((), dtypes.int64)
        key_of = self._traced(key_func, "group_by_window").expect(dtypes.int64, "key_func")
        size_of = Traced(window_size_func or (lambda key: integer(window_size)), key, "window_size")
        size_of.expect(dtypes.int64, "window_size_func")
        groups = self._then(stages.grouped, key_of, size_of, spec=(key, self._type_spec))
        return groups.flat_map(reduce_func)

    def shuffle(
        self,
        buffer_size: Any,
        seed: Any = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
    ) -> Dataset:
        """With a seed, its own or the global one, every pass has TensorFlow's order."""
        reshuffles = reshuffle_each_iteration is None or bool(reshuffle_each_iteration)
        seeds = arguments.seeds(seed)
        return self._then(rearranging.shuffle, integer(buffer_size), *seeds, reshuffles)

    def repeat(self, count: Any = None, name: str | None = None) -> Dataset:
        return self._then(rearranging.repeat, integer(count, -1))

    def take(self, count: Any, name: str | None = None) -> Dataset:
        return self._then(rearranging.take, integer(count))

    def skip(self, count: Any, name: str | None = None) -> Dataset:
        return self._then(rearranging.skip, integer(count))

    def shard(self, num_shards: Any, index: Any, name: str | None = None) -> Dataset:
        return self._then(rearranging.shard, integer(num_shards), integer(index))

    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        spec = elements.covering(self._element_spec, _checked(dataset)._element_spec)
        return self._then(stages.concatenated, dataset, spec=spec)

    def enumerate(self, start: Any = 0, name: str | None = None) -> Dataset:
        return Dataset.zip(Dataset.counter(start), self)

    def unique(self, name: str | None = None) -> Dataset:
        spec = self._element_spec
        if not (isinstance(spec, TensorSpec) and spec.dtype in {*dtypes.INDICES, dtypes.string}):
            raise TypeError(f"`unique` takes one int32, int64 or string tensor, not {spec!r}.")
        return self._then(stages.distinct)

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        return self._then(stages.forgiving, bool(log_warning))

    def cache(self, filename: Any = "", name: str | None = None) -> Dataset:
        """Keeps the first whole pass: in memory, or in a file that later programs read too."""
        parts = tuple(elements.parts(self._element_spec))
        return self._then(stored.cached, file_ops.as_paths(filename), parts)

    def prefetch(self, buffer_size: Any, name: str | None = None) -> Dataset:
        return self._then(prefetching.prefetched, integer(buffer_size, pipeline.AUTOTUNE))

    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        result = Dataset._of(self._variant, self._element_spec)
        result._options = self._options.merge(options)
        return result

    # Results

    def options(self) -> Options:
        return copy.deepcopy(self._options)

    def cardinality(self) -> Tensor:
        count: Tensor = cardinality_of(self._variant)
        return count

    def reduce(self, initial_state: Any, reduce_func: Function, name: str | None = None) -> Any:
        state = elements.normalized(initial_state)
        traced, spec = functions.traced_with_state(
            reduce_func, elements.spec_of(state), self._element_spec, "reduce", lambda x: x
        )
        last = self._then(stages.reduced, traced, elements.parts(state), spec=spec)
        return iter(last).get_next()

    def get_single_element(self, name: str | None = None) -> Any:
        return iter(self._then(stages.only)).get_next()

    def as_numpy_iterator(self) -> NumpyIterator:
        return NumpyIterator(self)

    def __iter__(self) -> Iterator:
        iterator: Iterator = Iterator._over(self)
        return iterator

    def __bool__(self) -> bool:
        return True

    def __len__(self) -> int:
        if local.state.context is not None:
            raise TypeError("A traced dataset has no len(). Use its cardinality().")
        count: int = int(self.cardinality())
        if count < 0:
            cause = "infinite" if count == pipeline.INFINITE else "unknown"
            raise TypeError(f"The length of the dataset is {cause}.")
        return count

    # In a trace

    @property
    def _type_spec(self) -> DatasetSpec:
        return DatasetSpec(self._element_spec)

    def _staged_turns(self) -> Turns:
        return iter(self)._staged_turns()

    def _staged_enumerate(self, start: Any = 0) -> Dataset:
        return self.enumerate(start)

    def _staged_zip(*datasets: Any, strict: bool = False) -> Dataset:
        if strict:
            raise ValueError("`zip` of datasets cannot be `strict`.")
        return Dataset.zip(datasets=datasets)

    def _staged_len(self) -> Tensor:
        count = self.cardinality()
        checks.Assert(count >= 0, "The length of the dataset is infinite or unknown")
        return count


Dataset.value_type = Dataset


class DatasetSpec(HandleSpec):
    """Describes the datasets whose elements fit `element_spec`."""

    def __init__(self, element_spec: Any, dataset_shape: Any = ()) -> None:
        if list(dataset_shape):
            raise NotImplementedError("keenflow has no batches of datasets: `dataset_shape` is ().")
        super().__init__(element_spec)

    @property
    def value_type(self) -> type:
        return Dataset


def _checked(dataset: Any) -> Dataset:
    if not isinstance(dataset, Dataset):
        raise TypeError(f"Expected a tf.data.Dataset, but got {dataset!r:.200}.")
    return dataset


def made(spec: Any, build: Function, *given: Any) -> Dataset:
    """The dataset of `staged(build, *given)`, with the options of those that it is made of."""
    dataset = Dataset._of(staged(build, *given), spec)
    for source in given:
        if isinstance(source, Dataset) and source._options is not Dataset._options:
            dataset._options = dataset._options.merge(source._options)
    return dataset


def from_list(values: Sequence[Any]) -> Dataset:
    if not values:
        raise ValueError("A dataset cannot be made of an empty list.")
    listed = list(map(elements.normalized, values))
    spec = elements.covering(*map(elements.spec_of, listed))
    return made(spec, lambda *rows: pipeline.listed(rows), *map(elements.parts, listed))
