"""Makes `import tensorflow` give keenflow, in this process and in those that it starts."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

from keenflow.alias import modules, shims

__all__ = ["alias_tensorflow"]

# It holds a `tensorflow.py` that makes the alias, and is on no path until the alias is asked for.
_STUB_FOLDER = os.path.join(os.path.dirname(__file__), "path")


class _Disguising(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        shims.disguise_classes()


class _Finder:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name in shims.MODULES_WITH_DISGUISES:
            spec = PathFinder.find_spec(name, path)
            if spec and spec.origin:
                spec.loader = _Disguising(name, spec.origin)
            return spec
        if name.partition(".")[0] != "tensorflow":
            return None
        modules.find(name)
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, placeholder: ModuleType) -> None:
        sys.modules[placeholder.__name__] = modules.find(placeholder.__name__)


_FINDER = _Finder()


def alias_tensorflow() -> None:
    """From now on `tensorflow` and its submodules are keenflow's, whatever is installed.

    Child processes inherit the alias through `PYTHONPATH`.
    """
    if _FINDER in sys.meta_path:
        return
    loaded = sys.modules.get("tensorflow")
    if loaded is not None and os.path.dirname(getattr(loaded, "__file__", "")) != _STUB_FOLDER:
        raise RuntimeError(
            "TensorFlow is already imported. Call alias_tensorflow() before anything imports it."
        )
    sys.meta_path.insert(0, _FINDER)
    top = sys.modules["tensorflow"] = modules.find("tensorflow")
    top.__spec__ = ModuleSpec("tensorflow", _FINDER, is_package=True)  # type: ignore[arg-type]
    shims.disguise_classes()
    # `multiprocessing` hands on this process's path, and other children read the variable.
    if _STUB_FOLDER not in sys.path:
        sys.path.insert(1, _STUB_FOLDER)
        inherited = filter(None, [_STUB_FOLDER, os.environ.get("PYTHONPATH")])
        os.environ["PYTHONPATH"] = os.pathsep.join(inherited)
