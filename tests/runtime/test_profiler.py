"""The profiler, as seen in the files that it writes."""

import errno
import json
import math
import os
import subprocess
import sys
import threading

import pytest

import keenflow as tf
from keenflow import runtime
from keenflow.core import spans
from keenflow.core.state import local
from keenflow.profiler.experimental import Profile, ProfilerOptions, Trace, start, stop
from keenflow.runtime import profiler, profiler_files
from keenflow.runtime.profiler_files import Event

X = tf.ones([8, 8])


def records_in(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads((folder / "trace.json").read_text(), parse_constant=refuse)["traceEvents"]


def profiled(logdir, work, **options):
    with Profile(logdir, ProfilerOptions(**options)) as profile:
        work()
    return [record for record in records_in(profile.folder) if record["ph"] == "X"]


def outline(events):
    return [(event["cat"], event["name"]) for event in events]


def span(event):
    return round(event["ts"] * 1000), round(event["ts"] * 1000) + round(event["dur"] * 1000)


def encloses(outer, inner):
    return span(outer)[0] <= span(inner)[0] and span(inner)[1] <= span(outer)[1]


def layer(x):
    return tf.nn.relu(x @ x + x)


def step():
    with Trace("step"):
        tf.exp(X)


def test_stopping_writes_a_chrome_trace_and_a_table(tmp_path):
    start(str(tmp_path))
    with Trace("step", step_num=3, loss=math.nan) as trace:
        tf.exp(X)
        trace.set_metadata(shape=X.shape)
    folder = stop()
    assert list((tmp_path / "plugins" / "profile").iterdir()) == [folder]
    process, thread, outer, inner = records_in(folder)
    assert (process["ph"], process["name"]) == ("M", "process_name")
    assert (thread["name"], thread["tid"]) == ("thread_name", threading.get_native_id())
    assert outline([outer, inner]) == [("trace", "step"), ("op", "Exp")] and encloses(outer, inner)
    assert (inner["ph"], inner["pid"], inner["tid"]) == ("X", os.getpid(), thread["tid"])
    assert outer["args"] == {"step_num": 3, "loss": "nan", "shape": "(8, 8)"}
    assert inner["args"] == {"device": X.device}
    rows = (folder / "costs.txt").read_text().splitlines()[1:]
    assert {row.split()[-1] for row in rows} == {"step", "Exp"}


def test_a_second_start_already_exists_and_stopping_when_idle_is_unavailable(tmp_path):
    start(tmp_path)
    with pytest.raises(tf.errors.AlreadyExistsError):
        start(tmp_path)
    assert stop(save=False) is None
    with pytest.raises(tf.errors.UnavailableError):
        stop()
    assert not list(tmp_path.rglob("*.json"))


def test_the_ops_of_all_threads_are_recorded(tmp_path):
    def work():
        thread = threading.Thread(target=tf.exp, args=[X], name="loader")
        thread.start()
        thread.join()
        with runtime.Context(asynchronous=True):
            tf.tanh(X).numpy()
        tf.sqrt(X)

    with Profile(tmp_path) as profile:
        work()
    records = records_in(profile.folder)
    names = {x["tid"]: x["args"]["name"] for x in records if x["name"] == "thread_name"}
    threads = {x["name"]: names[x["tid"]] for x in records if x["ph"] == "X"}
    own = threading.current_thread().name
    assert threads == {"Exp": "loader", "Tanh": "keenflow-async", "Sqrt": own}


def test_an_interpreted_call_shows_its_nodes(tmp_path):
    function = tf.function(layer)
    call, *nodes = profiled(tmp_path, lambda: function(X))
    assert outline([call]) == [("function", "layer")]
    assert outline(nodes) == [("node", "MatMul"), ("node", "AddV2"), ("node", "Relu")]
    assert all(encloses(call, node) for node in nodes)


def test_a_warm_function_shows_its_native_stage_with_the_ops_that_it_fuses(tmp_path):
    function, results = tf.function(layer), []
    for _ in range(5):
        function(X)
    call, stage = profiled(tmp_path, lambda: results.append(function(X)))
    assert outline([stage]) == [("native", "layer/0: MatMul, AddV2, Relu")]
    assert stage["args"]["ops"] == {"MatMul": 1, "AddV2": 1, "Relu": 1}
    assert encloses(call, stage) and (results[0].numpy() == 9).all()


def test_a_warm_step_that_captures_only_variables_is_profiled_as_compiled(tmp_path):
    weights = tf.Variable(X)

    @tf.function
    def train(x):
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(x @ weights * 0.5)
        weights.assign_sub(0.25 * tape.gradient(loss, weights))

    for _ in range(5):
        train(X)
    events = profiled(tmp_path, lambda: train(X))
    assert [event["cat"] for event in events] == ["function", "native"]
    assert (weights.numpy() == 1 - 6).all()


def test_compilation_and_the_numpy_ops_between_stages_are_shown(tmp_path):
    function = tf.function(lambda x: tf.exp(x + tf.random.poisson([8, 8], 1)), jit_compile=True)
    events = profiled(tmp_path, lambda: function(X))
    assert [event["cat"] for event in events] == ["function", "compile", "node", "native"]
    assert events[2]["name"] == "RandomPoissonV2"


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"host_tracer_level": 0}, []),
        ({"host_tracer_level": 1}, ["step"]),
        ({"host_tracer_level": 3}, ["step", "Exp"]),
        ({"delay_ms": 3_600_000}, []),
    ],
)
def test_options_choose_what_is_recorded(tmp_path, options, expected):
    assert [event["name"] for event in profiled(tmp_path, step, **options)] == expected


@pytest.mark.parametrize(("level", "expected"), [(0, ["Exp"]), (1, ["Exp", "Tanh"])])
def test_the_device_level_decides_on_the_ops_of_other_devices(tmp_path, level, expected):
    class Elsewhere(runtime.CpuDevice):
        is_host = False

    context = runtime.Context()
    context.add_device(Elsewhere("/job:localhost/replica:0/task:0/device:GPU:0"))

    def work():
        tf.exp(X)
        with context, tf.device("GPU:0"):
            tf.tanh(X)

    assert [x["name"] for x in profiled(tmp_path, work, device_tracer_level=level)] == expected


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (ProfilerOptions(host_tracer_level=4), tf.errors.InvalidArgumentError),
        (ProfilerOptions(delay_ms=-1), tf.errors.InvalidArgumentError),
        (ProfilerOptions(python_tracer_level=1), NotImplementedError),
        ({"host_tracer_level": 1}, TypeError),
    ],
)
def test_bad_options_start_nothing(tmp_path, options, error):
    with pytest.raises(error):
        start(tmp_path, options)
    assert local.state.plain and profiler._session is None


def test_a_bad_folder_is_refused_at_the_start(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(tf.errors.FailedPreconditionError, match="Cannot write"):
        start(tmp_path / "file")
    assert local.state.plain and profiler._session is None


def test_a_failed_write_leaves_no_part_of_a_profile(tmp_path, monkeypatch):
    def fill_the_disk(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_the_disk)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="No space"):
        profiled(tmp_path, step)
    assert not list((tmp_path / "plugins" / "profile").iterdir())


def test_a_block_that_fails_still_saves_its_profile_and_restores_the_short_paths(tmp_path):
    with pytest.raises(KeyError), Profile(tmp_path) as profile, Trace('a "name"\n\ud800'):
        raise KeyError
    assert records_in(profile.folder)[-1]["name"] == 'a "name"\n\ud800'
    assert local.state.plain and not spans.listeners


def test_a_block_that_began_before_the_profile_is_left_out(tmp_path):
    with Trace("early"):
        start(tmp_path)
    assert [record["ph"] for record in records_in(stop())] == ["M"]


def test_a_profile_past_the_limit_warns(tmp_path, monkeypatch):
    monkeypatch.setattr(profiler, "_MOST_EVENTS", 3)
    with pytest.warns(RuntimeWarning, match="first 3 events"):
        assert len(profiled(tmp_path, lambda: [step() for _ in range(5)])) == 3


def test_the_table_ranks_by_the_time_that_is_not_spent_in_inner_events(tmp_path):
    given = [
        (1, 1, 2, "node", "Exp"),
        (1, 4, 5, "node", "Exp"),
        (1, 0, 10, "function", "f"),
        (2, 2, 6, "op", "Mul"),
        (1, 10, 4, "op", "Sub"),
    ]
    events = [Event(thread, at * 10**6, took * 10**6, *key, {}) for thread, at, took, *key in given]
    table = (profiler_files.save(tmp_path, events, {}) / "costs.txt").read_text()
    assert [" ".join(row.split()) for row in table.splitlines()] == [
        "self ms share total ms calls mean us kind name",
        "7.000 35.0% 7.000 2 3500.0 node Exp",
        "6.000 30.0% 6.000 1 6000.0 op Mul",
        "4.000 20.0% 4.000 1 4000.0 op Sub",
        "3.000 15.0% 10.000 1 10000.0 function f",
    ]


def test_none_of_this_is_loaded_until_it_is_used():
    program = """
import sys, keenflow as tf
print(*sys.modules)
tf.runtime.monitoring, tf.profiler.experimental, tf.experimental.dlpack
print(*sys.modules)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True, timeout=300)
    at_start, in_use = (set(line.split()) for line in output.splitlines())
    assert not at_start & {"keenflow.runtime", "keenflow.core.dlpack"}
    assert not in_use & {"google.protobuf", "llvmlite", "ml_dtypes"}
