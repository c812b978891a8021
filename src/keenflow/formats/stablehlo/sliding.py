"""Convolutions and pools. Their padding is an attribute, so it must not depend on unknown sizes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from keenflow.core.lowering import Combiner, NotLowered, Window
from keenflow.core.shapes import Size
from keenflow.formats.stablehlo.instructions import Instruction, is_fixed
from keenflow.formats.stablehlo.syntax import integers, tensor_type
from keenflow.jit.contraction import identity_of

if TYPE_CHECKING:
    from keenflow.formats.stablehlo.builder import HloBuilder

Windows = Sequence[Window]


def _padding(x: Instruction, windows: Windows) -> list[tuple[Size, Size]]:
    """What makes the last window end where the padded image does."""
    pairs = []
    for axis, size in zip(windows, x.shape[1:], strict=False):
        end = (axis.count - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1
        pairs.append((axis.before, end - axis.before - (size - 1) * axis.spread - 1))
    if not is_fixed(*pairs, [axis.taps for axis in windows]):
        raise NotLowered("its padding depends on an unknown size")
    return pairs


def _rows(pairs: Sequence[Sequence[Size]]) -> str:
    return f"[{', '.join(map(integers, pairs))}]"


def _convolution(
    m: "HloBuilder",
    operands: tuple[Instruction, Instruction],
    shape: Sequence[Size],
    windows: Windows,
    layouts: str,
    steps: Sequence[Sequence[int]],
    groups: tuple[Size, Size],
) -> Instruction:
    """`steps` are the strides and the dilations; `groups` those of the batch and the features."""
    axes = ", ".join(map(str, range(len(windows))))
    precision = "#stablehlo<precision HIGHEST>"
    template = (
        f"convolution({{0}}, {{1}}) dim_numbers = {layouts.replace('*', axes)}, window = {{{{"
        f"stride = {integers(steps[0])}, pad = {_rows(_padding(operands[0], windows))}, "
        f"lhs_dilate = {integers(axis.spread for axis in windows)}, "
        f"rhs_dilate = {integers(steps[1])}}}}} {{{{batch_group_count = {int(groups[0])} : i64, "
        f"feature_group_count = {int(groups[1])} : i64, "
        f"precision_config = [{precision}, {precision}]}}}} : {{signature}}"
    )
    return m.emit(template, operands[0].dtype, shape, *operands)


def _steps(windows: Windows) -> list[list[int]]:
    return [[axis.stride for axis in windows], [axis.dilation for axis in windows]]


def convolve(m: "HloBuilder", x: Instruction, w: Instruction, windows: Windows) -> Instruction:
    shape = (x.shape[0], *(axis.count for axis in windows), w.shape[-1])
    layouts, groups = "[b, *, f]x[*, i, o]->[b, *, f]", (1, x.shape[-1] // w.shape[-2])
    return _convolution(m, (x, w), shape, windows, layouts, _steps(windows), groups)


def correlate(
    m: "HloBuilder", x: Instruction, y: Instruction, windows: Windows, groups: int
) -> Instruction:
    shape = (*(axis.taps for axis in windows), x.shape[-1] // groups, y.shape[-1])
    layouts = "[f, *, b]x[i, *, o]->[*, b, f]"
    return _convolution(m, (x, y), shape, windows, layouts, _steps(windows)[::-1], (groups, 1))


def _region(x: Instruction, *lines: str) -> str:
    """A function of two scalars, `%a` and `%b`. `T` stands for their type."""
    text = " ".join(["^bb0(%a: T, %b: T):", *lines]).replace(" T", f" {tensor_type(x.dtype, ())}")
    return f"{{{{ {text} }}}}"


def _combining(x: Instruction, name: str) -> str:
    return _region(x, f"%c = stablehlo.{name} %a, %b : T", "stablehlo.return %c : T")


def _windowed(
    m: "HloBuilder",
    name: str,
    regions: str,
    shape: Sequence[Size],
    windows: Windows,
    *operands: Instruction,
) -> Instruction:
    def array(field: str) -> str:
        values = integers([1, *(getattr(axis, field) for axis in windows), 1])
        return f"array<i64: {values[1:-1]}>"

    # Windows that stop less than a stride short of the end need no negative padding.
    exact = zip(_padding(operands[0], windows), windows, strict=True)
    pairs = [(0, 0), *((a, 0 if -axis.stride < b < 0 else b) for (a, b), axis in exact), (0, 0)]
    spread = f"base_dilations = {array('spread')}, " if name == "reduce_window" else ""
    listed = ", ".join(f"{{{place}}}" for place in range(len(operands)))
    template = (
        f'{name}"({listed}) ({regions}) {{{{{spread}window_dimensions = {array("taps")}, '
        f"window_strides = {array('stride')}, "
        f"padding = dense<{_rows(pairs)}> : tensor<{len(pairs)}x2xi64>}}}} : {{signature}}"
    )
    term = m.emit(template, operands[0].dtype, shape, *operands)
    # These ops have only MLIR's generic form, in which the name is quoted.
    term.template = f'"stablehlo.{template}'
    return term


def pool(m: "HloBuilder", combiner: Combiner, x: Instruction, windows: Windows) -> Instruction:
    shape: Any = (x.shape[0], *(axis.count for axis in windows), x.shape[-1])
    region = _combining(x, "add" if combiner == "add" else "maximum")
    start = m.literal(identity_of(combiner, x.dtype), x.dtype)
    m.roundings += 2 * (combiner == "add")
    return _windowed(m, "reduce_window", region, shape, windows, x, start)


def unpool(m: "HloBuilder", x: Instruction, y: Instruction, windows: Windows) -> Instruction:
    types = "( T, T) -> tensor<i1>"
    keeps_first = _region(
        x,
        f"%c = stablehlo.compare GE, %a, %b : {types}",
        f"%d = stablehlo.compare NE, %a, %a : {types}",
        "%e = stablehlo.or %c, %d : tensor<i1>",
        "stablehlo.return %e : tensor<i1>",
    )
    if x.dtype is not y.dtype:
        raise NotLowered("its image and its gradient have different dtypes")
    regions = f"{keeps_first}, {_combining(y, 'add')}"
    return _windowed(
        m, "select_and_scatter", regions, x.shape, windows, x, y, m.literal(0, y.dtype)
    )
