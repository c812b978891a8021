"""Completes the headers in `include/` with the prototypes of their functions."""

import re
import textwrap
from collections import defaultdict
from pathlib import Path

from keenflow.capi import c_types
from keenflow.capi.exports import Export, all_exports

NATIVE = Path(__file__).with_name("native")
_PLACE = "/* functions */\n"
# In a C file: which header has the functions from there on, and the head of each of those.
_IN_C = re.compile(r"^/\* Declared in (\S+) \*/$|^TF_CAPI_EXPORT ([^{]+) {", re.MULTILINE)


def completed() -> dict[str, str]:
    """The text of each header, by its path for `#include`."""
    declarations = defaultdict(list)
    for source in sorted(NATIVE.glob("*.c")):
        header = ""
        for named, head in _IN_C.findall(source.read_text()):
            header = named or header
            if head:
                declarations[header].append(_wrapped(f"TF_CAPI_EXPORT {head};"))
    for export in all_exports():
        declarations[export.header].append(_declaration(export))
    found = {}
    for path in c_types.header_files():
        name = path.relative_to(c_types.INCLUDE).as_posix()
        found[name] = path.read_text().replace(_PLACE, "".join(declarations.pop(name, ())))
    assert not declarations, f"There are no headers named {sorted(declarations)}"
    return found


def _declaration(export: Export) -> str:
    label = f' __asm__("{export.symbol}")' if export.symbol else ""
    declaration = _wrapped(f"TF_CAPI_EXPORT {export.prototype}{label};")
    # The docstring of one of the runtime's own functions speaks of Python.
    if getattr(export.function, "__module__", None) == export.module and export.function.__doc__:
        return "\n" + _wrapped(f"/* {export.function.__doc__} */", "   ") + declaration
    return declaration


def _wrapped(text: str, indent: str = "    ") -> str:
    return textwrap.fill(" ".join(text.split()), 100, subsequent_indent=indent) + "\n"
