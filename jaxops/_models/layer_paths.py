"""Giving layers paths that depend only on the architecture, once, as a program is loaded."""

import collections
import re

from jaxops._models.program import Block, Op, Program
from jaxops._models.rewriting import with_layers

_NUMBERS = re.compile(r"(_\d+)+$")


def with_stable_paths(program: Program, *, renumbers: bool) -> Program:
    """The program with its outermost layers renumbered, and with paths inside its blocks.

    Paddle counts the outermost layers across all that a process saves, so "/Linear/" is
    "/Linear_1/" the second time. Inside an `if` or a `while` it records no layers at all.
    """
    if program.has_stable_paths:
        return program
    namer = _Namer(program)
    for op in program.body.ops:
        outermost, slash, rest = op.layer.removeprefix("/").partition("/")
        if renumbers and outermost and slash:
            namer.name(op, namer.child("/", outermost, outermost) + rest)
        else:
            namer.name(op, op.layer)
    changed = {op: path for op, path in namer.paths.items() if path != op.layer}
    return with_layers(program, changed) if changed or not renumbers else program


class _Namer:
    def __init__(self, program: Program) -> None:
        self.paths: dict[Op, str] = {}
        self._children: dict[tuple[str, object], str] = {}
        self._counts: collections.Counter[str] = collections.Counter()
        # By a weight's id, what identifies its layer: "linear_0" for "linear_0.w_0", and a count,
        # since the weights of a layer's deep copies differ only in a suffix.
        self._owners: dict[int, tuple[str, int]] = {}
        copies: collections.Counter[str] = collections.Counter()
        for name, weight in program.weights.items():
            if weight.is_stored:
                original = name.partition("_deepcopy")[0]
                stem = re.sub(r"\W", "_", original.partition(".")[0])
                self._owners[weight.value.id] = stem, copies[original]
                copies[original] += 1

    def child(self, parent: str, name: str, identity: object) -> str:
        """The path of a layer, numbered among those of its name in the order of first use."""
        if (parent, identity) not in self._children:
            stem = parent + (_NUMBERS.sub("", name) or "layer")
            count = self._counts[stem]
            self._counts[stem] += 1
            self._children[parent, identity] = f"{stem}_{count}/" if count else f"{stem}/"
        return self._children[parent, identity]

    def name(self, op: Op, path: str) -> None:
        """Record the path of an op, and of those in its blocks."""
        self.paths[op] = path
        for block in op.blocks:
            self._name_block(block, self.child(path or "/", op.name, op))

    def _name_block(self, block: Block, parent: str) -> None:
        for op in block.ops:
            owner = next((self._owners[x] for x in op.operands if x in self._owners), None)
            if owner is None or op.blocks:
                self.name(op, parent)
                continue
            self.name(op, self.child(parent, owner[0], owner))
            if op.name == "builtin.combine":  # A recurrent layer reads its weights as a list.
                self._owners |= {x.id: owner for x in op.results}
