"""Writing a program's JSON, with renamed weights or with other outputs.

Edits are made to the original document, `Program.source`, to keep the fields that only Paddle
reads.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from jaxops._models.program import Block, Op, Program
from jaxops._models.program_file import outermost_block, parse_program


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


def with_outputs(program: Program, outputs: Sequence[int], kept: Collection[Op]) -> Program:
    """The program with these outputs, only these ops, and the inputs and weights that they read."""
    document = json.loads(program.source)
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
