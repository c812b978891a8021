"""Strings, sparse and ragged tensors, and lookup tables."""

EXPORTS: dict[str, str] = {
    "ops.sparse.tensor": "SparseTensor SparseTensorSpec sparse.SparseTensor",
}
