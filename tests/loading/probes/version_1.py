"""`tf.compat.v1`, graphs that Python builds, and tensors as messages."""

import numpy as np

from tests.probing import Raises, attempt, differs


def old_where(tf):
    where, x = tf.compat.v1.where, tf.constant([[1, 2], [3, 4]])
    rows = [True, False]
    return where(rows, x, -x), where(x > 2), attempt(where, rows, x, 0), attempt(where, rows, x)


def names_that_mean_the_same(tf):
    v1, x = tf.compat.v1, tf.constant([[1.0, 2.0], [3.0, 5.0]])
    values = [v1.log(x), v1.matrix_inverse(x), v1.reduce_sum(x, 1), v1.nn.relu(x), v1.math.exp(x)]
    return values, v1.float32, v1.version.VERSION[:2], v1.where_v2([True, False], x, 0.0)


@differs("A name whose meaning has changed is refused.", [Raises("AttributeError")] * 2)
def names_that_do_not(tf):
    v1 = tf.compat.v1
    return [attempt(lambda: bool(v1.nn.dropout)), attempt(lambda: bool(v1.strings.split))]


def a_graph_built_in_python(tf):
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph:
        inside = tf.executing_eagerly(), v1.get_default_graph() is graph
        x, again = [v1.placeholder(tf.float32, [None], name="x") for _ in range(2)]
        scale = v1.placeholder_with_default(2.0, [])
        w = tf.Variable([10.0])
        _, power = tf.while_loop(lambda i, _: i < 3, lambda i, y: (i + 1, y * x), (0, x))
        y = tf.cond(scale > 2, lambda: power * scale, lambda: tf.function(lambda a: a + w)(x))
        with v1.Session() as session:
            session.run(v1.global_variables_initializer())
            found = [session.run(y, {x: [1, 2], **more}) for more in ({}, {scale: 3})]
            found += session.run([w, tf.constant("text")])
    graph.finalize()
    with graph.as_default():
        refused = attempt(tf.negative, x)
    outside = attempt(v1.placeholder, tf.float32)
    return inside, x.name, again.name, y.shape, found, refused, outside


@differs("A session does not train.", Raises("NotImplementedError"))
def an_update_in_a_graph(tf):
    with tf.Graph().as_default():
        return tf.Variable(1.0).assign_add(1.0).dtype


def a_graph_through_its_message(tf):
    v1 = tf.compat.v1
    with tf.Graph().as_default() as graph:
        y = tf.nn.softmax(v1.placeholder(tf.float32, [2], "x") * [1.0, 3.0])
    with v1.Session(graph=tf.Graph(), config=v1.ConfigProto(allow_soft_placement=True)) as session:
        tf.import_graph_def(v1.GraphDef.FromString(graph.as_graph_def().SerializeToString()))
        return session.run(f"import/{y.name}", {"import/x:0": [1, 1]})


def a_wrapped_function_runs_only_what_its_results_need(tf):
    total = tf.Variable(0.0)

    def add(x, times):
        total.assign_add(x * times)
        return {"twice": x * 2}

    wrapped = tf.compat.v1.wrap_function(add, [tf.TensorSpec([]), 3])
    return [wrapped(tf.constant(float(x))) for x in range(4)], total.numpy()


def the_graph_of_a_trace(tf):
    w = tf.Variable([2.0, 3.0])
    function = tf.function(lambda x, y: {"a": tf.tanh(x * w), "b": y})
    graph = function.get_concrete_function(tf.TensorSpec([None, 2]), tf.TensorSpec([])).graph
    # TensorFlow gathers a trace's effects in a NoOp, which computes nothing.
    return (
        sorted({op.type for op in graph.get_operations()} - {"NoOp"}),
        sorted({node.op for node in graph.as_graph_def().node} - {"NoOp"}),
        [(x.name, x.dtype, x.shape) for x in (*graph.inputs[:2], *graph.outputs)],
        [x.dtype for x in graph.inputs],
        sorted(graph.structured_outputs),
        graph.variables[0] is w,
    )


def tensor_protos(tf):
    def through(*args, **kwargs):
        return attempt(lambda: tf.make_ndarray(tf.make_tensor_proto(*args, **kwargs)))

    return [
        through([[1, 2]]),
        through(np.float64([1.5])),
        through(["a", "bc"]),
        through([1, 2], tf.float32, [2, 2]),
        through(True, shape=[3], allow_broadcast=True),
        through([1, 2], shape=[1]),
        through([1, 2], shape=[2, 1], verify_shape=True),
    ]
