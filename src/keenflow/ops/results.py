"""The named tuple in which a function gives the several outputs of its op."""

import functools
from collections import namedtuple
from typing import Any

from keenflow.core.op import Op


@functools.cache
def named_results(op: Op) -> Any:
    return namedtuple(op.name, [arg.name for arg in op.outputs])
