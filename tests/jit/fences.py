"""Runs compiled code with every array, results and temporaries too, against a forbidden page."""

import dataclasses
from contextlib import contextmanager
from unittest import mock

import numpy as np

from keenflow.jit.cpu import entry
from keenflow.jit.extents import at
from keenflow.jit.loops import nested
from keenflow.jit.memory import buffers_of
from tests.jit.test_kernels import fenced


@contextmanager
def fencing_every_buffer():
    """For code that is compiled meanwhile. Each call runs twice, once against each end.

    The buffers start as NaN, so an element that is read before it is written shows too.
    """
    emit_module, load, made = entry.emit_module, entry.load, {}

    def emit_with_buffers_passed(plan, symbol_count, *rest):
        used = [buffer for kernel in nested(plan.kernels) for buffer in buffers_of(kernel)]
        own = [x for x in dict.fromkeys([*plan.results, *used]) if x not in plan.arguments]
        passed = dataclasses.replace(plan, arguments=[*plan.arguments, *own], results=[])
        ir = emit_module(passed, symbol_count, *rest)
        made[ir] = own, len(plan.results), symbol_count
        return ir

    def load_with_buffers(ir, *rest):
        (native, from_cache), (own, result_count, symbol_count) = load(ir, *rest), made[ir]

        def blank(buffer, symbols):
            shape = [at(size, symbols) for size in buffer.shape]
            filled = np.full((*shape, buffer.dtype.size), 255, np.uint8)
            return filled.view(buffer.dtype._numpy)[..., 0]

        def run(*arguments):
            symbols = arguments[0].tolist() if symbol_count else ()
            for at_end in (False, True):
                fresh = [blank(buffer, symbols) for buffer in own]
                arrays = [fenced(np.asarray(x), at_end)._value for x in (*arguments, *fresh)]
                answer = native(*arrays)
            for given, copy in zip(arguments, arrays, strict=False):
                if given.tobytes() != copy.tobytes():
                    given[...] = copy
            return tuple(arrays[len(arguments) :][:result_count]) if answer == () else answer

        return run, from_cache

    with (
        mock.patch.object(entry, "emit_module", emit_with_buffers_passed),
        mock.patch.object(entry, "load", load_with_buffers),
    ):
        yield
