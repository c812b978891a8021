"""Runs a StableHLO module under XLA, through jaxlib."""

import re

import jax
import numpy as np
from jax.extend.backend import get_backend
from jaxlib import _jax, xla_client

_MAIN = re.compile(r"func\.func public @main\((.*)\) -> \((.*)\) \{")
_TYPE = re.compile(r"tensor<[^>]*>")


def signature(text):
    """The types of the arguments and of the results of `main`."""
    arguments, results = _MAIN.search(text).groups()
    return _TYPE.findall(arguments), _TYPE.findall(results)


def run(text, *arguments):
    return load(text, *arguments)(*arguments)


def load(text, *examples):
    """The module as a function of arrays with the shapes of `examples`."""
    backend = get_backend("cpu")
    options = xla_client.CompileOptions()
    # Optimising the machine code would take most of these tests' time.
    options.executable_build_options.debug_options.xla_backend_optimization_level = 0
    if "?" in "".join(signature(text)[0]):
        text = _refined(text, [np.shape(x) for x in examples])
    executable = backend.compile_and_load(text, backend.devices()[:1], options)

    def call(*arguments):
        with jax.enable_x64():
            buffers = [jax.device_put(np.array(x), backend.devices()[0]) for x in arguments]
            return [np.asarray(result) for result in executable.execute(buffers)]

    return call


def _refined(text, shapes):
    """Calls `main` on known shapes, which XLA then spreads through it, checking its assertions."""
    arguments, results = signature(text)
    known = [
        f"tensor<{''.join(f'{size}x' for size in shape)}{kind[7:].rpartition('x')[2]}"
        for kind, shape in zip(arguments, shapes, strict=True)
    ]
    declared = ", ".join(f"%given{i}: {kind}" for i, kind in enumerate(known))
    passed = ", ".join(f"%vague{i}" for i in range(len(known)))
    returned = ", ".join(f"%out#{i}" for i in range(len(results)))
    types = ", ".join(results)
    lines = [
        f"func.func public @main({declared}) -> ({types}) {{",
        *(
            f"%vague{i} = stablehlo.convert %given{i} : ({kind}) -> {vague}"
            for i, (kind, vague) in enumerate(zip(known, arguments, strict=True))
        ),
        f"%out:{len(results)} = call @general({passed}) : ({', '.join(arguments)}) -> ({types})",
        f"return {returned} : {types}",
        "}",
        "func.func private @general",
    ]
    wrapped = text.replace("func.func public @main", "\n".join(lines))
    return _jax.mlir.refine_polymorphic_shapes(wrapped.encode())
