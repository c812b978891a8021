"""The workloads in TensorFlow's API. `tf` is either TensorFlow or keenflow."""

from functools import partial

from benchmarks import large_ops, workloads
from benchmarks.case import Case


def build(tf, workload, compiler):
    if isinstance(workload, large_ops.LargeOp):
        return large_ops.build(tf, workload)
    stage = staging(tf, compiler)
    inputs = [tf.constant(array) for array in workload.inputs()]
    match workload:
        case workloads.SingleOp():
            return _single_op(tf, workload.op, *inputs)
        case workloads.TapeChain():
            return _tape_chain(tf, workload.links, *inputs)
        case workloads.TwoOpCall():
            return _two_op_call(stage, *inputs)
        case workloads.Mlp():
            optimizer = _adam if workload.adam else partial(_sgd, rate=workloads.SGD_RATE)
            return _training(tf, stage, workload, inputs, mlp_loss, optimizer)
        case workloads.Pinn():
            optimizer = partial(_sgd, rate=workloads.PINN_RATE)
            return _training(tf, stage, workload, inputs, _pinn_loss, optimizer)


def sgd_training(tf, compiler, workload, loss_of, rate):
    """`loss_of` takes `tf`, the variables, then the workload's inputs."""
    inputs = [tf.constant(array) for array in workload.inputs()]
    optimizer = partial(_sgd, rate=rate)
    return _training(tf, staging(tf, compiler), workload, inputs, loss_of, optimizer)


def staging(tf, compiler):
    return {
        None: lambda function: function,
        "function": tf.function,
        "xla": partial(tf.function, jit_compile=True),
    }[compiler]


def _single_op(tf, op, x, y):
    calls = {
        "add": lambda: x + y,
        "scale": lambda: x * 1.5,
        "tanh": lambda: tf.tanh(x),
        "matmul": lambda: tf.matmul(x, y),
        "sum": lambda: tf.reduce_sum(x),
    }
    return Case(calls[op])


def _tape_chain(tf, links, x, w, b):
    def gradients():
        with tf.GradientTape() as tape:
            tape.watch([x, w, b])
            y = x
            for _ in range(links):
                y = tf.tanh(y * w + b)
            total = tf.reduce_sum(y)
        return tape.gradient(total, [x, w, b])

    return Case(gradients)


def _two_op_call(stage, x, y):
    @stage
    def multiply_add(x, y):
        return x * y + x

    return Case(lambda: multiply_add(x, y).numpy())


def _training(tf, stage, workload, inputs, loss_of, optimizer):
    variables = [tf.Variable(array) for array in workload.parameters()]
    apply_gradients = optimizer(tf, variables)

    @stage
    def step(*batch):
        with tf.GradientTape() as tape:
            loss = loss_of(tf, variables, *batch)
        apply_gradients(tape.gradient(loss, variables))
        return loss

    return Case(lambda: step(*inputs), lambda: [variable.numpy() for variable in variables])


def _network(variables, activation, x):
    for index in range(0, len(variables) - 2, 2):
        x = activation(x @ variables[index] + variables[index + 1])
    return x @ variables[-2] + variables[-1]


def mlp_loss(tf, variables, features, labels):
    logits = _network(variables, tf.nn.relu, features)
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))


def _pinn_loss(tf, variables, points, forcing, boundary):
    with tf.GradientTape() as outer:
        outer.watch(points)
        with tf.GradientTape() as inner:
            inner.watch(points)
            u = _network(variables, tf.tanh, points)
        slope = inner.gradient(u, points)
    curvature = outer.gradient(slope, points)
    at_boundary = _network(variables, tf.tanh, boundary)
    return tf.reduce_mean(tf.square(curvature - forcing)) + tf.reduce_mean(tf.square(at_boundary))


def _sgd(tf, variables, rate):
    def apply_gradients(gradients):
        for variable, gradient in zip(variables, gradients, strict=True):
            variable.assign_sub(rate * gradient)

    return apply_gradients


def _adam(tf, variables):
    beta1, beta2 = workloads.ADAM_BETAS
    steps = tf.Variable(0.0)
    means = [tf.Variable(tf.zeros_like(variable)) for variable in variables]
    squares = [tf.Variable(tf.zeros_like(variable)) for variable in variables]

    def apply_gradients(gradients):
        steps.assign_add(1.0)
        rate = workloads.ADAM_RATE / (1 - tf.pow(beta1, steps))
        correction = 1 / (1 - tf.pow(beta2, steps))
        for index, gradient in enumerate(gradients):
            mean, square = means[index], squares[index]
            mean.assign(beta1 * mean + (1 - beta1) * gradient)
            square.assign(beta2 * square + (1 - beta2) * tf.square(gradient))
            spread = tf.sqrt(square * correction) + workloads.ADAM_EPSILON
            variables[index].assign_sub(rate * mean / spread)

    return apply_gradients
