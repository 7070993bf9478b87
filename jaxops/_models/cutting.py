"""Naming a program's layers and ops, and ending it at one of them."""

import collections
import difflib
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

from jaxops._core.arguments import describe
from jaxops._core.errors import error
from jaxops._models.plan import in_place_slots
from jaxops._models.program import Block, Op, Program
from jaxops._models.program_file import with_outputs

Names: TypeAlias = str | Sequence[str]


def as_names(value: Any, name: str) -> tuple[str, ...]:
    """One string, or several."""
    names = tuple(value) if isinstance(value, (list, tuple, set, frozenset)) else (value,)
    if not all(isinstance(item, str) for item in names):
        raise error(TypeError, f"{name} must be a string or a list of them, got {describe(value)}.")
    return names


def layer_paths(program: Program) -> list[str]:
    """The path of every layer, each after its parent, in the order in which they run."""
    layers = dict.fromkeys(op.layer for op in program.body.ops)
    paths = (path[: i + 1] for path in layers for i, c in enumerate(path) if i and c == "/")
    return list(dict.fromkeys(paths))


def as_layer(path: str, known: list[str], name: str) -> str:
    """The beginning of `Op.layer` in a layer. "/" is the whole model."""
    if path == "/":
        return ""
    full = f"/{path.strip('/')}/"
    if full not in known:
        raise error(ValueError, f"{name} names no layer, got {path!r}.{_hint(full, known)}")
    return full


def _hint(name: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(name, list(known), cutoff=0.5)
    guess = f" Did you mean {' or '.join(map(repr, close))}?" if close else ""
    return f"{guess} Model.listing() shows the ops and their layers."


def op_labels(program: Program) -> dict[Op, str]:
    """Each op's name and its number among those of that name, such as "softmax:0"."""
    counts: collections.Counter[str] = collections.Counter()
    labels = {}
    for op in program.body.ops:
        labels[op] = f"{op.name}:{counts[op.name]}"
        counts[op.name] += 1
    return labels


def cut(program: Program, before: Names, after: Names) -> Program:
    """The program whose outputs are what enters the places `before` and leaves those `after`."""
    # Each output is an id, and how many ops have run when it is taken.
    outputs: list[tuple[int, int]] = []
    for name, places, crossing in (("before", before, _entering), ("after", after, _leaving)):
        for place in as_names(places, name):
            if not (found := crossing(program, _ops_at(program, place, name))):
                raise error(ValueError, f"there is no tensor to cut at {name} {place!r}.")
            outputs += found
    if not outputs:
        raise error(ValueError, "give before or after: the path of a layer, or the name of an op.")
    return with_outputs(program, [number for number, _ in outputs], _needed(program, outputs))


def _ops_at(program: Program, place: str, name: str) -> set[Op]:
    """A layer's ops; or one op, with those that pack its operands and unpack its results."""
    ops = program.body.ops
    named = {op.name: op for op in ops} | {label: op for op, label in op_labels(program).items()}
    if place in named:
        op = named[place]
        results = {x.id for x in op.results}
        packing = (x for x in ops if x.name == "builtin.combine" and x.results)
        unpacking = (x for x in ops if x.name in ("builtin.split", "builtin.slice"))
        return {
            op,
            *(x for x in packing if x.results[0].id in op.operands),
            *(x for x in unpacking if results.intersection(x.operands)),
        }
    layers = layer_paths(program)
    if "/" not in place and f"/{place}/" not in layers:
        hint = _hint(place, [*named, *layers])
        raise error(ValueError, f"{name} names no op and no layer, got {place!r}.{hint}")
    layer = as_layer(place, layers, name)
    return {op for op in ops if op.layer.startswith(layer)}


def _entering(program: Program, inside: set[Op]) -> list[tuple[int, int]]:
    """The tensors that these ops take from others, except weights, constants and sizes."""
    values, varying = program.values(), {x.id for x in program.inputs.values()}
    found: dict[int, int] = {}
    for position, op in enumerate(program.body.ops):
        read = [number for number in op.reads() if number in varying]
        if op in inside:
            for number in read:
                found.setdefault(number, position)
        elif read and op.name not in ("shape", "shape64"):
            varying.update(x.id for x in op.results)
    return [(number, at) for number, at in found.items() if values[number].kind == "tensor"]


def _leaving(program: Program, inside: set[Op]) -> list[tuple[int, int]]:
    """The tensors that these ops make for others."""
    ops = program.body.ops
    read = {*program.body.results, *(x for op in ops if op not in inside for x in op.reads())}
    return [
        (x.id, position + 1)
        for position, op in enumerate(ops)
        if op in inside
        for x in op.results
        if x.id in read and x.kind == "tensor"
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
