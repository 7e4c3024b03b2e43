"""The memory of one run, and the reads of it that would differ without a GPU."""

import ast
from collections.abc import Callable, Iterable, Iterator

from devport_codemods.analysis.aliasing.objects import (
    CONTAINERS,
    Key,
    Kind,
    Link,
    Memory,
    Object,
    Place,
    Trait,
    Value,
    Write,
    either,
)

MAX_VISITED = 400
Slots = dict[object, Value]
# For each slot that a branch has stored to, what it held before.
Journal = dict[tuple[int, object], tuple[Slots, Value | None]]


class Heap:
    """The heap holds the objects of one run, and records its moves, writes and conflicts."""

    def __init__(self, is_thorough: bool) -> None:
        self.is_thorough = is_thorough  # it follows the moves that look harmless too
        self.has_hooks = self.moves_weights = False
        self.links: list[Link] = []
        self.conflicts: dict[Link, ast.stmt | None] = {}  # with the statement to blame
        self.writes: set[tuple[Link, ast.stmt | None]] = set()
        self.other_moves: set[ast.Call | None] = set()  # of a module, or of another object
        self.statement: ast.stmt | None = None
        self.time = 0  # it counts moves and writes; a turn of a loop with none needs no second
        self.not_taken: list[range] = []  # the times of branches that exclude the current one
        self.records_gradients = True
        self.default_place = Place.CPU
        self.gradients: list[Object] = []
        self.handed_over: list[Object] = []  # to code that cannot be seen
        self._objects: list[Object] = []
        self._journals: list[Journal] = []
        self._placed: list[tuple[Memory, Place]] = []

    def close(self) -> None:
        """The collector is off, and objects refer to each other in circles."""
        for link in self.links:
            for memory in (link.source, link.result):
                memory.links.clear()
                memory.stale.clear()
        for obj in self._objects:
            obj.fields.clear()

    def new(self, kind: Kind, memory: Memory | None = None, detail: object = None) -> Object:
        self._objects.append(obj := Object(kind, memory, detail=detail))
        return obj

    def unknown(self, place: Place = Place.UNKNOWN) -> Value:
        return (self.new(Kind.UNKNOWN, Memory(place)),)

    def tensor(self, place: Place, dtype: str = "") -> Object:
        return self.new(Kind.TENSOR, Memory(place, dtype))

    def container(self, kind: Kind, items: Value = ()) -> Value:
        made = self.new(kind)
        made.fields.update({Key.ITEMS: items} if items else {})
        return (made,)

    def sequence(self, values: Iterable[Value], kind: Kind = Kind.TUPLE) -> Value:
        made = self.new(kind)
        made.fields.update(enumerate(values))
        return (made,)

    def view(self, base: Object, without: Trait = Trait.NONE) -> Object:
        made = self.new(base.kind, base.memory)
        if base.memory:
            base.memory.is_viewed = True
        without |= Trait.PARAMETER
        made.traits, made.lost, made.link = base.traits & ~without, base.lost & ~without, base.link
        return made

    def store(self, slots: Slots, key: object, value: Value) -> None:
        if self._journals:
            self._journals[-1].setdefault((id(slots), key), (slots, slots.get(key)))
        slots[key] = value

    def place(self, memory: Memory, place: Place) -> None:
        memory.place = place
        self._placed.append((memory, place))

    def branch(self, alternatives: Iterable[Callable[[], bool]], variables: Slots) -> bool:
        """Run each from the same state and join the states. One that leaves returns True.

        A module that any of them puts on the GPU is there afterwards.
        """
        outcomes: list[tuple[bool, dict[tuple[int, object], Value]]] = []
        touched: Journal = {}
        on_gpu: list[Memory] = []
        rejoining: list[range] = []
        for alternative in alternatives:
            self._journals.append({})
            start, began = len(self._placed), self.time
            has_left = alternative()
            self.not_taken.append(span := range(began + 1, self.time + 1))
            rejoining += [] if has_left else [span]
            placed = dict(self._placed[start:])
            on_gpu += [memory for memory, place in placed.items() if place is Place.GPU]
            journal = self._journals.pop()
            outcomes.append((has_left, {at: slots[at[1]] for at, (slots, _) in journal.items()}))
            for (_, key), (slots, before) in journal.items():
                if before is None:
                    del slots[key]
                else:
                    slots[key] = before
            touched |= journal
        self.not_taken = [span for span in self.not_taken if span and span not in rejoining]
        for memory in on_gpu:
            self.place(memory, Place.GPU)
        every = [stored for _, stored in outcomes]
        staying = [stored for has_left, stored in outcomes if not has_left]
        for at, (slots, before) in touched.items():
            states = staying if slots is variables and staying else every
            self.store(slots, at[1], either(*[state.get(at, before or ()) for state in states]))
        return not staying

    def link(self, move: ast.Call, operand: Object, result: Memory, target: Place) -> Link:
        source = operand.memory
        assert source is not None
        self.time += 1
        link = Link(move, operand, source, result, source.place, target, self.time)
        source.links.append(link)
        link.result.links.append(link)
        self.links.append(link)
        self.moves_weights |= source.is_weight
        return link

    def read(self, value: Value) -> None:
        if self.links:
            for obj in reachable(value, CONTAINERS):
                for link, write in obj.memory.stale.items() if obj.memory else ():
                    if self._has_happened(write.time):
                        self.conflicts.setdefault(link, write.statement)

    def mark(self, memory: Memory, link: Link) -> None:
        """From now on its values differ, unless this move copies."""
        if link not in memory.stale or not self._has_happened(memory.stale[link].time):
            memory.stale[link] = Write(self.statement, self.time)

    def refuse(self, link: Link) -> None:
        """The current statement raises, or does something else, unless this move copies."""
        self.conflicts.setdefault(link, self.statement)

    def write(self, value: Value, origin: Value = ()) -> None:
        """A write of what `origin` holds leaves that as it is, so a value may be moved back."""
        spared = {obj.memory for obj in (*value, *origin)}
        for obj in value:
            refused = Trait.EXPANDED | (Trait.LEAF if self.records_gradients else Trait.NONE)
            if obj.link and obj.lost & refused:
                self.refuse(obj.link)
            if not obj.memory or not obj.memory.links:
                continue
            self.time += 1
            for other, link in self._aliases(obj.memory):
                link.is_result_written |= link.result is obj.memory
                self.writes.add((link, self.statement))
                if other not in spared:
                    self.mark(other, link)
                elif any(given.memory is other for given in origin):
                    obj.memory.stale.clear()

    def _aliases(self, start: Memory) -> Iterator[tuple[Memory, Link]]:
        """What is one with it on the CPU, each with the move that best keeps the two apart."""
        best: dict[Memory, Link | None] = {start: None}
        pending = [start]
        for memory in pending:
            for link in memory.links if len(pending) < MAX_VISITED else ():
                other = link.result if link.source is memory else link.source
                if other not in best and self._has_happened(link.time):
                    best[other] = chosen = max(best[memory] or link, link, key=_suitability)
                    pending.append(other)
                    yield other, chosen

    def _has_happened(self, time: int) -> bool:
        return not any(time in span for span in self.not_taken)


def _suitability(link: Link) -> tuple[bool, bool, bool, bool]:
    """A move to the GPU often stands behind a check of the GPU, where a copy would not be made."""
    return (
        link.copies is True,
        link.copies is None,
        not link.moves_a_module,
        link.target is Place.CPU,
    )


def reachable(value: Iterable[Object], through: Iterable[Kind] = tuple(Kind)) -> list[Object]:
    found = list(value)
    seen: set[Object] = set()
    for obj in found:
        if obj.fields and obj.kind in through and len(found) < MAX_VISITED:
            seen = seen or set(found)
            inner = {item: None for items in obj.fields.values() for item in items}
            found += [item for item in inner if item not in seen]
            seen.update(inner)
    return found
