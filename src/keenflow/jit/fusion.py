"""Groups terms into kernels, so that elementwise work never goes through memory needlessly."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping

from keenflow.jit.extents import same
from keenflow.jit.terms import (
    Map,
    MatMul,
    Reduce,
    Sliding,
    Splat,
    Term,
    View,
    is_computed,
    reachable,
)
from keenflow.jit.windows import takes_epilogue

# LLVM's time grows faster than the length of a loop body.
_LONGEST_TREE = 64
_LONGEST_BODY = 192
_CHEAP = frozenset({"add", "sub", "mul", "neg", "less", "less_equal", "equal", "not_equal", "cast"})
_MOST_REPEATED_OPS = 3

Users = Mapping[Term, set[Term]]


class Group:
    """Maps of one shape that run in one loop, before a reduction or after a matrix product."""

    def __init__(self, anchor: Term | None) -> None:
        self.anchor = anchor
        self.maps: set[Map] = set()
        self.heads: list[Term] = [] if anchor is None else [anchor]
        self.after: set[Group] = set()
        self.before: set[Group] = set()
        self.position = 0

    def operands(self) -> Iterator[tuple[Term, bool]]:
        """What the group reads from outside, and whether just at the element that it computes."""
        for member in self.maps:
            for arg in member.args:
                if arg not in self.maps and arg is not self.anchor:
                    yield arg, not isinstance(arg, View)
        for arg in self.anchor.args if self.anchor else ():
            if not isinstance(self.anchor, Reduce) or arg not in self.maps:
                yield arg, False

    def follow(self, earlier: "Group") -> None:
        self.after.add(earlier)
        earlier.before.add(self)


def owner(term: Term) -> Term:
    return term.args[0] if isinstance(term, View) else term


def takes_maps(group: Group) -> bool:
    """Whether its loop visits each element once, when that is complete."""
    if isinstance(group.anchor, Sliding):
        return takes_epilogue(group.anchor)
    return group.anchor is None or isinstance(group.anchor, MatMul)


def fuse(roots: Collection[Term]) -> list[Group]:
    """Groups that compute the roots, in an order in which they can run."""
    terms = reachable(roots)
    users: dict[Term, set[Term]] = defaultdict(set)
    for term in terms:
        for arg in term.args:
            users[arg].add(term)
    inlined = _inlined_maps(terms, users, set(roots))
    inlined |= _only_reduced(terms, users, set(roots))
    homes: dict[Term, Group] = {}
    for position, term in enumerate(terms):
        if term in inlined or not is_computed(term):
            continue
        body, operands = _tree(term, inlined)
        sources = {homes[owner(operand)] for operand in operands if owner(operand) in homes}
        group = _host(term, len(body), operands, homes, sources) if isinstance(term, Map) else None
        if group is None:
            group = Group(None if isinstance(term, Map) else term)
            group.position = position
        elif any(source.position > group.position for source in sources):
            group.position = position
        if isinstance(term, Map):
            group.heads.append(term)
        group.maps |= body
        homes[term] = group
        for source in sources - {group}:
            group.follow(source)
    return sorted(set(homes.values()), key=lambda group: group.position)


def _only_reduced(terms: list[Term], users: Users, roots: set[Term]) -> set[Term]:
    """The maps that serve one reduction alone, however many ways lead there."""
    sinks: dict[Term, Term] = {}
    lengths = Counter[Term]()
    for term in reversed(terms):
        if not isinstance(term, Map) or term in roots:
            continue
        sink, *others = {sinks.get(user, user) for user in users[term]}
        if isinstance(sink, Reduce) and not others:
            sinks[term] = sink
            lengths[sink] += 1
    return {term for term, sink in sinks.items() if lengths[sink] <= _LONGEST_BODY}


def _inlined_maps(terms: list[Term], users: Users, roots: set[Term]) -> set[Term]:
    """The maps that are computed inside their users' loops and never stored."""
    lengths: dict[Term, int] = {}
    # For a short run of cheap ops on one array, which is cheaper to repeat than to store.
    sole_source: dict[Term, Term] = {}
    for term in terms:
        if not isinstance(term, Map) or term in roots:
            continue
        if not all(isinstance(user, Map | Reduce) for user in users[term]):
            continue
        args = set(term.args)
        length = 1 + sum(lengths.get(arg, 0) for arg in args)
        arrays = {sole_source.get(arg, arg) for arg in args if not _is_repeated(arg)}
        repeatable = (
            term.primitive in _CHEAP
            and length <= _MOST_REPEATED_OPS
            and len(arrays) == 1
            and not arrays & lengths.keys()
        )
        if repeatable:
            sole_source[term] = arrays.pop()
        if repeatable or (len(users[term]) == 1 and length <= _LONGEST_TREE):
            lengths[term] = length
    return set(lengths)


def _is_repeated(term: Term) -> bool:
    """Whether it is a number or a broadcast, which costs next to nothing to read again."""
    if isinstance(term, View):
        pairs = zip(term.shape, term.strides, strict=True)
        return any(same(stride, 0) and not same(size, 1) for size, stride in pairs)
    return isinstance(term, Splat)


def _tree(head: Term, inlined: set[Term]) -> tuple[set[Map], set[Term]]:
    """The maps that are computed for `head`, and the terms that they read."""
    body: set[Map] = {head} if isinstance(head, Map) else set()
    operands = set()
    pending = list(head.args)
    while pending:
        term = pending.pop()
        if not isinstance(term, Map) or term not in inlined:
            operands.add(term)
        elif term not in body:
            body.add(term)
            pending += term.args
    return body, operands


def _host(
    head: Map, length: int, operands: set[Term], homes: dict[Term, Group], sources: set[Group]
) -> Group | None:
    """A group that computes an operand of `head`, and whose loop can compute `head` too."""
    viewed = {homes.get(owner(operand)) for operand in operands if isinstance(operand, View)}
    latest = max((source.position for source in sources), default=0)
    for group in sorted(sources - viewed, key=lambda group: -group.position):
        # A group that nothing waits for yet may be put off until the other operands are ready.
        in_order = group.position == latest or not group.before
        if takes_maps(group) and in_order and len(group.maps) + length <= _LONGEST_BODY:
            return group
    return None
