"""Writes the C function of each export, which passes its arguments on. See `native/embed.h`."""

import ctypes
import json

from keenflow.capi import c_types, calling
from keenflow.capi.exports import Export
from keenflow.capi.prototypes import Parameter, Prototype, bare


def stub(export: Export) -> str:
    prototype = export.prototype
    if export.function is None:
        return f"{prototype} {{ kf_drop(handle); }}\n"
    calling.check_declaration(prototype)
    status = "status" if any(x.is_status for x in prototype.parameters) else "NULL"
    arguments = [_argument(parameter) for parameter in prototype.passed]
    texts = ", ".join(map(json.dumps, (prototype.name, export.module, export.text)))
    returns = prototype.returns != "void"
    lines = [
        f"static kf_export kf_this = {{{texts}, NULL}};",
        f"{prototype.returns} kf_value = {{{export.failure}}};" * returns,
        "PyGILState_STATE kf_gil;",
        f"if ({' && '.join([*_checks(prototype, status), f'kf_enter(&kf_gil, {status})'])}) {{",
        f"  PyObject* kf_arguments[] = {{{', '.join(arguments) or 'NULL'}}};",
        f"  PyObject* kf_result = kf_call(&kf_this, kf_arguments, {len(arguments)});",
        f"  if (kf_result) {_result(prototype)};",
        f"  kf_leave(&kf_this, kf_result, kf_gil, {status});",
        "}",
        "return kf_value;" * returns,
    ]
    return "\n  ".join([f"{prototype} {{", *filter(None, lines)]) + "\n}\n"


def _checks(prototype: Prototype, status: str) -> list[str]:
    """That no pointer is null which must not be."""
    checks = []
    for x in prototype.parameters:
        is_pointer = x.length or x.callback is not None or x.type.endswith(("*", "* const"))
        if not is_pointer or x.is_optional or x.is_status:
            continue
        is_empty = f" || (int64_t){x.length} <= 0" if x.length else ""
        checks.append(f'kf_require({x.name}{is_empty}, &kf_this, "{x.name}", {status})')
    # The length of an array may be behind one of the other pointers.
    return sorted(checks, key=lambda check: "||" in check)


def _argument(parameter: Parameter) -> str:
    name, type = parameter.name, parameter.bare
    if parameter.is_room:
        return f"PyLong_FromLong(*{name})"
    if parameter.length:
        maker = "kf_bytes" if calling.is_direct(parameter) else "kf_array"
        return f"{maker}({name}, {parameter.length})"
    if parameter.callback is not None:
        return f"kf_address((void*){name})"
    if c_types.is_handle(type):
        return f"kf_handle({name})"
    if parameter.type == "const char*":
        return f"kf_text({name})"
    if type.endswith("*"):
        return f"kf_address({name})"
    if c_types.struct(type):
        return f"kf_address(&{name})"
    return f"PyFloat_FromDouble({name})" if _is_float(type) else _integer(type, name)


def _is_float(type: str) -> bool:
    return c_types.number(type) in (ctypes.c_float, ctypes.c_double)


def _integer(type: str, name: str) -> str:
    is_unsigned = type in ("size_t", "uint64_t")
    return f"PyLong_From{'Unsigned' * is_unsigned}LongLong({name})"


def _result(prototype: Prototype) -> str:
    for x in prototype.parameters:
        if x.is_result:
            assert x.length is not None and prototype.returns == "void"
            stored = f"kf_store_handles(kf_result, (void**){x.name}, {x.length})"
            return f"{x.length} = {stored}" if x.length[0] == "*" else stored
    type = bare(prototype.returns)
    if type == "void":
        return "{}"
    if c_types.is_handle(type):
        return f"kf_value = kf_{'borrowed' if prototype.is_borrowed else 'new'}_handle(kf_result)"
    if c_types.struct(type):
        return "kf_copy_struct(kf_result, &kf_value, sizeof kf_value)"
    if prototype.is_allocated:
        return "kf_value = strdup(kf_kept_text(kf_result))"
    readers = {"char*": "kf_kept_text", "TF_Buffer*": "kf_new_buffer", "void*": "kf_pointer"}
    reader = readers.get(type, "PyFloat_AsDouble" if _is_float(type) else "kf_integer")
    return f"kf_value = {reader}(kf_result)"
