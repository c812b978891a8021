"""Trackable objects, tf.train.Checkpoint and its manager."""

import collections
import copy
import os
import pathlib
import pickle
import tempfile

import numpy as np

from tests.probing import attempt, differs

LOGICAL_CPUS = 2

Pair = collections.namedtuple("Pair", "left right")

_folders = []


def _folder():
    _folders.append(tempfile.TemporaryDirectory())
    return _folders[-1].name


def _written(tf, **objects):
    return tf.train.Checkpoint(**objects).write(os.path.join(_folder(), "c"))


def _keys(tf, **objects):
    return tf.train.list_variables(_written(tf, **objects))


def _module(tf, **attributes):
    module = tf.Module()
    for name, value in attributes.items():
        setattr(module, name, value)
    return module


def _verdicts(status):
    status.expect_partial()
    checks = ("assert_consumed", "assert_existing_objects_matched", "assert_nontrivial_match")
    return [attempt(lambda name: getattr(status, name)() is status, name) for name in checks]


def _names(paths):
    return [os.path.basename(path) for path in paths]


def keys_follow_the_shortest_paths(tf):
    def v():
        return tf.Variable([1.0, 2.0])

    shared = v()
    module = _module(
        tf,
        deep=[[shared]],
        near=shared,
        items=[1, v(), {"a.b/c": v(), "größe": (v(), "text")}],
        pair=Pair(v(), [v()]),
        ordered=collections.OrderedDict(z=v()),
        untracked={1: 2},
        in_a_set=frozenset([1]),
    )
    module.itself = module
    return _keys(tf, m=module)


def every_dtype_comes_back(tf):
    names = "float16 bfloat16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64"
    values = {x: tf.cast([[0, 1, 2]], x) for x in [*names.split(), "bool", "complex64"]}
    values |= {"text": tf.constant([b"", b"\xff\x00" * 100]), "empty": tf.zeros([0, 3])}
    path = _written(tf, **{name: tf.Variable(x) for name, x in values.items()})
    into = {name: tf.Variable(tf.zeros_like(x)) for name, x in values.items()}
    tf.train.Checkpoint(**into).read(path).assert_consumed()
    return into


def objects_made_later_get_their_values(tf):
    saved = _module(tf, a=tf.Variable(1), items=[tf.Variable(2), [tf.Variable(3)]])
    saved.by_name = {"k": _module(tf, w=tf.Variable(4))}
    saved.pair = (tf.Variable(5),)
    module = _module(tf, items=[], by_name={})
    status = tf.train.Checkpoint(m=module).read(_written(tf, m=saved))
    before = _verdicts(status)
    module.a = tf.Variable(0)
    module.items.append(tf.Variable(0))
    module.items += [[]]
    module.items[1].extend([tf.Variable(0)])
    module.by_name["k"] = tf.Module()
    module.by_name["k"].w = tf.Variable(0)
    module.pair = (tf.Variable(0),)
    return before, _verdicts(status), module.variables


def a_variable_made_in_a_function_gets_its_value(tf):
    module = tf.Module()
    tf.train.Checkpoint(m=module).read(_written(tf, m=_module(tf, v=tf.Variable(7.0))))

    @tf.function
    def step():
        if not hasattr(module, "v"):
            module.v = tf.Variable(0.0)
        return module.v.assign_add(1.0) + 0

    return step(), step()


def the_latest_restore_wins(tf):
    first = _written(tf, m=_module(tf, a=tf.Variable(1), b=tf.Variable(1)))
    second = _written(tf, m=_module(tf, a=tf.Variable(2)))
    checkpoint = tf.train.Checkpoint()
    checkpoint.read(first).expect_partial()
    checkpoint.read(second).expect_partial()
    checkpoint.m = _module(tf, a=tf.Variable(0), b=tf.Variable(0))
    return checkpoint.m.variables


def statuses(tf):
    path = _written(tf, a=tf.Variable(1), b=tf.Variable(2))

    def verdicts(names, method="read"):
        checkpoint = tf.train.Checkpoint(**{name: tf.Variable(0) for name in names})
        return _verdicts(getattr(checkpoint, method)(path))

    found = {names: verdicts(names) for names in ("ab", "a", "abc", "c", "")}
    found["none"] = _verdicts(tf.train.Checkpoint().restore(None))
    return found | {"no counter": verdicts("ab", "restore")}


def mismatches(tf):
    path = _written(tf, v=tf.Variable([1.0, 2.0]))

    def restored(variable):
        tf.train.Checkpoint(v=variable).read(path)
        return variable.read_value()

    return {
        "shape": attempt(restored, tf.Variable([0.0])),
        "dtype": attempt(restored, tf.Variable([0, 0])),
        "any shape": attempt(restored, tf.Variable([0.0], shape=[None])),
        "no file": attempt(tf.train.Checkpoint().restore, path + "-absent"),
        "not trackable": attempt(tf.train.Checkpoint, v=tf.constant(1)),
        "number as key": attempt(_written, tf, m=_module(tf, d={1: tf.Variable(1)})),
        "name taken": attempt(tf.train.Checkpoint, _module(tf, v=tf.Module()), v=tf.Module()),
    }


def saves_are_counted(tf):
    folder = pathlib.Path(_folder())
    checkpoint = tf.train.Checkpoint(v=tf.Variable(1))
    paths = [checkpoint.save(folder / "deeper" / "c") for _ in range(2)]
    later = tf.train.Checkpoint(v=tf.Variable(0))
    verdicts = _verdicts(later.restore(tf.train.latest_checkpoint(folder / "deeper")))
    paths.append(later.save(folder / "deeper" / "c"))
    state = tf.train.get_checkpoint_state(folder / "deeper")
    listed = _names([state.model_checkpoint_path, *state.all_model_checkpoint_paths])
    files = sorted(os.listdir(folder / "deeper"))
    none = tf.train.latest_checkpoint(folder), tf.train.get_checkpoint_state(folder)
    return _names(paths), verdicts, later.save_counter, listed, files, none


def a_root_with_more_attached(tf):
    checkpoint = tf.train.Checkpoint(_module(tf, v=tf.Variable(1)), extra=tf.Variable(2))
    path = checkpoint.save(os.path.join(_folder(), "c"))
    root, extra = tf.Module(), tf.Variable(0)
    later = tf.train.Checkpoint(root, extra=extra)
    status = later.restore(path)
    root.v = tf.Variable(0)
    return tf.train.list_variables(path), _verdicts(status), root.v, extra, later.save_counter


def reading_by_key(tf):
    path = _written(tf, v=tf.Variable([1, 2]), s=tf.Variable("text"))
    reader, key = tf.train.load_checkpoint(path), "v/.ATTRIBUTES/VARIABLE_VALUE"
    return {
        "dtypes": sorted(reader.get_variable_to_dtype_map().items()),
        "has": [reader.has_tensor(key), reader.has_tensor("v")],
        "vector": tf.train.load_variable(path, key + ":0"),
        "string": reader.get_tensor("s/.ATTRIBUTES/VARIABLE_VALUE"),
        "no key": attempt(reader.get_tensor, "v"),
        "empty folder": attempt(tf.train.load_checkpoint, _folder()),
    }


def a_manager_keeps_the_last_ones_across_restarts(tf):
    folder, seen = _folder(), []
    for _ in range(2):
        checkpoint = tf.train.Checkpoint(v=tf.Variable(0))
        manager = tf.train.CheckpointManager(checkpoint, folder, 2, init_fn=lambda: seen.append(0))
        seen.append(_names(filter(None, [manager.restore_or_initialize()])))
        for number in (None, None, tf.constant(40)):
            checkpoint.v.assign_add(1)
            manager.save(number)
            seen.append(_names(manager.checkpoints))
    newest = _names(tf.train.checkpoints_iterator(folder, timeout=0))
    none_kept = attempt(tf.train.CheckpointManager, checkpoint, folder, 0)
    return seen, checkpoint.v, sorted(os.listdir(folder)), newest, none_kept


def a_manager_with_an_interval_or_no_limit(tf):
    step, folder = tf.Variable(0), _folder()
    checkpoint = tf.train.Checkpoint(step=step)
    manager = tf.train.CheckpointManager(
        checkpoint, folder, None, checkpoint_name="n", step_counter=step, checkpoint_interval=3
    )
    saved = []
    for _ in range(5):
        saved.append(manager.save() is not None)
        step.assign_add(1)
    saved += [manager.save(check_interval=False) is not None for _ in range(2)]
    return saved, _names(manager.checkpoints)


def a_manager_preserves_by_the_hour(tf):
    def files_left(hours):
        folder = _folder()
        manager = tf.train.CheckpointManager(tf.train.Checkpoint(), folder, 1, hours)
        for _ in range(3):
            manager.save()
        return _names(manager.checkpoints), sorted(os.listdir(folder))

    return files_left(1e-12), files_left(5)


def callbacks_follow_a_write(tf):
    heard = []
    callbacks = [lambda: heard.append("bare"), lambda path: heard.extend(_names([path]))]
    options = tf.train.CheckpointOptions(experimental_write_callbacks=callbacks)
    tf.train.Checkpoint().save(os.path.join(_folder(), "c"), options)
    return heard


def an_object_with_tensors_of_its_own(tf):
    class Tally(tf.__internal__.tracking.Trackable):
        def __init__(self, count):
            self.count = count

        def _serialize_to_tensors(self):
            return {"count": tf.constant(self.count), "twice": tf.constant(2 * self.count)}

        def _restore_from_tensors(self, restored_tensors):
            self.count = {name: int(x) for name, x in restored_tensors.items()}

    path, tally = _written(tf, tally=Tally(3)), Tally(0)
    tf.train.Checkpoint(tally=tally).read(path)
    return tf.train.list_variables(path), sorted(tally.count.items())


def attributes_that_are_not_tracked(tf):
    class Quiet(tf.Module):
        @tf.__internal__.tracking.no_automatic_dependency_tracking
        def fill(self):
            self.items, self.v = [tf.Variable(1)], tf.Variable(1)

    module = Quiet()
    module.fill()
    module.kept, module.deleted = tf.Variable(1), tf.Variable(1)
    module.excused = module._no_dependency(tf.Variable(1))
    del module.deleted
    return type(module.items) is list, _keys(tf, m=module)


def a_wrapped_list_is_a_list(tf):
    original = [3, 1]
    items = _module(tf, items=original).items
    items.append(2)
    original.append(5)
    copies = copy.copy(items), copy.deepcopy(items), pickle.loads(pickle.dumps(items))
    items[0] = 4
    results = [items + [0], [0] + items, items * 2, items[1:], sorted(items), reversed(items)]  # noqa: RUF005
    facts = isinstance(items, list), items == original, original == items, items < [9], 5 in items
    tensors = tf.constant(items), np.array(items), tf.function(tf.add_n)(items)
    return [list(x) for x in (*copies, *results, original)], facts, tensors, repr(items)


def a_wrapped_dict_is_a_dict(tf):
    original = {"b": 1}
    by_name = _module(tf, by_name=original).by_name
    by_name.update(a=2)
    copies = copy.copy(by_name), copy.deepcopy(by_name), pickle.loads(pickle.dumps(by_name))
    popped = by_name.pop("b"), by_name.get("b"), len(by_name)
    doubled = tf.nest.map_structure(lambda x: 2 * x, by_name)
    facts = isinstance(by_name, dict), by_name == original, original == by_name, "a" in by_name
    return [{**x} for x in (*copies, doubled, original)], popped, facts


@differs("A list is saved as it is, whatever was done to it.", [["m/items/0", 2]])
def a_list_that_has_lost_an_item(tf):
    module = _module(tf, items=[tf.Variable([1]), tf.Variable([1, 2])])
    del module.items[0]
    return [[key.partition("/.")[0], *shape] for key, shape in _keys(tf, m=module) if shape]


def a_strategys_variables(tf):
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

    def made(value):
        with strategy.scope():
            on_read = {"synchronization": tf.VariableSynchronization.ON_READ}
            kinds = {"sum": tf.VariableAggregation.SUM, "mean": tf.VariableAggregation.MEAN}
            variables = {k: tf.Variable(value, aggregation=x, **on_read) for k, x in kinds.items()}
            return variables | {"mirrored": tf.Variable(value)}

    path = _written(tf, **made(3.0))
    plain, again = {name: tf.Variable(0.0) for name in made(0.0)}, made(0.0)
    for variables in (plain, again):
        tf.train.Checkpoint(**variables).read(path).assert_consumed()
    return plain, {name: [x.read_value() for x in v.values] for name, v in again.items()}


def a_generator_goes_on_where_it_was(tf):
    generator, other = tf.random.Generator.from_seed(5), tf.random.Generator.from_seed(0)
    generator.normal([3])
    path = _written(tf, g=generator)
    tf.train.Checkpoint(g=other).read(path).assert_consumed()
    return tf.train.list_variables(path), other.state
