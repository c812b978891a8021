"""Splits the default context's CPU for one test, since only that context has the short paths."""

from contextlib import contextmanager

from keenflow.core.contexts import default_context


@contextmanager
def logical_cpus(count):
    context = default_context()
    before = context.devices()
    if count > 1:
        context._devices.set_cpu_count(count)
    try:
        yield
    finally:
        for device in context.devices():
            if count > 1 and device not in before:
                context.remove_device(device.name)
