"""Runs a sample in either framework, so that TensorFlow and keenflow are asked the same things."""

from tests.ops.samples import INEXACT, flatten, rand, variable

# How much of its inputs' shapes a trace is told.
SIGNATURES = {
    "static": lambda shape: shape,
    "any_size": lambda shape: [None] * len(shape),
    "any_rank": lambda shape: None,
}


class Run:
    """One run of a case, on fresh inputs. `function` replaces the sample's own."""

    def __init__(self, tf, case, function=None):
        self.tf = tf
        self.function = function or case.sample.function
        self.is_variable = [isinstance(x, variable) for x in case.sample.inputs]
        self.inputs = [
            tf.Variable(array) if is_variable else tf.constant(array)
            for array, is_variable in zip(case.arrays, self.is_variable, strict=True)
        ]
        self.static_shapes = None

    def outputs(self, *inputs):
        """The flat results, then the value of each variable."""
        results = flatten(self.function(self.tf, *inputs))
        results += [x for x, held in zip(inputs, self.is_variable, strict=True) if held]
        results = [self.tf.convert_to_tensor(x) for x in results]
        self.static_shapes = [None if x.shape.rank is None else x.shape.as_list() for x in results]
        return results

    def weights(self, tensors, seed):
        """Seeded upstream gradients for those of the eager tensors that can have one."""
        return [
            self.tf.constant(rand(*x.shape).draw(x.dtype.name, f"{seed}{position}"))
            for position, x in enumerate(differentiable(tensors))
        ]

    def first(self, weights, *inputs):
        """The gradient of the weighted outputs for each input that can have one."""
        sources = differentiable(inputs)
        with self.tf.GradientTape() as tape:
            tape.watch(sources)
            targets = differentiable(self.outputs(*inputs))
        return self._dense(tape.gradient(targets, sources, weights))

    def second(self, weights, *inputs):
        """The gradient of the weighted first gradients, for the inputs and for `weights`."""
        sources = differentiable(inputs) + weights
        with self.tf.GradientTape() as tape:
            tape.watch(sources)
            firsts = self.first(weights, *inputs)
        pairs = zip(firsts, self.weights(inputs, "second"), strict=True)
        pairs = [pair for pair in pairs if pair[0] is not None]
        found = [None] * len(sources)
        if pairs:
            found = tape.gradient([g for g, _ in pairs], sources, [w for _, w in pairs])
        # Whether a vanishing second gradient is None or zeros depends on how the first is written.
        return [
            self.tf.zeros_like(x) if g is None else g
            for g, x in zip(self._dense(found), sources, strict=True)
        ]

    def _dense(self, gradients):
        return [None if g is None else self.tf.convert_to_tensor(g) for g in gradients]

    def staged(self, body, signature="static", **options):
        """`body(*inputs)` as a `tf.function` of the inputs that are not variables, and those."""
        marked = list(zip(self.inputs, self.is_variable, strict=True))
        tensors = [x for x, held in marked if not held]

        def traced(*given):
            rest = iter(given)
            return body(*[x if held else next(rest) for x, held in marked])

        relax = SIGNATURES[signature]
        specs = [self.tf.TensorSpec(relax(x.shape.as_list()), x.dtype) for x in tensors]
        return self.tf.function(traced, input_signature=specs, autograph=False, **options), tensors

    def call_staged(self, body, signature="static", **options):
        function, tensors = self.staged(body, signature, **options)
        return function(*tensors)


def differentiable(tensors):
    return [x for x in tensors if x.dtype.name in INEXACT]
