"""Dtypes, shapes, errors, tensors, op declarations and dispatch. Knows no op by name."""

import sys

# The thread pool and the arenas of compiled code are guarded by the GIL alone.
if not getattr(sys, "_is_gil_enabled", lambda: True)():
    raise ImportError("keenflow needs the GIL. Set PYTHON_GIL=1, or use an ordinary Python.")
