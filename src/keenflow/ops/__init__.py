"""Op declarations, one file per family."""

import functools
import importlib

from keenflow.core import op


@functools.cache
def _load_families() -> None:
    import pkgutil  # Not needed at start-up.

    for family in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(family.name)


op.LOADERS.append(_load_families)
