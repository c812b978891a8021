# Written by `make public-api`.
from keenflow.runtime.profiler import Profile as Profile
from keenflow.runtime.profiler import ProfilerOptions as ProfilerOptions
from keenflow.runtime.profiler import Trace as Trace
from keenflow.runtime.profiler import start as start
from keenflow.runtime.profiler import stop as stop
