"""The workloads in PyTorch."""

from functools import partial

import torch
from torch.nn import functional

from benchmarks import workloads
from benchmarks.case import Case

# The C++ wrapper takes longer to compile than the default Python one, and runs faster.
_OPTIONS = {"inductor": {"cpp_wrapper": True}, "cuda-graphs": {"triton.cudagraphs": True}}


def build(_framework, workload, compiler):
    inputs = [torch.tensor(array) for array in workload.inputs()]
    match workload:
        case workloads.SingleOp():
            return _single_op(workload.op, *inputs)
        case workloads.TapeChain():
            return _tape_chain(workload.links, *inputs)
        case workloads.TwoOpCall():
            return _two_op_call(compiler, *inputs)
        case workloads.Mlp():
            adam = _compilable_adam if compiler else _fused_adam
            optimizer = adam if workload.adam else partial(sgd, rate=workloads.SGD_RATE)
            return _training(compiler, workload, inputs, _mlp_loss, optimizer)
        case workloads.Pinn():
            curvature_of = _functional_curvature if compiler else _autograd_curvature
            optimizer = partial(sgd, rate=workloads.PINN_RATE)
            loss_of = partial(_pinn_loss, curvature_of)
            return _training(compiler, workload, inputs, loss_of, optimizer)


def staged(compiler, function):
    if not compiler:
        return function
    # Rows share code objects, so a later row would first try the guards of the earlier ones.
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, dynamic=False, options=_OPTIONS[compiler])


def sgd_training(compiler, workload, loss_of, rate):
    parameters = [torch.tensor(array) for array in workload.parameters()]
    inputs = [torch.tensor(array) for array in workload.inputs()]
    step = training_step(compiler, loss_of, parameters, partial(sgd, rate=rate))
    return Case(lambda: step(*inputs), lambda: [p.numpy(force=True).copy() for p in parameters])


def training_step(compiler, loss_of, parameters, optimizer):
    """`loss_of` takes the parameters, then the batch. A compiled step is one graph."""
    apply_gradients = optimizer([p.requires_grad_(not compiler) for p in parameters])
    for parameter in parameters if compiler == "cuda-graphs" else ():
        # A graph may change only what stays where it is.
        torch._dynamo.mark_static_address(parameter)

    def single_graph_step(*batch):
        gradients, loss = torch.func.grad_and_value(loss_of)(parameters, *batch)
        apply_gradients(gradients)
        return loss

    def eager_step(*batch):
        loss = loss_of(parameters, *batch)
        gradients = torch.autograd.grad(loss, parameters)
        with torch.no_grad():
            apply_gradients(gradients)
        return loss.detach()

    return staged(compiler, single_graph_step) if compiler else eager_step


def _single_op(op, x, y):
    calls = {
        "add": lambda: x + y,
        "scale": lambda: x * 1.5,
        "tanh": lambda: torch.tanh(x),
        "matmul": lambda: torch.matmul(x, y),
        "sum": lambda: torch.sum(x),
    }
    return Case(calls[op])


def _tape_chain(links, x, w, b):
    sources = [source.requires_grad_() for source in (x, w, b)]

    def gradients():
        y = x
        for _ in range(links):
            y = torch.tanh(y * w + b)
        return torch.autograd.grad(torch.sum(y), sources)

    return Case(gradients)


def _two_op_call(compiler, x, y):
    def multiply_add(x, y):
        return x * y + x

    function = staged(compiler, multiply_add)
    return Case(lambda: function(x, y).numpy())


def _training(compiler, workload, inputs, loss_of, optimizer):
    # Weights are stored as torch.nn.Linear stores them: one row per output.
    parameters = [torch.tensor(array.T.copy()) for array in workload.parameters()]
    step = training_step(compiler, loss_of, parameters, optimizer)
    return Case(lambda: step(*inputs), lambda: [p.numpy(force=True).T.copy() for p in parameters])


def _network(parameters, activation, x):
    for index in range(0, len(parameters) - 2, 2):
        x = activation(functional.linear(x, parameters[index], parameters[index + 1]))
    return functional.linear(x, parameters[-2], parameters[-1])


def _mlp_loss(parameters, features, labels):
    return functional.cross_entropy(_network(parameters, torch.relu, features), labels)


def _pinn_loss(curvature_of, parameters, points, forcing, boundary):
    u = partial(_network, parameters, torch.tanh)
    return functional.mse_loss(curvature_of(u, points), forcing) + u(boundary).square().mean()


def _autograd_curvature(u, points):
    points = points.detach().requires_grad_()
    (slope,) = torch.autograd.grad(u(points).sum(), points, create_graph=True)
    (curvature,) = torch.autograd.grad(slope.sum(), points, create_graph=True)
    return curvature


def _functional_curvature(u, points):
    # torch.compile cannot differentiate through torch.autograd.grad, but it can through torch.func.
    slope = torch.func.grad(lambda x: u(x).sum())
    return torch.func.grad(lambda x: slope(x).sum())(points)


def sgd(parameters, rate):
    # Faster than torch.optim.SGD, which pays for its hooks and options on every step.
    def apply_gradients(gradients):
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.sub_(gradient, alpha=rate)

    return apply_gradients


def _fused_adam(parameters):
    optimizer = torch.optim.Adam(
        parameters, workloads.ADAM_RATE, workloads.ADAM_BETAS, workloads.ADAM_EPSILON, fused=True
    )

    def apply_gradients(gradients):
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient
        optimizer.step()

    return apply_gradients


def _compilable_adam(parameters):
    beta1, beta2 = workloads.ADAM_BETAS
    steps = torch.zeros(())
    means = [torch.zeros_like(parameter) for parameter in parameters]
    squares = [torch.zeros_like(parameter) for parameter in parameters]

    def apply_gradients(gradients):
        steps.add_(1)
        rate = workloads.ADAM_RATE / (1 - beta1**steps)
        correction = 1 / (1 - beta2**steps)
        for index, gradient in enumerate(gradients):
            mean, square = means[index], squares[index]
            mean.mul_(beta1).add_(gradient, alpha=1 - beta1)
            square.mul_(beta2).addcmul_(gradient, gradient, value=1 - beta2)
            spread = torch.sqrt(square * correction) + workloads.ADAM_EPSILON
            parameters[index].sub_(rate * mean / spread)

    return apply_gradients
