"""GraphDefs with version 1's control flow and state, and with the fused ops of optimisers."""

import contextlib

import numpy as np

from tests.loading.recording import exported_by
from tests.probing import attempt

X = np.float32([[0.5, -1.0, 2.0], [1.5, 0.25, -0.75]])


@contextlib.contextmanager
def _old_graph(tf, folder):
    v1 = tf.compat.v1
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default() as graph:
            yield v1, v1.placeholder(tf.float32, [None, 3], "x")
    finally:
        v1.enable_control_flow_v2()
    (folder / "graph.pb").write_bytes(graph.as_graph_def().SerializeToString())


def _graph_def(tf, folder):
    return tf.compat.v1.GraphDef.FromString((folder / "graph.pb").read_bytes())


def _pruned(tf, folder, feeds, fetches):
    graph_def = _graph_def(tf, folder)
    wrapped = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
    return wrapped.prune(feeds, fetches)


def _session(tf, folder):
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(_graph_def(tf, folder), name="")
    return tf.compat.v1.Session(graph=graph)


def _conditionals(tf, folder):
    with _old_graph(tf, folder) as (v1, x):
        flag = v1.placeholder_with_default(False, [], "flag")
        index = v1.placeholder(tf.int32, [], "index")

        def nested():
            shared = tf.exp(x, name="inside")
            inner = v1.cond(flag, lambda: shared * 2, lambda: shared[:1] + 1)
            return inner, tf.reduce_sum(shared)

        first, total = v1.cond(tf.reduce_sum(x) > 0, nested, lambda: (-x, tf.constant(7.0)))
        second = v1.cond(flag, lambda: first + total, lambda: first - total)
        third = tf.switch_case(index, [lambda: second, lambda: second * 10, lambda: x])
        tf.identity(third, name="y")


@exported_by(_conditionals)
def nested_conditionals(tf, folder):
    session = _session(tf, folder)
    feeds = [
        {"x:0": x, "index:0": index, **flag}
        for x in (X, -X)
        for index, flag in [(0, {}), (1, {"flag:0": True}), (1, {"flag:0": False}), (9, {})]
    ]
    return [session.run("y:0", feed) for feed in feeds]


def _one_branch(tf, folder):
    with _old_graph(tf, folder) as (_, x):
        _, yes = tf.raw_ops.Switch(data=x, pred=tf.reduce_sum(x) > 0)
        tf.multiply(yes, 2, name="yes")


@exported_by(_one_branch)
def tensor_in_a_branch(tf, folder):
    session = _session(tf, folder)
    return session.run("yes:0", {"x:0": X}), attempt(session.run, "yes:0", {"x:0": -X})


def _loops(tf, folder):
    with _old_graph(tf, folder) as (v1, x):

        def turn(i, rows, total):
            inner = v1.while_loop(lambda j, _: j < i, lambda j, y: (j + 1, y * x[0]), (0, total))[1]
            total = v1.cond(tf.equal(i % 2, 0), lambda: tf.tanh(inner), lambda: inner + x[-1])
            return i + 1, tf.concat([rows, total[None]], 0), total

        def loop():
            invariants = [tf.TensorShape(shape) for shape in ([], [None, 3], [3])]
            state = [tf.constant(0), tf.zeros([0, 3]), tf.ones([3])]
            return v1.while_loop(lambda i, *_: i < tf.size(x) // 2, turn, state, invariants)[1]

        tf.identity(v1.cond(x[0, 0] > 0, loop, lambda: x), name="y")


@exported_by(_loops)
def loops_in_conditionals_in_loops(tf, folder):
    session = _session(tf, folder)
    return [session.run("y:0", {"x:0": x}) for x in (X, -X, X[:1], X, X, X)]


def _arrays(tf, folder):
    with _old_graph(tf, folder) as (v1, x):
        sums = tf.scan(lambda total, row: tf.tanh(total + row), x)
        grown = tf.TensorArray(tf.float32, 0, dynamic_size=True, infer_shape=False)
        _, grown = v1.while_loop(
            lambda i, _: i < 3, lambda i, a: (i + 1, a.write(i, x[0, : i + 1])), (0, grown)
        )
        pieces = tf.TensorArray(tf.float32, 2, infer_shape=False).split(x[0], [1, 2])
        outputs = [sums, grown.concat(), tf.cast(grown.size(), tf.float32), pieces.read(1)]
        for place, y in enumerate(outputs):
            tf.identity(y, name=f"y{place}")


@exported_by(_arrays)
def tensor_arrays(tf, folder):
    return _session(tf, folder).run([f"y{place}:0" for place in range(4)], {"x:0": X})


def _recurrence(tf, folder):
    with _old_graph(tf, folder) as (v1, x):
        y = tf.scan(lambda total, row: tf.tanh(total * row + 1), x)
        loss = tf.reduce_sum(v1.cond(x[0, 0] > 0, lambda: y * y, lambda: y), name="loss")
        tf.identity(tf.gradients(loss, x)[0], name="gradient")


@exported_by(_recurrence)
def gradient_through_an_old_loop(tf, folder):
    """TensorFlow's tape cannot do it, so it runs the gradient that the graph holds."""
    if tf.__name__ == "tensorflow":
        return [_session(tf, folder).run("gradient:0", {"x:0": x}) for x in (X, -X)]
    loss, found = _pruned(tf, folder, "x:0", "loss:0"), []
    for x in map(tf.constant, (X, -X)):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = loss(x)
        found.append(tape.gradient(y, x).numpy())
    return found


def _references(tf, folder):
    with _old_graph(tf, folder) as (v1, x):
        v = v1.Variable([1.0, 2.0, 3.0], name="v", use_resource=False)
        tf.identity(v1.is_variable_initialized(v), name="ready")
        tf.identity(v1.assign_sub(v1.assign_add(v, x[0]), x[1]), name="updated")
        tf.identity(v1.scatter_add(v1.scatter_update(v, [0], [9.0]), [2], [0.5]), name="scattered")
        tf.identity(v1.cond(x[0, 0] > 0, lambda: v1.assign(v, x[1]), lambda: -v), name="maybe")
        v1.global_variables_initializer()


@exported_by(_references)
def reference_variables(tf, folder):
    session = _session(tf, folder)
    found = [session.run("ready:0"), attempt(session.run, "v/read:0"), session.run("init")]
    for name, x in [("updated", X), ("scattered", X), ("maybe", -X), ("maybe", X), ("v", X)]:
        found.append(session.run(f"{name}:0", {"x:0": x}))
    return found, tf.compat.v1.Session(graph=session.graph).run("ready:0")


def _training(tf, folder):
    with _old_graph(tf, folder) as (v1, x):
        train, steps, weights = v1.train, [], []
        optimizers = [
            train.GradientDescentOptimizer(0.1),
            train.MomentumOptimizer(0.1, 0.9),
            train.MomentumOptimizer(0.1, 0.9, use_nesterov=True),
            train.AdagradOptimizer(0.1),
            train.AdamOptimizer(0.1),
            train.RMSPropOptimizer(0.1, momentum=0.5),
        ]
        for place, optimizer in enumerate(optimizers):
            w = v1.Variable([1.0, 2.0, 3.0], use_resource=bool(place % 2))
            steps.append(optimizer.minimize(tf.reduce_sum(tf.square(x * w)), var_list=[w]))
            weights.append(w)
        w, total, squares = [v1.Variable([1.0, 2.0, 3.0], use_resource=True) for _ in range(3)]
        given = {"var": w.handle, "lr": 0.1, "grad": x[0]}
        first = tf.raw_ops.ResourceApplyKerasMomentum(accum=total.handle, momentum=0.9, **given)
        with tf.control_dependencies([first]):
            last = tf.raw_ops.ResourceApplyAdagradV2(accum=squares.handle, epsilon=0.5, **given)
        tf.group(*steps, last, name="step")
        tf.stack([*weights, w], name="weights")
        v1.global_variables_initializer()


@exported_by(_training)
def optimizer_steps(tf, folder):
    session = _session(tf, folder)
    session.run("init")
    for _ in range(4):
        session.run("step", {"x:0": X})
    return session.run("weights:0")


def _attr(tf, value):
    is_list = isinstance(value, list | tuple)
    members = value if is_list else [value]
    field = {bool: "b", int: "i", float: "f", str: "s"}.get(type(members[0]), "type")
    members = [getattr(x, "as_datatype_enum", x.encode() if field == "s" else x) for x in members]
    return tf.compat.v1.AttrValue(**{"list": {field: members}} if is_list else {field: members[0]})


def _fused(tf, folder):
    from tensorflow.python.framework.op_def_library import apply_op

    def values(*shape):
        return tf.constant(np.cos(np.arange(np.prod(shape), dtype="f")).reshape(shape))

    with _old_graph(tf, folder) as (_, x):
        image, filters = values(1, 4, 4, 2) * x[0, 0], values(2, 2, 2, 2)
        first, second = values(2), tf.abs(values(2))
        window = {"strides": [1] * 4, "padding": "SAME"}
        padding = {"paddings": [[0, 0], [1, 1], [1, 1], [0, 0]], "mode": "REFLECT", **window}

        def fused(op, inputs, args, **attrs):
            attrs |= {"T": tf.float32, "num_args": len(args)}
            protos = {name: _attr(tf, value) for name, value in attrs.items()}
            graph = x.graph
            return graph.create_op(op, [*inputs, *args], name="fused", attrs=protos).outputs[0]

        def conv(ops, *args, **attrs):
            attrs |= {
                "fused_ops": ops,
                "TArgs": [tf.float32] * len(args),
                "num_host_args": 0,
                **window,
            }
            return fused("_FusedConv2D", [image, filters], args, **attrs)

        def product(*ops):
            return fused(
                "_FusedMatMul", [x, values(2, 3)], [first], fused_ops=ops, transpose_b=True
            )

        outputs = [
            conv(["BiasAdd", "Relu6"], first),
            conv(["BiasAdd", "LeakyRelu"], first, leakyrelu_alpha=0.3),
            conv(["FusedBatchNorm", "Elu"], first, second, first * 2, second * 3, epsilon=0.01),
            product("BiasAdd"),
            product("BiasAdd", "Relu"),
            apply_op("FusedPadConv2D", input=image, filter=filters, **padding),
            apply_op(
                "FusedResizeAndPadConv2D",
                input=image,
                size=[3, 5],
                filter=filters,
                resize_align_corners=False,
                **padding,
            ),
            apply_op("BiasAddV1", value=image, bias=first),
            tf.raw_ops.BatchMatMul(x=image, y=image, adj_y=True),
            apply_op("Inv", x=x),
        ]
        for place, y in enumerate(outputs):
            tf.identity(y, name=f"y{place}")


@exported_by(_fused)
def fused_ops(tf, folder):
    return _session(tf, folder).run([f"y{place}:0" for place in range(10)], {"x:0": X})


def _retired(tf, folder):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [], "x")
        stats = {name: tf.constant([1.0, 2.0, 0.5]) + i for i, name in enumerate(_STATISTICS)}
        image = tf.reshape(tf.fill([6], x) * X.ravel(), [1, 1, 2, 3], name="image")
        tf.identity_n([image, *stats.values()], name="held")
    proto = graph.as_graph_def()
    for name, scales in [("scaled", True), ("plain", False)]:
        inputs = [f"held:{place}" for place in range(5)]
        node = proto.node.add(name=name, op="BatchNormWithGlobalNormalization", input=inputs)
        node.attr["T"].type, node.attr["variance_epsilon"].f = 1, 0.125
        node.attr["scale_after_normalization"].b = scales
    proto.versions.producer = 5
    (folder / "graph.pb").write_bytes(proto.SerializeToString())


_STATISTICS = ("m", "v", "beta", "gamma")


@exported_by(_retired)
def retired_ops(tf, folder):
    session = _session(tf, folder)
    found = session.run(["scaled:0", "plain:0"], {"x:0": 2})
    return found, session.graph.get_tensor_by_name("x:0").shape


def _layers(tf, folder):
    with _old_graph(tf, folder) as (_, x):
        hidden = tf.nn.relu(tf.matmul(x, X.T) + 1, name="hidden")
        left, right = tf.split(hidden, 2, axis=1, name="halves")
        tf.cast(left > right, tf.int64, name="y")


@exported_by(_layers)
def looking_at_a_graph(tf, folder):
    with tf.Graph().as_default() as graph:
        for _ in range(2):
            tf.import_graph_def(_graph_def(tf, folder))
    halves, y = graph.get_operation_by_name("import/halves"), graph.get_tensor_by_name("import/y:0")
    return {
        "operations": [
            (
                op.name,
                op.type,
                [x.name for x in op.inputs],
                [(y.dtype, y.shape) for y in op.outputs],
            )
            for op in graph.get_operations()
        ],
        "attrs": (halves.get_attr("num_split"), halves.get_attr("T"), y.op.name, y.value_index),
        "consumers": [op.name for op in halves.outputs[1].consumers()],
        "written": [(x.name, list(x.input)) for x in graph.as_graph_def().node],
        "errors": [
            attempt(graph.get_tensor_by_name, name) for name in ("import/y", "import/y:1", "y:0", 3)
        ],
        "no operation": attempt(graph.get_operation_by_name, "y"),
    }


@exported_by(_layers)
def importing_with_other_inputs(tf, folder):
    graph_def = _graph_def(tf, folder)

    def hidden(x):
        return tf.import_graph_def(graph_def, {"x:0": x * 2}, ["hidden:0"])[0] + 1

    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        x = tf.compat.v1.placeholder(tf.float32, [None, 3], "given")
        y = hidden(x)
        best = tf.argmax(y, 1)
        found = session.run({"y": y, "more": [best, "import/y:0"]}, {x: X.tolist()})
        middle = y.eval({"import/hidden:0": np.ones((1, 2))})
        failures = [
            attempt(session.run, y),
            attempt(session.run, y, {x: np.ones(3)}),
            attempt(session.run, y, {"absent:0": 1}),
            attempt(session.run, "absent:0"),
            attempt(session.run, None),
            attempt(tf.import_graph_def, graph_def, {"absent:0": x}),
            attempt(tf.import_graph_def, graph_def, return_elements=["absent:0"]),
        ]
    wrapped = tf.compat.v1.wrap_function(hidden, [tf.TensorSpec([None, 3])])
    called = [function(tf.constant(X)) for function in (tf.function(hidden), wrapped)]
    return found, middle, failures, attempt(session.run, y, {x: X}), called


@exported_by(_layers)
def pruning(tf, folder):
    whole = _pruned(tf, folder, "x:0", {"y": "y:0", "halves": ["halves:1", "halves:0"]})
    top = whole.prune(whole.graph.get_tensor_by_name("x:0"), "hidden:0")
    lower = _pruned(tf, folder, "hidden:0", "y:0")
    x = tf.constant(X)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = top(x)
    described = [(x.name, x.dtype, x.shape) for x in (*lower.inputs, *lower.outputs)]
    return whole(x), whole(x=x), tape.gradient(y, x), lower(y), described
