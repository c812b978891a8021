"""Finds the loops and conditionals among nodes that use version 1's dataflow ops.

A loop is a frame: the nodes between its `Enter`s and its `Exit`s. A conditional has no such mark.
Each output of a `Switch` exists only for one value of its predicate, whatever uses it inherits that
condition, and a `Merge` of inputs with opposite conditions ends it.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from keenflow.core.errors import OpError, invalid
from keenflow.formats.limits import MOST_CONDITIONS, MOST_FRAMES
from keenflow.formats.nodes import BACK_EDGES, FLAT, Node, Reference, in_order, reached

ENTERS = frozenset({"Enter", "RefEnter"})
EXITS = frozenset({"Exit", "RefExit"})
MERGES = frozenset({"Merge", "RefMerge"})
SWITCHES = frozenset({"Switch", "RefSwitch", "_SwitchN"})
_DATAFLOW = ENTERS | EXITS | MERGES | SWITCHES | BACK_EDGES | {"LoopCond"}
# Conditionals that have only such nodes in common are separate: each gets a copy of them.
_COPIED = SWITCHES | {"Identity", "Const"}


class Block(NamedTuple):
    steps: Sequence["Step"]
    results: Sequence[Reference]


class Loop(NamedTuple):
    """`merges` name the carried values inside the blocks. The loop's outputs are their last."""

    name: str
    sources: Sequence[str]
    merges: Sequence[str]
    initial: Sequence[Reference]
    cond: Block
    body: Block


class Conditional(NamedTuple):
    """Each branch has a result for each of `merges`. For a bool, the first is the false one."""

    name: str
    selector: Reference
    merges: Sequence[str]
    branches: Sequence[Block]


class Assumption(NamedTuple):
    """A fetched tensor is inside a branch, so it exists only if the selector has this value."""

    selector: Reference
    taken: int


# A dataflow op that is left as a node passes its first input on.
Step: TypeAlias = Node | Loop | Conditional | Assumption
_Unit: TypeAlias = Node | Loop
_Conditions: TypeAlias = frozenset[Assumption]
_Path: TypeAlias = tuple[Hashable, ...]


def too_deep() -> OpError:
    return invalid(
        "Its loops and conditionals are nested too deeply for Python's stack, which "
        "`sys.setrecursionlimit` can lengthen"
    )


def plan(nodes: Sequence[Node], results: Sequence[Reference], targets: Iterable[str]) -> list[Step]:
    """The steps that give the results and run the targets. `nodes` are sorted."""
    if _DATAFLOW.isdisjoint([node.op for node in nodes]):
        return list(nodes)
    frames = _frames(nodes)
    ranks = {node.name: rank for rank, node in enumerate(nodes)}
    try:
        # The innermost first, since a loop is a unit of the frame around it.
        for path in sorted(filter(None, frames), key=len, reverse=True):
            _close_loop(frames[path], frames[path[:-1]], f"loop:{path[-1]}")
        units = sorted(frames[()].values(), key=lambda unit: ranks.get(unit.name, -1))
        return list(_Frame(units).whole(results, targets).steps)
    except RecursionError:
        raise too_deep() from None


def _frames(nodes: Sequence[Node]) -> dict[_Path, dict[str, _Unit]]:
    """An `Enter` is put outside its loop, and an `Exit` inside."""
    frames: dict[_Path, dict[str, _Unit]] = defaultdict(dict, {(): {}})
    used_in: dict[str, _Path] = {}
    for node in nodes:
        if node.op in _DATAFLOW | {"Identity"} and len(node.inputs) < 1 + (node.op in SWITCHES):
            raise invalid(f"The node {node.name!r} ({node.op}) lacks an input")
        paths = {used_in[name] for name in node.sources if name in used_in}
        if len(paths) > 1:
            raise invalid(f"The node {node.name!r} has inputs from different loops")
        path = paths.pop() if paths else ()
        frames[path][node.name] = node
        if node.op in ENTERS:
            # Two imports of one graph have frames of the same name.
            path += ((node.attr["frame_name"].s, id(node.origin)),)
            if len(path) > MOST_FRAMES:
                raise invalid(f"Its loops are nested too deeply: the limit is {MOST_FRAMES}")
        elif node.op in _DATAFLOW - MERGES - SWITCHES and not path:
            raise invalid(f"The node {node.name!r} ({node.op}) is outside any loop")
        used_in[node.name] = path[:-1] if node.op in EXITS else path
    return frames


def _close_loop(inner: dict[str, _Unit], outer: dict[str, _Unit], name: str) -> None:
    """Adds the loop to `outer`, and its `Exit`s as nodes that pass its outputs on."""
    nodes = {key: unit for key, unit in inner.items() if isinstance(unit, Node)}
    tests = [node for node in nodes.values() if node.op == "LoopCond"]
    if len(tests) != 1:
        raise invalid(f"The loop of {next(iter(nodes))!r} has {len(tests)} conditions")
    merges, initial, updated = [], [], []
    exits = [node for node in nodes.values() if node.op in EXITS and _is_own(node)]
    for node in exits:
        del inner[node.name]
    for node in nodes.values():
        back = [x for x in node.inputs if x.source in nodes and nodes[x.source].op in BACK_EDGES]
        if back:
            entering = [x for x in node.inputs if x.source in outer]
            if node.op not in MERGES or (len(back), len(entering)) != (1, 1):
                raise invalid(f"The node {node.name!r} does not start a turn of its loop")
            merges.append(inner.pop(node.name).name)
            initial += entering
            updated += back
        elif node.op in SWITCHES and node.inputs[1].source == tests[0].name:
            inner[node.name] = node._replace(inputs=node.inputs[:1])
    frame = _Frame(list(inner.values()))
    sources = [x for unit in inner.values() for x in unit.sources if x in outer]
    sources += [x.source for x in initial]
    cond = frame.whole(tests[0].inputs, tests[0].after)
    outer[name] = Loop(name, sources, merges, initial, cond, frame.whole(updated, ()))
    for node in exits:
        switch = nodes.get(node.inputs[0].source)
        if switch is None or switch.op not in SWITCHES or switch.inputs[0].source not in merges:
            raise invalid(f"The node {node.name!r} does not take a value that its loop carries")
        output = Reference(name, FLAT, merges.index(switch.inputs[0].source))
        outer[node.name] = node._replace(inputs=[output], after=())


def _is_own(exit_node: Node) -> bool:
    """Not that of an inner loop, which has been closed."""
    return not exit_node.inputs[0].source.startswith("loop:")


def _sorted(units: Sequence[_Unit]) -> list[_Unit]:
    places = {unit.name: place for place, unit in enumerate(units)}
    needs = [{places[name] for name in unit.sources if name in places} for unit in units]
    return in_order(units, needs, lambda unit: f"{unit.name!r} depends on itself")


class _Frame:
    """The nodes and loops of one frame, and the conditions under which each of them runs."""

    def __init__(self, units: Sequence[_Unit]) -> None:
        self._units = {unit.name: unit for unit in _sorted(units)}
        self._ranks = {name: rank for rank, name in enumerate(self._units)}
        self._conditions: dict[str, _Conditions] = {}
        # One copy of each set of conditions, which most nodes have in common with others.
        self._shared: dict[_Conditions, _Conditions] = {}
        # For each Merge that ends a conditional: the selector, and the input of each branch.
        self._choices: dict[str, tuple[Reference, list[Reference]]] = {}
        for unit in list(self._units.values()):
            if isinstance(unit, Node) and unit.op in MERGES:
                self._conditions[unit.name] = self._merged(unit)
            else:
                inputs = unit.inputs if isinstance(unit, Node) else ()
                self._conditions[unit.name] = self._needed_by(inputs, unit.sources)

    def whole(self, results: Sequence[Reference], targets: Iterable[str]) -> Block:
        targets = list(targets)
        given = self._needed_by(results, targets)
        return Block(_checked(self._block(results, targets, given, set()).steps, given), results)

    def _needed_by(self, inputs: Iterable[Reference], after: Iterable[str] = ()) -> _Conditions:
        found: set[Assumption] = set()
        for name in after:
            found.update(self._conditions.get(name, ()))
        for x in inputs:
            found.update(self._conditions.get(x.source, ()))
            unit = self._units.get(x.source)
            if isinstance(unit, Node) and unit.op in SWITCHES and len(unit.inputs) > 1:
                taken = 1 if x.output == "output_true" else x.member or 0
                found.add(Assumption(self._original(unit.inputs[1]), taken))
        if len(found) > MOST_CONDITIONS:
            raise invalid(f"A node depends on the outputs of over {MOST_CONDITIONS} Switch nodes")
        return self._shared.setdefault(conditions := frozenset(found), conditions)

    def _original(self, x: Reference) -> Reference:
        while isinstance(unit := self._units.get(x.source), Node) and unit.op == "Identity":
            x = unit.inputs[0]
        return x

    def _merged(self, node: Node) -> _Conditions:
        each = [self._needed_by([x], node.after) for x in node.inputs]
        for selector in {x.selector for x in each[0]} if len(each) > 1 else ():
            taken = [[x.taken for x in own if x.selector == selector] for own in each]
            if sorted(taken) == [[index] for index in range(len(each))]:
                ordered = [x for _, x in sorted(zip(taken, node.inputs, strict=True))]
                self._choices[node.name] = selector, ordered
                return frozenset(x for own in each for x in own if x.selector != selector)
        # An editor of the graph has cut the conditional. Any input that exists will do.
        likeliest = min(each, key=len)
        self._units[node.name] = node._replace(inputs=[node.inputs[each.index(likeliest)]])
        return likeliest

    def _block(
        self,
        results: Sequence[Reference],
        targets: Sequence[str],
        given: _Conditions,
        done: set[str],
    ) -> Block:
        """What is needed and not `done`, where the conditions `given` hold."""
        wanted = [*[x.source for x in results], *targets]
        needed = reached(wanted, lambda name: None if name in done else self._units.get(name))
        here = sorted((x for x in needed if self._conditions[x] <= given), key=self._ranks.get)  # type: ignore[arg-type]
        deeper = {name: unit for name, unit in needed.items() if self._conditions[name] - given}
        done.update(here)
        steps: list[Step] = []
        sources: list[Iterable[str]] = []
        places: dict[str, int] = {}
        groups = self._conditionals([x for x in here if x in self._choices], deeper)
        for name in here:
            merges = groups.get(name, [name])
            if name == merges[0]:
                places.update(dict.fromkeys(merges, len(steps)))
                units = [self._units[x] for x in merges]
                own = [x for unit in units for x in unit.sources]
                inside = reached(own, deeper.get).values()
                sources.append([*own, *[x for unit in inside for x in unit.sources]])
                steps.append(self._conditional(merges, given, done) if name in groups else units[0])
        done.difference_update(here)
        needs = [{places[x] for x in each if x in places} for each in sources]
        ordered = in_order(steps, needs, lambda x: f"The conditionals at {x[0]!r} are entangled")
        return Block(ordered, results)

    def _conditionals(
        self, merges: Sequence[str], deeper: Mapping[str, _Unit]
    ) -> dict[str, list[str]]:
        """For each Merge, all those whose branches share some work with its own."""
        groups = {name: [name] for name in merges}
        first_user: dict[tuple[Reference, str], str] = {}
        for name in merges:
            for unit in reached(self._units[name].sources, deeper.get).values():
                if isinstance(unit, Loop) or unit.op not in _COPIED:
                    other = groups[first_user.setdefault((self._choices[name][0], unit.name), name)]
                    if other is not groups[name]:
                        other += groups[name]
                        groups.update(dict.fromkeys(other, other))
        return groups

    def _conditional(self, merges: Sequence[str], given: _Conditions, done: set[str]) -> Step:
        selector = self._choices[merges[0]][0]
        rows = zip(*[self._choices[name][1] for name in merges], strict=True)
        branches = [
            self._block(results, (), given | {Assumption(selector, index)}, done)
            for index, results in enumerate(rows)
        ]
        return Conditional(merges[0], selector, merges, branches)


def _checked(steps: Sequence[Step], assumptions: _Conditions) -> list[Step]:
    """Each assumption is checked as soon as its selector exists."""
    pending = sorted(assumptions, key=str)
    checked: list[Step] = []
    for step in reversed(steps):
        made = step.merges if isinstance(step, Conditional) else [step[0]]
        checked += [x for x in pending if x.selector.source in made]
        pending = [x for x in pending if x.selector.source not in made]
        checked.append(step)
    return [*pending, *reversed(checked)]
