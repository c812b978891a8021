"""Ops that move, pick and count the elements of arrays."""

EXPORTS: dict[str, str] = {
    "ops.padding": "pad",
    "ops.reversing": "reverse reverse_sequence roll",
}
