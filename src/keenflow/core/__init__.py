"""Dtypes, shapes, errors, tensors, op declarations and dispatch. Knows no op by name."""
