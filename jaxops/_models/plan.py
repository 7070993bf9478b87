"""What is worked out about a program once, when it is loaded."""

import collections
import sys
from collections.abc import Iterator

from jaxops._models import overflow
from jaxops._models.program import Block, Op, Program
from jaxops._models.registry import all_translations

# The slot of a flag that says whether a traced assertion has failed, or an integer has wrapped.
FAILED = -sys.maxsize


def unsupported(program: Program) -> list[str]:
    """Everything in a program that has no translation, each with its count and a layer."""
    translations, used = all_translations(), _used(program.body)
    layers, scratch = collections.defaultdict(list), program.scratch()
    for op in program.body.walk():
        translation = translations.get(op.name)
        for reason in translation.refusals(op, used, scratch) if translation else [""]:
            layers[f"{op.name} {reason}".strip()].append(op.layer or "/")
    return [f"{what} ({len(found)} in all, first in {found[0]})" for what, found in layers.items()]


def _blocks(block: Block) -> Iterator[Block]:
    yield block
    yield from (inner for op in block.walk() for inner in op.blocks)


def _used(body: Block) -> set[int]:
    """The ids that a block yields, or that an op's translation reads."""
    translations = all_translations()
    operands = {
        number
        for op in body.walk()
        for i, number in enumerate(op.operands)
        if op.name not in translations or translations[op.name].reads(i)
    }
    return operands.union(*(block.results for block in _blocks(body)))


def in_place_slots(body: Block) -> dict[int, int]:
    """For each result that is written in place, the value that it overwrites."""
    translations = all_translations()
    slots: dict[int, int] = {}
    for op in body.walk():
        # A program may be cut before an op that has no translation.
        in_place = {0: 0} if op.name.endswith("_") else {}
        writes = translations[op.name].writes if op.name in translations else in_place
        for result, operand in writes.items():
            if result < len(op.results) and operand < len(op.operands) and op.operands[operand]:
                slots[op.results[result].id] = slots.get(op.operands[operand], op.operands[operand])
    return slots


class Plan:
    """The facts that the interpreter needs of a program in which every op has a translation.

    Attributes:
        numbers: Each op's position in the program, counting the ops in blocks too.
        used: The ids that an op or a block reads.
        arrays: The ids of tensor arrays.
        makers: The op that gives each id.
        branches: The positions of the ops that have blocks.
        writes: For each slot that ops change in place, the positions of those ops.
        expiring: For an op, the slots of its own block that nothing reads after it.
        detached: The ids of results through which no gradient flows.
        read_once: The ids that one op of their own block reads once, and that are not detached.
        known: The ops to compute while tracing, if their operands allow: sizes depend on them.
        arithmetic: The ops whose int64 results can wrap while x64 is off.
        on_values: Those of them that depend on the values of inputs or weights.
        guarded: Those that are checked under `jit` too: all but plain arithmetic on sizes.
    """

    def __init__(self, program: Program) -> None:
        self.program, self.translations = program, all_translations()
        self.numbers = {op: number for number, op in enumerate(program.body.walk())}
        self.used = _used(program.body)
        self._slots = in_place_slots(program.body)
        self.makers = {x.id: op for op in self.numbers for x in op.results}
        self.branches = [number for op, number in self.numbers.items() if op.blocks]
        self.writes: dict[int, list[int]] = {}
        for result, slot in self._slots.items():
            self.writes.setdefault(slot, []).append(self.numbers[self.makers[result]])
        blocks = list(_blocks(program.body))
        self.expiring: dict[Op, list[int]] = {}
        for block in blocks:
            for slot, op in self._last_readers(block).items():
                self.expiring.setdefault(op, []).append(slot)
        values = [x for op in self.numbers for x in op.results]
        values += [x for block in blocks for x in block.arguments]
        self.arrays = {x.id for x in values if x.kind == "array"}
        self.detached = self._find_detached()
        self.read_once = self._find_read_once(blocks)
        self.known = self._find_known()
        given = [*program.inputs.values(), *(weight.value for weight in program.weights.values())]
        dtypes = {x.id: x.dtype for x in (*given, *values)}
        self.arithmetic = overflow.find_arithmetic(self.numbers, dtypes)
        self.on_values = self._arithmetic_on([x.id for x in given])
        growing = overflow.find_growing(self.numbers, self.known) if self.arithmetic else []
        self.guarded = self.on_values | self._arithmetic_on(growing)

    def slot(self, number: int) -> int:
        """Where a value is kept. The result of an in-place op shares the slot of its operand."""
        return self._slots.get(number, number)

    def written_outside(self, block: Block) -> list[int]:
        """The slots that a block overwrites in place, though they were made outside it."""
        results = [x.id for op in block.walk() for x in op.results]
        own = {x.id for inner in _blocks(block) for x in inner.arguments}.union(results)
        guarded = self.guarded if overflow.is_narrowing() else ()
        checks = [FAILED for op in block.walk() if op.name == "assert" or op in guarded]
        return sorted({*map(self.slot, results), *checks} - own)

    def _arithmetic_on(self, sources: list[int]) -> set[Op]:
        """The ops of `arithmetic` whose results follow from the values with these ids."""
        if not self.arithmetic:
            return set()
        edges = [edge for op in self.numbers for edge in _passed_through(op)]
        for op in self.numbers:
            reads_value = self.translations[op.name].reads_value
            read = [x for i, x in enumerate(op.operands) if reads_value(i) and not op.blocks]
            edges += [(result.id, x) for result in op.results for x in read]
        slots = [(self.slot(target), self.slot(source)) for target, source in edges]
        found = overflow.reached(list(map(self.slot, sources)), slots)
        return {op for op in self.arithmetic if self.slot(op.results[0].id) in found}

    def _last_readers(self, block: Block) -> dict[int, Op]:
        """For each slot that the block makes and does not give, the last op that touches it."""
        last: dict[int, Op] = {}
        for op in block.ops:
            # An op that writes in place, even from a nested block, has that slot as an operand.
            last |= {slot: op for slot in map(self.slot, op.reads()) if slot in last}
            last |= {x.id: op for x in op.results if x.id not in self._slots}
        for slot in map(self.slot, block.results):
            last.pop(slot, None)
        return last

    def _find_read_once(self, blocks: list[Block]) -> set[int]:
        reads = collections.Counter(x for op in self.numbers for x in op.operands)
        reads.update(x for block in blocks for x in block.results)
        found: set[int] = set()
        for block in blocks:
            made = {x.id for op in block.ops for x in op.results}
            found |= {x for op in block.ops for x in op.operands if x in made and reads[x] == 1}
        return found - self.detached - self.writes.keys() - self._slots.keys()

    def _find_detached(self) -> set[int]:
        """The results at which the user stopped the gradient.

        Paddle saves a `stop_gradient` mark on those, but also on whatever is made only from marked
        values, or is read from a tensor array. It differentiates through the latter in eager mode.
        So a mark counts only on a result that has an unmarked operand.
        """
        given = [*self.program.inputs.values(), *(w.value for w in self.program.weights.values())]
        marked, detached = {0} | {x.id for x in given if x.stops_gradient}, set()
        # A legacy program that Paddle has converted names no layers.
        is_converted = not any(op.layer for op in self.program.body.ops)
        trained = {w.value.id for w in self.program.weights.values() if w.is_trainable}
        for op in self.numbers:
            if is_converted and op.name == "reshape" and op.operands[0] in trained:
                continue  # Paddle's converter of legacy files marks the reshapes of biases.
            inherits = marked.issuperset(op.operands)
            passes_on = op.blocks or not self.arrays.isdisjoint(op.operands)
            for block in op.blocks:
                pairs = zip(block.arguments, op.operands[1:], strict=False)
                marked |= {argument.id for argument, first in pairs if first in marked}
            for x in op.results:
                if inherits if op.name == "builtin.combine" else x.stops_gradient:
                    marked.add(x.id)
                    if not (inherits or passes_on or x.kind == "array"):
                        detached.add(x.id)
        return detached

    def _find_known(self) -> set[Op]:
        """The ops that sizes, bounds and conditions depend on, found backwards from those.

        Other ops are left to XLA even on constants, so that no large array enters the trace.
        """
        sources: dict[int, list[Op]] = collections.defaultdict(list)
        passed: dict[int, list[int]] = collections.defaultdict(list)
        wanted: list[int] = []
        for op in self.numbers:
            for x in op.results:
                sources[self.slot(x.id)].append(op)
            operand = self.translations[op.name].operand
            wanted += [x for i, x in enumerate(op.operands) if operand(i)[1].wants_known]
            for target, source in _passed_through(op):
                passed[target].append(source)
            if op.name == "while":
                wanted += [x for block in op.blocks for x in block.results[:1]]
        known: set[Op] = set()
        while wanted:
            slot = self.slot(wanted.pop())
            wanted += passed.pop(slot, ())
            for op in sources.pop(slot, ()):
                if op not in known and not op.blocks:
                    known.add(op)
                    reads_value = self.translations[op.name].reads_value
                    wanted += [x for i, x in enumerate(op.operands) if reads_value(i)]
        return known


def _passed_through(op: Op) -> Iterator[tuple[int, int]]:
    """Each result or block argument of an `if` or a `while`, with each id that may supply it."""
    for block in op.blocks:
        yielded = block.results[op.name == "while" :]  # A loop's next condition is first.
        for targets in (op.results, block.arguments):
            for sources in (yielded, op.operands[1:]):
                yield from zip((x.id for x in targets), sources, strict=False)
