"""Reading the JSON file that `paddle.jit.save` writes.

The file may be damaged or foreign. Whatever is wrong with its structure is a ValueError here, so
that the interpreter can rely on every operand having been defined.
"""

import json
import math
import reprlib
from typing import Any

from jaxops._models.program import Block, Op, Program, Value, Weight
from jaxops._models.program_fields import expect, field, read_attributes, read_value

VERSION = 4
MAX_FILE_BYTES = 2**28
_MAX_BLOCK_DEPTH = 24
# Room for the attention mask of 32768 tokens.
_MAX_CONSTANT_ELEMENTS = 2**30
# These make a tensor whose size is the product of an operand, or a multiple of that.
_SIZED_BY_OPERAND = (
    "empty",
    "expand",
    "full_with_tensor",
    "gaussian",
    "randint",
    "tile",
    "uniform",
)
# These say where an op runs and where it was written, and change no result.
_NOT_ATTRIBUTES = ("place", "struct_name")
# Fields that jaxops adds to the header and to an op. Paddle passes over them.
STABLE_PATHS, IGNORES_TRAINING = "jaxops_stable_paths", "jaxops_ignores_training"


class OlderVersionError(ValueError):
    """The program is in a format that only Paddle can bring up to date."""


def parse_program(text: bytes) -> Program:
    """The program in the bytes of a file."""
    reader, document = _Reader(), _decode(text)
    block = reader.block(outermost_block(document), layer="", depth=0)
    if block.arguments or block.results:
        raise ValueError("its outermost block has arguments or a yield")
    ops = tuple(op for op in block.ops if op.name not in ("data", "fetch"))
    inputs, is_stable = _inputs(block), document["base_code"].get(STABLE_PATHS) is True
    program = Program(inputs, reader.weights, Block((), ops, _outputs(block)), text, is_stable)
    values, scratch = program.values(), program.scratch()
    for column, number in enumerate(program.body.results):
        if number not in values or values[number].kind != "tensor":
            raise ValueError(f"its output {column} is not a tensor; export a list stacked")
        if number in scratch:
            raise ValueError(f"its output {column} is a weight that is not stored")
    _check_constants(program.body)
    return program


def _decode(text: bytes) -> Any:
    """`json` also reads a byte order mark and UTF-16, which Windows tools write."""
    try:
        document = json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError as failure:
        raise ValueError(f"it is truncated, or is not JSON ({failure})") from None
    header = document.get("base_code") if isinstance(document, dict) else None
    if not isinstance(header, dict) or header.get("magic") != "pir":
        raise ValueError("it is JSON, but not a program that paddle.jit.save wrote")
    version = field(header, "version", int)
    if 1 <= version < VERSION:
        raise OlderVersionError(f"it has version {version} of Paddle's format, not {VERSION}")
    if version != VERSION:
        raise ValueError(
            f"it has the unknown version {version} of Paddle's format. jaxops reads version "
            f"{VERSION}, which Paddle 3.3 writes"
        )
    return document


def outermost_block(document: Any) -> Any:
    """The JSON object that holds a document's top-level ops."""
    blocks = blocks_of(field(document, "program", dict))
    if len(blocks) != 1:
        raise ValueError(f"it must have one outermost block, got {len(blocks)}")
    return blocks[0]


def blocks_of(entry: Any) -> list[Any]:
    """The JSON objects of the blocks in a program or an op."""
    regions = field(entry, "regions", list, [])
    return [block for region in regions for block in field(region, "blocks", list)]


class _Reader:
    """Reads blocks, and checks that each value is defined once, where its readers can see it."""

    def __init__(self) -> None:
        self.weights: dict[str, Weight] = {}
        self._defined = {0}
        self._visible = {0}

    def block(self, entry: Any, layer: str, depth: int) -> Block:
        if depth > _MAX_BLOCK_DEPTH:
            raise ValueError(
                f"its blocks are nested too deeply, more than {_MAX_BLOCK_DEPTH} levels"
            )
        arguments = tuple(self._define(x, "#") for x in field(entry, "args", list))
        ops = []
        for position, op in enumerate(field(entry, "ops", list)):
            name = field(op, "#", str)
            try:
                if name == "p" and depth == 0:
                    self._weight(op)
                else:
                    ops.append(self._op(op, layer, depth))
            except ValueError as failure:
                if depth:
                    raise
                raise ValueError(f"in op {position}, {reprlib.repr(name)}, {failure}") from None
        results = ops.pop().operands if ops and ops[-1].name == "yield" else ()
        if 0 in results:
            raise ValueError("a block yields an absent value")
        self._visible -= {x.id for x in (*arguments, *(x for op in ops for x in op.results))} - {0}
        return Block(arguments, tuple(ops), results)

    def _define(self, entry: Any, key: str, stops_gradient: bool = False) -> Value:
        number = field(entry, key, int)
        if number in self._defined:
            raise ValueError(f"value {number} is defined twice")
        self._defined.add(number)
        self._visible.add(number)
        return read_value(number, field(entry, "TT", dict), stops_gradient)

    def _weight(self, entry: Any) -> None:
        attributes = field(entry, "A", list)
        name = expect(attributes[3] if len(attributes) > 3 else None, str, "the weight's name")
        # A program that was saved as not trainable has no marks.
        marks = field(entry, "OA", list, [int(not name.endswith("__non_persistable")), 0, 1])
        if len(marks) != 3 or any(mark not in (0, 1) for mark in marks):
            raise ValueError(f"a weight's marks must be three flags, got {reprlib.repr(marks):.80}")
        is_stored, stops_gradient, is_trainable = map(bool, marks)
        value = self._define(field(entry, "O", dict), "%", stops_gradient)
        if name in self.weights:
            raise ValueError(f"two weights are named {name!r}")
        if is_stored and not (_is_tensor(value) and min(value.shape or (0,)) >= 0):
            raise ValueError(f"the weight {name!r} needs a fixed shape and a supported dtype")
        self.weights[name] = Weight(value, is_stored, is_trainable and not stops_gradient)

    def _op(self, entry: Any, layer: str, depth: int) -> Op:
        dialect, _, name = entry["#"].partition(".")
        if not name.replace(".", "_").isidentifier():
            raise ValueError(f"{reprlib.repr(entry['#'])} is not the name of an op")
        attributes = read_attributes(field(entry, "A", list, []))
        layer = expect(attributes.get("struct_name", layer), str, "struct_name")
        if not layer.isprintable():
            raise ValueError(f"{reprlib.repr(layer)} is not the path of a layer")
        operands = tuple(field(operand, "%", int) for operand in field(entry, "I", list, []))
        if undefined := set(operands) - self._visible:
            raise ValueError(f"value {min(undefined)} is read, but not defined before")
        blocks = tuple(self.block(block, layer, depth + 1) for block in blocks_of(entry))
        marks = read_attributes(field(entry, "OA", list, [])).get("stop_gradient", ())
        stops = dict(enumerate(expect(marks, tuple, "stop_gradient")))
        results = enumerate(field(entry, "O", list, []))
        op = Op(
            name=f"builtin.{name}" if dialect == "0" else name,
            operands=operands,
            results=tuple(self._define(x, "%", bool(stops.get(i))) for i, x in results),
            attributes={k: v for k, v in attributes.items() if k not in _NOT_ATTRIBUTES},
            layer=layer,
            blocks=blocks,
            ignores_training=entry.get(IGNORES_TRAINING) is True,
        )
        if not _is_well_formed(op):
            raise ValueError(f"the operands, blocks and results of {op.name} do not match")
        return op


def _is_tensor(value: Value) -> bool:
    return value.kind == "tensor" and value.dtype is not None


def _is_well_formed(op: Op) -> bool:
    operands, results = len(op.operands), len(op.results)
    blocks = [(len(block.arguments), len(block.results)) for block in op.blocks]
    match op.name:
        case "if":
            return operands == 1 and blocks == [(0, results)] * 2
        case "while":
            return operands == results + 1 and blocks == [(results, operands)]
        case "data":
            return (operands, results, blocks) == (0, 1, [])
        case "fetch":
            return operands == 1 and not blocks
    return op.name == "pylayer" or not blocks


def _inputs(block: Block) -> dict[str, Value]:
    inputs = {}
    for op in block.ops:
        if op.name == "data":
            name = expect(op.attributes.get("name"), str, "the name of an input")
            if name in inputs:
                raise ValueError(f"two inputs are named {name!r}")
            if not _is_tensor(op.results[0]):
                raise ValueError(f"the input {name!r} is not a tensor of a supported dtype")
            inputs[name] = op.results[0]
    return inputs


def _outputs(block: Block) -> tuple[int, ...]:
    fetches = [op for op in block.ops if op.name == "fetch"]
    columns = {expect(op.attributes.get("col"), int, "col"): op.operands[0] for op in fetches}
    if not fetches:
        raise ValueError("it has no outputs")
    if len(columns) < len(fetches):
        raise ValueError("two of its outputs have the same column")
    return tuple(columns[column] for column in sorted(columns))


def _check_constants(body: Block) -> None:
    """A few bytes of a program could otherwise ask for all the memory."""
    constants: dict[int, Any] = {0: ()}
    for op in body.walk():
        if op.blocks or not all(number in constants for number in op.operands):
            continue
        shapes = [x.shape for x in op.results] + [op.attributes.get("shape")]
        if op.name in _SIZED_BY_OPERAND:
            shapes += [constants[number] for number in op.operands]
        for shape in shapes:
            if isinstance(shape, tuple) and _is_huge(shape):
                raise ValueError(
                    f"its op {op.name} makes a constant of shape {reprlib.repr(shape)}, which is "
                    f"too large: the limit is {_MAX_CONSTANT_ELEMENTS} elements"
                )
        known = op.attributes.get("value") if op.name == "full_int_array" else None
        constants |= {x.id: known for x in op.results}


def _is_huge(shape: tuple[Any, ...]) -> bool:
    sizes = [size for size in shape if isinstance(size, int) and size > 1]
    # Any 31 of these are enough, and multiplying a long list would be slow.
    return math.prod(sizes[:31]) > _MAX_CONSTANT_ELEMENTS
