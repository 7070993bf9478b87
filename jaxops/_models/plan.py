"""What is worked out about a program once, when it is loaded."""

import collections
from collections.abc import Iterator

from jaxops._models.program import Block, Op, Program, Value
from jaxops._models.registry import all_translations


def unsupported(program: Program) -> list[str]:
    """Everything in a program that has no translation, each with its count and a layer."""
    translations, used = all_translations(), _used(program.body)
    layers = collections.defaultdict(list)
    for op in program.body.walk():
        reasons = translations[op.name].refusals(op, used) if op.name in translations else [""]
        for reason in reasons:
            layers[f"{op.name} {reason}".strip()].append(op.layer or "/")
    return [f"{what} ({len(found)} in all, first in {found[0]})" for what, found in layers.items()]


def _blocks(block: Block) -> Iterator[Block]:
    yield block
    yield from (inner for op in block.walk() for inner in op.blocks)


def _used(body: Block) -> set[int]:
    operands = {number for op in body.walk() for number in op.operands}
    return operands.union(*(block.results for block in _blocks(body)))


class Plan:
    """The facts that the interpreter needs of a program in which every op has a translation.

    Attributes:
        numbers: Each op's place in the program.
        used: The ids that an op or a block reads.
        detached: The ids of results through which no gradient flows.
        known: The ops to compute while tracing, if their operands allow: sizes depend on them.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.translations = program, all_translations()
        self.numbers = {op: number for number, op in enumerate(program.body.walk())}
        self.used = _used(program.body)
        self._slots: dict[int, int] = {}
        for op in self.numbers:
            for result, operand in self.translations[op.name].writes.items():
                if result < len(op.results):
                    self._slots[op.results[result].id] = self.slot(op.operands[operand])
        self.detached = self._find_detached()
        self.known = self._find_known()

    def slot(self, number: int) -> int:
        """Where a value is kept. The result of an in-place op shares the slot of its operand."""
        return self._slots.get(number, number)

    def written_outside(self, block: Block) -> list[int]:
        """The slots that a block overwrites in place, though they were made outside it."""
        results = [x.id for op in block.walk() for x in op.results]
        own = {x.id for inner in _blocks(block) for x in inner.arguments}.union(results)
        return sorted(set(map(self.slot, results)) - own)

    def _find_detached(self) -> set[int]:
        """A mark also spreads to all that is made from marked values, or read from an array.

        Paddle differentiates through those in eager mode, so only a mark that begins counts.
        """
        given = [*self.program.inputs.values(), *(w.value for w in self.program.weights.values())]
        marked, detached = {0} | {x.id for x in given if x.stops_gradient}, set()
        for op in self.numbers:
            inherits = marked.issuperset(op.operands)
            for block in op.blocks:
                pairs = zip(block.arguments, op.operands[1:], strict=False)
                marked |= {argument.id for argument, first in pairs if first in marked}
            for x in op.results:
                if inherits if op.name == "builtin.combine" else x.stops_gradient:
                    marked.add(x.id)
                    if not (inherits or op.blocks or x.kind == "array"):
                        detached.add(x.id)
        return detached

    def _find_known(self) -> set[Op]:
        """Other ops are left to XLA even on constants, so that no large array enters the trace."""
        sources: dict[int, list[Op]] = collections.defaultdict(list)
        wanted: list[int] = []
        for op in self.numbers:
            for x in op.results:
                sources[self.slot(x.id)].append(op)
            translation = self.translations[op.name]
            if op.blocks:
                wanted += _steering(op)
            else:
                pairs = enumerate(op.operands)
                wanted += [x for i, x in pairs if translation.operand(i)[1].wants_known]
        known: set[Op] = set()
        while wanted:
            for op in sources.pop(self.slot(wanted.pop()), ()):
                if op not in known and not op.blocks:
                    known.add(op)
                    reads_value = self.translations[op.name].reads_value
                    wanted += [x for i, x in enumerate(op.operands) if reads_value(i)]
        return known


def _steering(op: Op) -> Iterator[int]:
    """The condition of an `if` or a `while`, and the integers and flags that pass through it."""

    def steers(x: Value) -> bool:
        return x.kind == "tensor" and (x.dtype or "").startswith(("int", "bool"))

    yield op.operands[0]
    flags = [steers(x) for x in op.results]
    yield from (x for x, flag in zip(op.operands[1:], flags, strict=False) if flag)
    for block in op.blocks:
        own = [True] * (
            len(block.results) - len(flags)
        ) + flags  # A loop's next condition is first.
        yield from (x for x, flag in zip(block.results, own, strict=False) if flag)
