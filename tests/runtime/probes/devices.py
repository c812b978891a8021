"""`tf.device`, `tf.DeviceSpec`, `tf.config` and `async_scope`, on a machine with one CPU.

More logical CPUs cannot be asked for here, since TensorFlow fixes them at its first op.
"""

from tests.probing import attempt, differs

_NAMES = [
    "",
    "CPU",
    "cpu",
    "CPU:0",
    "cpu:0",
    "/cpu:0",
    "/CPU:0",
    "/device:CPU:0",
    "/device:cpu:0",
    "/device:CPU:*",
    "/device:CPU",
    "/job:localhost",
    "/job:localhost/replica:0/task:0/device:CPU:0",
    "/task:0/job:localhost",
    "/gpu:0",
    "GPU:1",
    "/cpu:4000",
    "/cpu:x",
    "/cpu:0/gpu:0",
    "/nonsense",
    "/job:localhost/task:x",
]
_NO_INDEX = "A device type needs no index after `/device:`, as it needs none alone."


def _placed(tf, *names):
    if not names:
        return (tf.constant(1.0) + 1).device
    with tf.device(names[0]):
        return _placed(tf, *names[1:])


def _parts(spec):
    return spec.job, spec.replica, spec.task, spec.device_type, spec.device_index, spec.to_string()


@differs(_NO_INDEX, {"/device:CPU": "/job:localhost/replica:0/task:0/device:CPU:0"})
def scopes(tf):
    return {name: attempt(_placed, tf, name) for name in _NAMES}


def other_scopes(tf):
    return {
        "None": attempt(_placed, tf, None),
        "None clears": attempt(_placed, tf, "/job:absent", None),
        "inner wins": attempt(_placed, tf, "/job:absent", "/job:localhost"),
        "absent job": attempt(_placed, tf, "/job:absent"),
        "outer job stays": attempt(_placed, tf, "/job:absent", "/cpu:0"),
        "spec": attempt(_placed, tf, tf.DeviceSpec(device_type="CPU", device_index=0)),
        "logical device": attempt(_placed, tf, tf.config.list_logical_devices()[0]),
        "number": attempt(_placed, tf, 0),
        "function": attempt(_placed, tf, lambda op: "/cpu:0"),
    }


def absent_devices_without_soft_placement(tf):
    before = tf.config.get_soft_device_placement()
    tf.config.set_soft_device_placement(False)
    try:
        return before, [attempt(_placed, tf, name) for name in ("/cpu:0", "/cpu:4000", "/gpu:0")]
    finally:
        tf.config.set_soft_device_placement(before)


def devices_of_values(tf):
    with tf.device("/cpu:0"):
        v = tf.Variable([1.0])
        y = tf.function(lambda: v * 2, autograph=False)()
    return [x.device for x in (v, v.handle, y, tf.constant("a"))], y.backing_device


def devices_in_a_trace(tf):
    seen = []

    def body(x):
        seen.append((x + 1).device)
        with tf.device("/cpu:0"):
            seen.append((x + 2).device)
            with tf.device("/job:localhost"):
                seen.append((x + 3).device)
        return x

    tf.function(body, autograph=False)(tf.constant(1.0))
    return seen


@differs(_NO_INDEX, {"/device:CPU": (None, None, None, "CPU", None, "/device:CPU:*")})
def parsed_specs(tf):
    return {name: attempt(lambda x: _parts(tf.DeviceSpec.from_string(x)), name) for name in _NAMES}


def made_specs(tf):
    spec = tf.DeviceSpec(job="ps", task=1, device_type="GPU", device_index=0)
    return {
        "parts": _parts(spec),
        "empty": _parts(tf.DeviceSpec()),
        "lower case": _parts(tf.DeviceSpec(device_type="cpu")),
        "numbers as text": _parts(tf.DeviceSpec(task="1", device_type="CPU", device_index="2")),
        "only an index": _parts(tf.DeviceSpec(device_index=1)),
        "replaced": _parts(spec.replace(job=None, device_type="cpu")),
        "merged": _parts(spec.make_merged_spec(tf.DeviceSpec(replica=2, device_type="CPU"))),
        "parsed anew": attempt(lambda: _parts(spec.parse_from_string("/cpu:1"))),
        "equal": spec == tf.DeviceSpec.from_string("/job:ps/task:1/gpu:0"),
        "as a key": len({spec, spec.replace(), spec.replace(task=2)}),
        "immutable": attempt(setattr, spec, "job", "worker"),
    }


def listed_devices(tf):
    config = tf.config
    return {
        "physical": repr(config.list_physical_devices()),
        "physical CPUs": config.list_physical_devices("CPU"),
        "physical GPUs": config.list_physical_devices("GPU"),
        "first logical": repr(config.list_logical_devices("CPU")[0]),
        "logical GPUs": config.list_logical_devices("GPU"),
        "unknown device": attempt(config.get_logical_device_configuration, "CPU"),
    }


def policies(tf):
    config = tf.config.experimental
    seen = [config.get_device_policy()]
    for policy in ("explicit", "warn", "silent_for_int32", "nonsense", None):
        seen.append([attempt(config.set_device_policy, policy), config.get_device_policy()])
    return seen


def synchronous_execution(tf):
    config = tf.config.experimental
    seen = [config.get_synchronous_execution()]
    for enable in (False, True, False, None):
        config.set_synchronous_execution(enable)
        seen.append([config.get_synchronous_execution(), int(tf.constant(2) * 3)])
    return seen


def results_of_an_async_scope(tf):
    v = tf.Variable(1.0)
    step = tf.function(lambda: v.assign_add(v), autograph=False)
    with tf.experimental.async_scope():
        for _ in range(5):
            step()
        y = v * 2
    return v, y, y.device


def errors_of_an_async_scope(tf):
    def failing():
        with tf.experimental.async_scope():
            tf.matmul(tf.ones([2, 2]), tf.ones([3, 2]))

    def raising():
        with tf.experimental.async_scope():
            raise KeyError

    errors = [attempt(failing), attempt(raising)]
    return errors, tf.experimental.async_clear_error(), tf.constant(1) + 1
