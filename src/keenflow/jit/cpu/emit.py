"""Writes LLVM IR as text: modules, functions, control flow and integer arithmetic."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Self, TypeAlias, TypeVar

from keenflow.core.shapes import Size
from keenflow.jit import extents
from keenflow.jit.cpu.llvm import Target


class Module:
    def __init__(self, target: Target) -> None:
        self.target = target
        self._declarations: dict[str, str] = {}
        self._functions: dict[str, str] = {}

    def declare(self, name: str, text: str) -> str:
        self._declarations.setdefault(name, text)
        return f"@{name}"

    def words(self, values: Sequence[int]) -> str:
        """Adds a constant table of 64-bit integers, and returns its name."""
        name = f"words.{len(self._declarations)}"
        elements = ", ".join(f"i64 {value}" for value in values)
        return self.declare(name, f"@{name} = private constant [{len(values)} x i64] [{elements}]")

    def define(self, function: "Function", name: str, exported: bool = False) -> str:
        """Adds a function, unless an equal one is there, and returns what to call it by."""
        text = function.text()
        if text not in self._functions:
            self._functions[text] = name if exported else f"{name}.{len(self._functions)}"
        return f"@{self._functions[text]}"

    def text(self) -> str:
        parts = list(self._declarations.values())
        for text, name in self._functions.items():
            linkage = "internal " if "." in name else ""
            parts.append(f"\ndefine {linkage}" + text.replace("@", f"@{name}", 1))
        # Without this, LLVM splits 512-bit vectors in two on some processors that have them.
        bits = 8 * self.target.vector_bytes
        parts.append(f'\nattributes #0 = {{ nounwind "min-legal-vector-width"="{bits}" }}\n')
        return "\n".join(parts)


class Value:
    """A register or a constant. It prints with its type, as an operand of a call."""

    def __init__(self, f: "Function", type: str, name: str) -> None:
        self.f = f
        self.type = type
        self.name = name

    def renamed(self, name: str) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), name=name)
        return twin

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def _arithmetic(opcode: str, neutral: int | None) -> Callable[["Int", "Index"], "Index"]:
    def apply(self: "Int", other: "Index") -> "Index":
        if isinstance(other, int) and other == neutral:
            return self
        if isinstance(other, int) and other == 0 and opcode == "mul":
            return 0
        return self.f.int(f"{opcode} {self}, {text_of(other)}")

    return apply


class Int(Value):
    """A 64-bit integer known only at run time. It mixes with Python's ints."""

    __add__ = __radd__ = _arithmetic("add", 0)
    __mul__ = __rmul__ = _arithmetic("mul", 1)
    __sub__ = _arithmetic("sub", 0)

    def __rsub__(self, other: int) -> "Index":
        return self.f.int(f"sub i64 {other}, {self.name}")

    def __floordiv__(self, divisor: "Index") -> "Index":
        if isinstance(divisor, int) and divisor.bit_count() == 1:
            return self.f.int(f"ashr {self}, {divisor.bit_length() - 1}")
        return self.f.floor_divide(self, divisor)

    def __rfloordiv__(self, dividend: int) -> "Index":
        return self.f.floor_divide(dividend, self)

    def __mod__(self, divisor: "Index") -> "Index":
        return self - self // divisor * divisor


Index: TypeAlias = Any  # an int or an Int
V = TypeVar("V", bound=Value)

_RELATIONS = {"slt": operator.lt, "sle": operator.le, "eq": operator.eq, "ne": operator.ne}


def text_of(index: Index) -> str:
    return index.name if isinstance(index, Int) else str(index)


def typed(argument: Any) -> str:
    return f"i64 {argument}" if isinstance(argument, int) else str(argument)


def ceil_div(dividend: Index, divisor: int) -> Index:
    return (dividend + (divisor - 1)) // divisor


class Function:
    """One function's instructions. Conditions are `Value`s of type i1, or Python's bools."""

    def __init__(self, module: Module, returns: str, *parameter_types: str) -> None:
        self.module = module
        self.symbols: list[Int] = []
        self._names = itertools.count()
        self._returns = returns
        self.parameters: list[Any] = [self._value(type, self._fresh()) for type in parameter_types]
        self._stack: list[str] = []
        self._lines: list[str] = []
        self._block = "entry"
        # Each size is worked out once, in lines that follow the loads of the symbols.
        self._sizes: dict[Any, Index] = {}
        self._size_lines: list[str] = []
        self._size_place = 0

    def text(self) -> str:
        head = f"{self._returns} @({', '.join(map(str, self.parameters))}) #0 {{\nentry:"
        before, after = self._lines[: self._size_place], self._lines[self._size_place :]
        return "\n".join([head, *self._stack, *before, *self._size_lines, *after, "}"])

    def _fresh(self) -> str:
        return f"%v{next(self._names)}"

    def _value(self, type: str, name: str) -> Value:
        return (Int if type == "i64" else Value)(self, type, name)

    def do(self, instruction: str) -> None:
        self._lines.append(f"  {instruction}")

    def name(self, instruction: str) -> str:
        name = self._fresh()
        self.do(f"{name} = {instruction}")
        return name

    def value(self, type: str, instruction: str) -> Any:
        return self._value(type, self.name(instruction))

    def int(self, instruction: str) -> Index:
        return self.value("i64", instruction)

    def size(self, size: Size) -> Index:
        if not isinstance(size, extents.Extent):
            return size
        lines, self._lines = self._lines, self._size_lines
        try:
            return self._polynomial(size.terms)
        finally:
            self._lines = lines

    def _polynomial(self, terms: extents.Polynomial) -> Index:
        if terms not in self._sizes:
            self._sizes[terms] = sum(self._product(atoms) * factor for atoms, factor in terms)
        return self._sizes[terms]

    def _product(self, atoms: tuple[extents.Atom, ...]) -> Index:
        if not atoms:
            return 1
        if ("product", atoms) not in self._sizes:
            *others, last = atoms
            if others:
                value = self._product(tuple(others)) * self._product((last,))
            elif isinstance(last, int):
                value = self.symbols[last]
            else:
                value = self._polynomial(last[0]) // self._polynomial(last[1])
            self._sizes["product", atoms] = value
        return self._sizes["product", atoms]

    def load_symbols(self, values: Value, count: Index) -> None:
        self.symbols = [self.load_word("i64", values, index) for index in range(count)]
        self._size_place = len(self._lines)

    def call(self, returns: str, callee: str, *arguments: Any) -> Any:
        """Calls a function of this module (`@name`), or declares and calls an outside one."""
        texts = [typed(argument) for argument in arguments]
        if not callee.startswith("@"):
            types = ", ".join(getattr(argument, "type", "i64") for argument in arguments)
            callee = self.module.declare(callee, f"declare {returns} @{callee}({types})")
        instruction = f"call {returns} {callee}({', '.join(texts)})"
        if returns != "void":
            return self.value(returns, instruction)
        return self.do(instruction)

    def constant(self, type: str, text: object) -> Value:
        return Value(self, type, str(text))

    # Memory

    def stack(self, size: Index) -> Value:
        """`size` bytes that last until the function returns."""
        name = self._fresh()
        self._stack.append(f"  {name} = alloca [{size} x i8], align 64")
        return Value(self, "ptr", name)

    def advance(self, pointer: Value, size: Index) -> Value:
        """The pointer `size` bytes further on."""
        if isinstance(size, int) and size == 0:
            return pointer
        moved: Value = self.value("ptr", f"getelementptr i8, {pointer}, {typed(size)}")
        return moved

    def load_word(self, type: str, table: Value, index: Index) -> Any:
        return self.value(type, f"load {type}, {self.advance(table, 8 * index)}")

    def store_word(self, value: Any, table: Value, index: Index) -> None:
        self.do(f"store {typed(value)}, {self.advance(table, 8 * index)}")

    # Integers

    def compare(self, relation: str, a: Index, b: Index) -> Any:
        if isinstance(a, int) and isinstance(b, int):
            return _RELATIONS[relation](a, b)
        return self.value("i1", f"icmp {relation} {typed(a)}, {text_of(b)}")

    def least(self, a: Index, b: Index) -> Index:
        both_known = isinstance(a, int) and isinstance(b, int)
        return min(a, b) if both_known else self.call("i64", "llvm.smin.i64", a, b)

    def most(self, a: Index, b: Index) -> Index:
        both_known = isinstance(a, int) and isinstance(b, int)
        return max(a, b) if both_known else self.call("i64", "llvm.smax.i64", a, b)

    def floor_divide(self, dividend: Index, divisor: Index) -> Index:
        """Rounds down, for a positive divisor."""
        operands = f"{typed(dividend)}, {text_of(divisor)}"
        rest = self.int(f"srem {operands}")
        return self.int(f"sdiv {operands}") + self.int(f"ashr {rest}, 63")

    # Control flow

    def label(self) -> str:
        return f"b{next(self._names)}"

    def start(self, label: str) -> None:
        self._lines.append(f"{label}:")
        self._block = label

    def leave_unless(self, condition: Value, label: str) -> None:
        onward = self.label()
        self.do(f"br {condition}, label %{onward}, label %{label}")
        self.start(onward)

    def branch(
        self,
        condition: Any,
        then: Callable[[], Sequence[V] | None],
        otherwise: Callable[[], Sequence[V] | None] = lambda: None,
    ) -> list[V]:
        """Runs one of two arms, and gives the values that it returns."""
        if isinstance(condition, bool):
            return list((then if condition else otherwise)() or ())
        labels, end = (self.label(), self.label()), self.label()
        self.do(f"br {condition}, label %{labels[0]}, label %{labels[1]}")
        arms = []
        for label, arm in zip(labels, (then, otherwise), strict=True):
            self.start(label)
            arms.append((arm() or (), self._block))
            self.do(f"br label %{end}")
        self.start(end)
        return self._join(*arms[0], *arms[1])

    def _join(self, a: Sequence[V], from_a: str, b: Sequence[V], from_b: str) -> list[V]:
        return [
            x.renamed(self.name(f"phi {x.type} [{x.name}, %{from_a}], [{y.name}, %{from_b}]"))
            for x, y in zip(a, b, strict=True)
        ]

    def repeat(
        self,
        start: Index,
        stop: Index,
        step: Any,
        body: Callable[..., Sequence[V] | None],
        carried: Sequence[V] = (),
    ) -> list[V]:
        """A counted loop. `body(index, *carried)` returns the values to carry on."""
        if isinstance(start, int) and isinstance(stop, int) and stop <= start + step:
            return list(carried if stop <= start else body(start, *carried) or ())

        def loop() -> list[V]:
            before, top = self._block, self.label()
            self.do(f"br label %{top}")
            self.start(top)
            index = Int(self, "i64", self._fresh())
            current = [value.renamed(self._fresh()) for value in carried]
            place = len(self._lines)
            following = list(body(index, *current) or ())
            after = self.int(f"add nsw {index}, {step}")
            merges: Any = zip(
                (index, *current), (start, *carried), (after, *following), strict=True
            )
            self._lines[place:place] = [
                f"  {now.name} = phi {now.type} [{getattr(first, 'name', first)}, %{before}], "
                f"[{then.name}, %{self._block}]"
                for now, first, then in merges
            ]
            done = self.label()
            self.do(f"br {self.compare('slt', after, stop)}, label %{top}, label %{done}")
            self.start(done)
            return following

        return self.branch(self.compare("slt", start, stop), loop, lambda: carried)
