"""Regular expressions. They run on RE2, as in TensorFlow, and so in time linear in the text."""

import functools
import re
from collections.abc import Callable
from operator import methodcaller
from typing import Any

from keenflow.core.attributes import Attr
from keenflow.core.errors import invalid
from keenflow.core.op import Op, Operand, not_differentiable
from keenflow.core.shapes import Shape
from keenflow.core.tensor import Array
from keenflow.ops.indices import KEPT, require_scalar
from keenflow.ops.ragged.functions import map_flat_values
from keenflow.ops.strings.elements import as_bytes, each, on_elements, run

_ESCAPE = re.compile(rb"(?s)\\(.?)")
_CHARACTER = re.compile(
    rb"(?s)(?:[\xc2-\xdf]|(?:[\xe0-\xef]|[\xf0-\xf4][\x80-\xbf])[\x80-\xbf])[\x80-\xbf]|.?"
)
# A pattern for one character out of a set, or for a run of them.
_ESCAPED = rb"\\(?:[dDsSwWnrt]|[^\w\x80-\xff]|[pP]\{\w+\})"
_CLASS = rb"\[\^?+(?:[^]\[\\]|%s|\[:\^?[a-z]+:\])+\]" % _ESCAPED
_ONE_OF = re.compile(rb"(?:%s|%s|[\w ,;:!/-])(\+?)" % (_CLASS, _ESCAPED))


@functools.lru_cache(KEPT)
def _compiled(pattern: bytes) -> Any:
    import re2

    options = re2.Options()
    options.log_errors = False
    try:
        return re2.compile(pattern, options)
    except re2.error as error:
        raise invalid(f"The pattern {pattern!r:.200} is not valid RE2: {error}") from None


def _expansion(rewrite: bytes, groups: int) -> Callable[[Any], bytes]:
    """What makes a replacement of a match. `rewrite` refers to groups as `\\0` to `\\9`."""
    pieces = _ESCAPE.split(rewrite)
    if len(pieces) == 1:
        return lambda match: rewrite
    for position in range(1, len(pieces), 2):
        escaped = pieces[position]
        if escaped.isdigit() and int(escaped) <= groups:
            pieces[position] = int(escaped)
        elif escaped != b"\\":
            raise invalid(
                f"In the rewrite {rewrite!r:.200}, a backslash must be followed by another, or by "
                f"the number of a group, up to {groups}"
            )
    return lambda match: b"".join([x if type(x) is bytes else match[x] or b"" for x in pieces])


@functools.lru_cache(KEPT)
def _ascii_replacer(pattern: bytes, rewrite: bytes) -> Callable[[bytes], bytes] | None:
    """Replaces every match in ASCII text, if the pattern is only a set of characters.

    That is how text is usually cleaned, and RE2's binding takes microseconds for each match.
    """
    if b"\\" in rewrite or not (form := _ONE_OF.fullmatch(pattern)):
        return None
    matches = _compiled(pattern).fullmatch
    members = bytes(code for code in range(128) if matches(bytes([code])))
    if not (rewrite and members):
        return methodcaller("translate", None, members)
    return functools.partial(re.compile(b"[%s]%s" % (re.escape(members), form[1])).sub, rewrite)


def _replace(x: Array, pattern: bytes, rewrite: bytes, replace_global: bool) -> Array:
    compiled = _compiled(pattern)
    expand = _expansion(rewrite, compiled.groups)

    def replace(text: bytes) -> bytes:
        # RE2's own rule, unlike `sub`, skips an empty match that touches the previous match.
        pieces: list[bytes] = []
        done = position = 0
        while position <= len(text) and (match := compiled.search(text, position)):
            start, position = match.span()
            if pieces and position == done:
                position += max(len(_CHARACTER.match(text, position)[0]), 1)  # type: ignore[index]
                continue
            pieces += text[done:start], expand(match)
            done = position
            if not replace_global:
                break
        return b"".join([*pieces, text[done:]])

    quick = _ascii_replacer(pattern, rewrite) if replace_global else None
    if quick is None:
        return each(replace, x)
    return each(lambda text: quick(text) if text.isascii() else replace(text), x)


def _matches(x: Array, pattern: bytes) -> Array:
    return each(_compiled(pattern).fullmatch, x, bool)


def _shape(x: Operand, *texts: Operand, **attrs: Any) -> Shape:
    for text in texts:
        require_scalar(text.shape, "A pattern or a rewrite")
    return x.shape


def _dynamic(name: str, inputs: str, output: str, kernel: Any, **attrs: Any) -> Op:
    def of_tensors(x: Array, *texts: Any, **given: Any) -> Any:
        _shape(x, *texts)  # type: ignore[arg-type]
        return kernel(x, *[text.item() for text in texts], **given)

    rules: dict[str, Any] = {"kernel": of_tensors, "shape": _shape, "gradient": not_differentiable}
    return Op(name, f"input: string, {inputs}", f"output: {output}", attrs=attrs, **rules)


RegexFullMatch = _dynamic("RegexFullMatch", "pattern: string", "bool", _matches)
RegexReplace = _dynamic(
    "RegexReplace", "pattern: string, rewrite: string", "string", _replace, replace_global=True
)
StaticRegexFullMatch = on_elements(
    "StaticRegexFullMatch",
    lambda x, pattern: _matches(x, as_bytes(pattern)),
    {"pattern": Attr("string")},
    output="bool",
)
StaticRegexReplace = on_elements(
    "StaticRegexReplace",
    lambda x, pattern, rewrite, **rest: _replace(x, as_bytes(pattern), as_bytes(rewrite), **rest),
    {"pattern": Attr("string"), "rewrite": Attr("string"), "replace_global": True},
)


def regex_full_match(input: Any, pattern: Any, name: str | None = None) -> Any:
    """Whether all of each string matches the pattern."""
    if isinstance(pattern, str | bytes):
        return run(StaticRegexFullMatch, input, pattern=pattern)
    return map_flat_values(RegexFullMatch, input, pattern)


def regex_replace(
    input: Any, pattern: Any, rewrite: Any, replace_global: bool = True, name: str | None = None
) -> Any:
    """With each match, or only the first, replaced. `rewrite` may name groups `\\0` to `\\9`."""
    everywhere = {"replace_global": bool(replace_global)}
    if isinstance(pattern, str | bytes) and isinstance(rewrite, str | bytes):
        return run(StaticRegexReplace, input, pattern=pattern, rewrite=rewrite, **everywhere)
    return map_flat_values(RegexReplace, input, pattern, rewrite, **everywhere)
