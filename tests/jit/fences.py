"""Runs compiled code with every array, results and temporaries too, against a forbidden page."""

import dataclasses
from contextlib import contextmanager
from unittest import mock

import numpy as np

from keenflow.jit.cpu import entry
from tests.jit.test_kernels import fenced


@contextmanager
def fencing_every_buffer():
    """For code of fixed sizes that is compiled meanwhile. Each call runs twice, once against each
    end. The buffers start as NaN, so an element that is read before it is written shows too.
    """
    emit_module, load, made = entry.emit_module, entry.load, {}

    def emit_with_buffers_passed(plan, *rest):
        used = [access.buffer for kernel in plan.kernels for access in kernel.accesses]
        own = [x for x in dict.fromkeys([*plan.results, *used]) if x and x not in plan.arguments]
        ir = emit_module(
            dataclasses.replace(plan, arguments=[*plan.arguments, *own], results=[]), *rest
        )
        made[ir] = own, len(plan.results)
        return ir

    def load_with_buffers(ir, *rest):
        (native, from_cache), (own, result_count) = load(ir, *rest), made[ir]

        def run(*arguments):
            for at_end in (False, True):
                blank = (np.full((*x.shape, x.dtype.size), 255, np.uint8) for x in own)
                fresh = [x.view(y.dtype._numpy)[..., 0] for x, y in zip(blank, own, strict=True)]
                arrays = [fenced(np.asarray(x), at_end)._value for x in (*arguments, *fresh)]
                assert native(*arrays) == ()
            return tuple(arrays[len(arguments) :][:result_count])

        return run, from_cache

    with (
        mock.patch.object(entry, "emit_module", emit_with_buffers_passed),
        mock.patch.object(entry, "load", load_with_buffers),
    ):
        yield
