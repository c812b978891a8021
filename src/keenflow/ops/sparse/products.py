"""The product of two sparse matrices, or of two batches of them, through variants in CSR form."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keenflow.core import dtypes
from keenflow.core.attributes import Attr
from keenflow.core.dtypes import DType
from keenflow.core.errors import invalid
from keenflow.core.op import Forward, Op, Operand
from keenflow.core.shapes import Shape, Size, show
from keenflow.core.tensor import Array, Tensor
from keenflow.ops.indices import Gradients
from keenflow.ops.sparse import entries
from keenflow.ops.sparse.math_ops import SparseAddGrad
from keenflow.ops.sparse.reduction_ops import sums

_ELEMENTS = frozenset({dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128})
_PARTS = "indices: int64, values: {}, dense_shape: int64"


class _Matrices:
    """What the variant holds: entries in order of rows. As a gradient, it adds up with another."""

    def __init__(self, places: Array, values: Array, sizes: Sequence[int]) -> None:
        self.places, self.values, self.shape = places, values, tuple(sizes)

    def zeros_like(self) -> "_Matrices":
        return _Matrices(self.places[:0], self.values[:0], self.shape)

    def __add__(self, other: Any) -> "_Matrices":
        if type(other) is not _Matrices:
            return self
        places, numbers = entries.distinct(np.concatenate([self.places, other.places]))
        values = np.concatenate([self.values, other.values])
        return _Matrices(places, sums(len(places), numbers, values), self.shape)

    __radd__ = __add__

    def flipped(self, transpose: bool, adjoint: bool) -> "_Matrices":
        """In no order, which a product does not need."""
        if transpose and adjoint:
            raise invalid("A matrix may be transposed or adjoint, but not both")
        if not (transpose or adjoint):
            return self
        axes = [0, 2, 1] if len(self.shape) == 3 else [1, 0]
        values = self.values.conj() if adjoint else self.values
        return _Matrices(self.places[:, axes], values, [self.shape[axis] for axis in axes])

    def repeated(self, count: int) -> "_Matrices":
        """A batch of `count`, from such a batch or from one matrix."""
        if self.shape[:-2] == (count,):
            return self
        members = np.repeat(np.arange(count), len(self.values))
        places = np.column_stack([members, np.tile(self.places[:, -2:], (count, 1))])
        return _Matrices(places, np.tile(self.values, count), [count, *self.shape[-2:]])

    def __repr__(self) -> str:
        return f"<sparse matrix {show(self.shape)} with {len(self.values)} entries>"


def _held(variant: Array, dtype: DType) -> _Matrices:
    held = variant.item() if variant.shape == () else None
    if type(held) is not _Matrices:
        raise invalid("The input is not a CSR sparse matrix")
    if held.values.dtype != dtype._numpy:
        raise invalid(f"The sparse matrix holds {held.values.dtype}, not {dtype.name}")
    return held


def _variant_shape(*parts: Any) -> Shape:
    rank = entries.measure(*parts)[1]
    if rank not in (None, 2, 3):
        raise invalid(f"A sparse matrix must have rank 2 or 3, not {rank}")
    return ()


def _of_rank(rank: Size) -> Shape:
    return None if rank is None else (None,) * rank


def _rank(*variants: Operand) -> Size:
    held = [variant.held for variant in variants]
    return None if None in held else max(len(shape or ()) for shape in held)


def _to_variant(places: Array, values: Array, sizes: Array) -> _Matrices:
    _variant_shape(places, values, sizes)
    entries.check_bounds(places, sizes)
    order = entries.keys(places).argsort(kind="stable")
    return _Matrices(places[order], values[order], sizes.tolist())


def _to_variant_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    """A product's gradient has entries of its own, among which each input's is looked up."""
    wanted, values, _ = forward.inputs
    places, found, _ = CSRSparseMatrixToSparseTensor(upstream, type=values.dtype)
    return [None, SparseAddGrad(found, wanted, wanted, places)[0], None]


def _to_parts(variant: Array, type: DType) -> list[Array]:
    held = _held(variant, type)
    return [held.places, held.values, np.array(held.shape, np.int64)]


SparseTensorToCSRSparseMatrix: Op = Op(
    "SparseTensorToCSRSparseMatrix",
    _PARTS.format("T"),
    "sparse_matrix: variant",
    types={"T": _ELEMENTS},
    kernel=_to_variant,
    shape=_variant_shape,
    wraps=lambda *parts: _of_rank(entries.measure(*parts)[1]),
    saves="indices values",
    gradient=_to_variant_gradient,
)
CSRSparseMatrixToSparseTensor: Op = Op(
    "CSRSparseMatrixToSparseTensor",
    "sparse_matrix: variant",
    _PARTS.format("type"),
    types={"type": _ELEMENTS},
    attrs={"type": Attr("type")},
    kernel=_to_parts,
    shape=lambda variant, type: entries.part_shapes(_rank(variant)),
    saves="out",
    gradient=entries.gradient_of(
        lambda f, g: [SparseTensorToCSRSparseMatrix(f.output[0], g, f.output[2])], 0, output=1
    ),
)


def _multiply(
    a: Array,
    b: Array,
    type: DType,
    transpose_a: bool,
    transpose_b: bool,
    adjoint_a: bool,
    adjoint_b: bool,
) -> _Matrices:
    """One product serves a whole batch, whose members are blocks along a diagonal."""
    from scipy.sparse import csr_array

    x = _held(a, type).flipped(transpose_a, adjoint_a)
    y = _held(b, type).flipped(transpose_b, adjoint_b)
    counts = {*x.shape[:-2], *y.shape[:-2]} - {1}
    if x.shape[-1] != y.shape[-2] or len(counts) > 1:
        raise invalid(f"Cannot multiply sparse matrices {show(x.shape)} and {show(y.shape)}")
    count, rank = max(counts, default=1), max(len(x.shape), len(y.shape))
    x, y = x.repeated(count), y.repeated(count)
    # Only the rows and columns in use are numbered, since the dense shapes may be vast.
    rows, row_of = entries.distinct(x.places[:, :2])
    depths, depth_of = entries.distinct(np.concatenate([x.places[:, ::2], y.places[:, :2]]))
    columns, column_of = np.unique(y.places[:, 2], return_inverse=True)
    of_x, of_y = np.split(depth_of, [len(x.values)])

    def product(x_values: Array, y_values: Array) -> Any:
        left = csr_array((x_values, (row_of, of_x)), (len(rows), len(depths)))
        right = csr_array((y_values, (of_y, column_of)), (len(depths), len(columns)))
        return (left @ right).sorted_indices().tocoo()

    found = product(x.values, y.values)
    # SciPy drops an entry whose terms cancel, but the pattern must not depend on the values.
    every = product(np.ones(len(x.values), bool), np.ones(len(y.values), bool))
    keys = [each.row.astype(np.int64) * len(columns) + each.col for each in (every, found)]
    values = np.zeros(every.nnz, type._numpy)
    values[keys[0].searchsorted(keys[1])] = found.data
    places = np.column_stack([rows[every.row], columns[every.col]])
    return _Matrices(places[:, -rank:], values, [count, x.shape[1], y.shape[2]][-rank:])


def _multiply_gradient(forward: Forward, upstream: Tensor, needs: Sequence[bool]) -> Gradients:
    a, b = forward.inputs
    attrs = forward.attrs
    if attrs["type"].is_complex and (attrs["transpose_a"] or attrs["transpose_b"]):
        raise NotImplementedError(
            "The gradient of SparseMatrixSparseMatMul for transposed complex matrices"
        )
    flips_a = attrs["transpose_a"] or attrs["adjoint_a"]
    flips_b = attrs["transpose_b"] or attrs["adjoint_b"]

    def times(x: Tensor, adjoint_x: bool, y: Tensor, adjoint_y: bool) -> Tensor:
        return sparse_matrix_sparse_mat_mul(x, y, attrs["type"], False, False, adjoint_x, adjoint_y)

    of_a = (b, flips_b, upstream, True) if flips_a else (upstream, False, b, not flips_b)
    of_b = (upstream, True, a, flips_a) if flips_b else (a, not flips_a, upstream, False)
    return [times(*of) if needed else None for of, needed in zip((of_a, of_b), needs, strict=True)]


SparseMatrixSparseMatMul = Op(
    "SparseMatrixSparseMatMul",
    "a: variant, b: variant",
    "c: variant",
    types={"type": _ELEMENTS},
    attrs={
        "type": Attr("type"),
        **dict.fromkeys(("transpose_a", "transpose_b", "adjoint_a", "adjoint_b"), False),
    },
    kernel=_multiply,
    shape=lambda a, b, **attrs: (),
    wraps=lambda a, b, **attrs: _of_rank(_rank(a, b)),
    saves="a b",
    gradient=_multiply_gradient,
)


class _Parts(NamedTuple):
    indices: Tensor
    values: Tensor
    dense_shape: Tensor


def sparse_tensor_to_csr_sparse_matrix(
    indices: Any, values: Any, dense_shape: Any, name: str | None = None
) -> Tensor:
    variant: Tensor = SparseTensorToCSRSparseMatrix(indices, values, dense_shape)
    return variant


def csr_sparse_matrix_to_sparse_tensor(
    sparse_matrix: Any, type: Any, name: str | None = None
) -> _Parts:
    return _Parts(*CSRSparseMatrixToSparseTensor(sparse_matrix, type=dtypes.as_dtype(type)))


def sparse_matrix_sparse_mat_mul(
    a: Any,
    b: Any,
    type: Any,
    transpose_a: bool = False,
    transpose_b: bool = False,
    adjoint_a: bool = False,
    adjoint_b: bool = False,
    name: str | None = None,
) -> Tensor:
    product: Tensor = SparseMatrixSparseMatMul(
        a,
        b,
        type=dtypes.as_dtype(type),
        transpose_a=bool(transpose_a),
        transpose_b=bool(transpose_b),
        adjoint_a=bool(adjoint_a),
        adjoint_b=bool(adjoint_b),
    )
    return product
