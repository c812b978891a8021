"""Makes the converted code of a Python function, once."""

import __future__

import ast
import dis
import inspect
import sys
import warnings
from collections.abc import Callable
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from keenflow.function.autograph import jumps, rewriting, syntax
from keenflow.function.autograph.options import Options
from keenflow.function.autograph.runtime import Runtime
from keenflow.function.autograph.source import Source, define

_KEPT = 4096
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
_NEEDS_CONVERSION = frozenset(
    opcode
    for name, opcode in dis.opmap.items()
    if any(part in name for part in ("CALL", "JUMP", "FOR_ITER", "UNARY_NOT", "MAKE_FUNCTION"))
)
_INNER = "converted__"

verbosity = 0
echoes = False


class _Converted(NamedTuple):
    code: CodeType
    runtime: CellType


_converted: dict[tuple[CodeType, str, Options], _Converted | None] = {}


def converted_tree(source: Source, options: Options) -> ast.FunctionDef | None:
    function = source.parse()
    if function is None or not syntax.can_convert(function):
        return None
    # These were evaluated when the function was defined.
    function.decorator_list, function.returns = [], None
    vars(function)["type_params"] = []
    jumps.remove_jumps(function)
    rewriting.rewrite(function, options.asserts)
    return ast.fix_missing_locations(function)


def convert_function(
    function: FunctionType, options: Options, convert: Callable[..., Any]
) -> FunctionType:
    """A function with the same globals, closure and defaults. `convert` is for its callees."""
    code = function.__code__
    key = code, code.co_filename, options
    if (found := _converted.get(key, key)) is key:
        if len(_converted) >= _KEPT:
            _converted.clear()
        try:
            found = _converted[key] = _compile(function, options, convert)
        except RecursionError:
            # Generated code can nest too deeply for a rewrite, and still run as Python. This is not
            # remembered, since the cause may be the depth of the caller.
            message = f"{function.__qualname__} is too deep for autograph, and is traced as it is"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
            return function
    if not isinstance(found, _Converted):
        return function
    cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
    cells[syntax.RUNTIME] = found.runtime
    return with_cells(function, found.code, [cells[name] for name in found.code.co_freevars])


def with_cells(function: FunctionType, code: CodeType, cells: list[CellType]) -> FunctionType:
    made = FunctionType(code, function.__globals__, None, function.__defaults__, tuple(cells))
    made.__kwdefaults__ = function.__kwdefaults__
    return made


def _compile(
    function: FunctionType, options: Options, convert: Callable[..., Any]
) -> _Converted | None:
    code = function.__code__
    if code.co_flags & _SUSPENDS or syntax.RUNTIME in code.co_freevars:
        return None
    if _NEEDS_CONVERSION.isdisjoint(code.co_code[::2]):
        return None
    source = Source(code, function.__globals__)
    tree = converted_tree(source, options)
    if verbosity:
        outcome = "left as it is" if tree is None else "converted"
        text = f"\n{ast.unparse(tree)}" if tree and verbosity > 1 else ""
        for stream in (sys.stderr, sys.stdout)[: 1 + echoes]:
            print(f"autograph: {code.co_qualname} is {outcome}{text}", file=stream)
    if tree is None:
        return None
    # The function is compiled within one that has its free variables, and that within its class,
    # for the sake of private names.
    tree.name = _INNER
    outer: ast.stmt = define("outer__", [tree], syntax.RUNTIME, *code.co_freevars)
    if source.class_name:
        fields: dict[str, Any] = {key: [] for key in ast.ClassDef._fields}
        fields.update(name=source.class_name, body=[outer])
        outer = ast.ClassDef(**fields)
    module = ast.fix_missing_locations(ast.Module([outer], []))
    flags = code.co_flags & __future__.annotations.compiler_flag
    made = compile(module, code.co_filename, "exec", flags, dont_inherit=True)
    while made.co_name != _INNER:
        made = [x for x in made.co_consts if isinstance(x, CodeType)][-1]
    if not {*made.co_freevars} <= {*code.co_freevars, syntax.RUNTIME}:
        return None
    made = _renamed(made, made.co_qualname, code).replace(co_name=code.co_name)
    return _Converted(made, CellType(Runtime(source, options, convert)))


def _renamed(code: CodeType, prefix: str, original: CodeType) -> CodeType:
    constants = [
        _renamed(x, prefix, original) if type(x) is CodeType else x for x in code.co_consts
    ]
    name = original.co_qualname + code.co_qualname.removeprefix(prefix)
    return code.replace(co_consts=tuple(constants), co_qualname=name)
