"""Reading the JSON file that `paddle.jit.save` writes."""

import json
from typing import Any

from jaxops._models.program import Block, Op, Program, Value, Weight

DTYPES = {
    "bool": "bool",
    "ui8": "uint8",
    "i8": "int8",
    "i16": "int16",
    "i32": "int32",
    "i64": "int64",
    "bf16": "bfloat16",
    "f16": "float16",
    "f32": "float32",
    "f64": "float64",
    "c64": "complex64",
    "c128": "complex128",
}
_KINDS = {"0.t_dtensor": "tensor", "0.t_vec": "list", "1.t_dense_tensor_array": "array"}
# These say where an op runs and where it was written, and change no result.
_NOT_ATTRIBUTES = ("place", "struct_name")


def parse_program(text: bytes) -> Program:
    """The program in the bytes of a file."""
    root = json.loads(text)["program"]["regions"][0]["blocks"][0]
    block = _block(root)
    fetches = sorted((op for op in block.ops if op.name == "fetch"), key=_column)
    return Program(
        inputs={op.attributes["name"]: op.results[0] for op in block.ops if op.name == "data"},
        weights={op["A"][3]: _weight(op) for op in root["ops"] if op["#"] == "p"},
        body=Block(
            (),
            tuple(op for op in block.ops if op.name not in ("data", "fetch")),
            tuple(op.operands[0] for op in fetches),
        ),
    )


def _column(fetch: Op) -> int:
    return fetch.attributes["col"]


def _weight(op: Any) -> Weight:
    is_stored, stops_gradient, is_trainable = map(bool, op["OA"])
    value = _value(op["O"]["%"], op["O"]["TT"], stops_gradient)
    return Weight(value, is_stored, is_trainable and not stops_gradient)


def _block(block: Any) -> Block:
    ops = [_op(op) for op in block["ops"] if op["#"] != "p"]
    results = ops.pop().operands if ops and ops[-1].name == "yield" else ()
    return Block(tuple(_value(a["#"], a["TT"]) for a in block["args"]), tuple(ops), results)


def _op(op: Any) -> Op:
    attributes, marks = _attributes(op.get("A", ())), _attributes(op.get("OA", ()))
    results, stops = op.get("O", ()), dict(enumerate(marks.get("stop_gradient", ())))
    dialect, _, name = op["#"].partition(".")
    return Op(
        name=f"builtin.{name}" if dialect == "0" else name,
        operands=tuple(operand["%"] for operand in op.get("I", ())),
        results=tuple(_value(x["%"], x["TT"], stops.get(i, False)) for i, x in enumerate(results)),
        attributes={k: v for k, v in attributes.items() if k not in _NOT_ATTRIBUTES},
        layer=attributes.get("struct_name", ""),
        blocks=tuple(_block(b) for region in op.get("regions", ()) for b in region["blocks"]),
    )


def _value(number: int, declared: Any, stops_gradient: bool = False) -> Value:
    kind = _KINDS.get(declared["#"], "absent")
    if kind in ("list", "absent"):
        return Value(number, kind, stops_gradient=stops_gradient)
    dtype = DTYPES.get(declared["D"][0]["#"].removeprefix("0.t_"))
    shape = tuple(declared["D"][1]) if kind == "tensor" else None
    return Value(number, kind, dtype, shape, stops_gradient)


def _attributes(entries: Any) -> dict[str, Any]:
    return {entry["N"]: _attribute(entry["AT"]) for entry in entries}


def _attribute(attribute: Any) -> Any:
    """A list becomes a tuple, and a dtype its name, or None if it is undefined."""
    kind = attribute["#"]
    if "VD" in attribute:  # JSON has no infinity or NaN.
        return float(attribute["VD"])
    value = attribute["D"]
    if kind == "0.a_array":
        return tuple(map(_attribute, value))
    if kind == "1.a_dtype" and value.startswith("Undefined"):
        return None
    return tuple(value) if isinstance(value, list) else value
