"""`tf.vectorized_map`: the function is traced for one row, and its graph replayed on the batch."""

from collections.abc import Callable, Sequence
from typing import Any

from keenflow.autodiff.batching import first_size, vmap
from keenflow.core import errors, nest
from keenflow.core.convert import to_tensor
from keenflow.core.op import Op
from keenflow.core.tensor import Tensor
from keenflow.core.tensor_spec import TensorSpec
from keenflow.function import autograph
from keenflow.function.polymorphic import function
from keenflow.ops import batching, comparison, movement

__all__ = ["vectorized_map"]


def vectorized_map(
    fn: Callable[[Any], Any], elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """The results of `fn` for each row of `elems`, stacked, computed by ops on whole batches.

    `elems` may be a nest, in which a tensor of one row is repeated. An op that cannot take a batch
    runs row by row, with a logged warning if `warn`; without `fallback_to_while_loop` it raises.
    """
    tensors = [to_tensor(x) for x in nest.flatten(elems)]
    if not tensors or any(x._shape == () for x in tensors):
        raise ValueError(f"vectorized_map needs tensors of rank 1 or more, but got {elems!r}.")
    sizes = [first_size(x) for x in tensors]
    size = _common_size(sizes)
    shared: dict[int, Tensor] = {}
    for place, (x, own) in enumerate(zip(tensors, sizes, strict=True)):
        if isinstance(own, Tensor):
            if own is not size:
                rows = batching.joined([size], batching.sizes_of(x)[1:])
                tensors[place] = movement.broadcast_to(x, rows)
        elif own == 1 and (isinstance(size, Tensor) or size != 1):
            shared[place] = x[0]

    def mapped(*row: Tensor) -> Any:
        return autograph.callback(fn)(nest.pack_sequence_as(elems, row))

    def on_loop(op: Op) -> None:
        problem = f"vectorized_map has no batch rule for {op.name} with these inputs"
        if not fallback_to_while_loop:
            raise ValueError(f"{problem}. To run it row by row, pass fallback_to_while_loop=True.")
        if warn:
            import logging  # Not needed at start-up.

            logging.getLogger("keenflow").warning("%s, so it runs row by row.", problem)

    specs = [TensorSpec(x._shape and x._shape[1:], x._dtype) for x in tensors]
    traced = function(mapped, autograph=False).get_concrete_function(*specs)
    return vmap(
        lambda *row: traced(*[shared.get(place, x) for place, x in enumerate(row)]),
        tensors,
        size,
        on_loop,
    )


def _common_size(sizes: Sequence[Any]) -> Any:
    known = {size for size in sizes if not isinstance(size, Tensor)} - {1}
    if len(known) > 1:
        raise errors.invalid(
            f"The tensors of vectorized_map need one first size, or 1, but have {sorted(known)}"
        )
    unknown = [size for size in sizes if isinstance(size, Tensor)]
    if known or not unknown:
        return known.pop() if known else 1
    common = unknown[0]
    for size in unknown[1:]:
        common = comparison.where(comparison.equal(common, 1), size, common)
    return common
