"""The single ops in CuPy."""

from benchmarks.case import Case


def build(cupy, workload, _compiler):
    x, y = map(cupy.asarray, workload.inputs())
    calls = {
        "add": lambda: x + y,
        "scale": lambda: x * 1.5,
        "tanh": lambda: cupy.tanh(x),
        "matmul": lambda: cupy.matmul(x, y),
        "sum": lambda: cupy.sum(x),
    }
    return Case(calls[workload.op])
