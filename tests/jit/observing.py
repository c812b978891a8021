"""Ways for tests to see what the compiler did."""

from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import numpy as np

import keenflow as tf
from keenflow.graph.interpreter import Interpreter
from keenflow.jit import executable, staging
from keenflow.jit.cpu import llvm, runtime

_OLDER_PROCESSORS = {
    "avx2": llvm.Target("haswell", "+avx,+avx2,+fma"),
    "sse": llvm.Target("nehalem", "+sse4.2"),
}


def targets():
    """The host, and the narrower processors whose code it can run."""
    host = llvm.host()
    older = {
        name: target
        for name, target in _OLDER_PROCESSORS.items()
        if target.cpu != host.cpu
        and all(host.has(feature[1:]) for feature in target.features.split(","))
    }
    return {"host": host, **older}


def compiling_for(name):
    return mock.patch.object(llvm, "host", return_value=targets()[name])


def on_threads(count):
    return mock.patch.object(runtime, "thread_count", return_value=count)


@contextmanager
def watching():
    """Collects each compilation's stages, and the name of each op that a function runs on NumPy."""
    seen = SimpleNamespace(compiled=[], numpy_ops=[])
    run_node = Interpreter.run_node

    def stage(*arguments):
        staged = staging.stage(*arguments)
        seen.compiled.append(staged.stages)
        return staged

    def node(interpreter, position, slots):
        seen.numpy_ops.append(interpreter.graph.nodes[position].op.name)
        run_node(interpreter, position, slots)

    def node_by_node(interpreter, arrays):
        return interpreter.watched(arrays, lambda *_: None)

    with (
        mock.patch.object(executable, "stage", stage),
        mock.patch.object(Interpreter, "run_node", node),
        mock.patch.object(Interpreter, "__call__", node_by_node),
    ):
        yield seen


def natively(function, *arrays):
    """The result as NumPy arrays, from a run that is native code alone."""
    with watching() as seen:
        result = tf.function(function, jit_compile=True)(*map(tf.constant, arrays))
    assert seen.numpy_ops == []
    return tf.nest.map_structure(np.asarray, result)


def plan_of(function, *arguments):
    """The plan of a function that is one native call."""
    with watching() as seen:
        tf.function(function, jit_compile=True)(*arguments)
    ((only,),) = seen.compiled
    return only.plan
