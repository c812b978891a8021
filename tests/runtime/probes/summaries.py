"""`tf.summary`: what ends up in the event files."""

import glob
import os
import tempfile
import threading

import numpy as np

from tests.probing import attempt, differs

LOGICAL_CPUS = 2


def _events(tf, folder):
    records = tf.data.TFRecordDataset(sorted(glob.glob(f"{folder}/events.out.tfevents.*")))
    return [tf.compat.v1.Event.FromString(record.numpy()) for record in records]


def _read(tf, folder):
    return [
        (x.step, value.tag, value.metadata.SerializeToString(), tf.make_ndarray(value.tensor))
        for x in _events(tf, folder)
        for value in x.summary.value
    ]


def _written(tf, program):
    """What the program returns, and the summaries that it leaves."""
    with tempfile.TemporaryDirectory() as folder:
        writer = tf.summary.create_file_writer(folder)
        with writer.as_default():
            result = attempt(program)
        writer.close()
        return result, _read(tf, folder)


def _both_ways(tf, program):
    return _written(tf, program), _written(tf, tf.function(program))


def scalars_and_text(tf):
    def program():
        return [
            tf.summary.scalar("a", 3, step=1),
            tf.summary.scalar("a b/é", tf.constant(0.1, tf.float64), 2**40, "About *it*"),
            tf.summary.scalar("", np.float32("nan"), step=-1),
            tf.summary.text("t", "héllo", step=0),
            tf.summary.text("t", [["a", ""], ["c", "d"]], step=1, description="table"),
            tf.summary.write("any", tf.constant([[1, 2]], tf.int8), step=4),
            tf.summary.write("late", lambda: [True], step=4, metadata=b"\x12\x01x"),
        ]

    return _both_ways(tf, program)


def histograms(tf):
    spread = np.random.RandomState(0).normal(size=(5, 7)).astype("float32")
    cases = [(spread, None), (spread, 1), (spread, 0), (spread, -2), ([1, 2, 3, 7], 3)]
    cases += [([2.5, 2.5], 3), (np.zeros([0, 2]), 2), (4.0, 2), ([True, False], 2)]

    def program():
        for data, buckets in cases:
            tf.summary.histogram("h", data, 0, buckets)
        tf.summary.histogram("h", spread, 0, tf.constant(4))

    return _both_ways(tf, program)


def images(tf):
    pixels = np.linspace(-0.2, 1.2, 4 * 2 * 3 * 3, dtype="float32").reshape(4, 2, 3, 3)

    def program():
        tf.summary.image("floats", pixels, step=0)
        tf.summary.image("bytes", np.arange(6, dtype="uint8").reshape(1, 3, 2, 1), step=0)
        tf.summary.image("none", pixels, step=0, max_outputs=0)

    return [
        [(*head, data[:2], [tf.io.decode_png(x) for x in data[2:]]) for *head, data in found]
        for _, found in _both_ways(tf, program)
    ]


def audio(tf):
    clips = np.linspace(-1, 1, 12, dtype="float32").reshape(3, 2, 2)

    def program():
        tf.summary.audio("a", clips, 8000, step=0, max_outputs=2)
        tf.summary.audio("none", clips, 8000, step=0, max_outputs=0)

    return _both_ways(tf, program)


def bad_summaries(tf):
    summary = tf.summary
    programs = {
        "no step": lambda: summary.scalar("a", 1.0),
        "vector": lambda: summary.scalar("a", [1.0, 2.0], step=0),
        "float step": lambda: summary.scalar("a", 1.0, step=0.5),
        "int32 step": lambda: summary.scalar("a", 1.0, step=tf.constant(1)),
        "number as text": lambda: summary.text("a", 1.0, step=0),
        "one image": lambda: summary.image("a", tf.zeros([2, 2, 1]), step=0),
        "five channels": lambda: summary.image("a", tf.zeros([1, 2, 2, 5]), step=0),
        "negative count": lambda: summary.image("a", tf.zeros([1, 2, 2, 1]), 0, -1),
        "mp3": lambda: summary.audio("a", tf.zeros([1, 2, 1]), 8000, 0, encoding="mp3"),
        "no graph": lambda: summary.graph("graph"),
        "no trace": lambda: summary.trace_export("a", step=0),
        "no folder": lambda: summary.create_file_writer(None),
        "no writer": lambda: summary.flush("writer"),
    }
    return {name: _written(tf, program) for name, program in programs.items()}


def without_a_writer(tf):
    with tf.summary.create_noop_writer().as_default(step=3):
        dropped = tf.summary.scalar("a", 1.0), tf.summary.experimental.get_step()
    tf.summary.flush()
    return dropped, tf.summary.histogram("a", [1.0]), tf.summary.should_record_summaries()


def steps(tf):
    counter = tf.Variable(5, dtype=tf.int64)
    traced = tf.function(lambda: tf.summary.scalar("traced", 0.0))
    with tempfile.TemporaryDirectory() as folder:
        writer = tf.summary.create_file_writer(folder)
        with writer.as_default(step=1):
            tf.summary.scalar("default", 0.0)
            tf.summary.scalar("given", 0.0, step=2)
            with writer.as_default():
                tf.summary.scalar("kept", 0.0)
                tf.summary.experimental.set_step(counter)
            for _ in range(5):
                traced()
                counter.assign_add(1)
        return _read(tf, folder), tf.summary.experimental.get_step()


def conditions(tf):
    @tf.function
    def every_other(count):
        for step in tf.range(count):
            with tf.summary.record_if(lambda: step % 2 == 0):  # noqa: B023
                tf.summary.write("even", step * step, step)
        with tf.summary.record_if(count > 2):
            return tf.summary.histogram("long", [1, 2], count, buckets=1)

    def program():
        with tf.summary.record_if(False):
            off = tf.summary.write("never", lambda: 1 / 0), tf.summary.should_record_summaries()
            with tf.summary.record_if(tf.constant(True)):
                tf.summary.scalar("inner", 1.0, step=0)
        return off, [every_other(tf.constant(n, tf.int64)) for n in (1, 3, 2, 5, 4)]

    return _written(tf, program)


def tags(tf):
    def program():
        with tf.name_scope("outer"):
            tf.summary.scalar("a", 0.0, step=0)
            tf.summary.scalar("a", 0.0, step=1)
            with tf.summary.experimental.summary_scope("b c?") as (tag, scope):
                tf.summary.scalar("d", 0.0, step=0)
        tf.summary.text("tag", [tag, scope], step=0)

    return _both_ways(tf, program)


@differs("A tag has the program's name scopes, and none of the graph's.", ["caller/a"])
def a_tag_in_a_loop(tf):
    @tf.function
    def loop():
        for step in tf.range(1, dtype=tf.int64):
            tf.summary.scalar("a", 0.0, step)

    with tf.name_scope("caller"):
        return [tag for _, tag, *_ in _written(tf, loop)[1]]


def raw_messages(tf):
    kind = tf.compat.v1.Summary
    parts = [kind(value=[kind.Value(tag=x, simple_value=2)]).SerializeToString() for x in "ab"]
    with tempfile.TemporaryDirectory() as folder:
        with tf.summary.create_file_writer(folder).as_default():
            tf.summary.experimental.write_raw_pb(parts, step=7)
        first, event = _events(tf, folder)
    return first.file_version, event.step, [(x.tag, x.simple_value) for x in event.summary.value]


def the_queue(tf):
    with tempfile.TemporaryDirectory() as folder:
        writer = tf.summary.create_file_writer(f"{folder}/new", 2, filename_suffix=".x")
        counts = []
        with writer.as_default():
            for step in range(4):
                tf.summary.scalar("a", 0.0, step=step)
                counts.append(len(_read(tf, f"{folder}/new")))
            tf.function(lambda: [tf.summary.flush()][:0])()
            counts.append(len(_read(tf, f"{folder}/new")))
        writer.close()
        writer.close()
        writer.flush()
        (name,) = os.listdir(f"{folder}/new")
        return counts, name[-2:], attempt(writer.set_as_default)


def a_function_has_its_own_writer(tf):
    with tempfile.TemporaryDirectory() as folder:
        writer = tf.summary.create_file_writer(tf.constant(folder))
        w = tf.Variable(2.0)

        @tf.function
        def train(step):
            with tf.GradientTape() as tape, writer.as_default(step):
                loss = w * w
                tf.summary.scalar("loss", loss)
            w.assign_sub(0.25 * tape.gradient(loss, w))
            with writer.as_default(step):
                tf.summary.scalar("w", w)

        for step in tf.range(6, dtype=tf.int64):
            train(step)
        return _read(tf, folder)


def the_default_is_the_threads_own(tf):
    def program():
        thread = threading.Thread(target=tf.summary.scalar, args=("a", 1.0, 0))
        thread.start()
        thread.join()

    return _written(tf, program)


def only_the_first_replica_records(tf):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

    def step():
        replica = tf.distribute.get_replica_context()
        tf.summary.scalar("id", replica.replica_id_in_sync_group, step=0)
        tf.summary.scalar("sum", replica.all_reduce("SUM", tf.constant(2.0)), step=0)

    def program():
        strategy.run(step)

    return _both_ways(tf, program)


def graphs(tf):
    function = tf.function(lambda x: tf.exp(x))
    with tempfile.TemporaryDirectory() as folder:
        with tf.summary.create_file_writer(folder).as_default():
            done = tf.summary.graph(function.get_concrete_function(tf.ones([2])).graph)
            tf.summary.trace_on()
            function(tf.ones([2]))
            tf.summary.trace_export("run", step=3)
        _, whole, _ = _events(tf, folder)
        ((*head, traced),) = _read(tf, folder)
    ops = [node.op for node in tf.compat.v1.GraphDef.FromString(whole.graph_def).node]
    return bool(done), "Exp" in ops, head, b"Exp" in traced.item()
