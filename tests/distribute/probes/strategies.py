"""`tf.distribute` on two logical CPUs."""

import contextlib
import functools

import numpy as np

from tests.probing import Raises, attempt, differs

LOGICAL_CPUS = 2
_AGGREGATIONS = ("NONE", "SUM", "MEAN", "ONLY_FIRST_REPLICA")


def _mirrored(tf):
    # With TensorFlow's default reducer, one failure aborts the collectives of all later probes.
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], tf.distribute.ReductionToOneDevice())


def _strategies(tf):
    return {
        "default": tf.distribute.get_strategy(),
        "one device": tf.distribute.OneDeviceStrategy("CPU:1"),
        "one mirror": tf.distribute.MirroredStrategy(["CPU:0"]),
        "two mirrors": _mirrored(tf),
    }


def _each(tf, strategy, *values):
    return strategy.experimental_distribute_values_from_function(
        lambda context: tf.constant(values[context.replica_id_in_sync_group])
    )


def _context(tf):
    return tf.distribute.get_replica_context()


def _number(tf):
    """1.0 on the first replica, and 2.0 on the second."""
    return tf.cast(_context(tf).replica_id_in_sync_group, tf.float32) + 1


def _parts(tf, strategy, value):
    return tf.nest.map_structure(tf.convert_to_tensor, strategy.experimental_local_results(value))


def _ways(tf, strategy, step, *args):
    """Each replica's results: eager, around a function, and inside one."""
    inside = tf.function(
        lambda *args: strategy.experimental_local_results(strategy.run(step, args)), autograph=False
    )
    staged = tf.function(step, autograph=False)
    return {
        "eager": attempt(lambda: _parts(tf, strategy, strategy.run(step, args))),
        "around": attempt(lambda: _parts(tf, strategy, strategy.run(staged, args))),
        "inside": attempt(inside, *args),
    }


def _variable(tf, strategy, value, synchronization="AUTO", aggregation="NONE", **settings):
    with strategy.scope():
        return tf.Variable(
            value,
            synchronization=tf.VariableSynchronization[synchronization],
            aggregation=tf.VariableAggregation[aggregation],
            **settings,
        )


def _where(tf, strategy):
    context = _context(tf)
    return [
        tf.distribute.has_strategy(),
        tf.distribute.in_cross_replica_context(),
        tf.distribute.get_strategy() is strategy,
        context and (context.num_replicas_in_sync, context.strategy is strategy),
    ]


def contexts(tf):
    def look(strategy):
        seen = [strategy.num_replicas_in_sync, _where(tf, strategy)]
        with strategy.scope():
            seen.append(_where(tf, strategy))

        def step():
            seen.append(_where(tf, strategy))
            _context(tf).merge_call(lambda given: seen.append(_where(tf, given)))

        strategy.run(step)
        return [*seen, _where(tf, strategy)]

    return {name: attempt(look, strategy) for name, strategy in _strategies(tf).items()}


def misplaced_calls(tf):
    strategy, other = _mirrored(tf), _mirrored(tf)

    def inside(first, action):
        with first.scope():
            return action()

    def kept_context():
        kept = []
        strategy.run(lambda: kept.append(_context(tf)))
        return kept[0].merge_call(lambda _: 1)

    one = tf.constant(1.0)
    return {
        "scope twice": attempt(inside, strategy, lambda: inside(strategy, lambda: 1)),
        "two scopes": attempt(inside, strategy, lambda: inside(other, lambda: 1)),
        "run in another scope": attempt(inside, strategy, lambda: other.run(lambda: 1)),
        "scope in a replica": attempt(strategy.run, lambda: inside(strategy, lambda: 1)),
        "run in a replica": attempt(strategy.run, lambda: strategy.run(lambda: 1)),
        "reduce in a replica": attempt(strategy.run, lambda: strategy.reduce("MEAN", one, None)),
        "gather in a replica": attempt(strategy.run, lambda: strategy.gather([one], 0)),
        "context kept": attempt(kept_context),
        "args not a sequence": attempt(strategy.run, lambda x: x, 1),
    }


def constructors(tf):
    def devices(*names):
        return tf.distribute.MirroredStrategy(*names).extended.worker_devices

    reducers = [
        None,
        tf.distribute.ReductionToOneDevice(),
        tf.distribute.ReductionToOneDevice("CPU:1"),
        tf.distribute.HierarchicalCopyAllReduce(),
    ]
    sums = []
    for reducer in reducers:
        strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], reducer)
        sums.append(strategy.reduce("SUM", _each(tf, strategy, 1.0, 2.0), None))
    return {
        "count by default": len(devices()),
        "logical devices": [x[-5:] for x in devices(tf.config.list_logical_devices())],
        "none": attempt(devices, []),
        "twice": attempt(devices, ["CPU:0", "/cpu:0"]),
        "sums": sums,
        "negative packs": attempt(tf.distribute.NcclAllReduce, -1),
        "reduce ops": [(op.name, op.value) for op in tf.distribute.ReduceOp],
    }


def results_are_regrouped(tf):
    strategy = _mirrored(tf)
    shared = tf.constant(7.0)
    result = strategy.run(lambda: {"own": [_number(tf)], "shared": shared, "none": None})
    own = result["own"][0]
    return [
        isinstance(own, tf.distribute.DistributedValues),
        own.values,
        [x.device for x in own.values],
        result["shared"] is shared,
        result["none"],
        strategy.experimental_local_results(result),
        strategy.experimental_local_results(shared),
        len(tf.nest.flatten(own)),
        attempt(lambda: own + 1),
        attempt(tf.convert_to_tensor, own),
    ]


def arguments_are_split(tf):
    found = {}
    for name, strategy in _strategies(tf).items():
        x = _each(tf, strategy, [1.0, 2.0], [3.0])
        found[name] = _ways(tf, strategy, lambda a, b: a["x"] * b + _number(tf), {"x": x}, 2.0)
    strategy = _mirrored(tf)
    by_name = strategy.run(lambda x: x + 1, kwargs={"x": _each(tf, strategy, 1, 2)})
    return found, by_name.values


def value_contexts(tf):
    def describe(context):
        return tf.constant([context.replica_id_in_sync_group, context.num_replicas_in_sync])

    made = tf.distribute.experimental.ValueContext()
    return [made.replica_id_in_sync_group, made.num_replicas_in_sync], {
        name: _parts(tf, s, s.experimental_distribute_values_from_function(describe))
        for name, s in _strategies(tf).items()
    }


@differs("A bad reduction is always a ValueError.", {"variable SUM None": Raises("ValueError")})
def reductions(tf):
    strategy = _mirrored(tf)
    values = {
        "scalars": _each(tf, strategy, 1.0, 4.0),
        "integers": _each(tf, strategy, [1, 2], [4, 5]),
        "matrices": _each(tf, strategy, [[1.0, 2.0]], [[3.0, 5.0]]),
        "ragged": _each(tf, strategy, [[1.0, 2.0]] * 3, [[3.0, 5.0]] * 2),
        "plain": tf.constant([3.0, 4.0]),
        "variable": _variable(tf, strategy, [3.0, 4.0]),
    }
    return {
        f"{name} {op} {axis}": attempt(strategy.reduce, op, value, axis)
        for name, value in values.items()
        for op in ("SUM", "mean")
        for axis in (None, 0, -1)
    }


def other_reductions(tf):
    strategy = _mirrored(tf)
    x = _each(tf, strategy, [[1.0, 2.0]], [[3.0, 5.0]])
    return {
        "unknown op": attempt(strategy.reduce, "MAX", x, None),
        "two axes": attempt(strategy.reduce, "SUM", x, (0, 1)),
        "nest": attempt(strategy.reduce, "SUM", {"a": x, "b": [x]}, None),
        "dtypes": attempt(strategy.reduce, "SUM", _each(tf, strategy, 1, 2.0), None),
        "broadcastable": attempt(strategy.reduce, "SUM", _each(tf, strategy, 1, [2, 3]), None),
        "device": strategy.reduce("SUM", x, None).device,
        "in a function": tf.function(lambda x: strategy.reduce("MEAN", x, 0))(x),
        **{
            name: [s.reduce(op, tf.constant([1.0, 2.0]), 0) for op in ("SUM", "MEAN")]
            for name, s in _strategies(tf).items()
            if s.num_replicas_in_sync == 1
        },
    }


def gathers(tf):
    strategy = _mirrored(tf)
    x = _each(tf, strategy, [[1, 2]], [[3, 4], [5, 6]])
    y = _each(tf, strategy, [[1, 2]], [[3]])
    return {
        "rows": strategy.gather(x, 0),
        "columns": strategy.gather(y, 1),
        "wrong axis": attempt(strategy.gather, x, 1),
        "scalars": attempt(strategy.gather, _each(tf, strategy, 1, 2), 0),
        "plain": attempt(strategy.gather, tf.constant([1]), 0),
        "all_gather": _ways(tf, strategy, lambda x: _context(tf).all_gather({"x": x}, 0), x),
    }


def all_reduces(tf):
    def step(op):
        value = {"a": _number(tf), "b": [_number(tf) * [1.0, 2.0], tf.constant(3.0)]}
        return _context(tf).all_reduce(op, value)

    return {
        f"{name} {op}": _ways(tf, strategy, step, op)
        for name, strategy in _strategies(tf).items()
        for op in ("sum", "MEAN")
    }


def gradients_in_replicas(tf):
    strategy = _mirrored(tf)
    v = _variable(tf, strategy, 3.0)

    def step(combine):
        x = _number(tf) * [1.0, 2.0]
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(combine(x * v) ** 2) * _number(tf)
        return tape.gradient(loss, [x, v])

    ways = {
        "alone": lambda x: x,
        "in a function": tf.function(lambda x: x * v),
        "sum": lambda x: _context(tf).all_reduce("SUM", x),
        "mean": lambda x: _context(tf).all_reduce("MEAN", x),
        "gather": lambda x: _context(tf).all_gather(x, 0),
    }
    return {name: _ways(tf, strategy, lambda way=way: step(way)) for name, way in ways.items()}


@differs(
    "A tape around `run` gives the gradient, which is that of 6v² at 3.",
    dict.fromkeys(["eager", "of a function", "in a function"], np.float32(36)),
)
def gradients_around_run(tf):
    strategy = _mirrored(tf)
    v = _variable(tf, strategy, 3.0)

    def total():
        losses = strategy.run(lambda: _context(tf).all_reduce("SUM", v * _number(tf)) * v)
        return strategy.reduce("SUM", losses, None)

    def gradient(loss):
        with tf.GradientTape() as tape:
            y = loss()
        return tape.gradient(y, v)

    return {
        "no run": attempt(gradient, lambda: v * v),
        "eager": attempt(gradient, total),
        "of a function": attempt(gradient, tf.function(total)),
        "in a function": attempt(tf.function(lambda: gradient(total), autograph=False)),
    }


def merge_calls(tf):
    strategy = _mirrored(tf)

    def merge(given, x, scale):
        return given.reduce("SUM", x, None) * scale, x

    def step():
        total, own = _context(tf).merge_call(merge, (_number(tf),), {"scale": 10.0})
        return _context(tf).merge_call(merge, (total + own, 1.0))

    def uneven(first):
        if int(_context(tf).replica_id_in_sync_group) == first:
            _context(tf).merge_call(lambda _: None)

    def failing(replica):
        _context(tf).merge_call(lambda _: None)
        [1][int(_context(tf).replica_id_in_sync_group) == replica]
        _context(tf).merge_call(lambda _: None)

    nested = tf.function(lambda: _context(tf).merge_call(lambda _: 1.0), autograph=False)
    return {
        "twice": _ways(tf, strategy, step),
        "uneven": [attempt(strategy.run, uneven, (first,)) for first in (0, 1)],
        "replica fails": [attempt(strategy.run, failing, (replica,)) for replica in (0, 1)],
        "merge fails": attempt(strategy.run, lambda: _context(tf).merge_call(lambda _: 1 / 0)),
        "in a nested function": attempt(strategy.run, lambda: nested()),
    }


def functions_are_traced_for_each_replica(tf):
    strategy = _mirrored(tf)
    v = _variable(tf, strategy, 0.0, "ON_READ", "SUM")
    strategy.run(lambda: v.assign(_number(tf)))
    read = tf.function(lambda: v * 1)
    given = tf.function(lambda x: x * 1)
    return [[read(), given(v), strategy.run(lambda: read() + given(v)).values] for _ in range(5)]


def variables(tf):
    def describe(strategy, **settings):
        v = _variable(tf, strategy, [1.0, 2.0], name="v", **settings)
        copies = strategy.experimental_local_results(v)
        return [
            isinstance(v, tf.Variable),
            isinstance(v, tf.distribute.DistributedValues),
            (v.name, v.shape, v.dtype, v.trainable, v.synchronization.name, v.aggregation.name),
            [(x.name, x.device, x.trainable, x.numpy()) for x in copies],
            v.device,
            strategy.extended.variable_created_in_scope(v),
            strategy.extended.variable_created_in_scope(tf.Variable(1.0)),
        ]

    strategy = _mirrored(tf)
    return {
        **{name: attempt(describe, each) for name, each in _strategies(tf).items()},
        **{x: attempt(describe, strategy, synchronization=x) for x in ("ON_READ", "ON_WRITE")},
        "NONE": attempt(describe, strategy, synchronization="NONE"),
    }


def initial_values_are_drawn_once(tf):
    strategy = _mirrored(tf)
    calls = []
    v = _variable(tf, strategy, lambda: calls.append(1) or tf.random.normal([3]))
    return len(calls), bool(tf.reduce_all(v.values[0] == v.values[1]))


def variables_made_by_replicas(tf):
    def made(stage):
        strategy, kept = _mirrored(tf), []

        def step():
            if not kept:
                kept.append(tf.Variable(5.0))
            return kept[0] * _number(tf)

        return strategy.run(stage(step)).values, len(kept[0].values)

    strategy = _mirrored(tf)
    shared = strategy.run(lambda: tf.Variable(_number(tf)))
    return made(lambda f: f), made(tf.function), [x.numpy() for x in shared.values]


def _written(tf, synchronization, write, start=10.0):
    found = {}
    for aggregation in _AGGREGATIONS:
        for method in ("assign", "assign_add", "assign_sub"):
            strategy = _mirrored(tf)
            v = _variable(tf, strategy, start, synchronization, aggregation)
            outcome = attempt(write, strategy, getattr(v, method))
            copies = [x.numpy() for x in v.values]
            found[f"{aggregation} {method}"] = [outcome, copies, attempt(tf.convert_to_tensor, v)]
    return found


def _by_replicas(tf, strategy, write):
    return _parts(tf, strategy, strategy.run(lambda: write(_number(tf)) * 1))


def mirrored_writes_by_replicas(tf):
    return _written(tf, "ON_WRITE", functools.partial(_by_replicas, tf))


def mirrored_writes_across_replicas(tf):
    return _written(tf, "ON_WRITE", lambda strategy, write: write(4.0) * 1)


def local_writes_by_replicas(tf):
    return _written(tf, "ON_READ", functools.partial(_by_replicas, tf))


def local_writes_across_replicas(tf):
    return _written(tf, "ON_READ", lambda strategy, write: write(4.0) * 1)


@differs(
    "What the replicas write is summed even if it is equal, and a count keeps its remainder.",
    {"constant sum": (np.float32(4), np.float32(4)), "odd count": 5},
)
def odd_writes(tf):
    strategy = _mirrored(tf)
    v = _variable(tf, strategy, 1.0)
    total = _variable(tf, strategy, 1.0, aggregation="SUM")
    count = _variable(tf, strategy, 0, "ON_READ", "SUM")
    tf.function(lambda x: x.assign_add(2.0))(v)
    return {
        "as an argument": [x.numpy() for x in v.values],
        "per replica": attempt(lambda: v.assign(_each(tf, strategy, 1.0, 2.0)) * 1),
        "integer mean": attempt(_variable, tf, strategy, 1, aggregation="MEAN"),
        "local integer mean": attempt(lambda: _variable(tf, strategy, 1, "ON_READ", "MEAN") * 1),
        "constant sum": attempt(lambda: strategy.run(lambda: total.assign(2.0) * 1).values),
        "even count": attempt(lambda: (count.assign(4), count.numpy())[1]),
        "odd count": attempt(lambda: (count.assign(5), int(count.numpy()))[1]),
    }


def extended(tf):
    def use(strategy):
        v = _variable(tf, strategy, [10.0, 20.0])
        x = _each(tf, strategy, [1.0, 2.0], [3.0, 4.0])
        tools = strategy.extended
        with strategy.scope():
            total = tools.reduce_to("SUM", x, v)
            means = tools.batch_reduce_to("MEAN", [(x, v), (x, v)])
            tools.update(v, lambda copy, delta: copy.assign_sub(delta), (total,))
            devices = tools.update(v, lambda copy: copy.device, group=False)
            with tools.colocate_vars_with(v):
                slot = tf.Variable(0.0)
        return [
            [_parts(tf, strategy, each) for each in (total, *means, v)],
            total * 1,
            devices,
            [copy.device for copy in strategy.experimental_local_results(slot)],
        ]

    def update_with_unreduced():
        strategy = _mirrored(tf)
        x = _each(tf, strategy, 1.0, 2.0)
        strategy.extended.update(_variable(tf, strategy, 1.0), lambda v, x: v.assign(x), (x,))

    found = {name: attempt(use, strategy) for name, strategy in _strategies(tf).items()}
    return found, attempt(update_with_unreduced)


def creators_under_a_strategy(tf):
    def keep_local(next_creator, **settings):
        settings.update(
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.ONLY_FIRST_REPLICA,
            trainable=True,
        )
        return next_creator(**settings)

    names = []

    def note(next_creator, **settings):
        names.append(settings["name"])
        return next_creator(**settings)

    strategy = _mirrored(tf)
    with tf.variable_creator_scope(note), strategy.scope(), tf.variable_creator_scope(keep_local):
        v = tf.Variable(1.0, name="v")
    strategy.run(lambda: v.assign_add(_number(tf)))
    return len(names), v.trainable, v.numpy(), [x.numpy() for x in v.values]


def a_subclass_can_add_to_the_scope(tf):
    def keep_local(next_creator, **settings):
        settings["synchronization"] = tf.VariableSynchronization.ON_READ
        settings["aggregation"] = tf.VariableAggregation.ONLY_FIRST_REPLICA
        return next_creator(**settings)

    class Replicator(tf.distribute.MirroredStrategy):
        @contextlib.contextmanager
        def scope(self):
            with super().scope(), tf.variable_creator_scope(keep_local):
                yield

    class OnTpus(tf.distribute.TPUStrategy):
        pass

    strategy = Replicator(["CPU:0", "CPU:1"])
    with strategy.scope():
        v = tf.Variable(1.0)
    made = strategy.run(lambda: tf.Variable(2.0))
    strategy.run(lambda: v.assign_add(_number(tf)))
    return [
        [copy.numpy() for copy in v.values],
        made.synchronization.name,
        issubclass(OnTpus, tf.distribute.Strategy),
    ]


def an_optimizer_in_the_manner_of_keras(tf):
    internal = tf.__internal__.distribute

    def use(strategy):
        v = _variable(tf, strategy, [1.0, 2.0], aggregation="ONLY_FIRST_REPLICA")
        steps = _variable(tf, strategy, 0, aggregation="ONLY_FIRST_REPLICA")

        def apply(given, pairs, rate):
            for gradient, variable in pairs:
                update = lambda copy, gradient: copy.assign_sub(rate * gradient)  # noqa: E731
                given.extended.update(variable, update, args=(gradient,), group=False)

        def step():
            with tf.GradientTape() as tape:
                loss = tf.nn.compute_average_loss(v * v * _number(tf))
                loss += tf.nn.scale_regularization_loss(v)
            totals = _context(tf).all_reduce("SUM", tape.gradient(loss, [v]))
            internal.interim.maybe_merge_call(apply, strategy, [(totals[0], v)], 0.1)
            steps.assign_add(1)
            return loss

        return _ways(tf, strategy, step), _parts(tf, strategy, [v, steps])

    found = {name: attempt(use, strategy) for name, strategy in _strategies(tf).items()}
    return found, internal.strategy_supports_no_merge_call()


def average_losses(tf):
    strategy, average = _mirrored(tf), tf.nn.compute_average_loss
    losses = tf.constant([[1.0, 2.0], [3.0, 5.0]])

    def across(function):
        with strategy.scope():
            return function(losses)

    return {
        "plain": average(losses),
        "weights": [attempt(average, losses, w) for w in (2, [1, 0], [[[1], [2]], [[3], [4]]])],
        "sizes": [attempt(average, losses, None, n) for n in (8, 0, -1, 2.0, [2])],
        "empty": average(tf.zeros([0])),
        "replicas": _ways(tf, strategy, lambda: average(losses)),
        "across": [attempt(across, f) for f in (average, tf.nn.scale_regularization_loss)],
    }


def input_contexts(tf):
    context = tf.distribute.InputContext(2, 1, 4)
    return [
        (context.num_input_pipelines, context.input_pipeline_id, context.num_replicas_in_sync),
        [attempt(context.get_per_replica_batch_size, size) for size in (8, 6)],
    ]


def _own_rows(tf):
    """Each replica's number, for row 0 and for a row of its own."""
    own = _context(tf).replica_id_in_sync_group + 1
    return tf.IndexedSlices(_number(tf) * tf.ones([2]), tf.stack([0, own]), tf.constant([3]))


def sparse_gradients(tf):
    def use(strategy, op):
        table = _variable(tf, strategy, [1.0, 2.0, 3.0])

        def step():
            with tf.GradientTape() as tape:
                loss = tf.gather(table, _own_rows(tf).indices) ** 2
            rows, dense = _context(tf).all_reduce(op, [tape.gradient(loss, table), _number(tf)])
            return rows.indices, rows.values, dense

        return _ways(tf, strategy, step)

    strategies = _strategies(tf).items()
    return {f"{name} {op}": use(s, op) for name, s in strategies for op in ("SUM", "MEAN")}


def scatters(tf):
    def use(aggregation, write):
        strategy = _mirrored(tf)
        v = _variable(tf, strategy, [10.0, 20.0, 30.0], aggregation=aggregation)
        write(strategy, v)
        return [copy.numpy() for copy in v.values]

    writes = {
        "add": lambda s, v: s.run(lambda: v.scatter_add(_own_rows(tf))),
        "sub": lambda s, v: s.run(tf.function(lambda: v.scatter_sub(_own_rows(tf)))),
        "max": lambda s, v: s.run(lambda: v.scatter_max(-_own_rows(tf))),
        "across": lambda s, v: v.scatter_add(tf.IndexedSlices(tf.constant([1.0]), [2])),
    }
    return {f"{x} {y}": attempt(use, x, writes[y]) for x in _AGGREGATIONS for y in writes}


def python_control_flow_in_replicas(tf):
    strategy = _mirrored(tf)

    def step(x):
        x = _context(tf).all_reduce("SUM", x) * _number(tf)
        if x > 4:
            x = -x
        return x

    x = _each(tf, strategy, 1.0, 2.0)
    inside = tf.function(lambda x: strategy.run(step, (x,)))
    return inside(x).values, strategy.run(tf.function(step), (x,)).values


def steps_in_a_loop(tf):
    strategy = _mirrored(tf)
    v = _variable(tf, strategy, 1.0, aggregation="MEAN")

    @tf.function
    def repeat(count, x):
        for _ in tf.range(count):
            x = strategy.run(lambda x: x + v.assign_add(x), (x,))
        return x

    x = _each(tf, strategy, 1.0, 2.0)
    return [repeat(tf.constant(2), x).values for _ in range(4)], _parts(tf, strategy, v)


@differs(
    "An input_signature describes one replica's arguments.",
    {"signature": [(np.float32(total),) * 2 for total in (3, 4, 5)]},
)
def methods_and_signatures_are_run(tf):
    strategy = _mirrored(tf)

    class Model:
        @tf.function(input_signature=[tf.TensorSpec([None])])
        def __call__(self, x):
            return _context(tf).all_reduce("SUM", tf.reduce_sum(x))

        @tf.function
        def scale(self, x, by=1.0):
            return x * by * _number(tf)

    model = Model()
    batches = [_each(tf, strategy, [1.0] * size, [2.0]) for size in (1, 2, 3)]
    sums = (_parts(tf, strategy, strategy.run(model.__call__, (x,))) for x in batches)
    return {
        "signature": attempt(list, sums),
        "method": strategy.run(model.scale, (batches[1],), {"by": 3.0}).values,
    }


def unwrap_is_the_old_name_for_local_results(tf):
    strategy = _mirrored(tf)
    return strategy.unwrap(_each(tf, strategy, 1.0, 2.0))
