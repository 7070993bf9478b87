"""The text of `repr(model)` and of `Model.listing`."""

import collections
import math
from collections.abc import Collection

from jaxops._models.labels import enclosing, op_labels
from jaxops._models.program import Op, Program
from jaxops._models.signature import spec_of

_MAX_LAYERS = 30


def summary(program: Program, params: Collection[str], buffers: Collection[str]) -> str:
    """The inputs, outputs and weights, and as many levels of layers as fit a screen."""
    values = program.values()
    sizes = {
        name: math.prod(program.weights[name].value.shape or ()) for name in (*params, *buffers)
    }
    rows = [("input", f"{name}: {spec_of(x)}") for name, x in program.inputs.items()]
    rows += [("output", f"{i}: {spec_of(values[x])}") for i, x in enumerate(program.body.results)]
    for label, names in (("params", params), ("buffers", buffers)):
        rows.append((label, f"{sum(sizes[name] for name in names):,} in {len(names)} arrays"))
    counts = _counts_by_layer(program, {program.weights[x].value.id: sizes[x] for x in params})
    shown = _outer_layers(list(counts))
    width = max(map(len, shown), default=0)
    rows += [("layer", f"{path:{width}}  {counts[path]:>11,} params") for path in shown]
    if hidden := len(counts) - len(shown):
        rows.append(("", f"and {hidden} more layers, which listing() shows"))
    return "\n".join(["Model(", *(f"  {label:8}{text}" for label, text in rows), ")"])


def _counts_by_layer(program: Program, sizes: dict[int, int]) -> dict[str, int]:
    within: dict[str, set[int]] = collections.defaultdict(set)
    for op in program.body.walk():
        for path in enclosing(op.layer):
            within[path].update(number for number in op.operands if number in sizes)
    return {path: sum(sizes[number] for number in numbers) for path, numbers in within.items()}


def _outer_layers(paths: list[str]) -> list[str]:
    depths = sorted(path.count("/") for path in paths)
    if len(paths) <= _MAX_LAYERS:
        return paths
    deepest = max(depths[_MAX_LAYERS] - 1, depths[0])
    return [path for path in paths if path.count("/") <= deepest][:_MAX_LAYERS]


def _result(op: Op) -> str:
    if not op.results:
        return ""
    return str(spec_of(op.results[0])) if op.results[0].kind == "tensor" else "list"


def listing(program: Program) -> str:
    """A line for each op that computes from inputs or weights: its label, result and layer.

    The ops in the blocks of an `if` or a `while` are indented, and have no number.
    """
    labels = op_labels(program)
    rows = [
        (labels.get(op, f"  {op.name}"), _result(op), op.layer)
        for op in program.body.walk()
        if op.operands and (op.results or op.blocks) and not op.name.startswith("builtin.")
    ]
    first, second = (max((len(row[i]) for row in rows), default=0) for i in (0, 1))
    return "\n".join(f"{a:{first}}  {b:{second}}  {layer or '/'}" for a, b, layer in rows)
