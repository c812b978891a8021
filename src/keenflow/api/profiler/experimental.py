"""`tf.profiler.experimental`."""

from keenflow.runtime.profiler import Profile, ProfilerOptions, Trace, start, stop

__all__ = ["Profile", "ProfilerOptions", "Trace", "start", "stop"]
