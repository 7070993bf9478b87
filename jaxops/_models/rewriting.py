"""Writing a program's JSON, with other names, marks or outputs.

Edits are made to the original document, `Program.source`, to keep the fields that only Paddle
reads.
"""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from jaxops._models.program import Block, Op, Program
from jaxops._models.program_file import (
    IGNORES_TRAINING,
    STABLE_PATHS,
    blocks_of,
    outermost_block,
    parse_program,
)


def encode_program(program: Program) -> bytes:
    """The file as Paddle writes it, whatever its encoding and layout were."""
    return _encode(json.loads(program.source))


def _encode(document: Any) -> bytes:
    return json.dumps(document, separators=(",", ":")).encode()


def with_weights_renamed(program: Program, names: Mapping[str, str]) -> Program:
    """The program with a new name for each of its weights."""
    document = json.loads(program.source)
    for entry in outermost_block(document)["ops"]:
        if entry["#"] == "p":
            entry["A"][3] = names[entry["A"][3]]
    return parse_program(_encode(document))


def _entries(document: Any, program: Program) -> Iterator[tuple[Op, Any]]:
    """Each op, nested ones too, with its JSON object."""

    def pairs(ops: Sequence[Op], entries: list[Any]) -> Iterator[tuple[Op, Any]]:
        for op, entry in zip(ops, entries, strict=False):  # A block's last entry is its yield.
            yield op, entry
            for block, inner in zip(op.blocks, blocks_of(entry), strict=True):
                yield from pairs(block.ops, inner["ops"])

    entries = [x for x in outermost_block(document)["ops"] if x["#"] != "p"]
    computing = [x for x in entries if x["#"].partition(".")[2] not in ("data", "fetch")]
    return pairs(program.body.ops, computing)


def with_layers(program: Program, paths: Mapping[Op, str]) -> Program:
    """The program with these ops in other layers, which loading it again will keep."""
    document = json.loads(program.source)
    document["base_code"][STABLE_PATHS] = True
    for op, entry in _entries(document, program):
        if op in paths or op.layer:  # Without one of its own, an op has the layer around it.
            path = {"N": "struct_name", "AT": {"#": "0.a_str", "D": paths.get(op, op.layer)}}
            entry["A"] = [*(x for x in entry.get("A", []) if x["N"] != "struct_name"), path]
    return parse_program(_encode(document))


def with_statistics_fixed(program: Program, means: Collection[str]) -> Program:
    """The program in which `training` does not reach the batch norms of these running means."""
    ids = {weight.value.id for name, weight in program.weights.items() if name in means}
    if not ids:
        return program
    document = json.loads(program.source)
    for op, entry in _entries(document, program):
        for block in op.blocks:  # A loop may hand them to its body.
            handed = zip(block.arguments, op.operands[1:], strict=False)
            ids |= {x.id for x, first in handed if first in ids}
        if "use_global_stats" in op.attributes and not ids.isdisjoint(op.operands):
            entry[IGNORES_TRAINING] = True
    return parse_program(_encode(document))


def with_outputs(program: Program, outputs: Sequence[int], kept: Collection[Op]) -> Program:
    """The program with these outputs, only these ops, and the inputs and weights that they read."""
    document = json.loads(program.source)
    document["base_code"][STABLE_PATHS] = True  # The layers that are left keep their numbers.
    block, ops = outermost_block(document), iter(program.body.ops)
    part = Block((), tuple(kept), tuple(outputs))
    read = {*outputs, *(number for op in part.ops for number in op.reads())}
    entries: list[Any] = []
    types: dict[int, Any] = {}
    for entry in block["ops"]:
        name = entry["#"].partition(".")[2]
        results = [entry["O"]] if entry["#"] == "p" else entry.get("O", [])
        types |= {x["%"]: x["TT"] for x in results}
        if entry["#"] == "p" or name == "data":
            entries += [entry] if results[0]["%"] in read else []
        elif name != "fetch" and next(ops) in kept:
            entries.append(entry)
    unused = 1 + max([*types, *(x.id for op in part.walk() for x in op.results)])
    fetches = (_fetch(i, number, unused + i, types[number]) for i, number in enumerate(outputs))
    block["ops"] = [*entries, *fetches]
    return parse_program(_encode(document))


def _fetch(column: int, operand: int, result: int, declared: Any) -> dict[str, Any]:
    def mark(name: str, flag: bool) -> dict[str, Any]:
        return {"N": name, "AT": {"#": "0.a_array", "D": [{"#": "0.a_bool", "D": flag}]}}

    return {
        "#": "1.fetch",
        "A": [
            {"N": "name", "AT": {"#": "0.a_str", "D": f"fetch_name_{column}"}},
            {"N": "col", "AT": {"#": "0.a_i32", "D": column}},
        ],
        "I": [{"%": operand}],
        "O": [{"%": result, "TT": declared}],
        "OA": [mark("persistable", True), mark("stop_gradient", False)],
    }
