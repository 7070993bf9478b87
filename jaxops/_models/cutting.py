"""Ending a program at a layer or an op, so that inner values become its outputs."""

import collections

from jaxops._core.errors import error
from jaxops._models.labels import Names, as_layer, as_names, enclosing, op_labels, suggestion
from jaxops._models.plan import in_place_slots
from jaxops._models.program import Block, Op, Program
from jaxops._models.rewriting import with_outputs

_SHAPES = ("shape", "shape64")


def cut(program: Program, before: Names, after: Names) -> Program:
    """The program whose outputs are what enters the places `before` and leaves those `after`."""
    # Each output is an id, and how many ops have run when it is taken.
    outputs: list[tuple[int, int]] = []
    index = _Places(program)
    sides = ("before", before, index.entering), ("after", after, index.leaving)
    for name, places, crossing in sides:
        for place in as_names(places, name):
            if not (found := crossing(index.ops_at(place, name))):
                raise error(ValueError, f"there is no tensor to cut at {name} {place!r}.")
            outputs += found
    if not outputs:
        raise error(ValueError, "give before or after: the path of a layer, or the name of an op.")
    return with_outputs(program, [number for number, _ in outputs], _needed(program, outputs))


class _Places:
    """An index of the outermost block, so that the work for a place is that of its own ops."""

    def __init__(self, program: Program) -> None:
        self.ops, self.values = program.body.ops, program.values()
        self.outputs = set(program.body.results)
        self.positions = {op: position for position, op in enumerate(self.ops)}
        self.named = {op.name: op for op in self.ops}
        self.named |= {label: op for op, label in op_labels(program).items()}
        self.makers = {x.id: op for op in self.ops for x in op.results}
        self.readers: dict[int, list[Op]] = collections.defaultdict(list)
        self.layers: dict[str, set[Op]] = {}
        # What depends on the values of the inputs.
        self.varying = {x.id for x in program.inputs.values()}
        for op in self.ops:
            for number in op.reads():
                self.readers[number].append(op)
            for path in enclosing(op.layer):
                self.layers.setdefault(path, set()).add(op)
            if op.name not in _SHAPES and not self.varying.isdisjoint(op.reads()):
                self.varying.update(x.id for x in op.results)

    def ops_at(self, place: str, name: str) -> set[Op]:
        """A layer's ops; or one op, with those that pack its operands and unpack its results."""
        if op := self.named.get(place):
            makers = (self.makers[number] for number in op.operands if number in self.makers)
            readers = (reader for x in op.results for reader in self.readers[x.id])
            return {
                op,
                *(x for x in makers if x.name == "builtin.combine"),
                *(x for x in readers if x.name in ("builtin.split", "builtin.slice")),
            }
        if "/" not in place and f"/{place}/" not in self.layers:
            hint = suggestion(place, [*self.named, *self.layers])
            raise error(ValueError, f"{name} names no op and no layer, got {place!r}.{hint}")
        full = f"/{place.strip('/')}/"
        inner = (x.layer for op in self.ops for block in op.blocks for x in block.walk())
        if full not in self.layers and any(path.startswith(full) for path in inner):
            raise error(
                ValueError,
                f"{name} names {place!r}, which is inside a loop or a branch, where a model cannot "
                'end. Name the whole op, such as "while:0" or "if:0".',
            )
        layer = as_layer(place, self.layers, name)
        return self.layers[layer] if layer else set(self.ops)

    def entering(self, inside: set[Op]) -> list[tuple[int, int]]:
        """The tensors that these ops take from others, except weights, constants and sizes."""
        positions = [self.positions[op] for op in inside]
        found: dict[int, int] = {}
        derived: set[int] = set()  # These depend on the inputs only through the ops inside.
        for position in range(min(positions, default=0), max(positions, default=-1) + 1):
            op = self.ops[position]
            read = [x for x in op.reads() if x in self.varying and x not in derived]
            if op in inside:
                for number in read:
                    found.setdefault(number, position)
            if op in inside or not read:
                derived.update(x.id for x in op.results)
        return [(x, at) for x, at in found.items() if self.values[x].kind == "tensor"]

    def leaving(self, inside: set[Op]) -> list[tuple[int, int]]:
        """The tensors that these ops make for others."""
        return [
            (x.id, self.positions[op] + 1)
            for op in sorted(inside, key=self.positions.__getitem__)
            for x in op.results
            if x.kind == "tensor"
            and (x.id in self.outputs or not inside.issuperset(self.readers[x.id]))
        ]


def _needed(program: Program, outputs: list[tuple[int, int]]) -> set[Op]:
    """The ops that the outputs depend on, which includes those that write to them in place."""
    slots = in_place_slots(program.body)
    taken_at = collections.defaultdict(set)
    for number, position in outputs:
        taken_at[position].add(slots.get(number, number))
    kept: set[Op] = set()
    needed: set[int] = set()
    written: set[int] = set()
    for position, op in reversed(list(enumerate(program.body.ops, 1))):
        needed |= taken_at[position]
        results = (x.id for inner in Block((), (op,), ()).walk() for x in inner.results)
        writes = {slots.get(number, number) for number in results}
        if writes & needed:
            kept.add(op)
            written |= writes
            needed.update(slots.get(number, number) for number in op.reads())
        if taken_at[position - 1] & written:
            raise error(
                ValueError,
                "one tensor of this cut is overwritten in place on the way to another. Cut the "
                "model once for each.",
            )
    return kept
