"""TensorFlow's public names, with the parameters of each function and class.

.venv-peers/bin/python -m tests.record signatures   # records them
.venv/bin/python -m tests.signatures math nn        # lists what those namespaces lack; "" is tf
"""

import enum
import inspect
import json
import sys
from pathlib import Path

PATH = Path(__file__).with_suffix(".json")
# Their names are recorded elsewhere, or are not TensorFlow's own.
SKIPPED = ("raw_ops", "keras", "compat", "python", "core", "tools", "compiler", "tsl", "security")
SKIPPED += ("lite", "dtensor", "experimental.numpy", "tpu.experimental.embedding", "mlir")
SKIPPED += ("losses", "metrics", "optimizers", "initializers", "feature_column")


def parameters(member, marks_kinds=False):
    """Each as `name` or `name=default`. A default that is not a plain value is `...`."""
    try:
        signature = inspect.signature(_constructor(member) if inspect.isclass(member) else member)
    except (TypeError, ValueError):
        return None
    found = []
    for parameter in list(signature.parameters.values())[inspect.isclass(member) :]:
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            found.append("*" if parameter.kind is parameter.VAR_POSITIONAL else "**")
        elif parameter.default is parameter.empty:
            found.append(parameter.name)
        else:
            found.append(f"{parameter.name}={_show(parameter.default)}")
        if marks_kinds and parameter.kind is parameter.KEYWORD_ONLY:
            found[-1] = f"keyword {found[-1]}"
    return found


def _constructor(kind):
    return kind.__new__ if kind.__init__ is object.__init__ else kind.__init__


def _show(default):
    if type(default).__name__ == "DType" or isinstance(default, enum.Enum):
        return default.name
    if type(default) in (list, tuple):
        return f"({' '.join(map(_show, default))})"
    return repr(default) if type(default) in (type(None), bool, int, float, str) else "..."


def public(namespace, path=""):
    """Yields each dotted name under a namespace, with its member."""
    for name in dir(namespace):
        if name.startswith("_") or path + name in SKIPPED:
            continue
        member = getattr(namespace, name)
        if not inspect.ismodule(member):
            yield path + name, member
        elif member.__name__.endswith(f".{path}{name}"):
            yield from public(member, f"{path}{name}.")


def save(tf):
    found = {name: parameters(x) if callable(x) else None for name, x in public(tf)}
    lines = [f"{json.dumps(name)}: {json.dumps(x and ', '.join(x))}" for name, x in found.items()]
    PATH.write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


def load():
    recorded = json.loads(PATH.read_text("utf-8"))
    return {name: text and text.split(", ") for name, text in recorded.items()}


if __name__ == "__main__":
    import keenflow

    for wanted in sys.argv[1:]:
        space = keenflow
        for part in filter(None, wanted.split(".")):
            space = getattr(space, part, None)
        names = [x.rpartition(".")[2] for x in load() if x.rpartition(".")[0] == wanted]
        print(f"tf.{wanted} lacks:", *[name for name in names if not hasattr(space, name)])
