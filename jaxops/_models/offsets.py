"""The distance between two traced integers, such as `i` and `i + 3`, read from the program.

It gives a slice or a range its length, which Paddle declares as unknown. Each bound is followed
back through the ops that made it, and written as a linear sum of traced integers. If those cancel
in `end - start`, the length is known.
"""

import bisect
from collections.abc import Hashable
from typing import Any

import numpy as np

from jaxops._core.arguments import is_traced
from jaxops._models.interpreter import Run
from jaxops._models.program import Op

# A sum of traced integers, each with its factor. The key None has the constant term.
Terms = dict[Hashable, Any]

_MAX_DEPTH = 12
_SAME_NUMBERS = ("assign", "cast", "reshape", "squeeze", "unsqueeze")


def operand_terms(run: Run, position: int) -> list[Terms]:
    """Each element of one of the op's operands, as a sum."""
    return _terms(run, run.op, position, _MAX_DEPTH)


def constant(terms: Terms) -> Any:
    """The sum's value, or None if it is traced."""
    is_constant = all(key is None or factor == 0 for key, factor in terms.items())
    return terms.get(None, 0) if is_constant else None


def distance(start: Terms, end: Terms) -> Any:
    """`end - start`, or None if it is traced."""
    return constant(_added(end, start, -1))


def _added(a: Terms, b: Terms, factor: Any) -> Terms:
    return {key: a.get(key, 0) + factor * b.get(key, 0) for key in a | b}


def _between(places: list[int], start: int, end: int) -> int:
    return bisect.bisect_left(places, end) - bisect.bisect_left(places, start)


def _terms(run: Run, reader: Op, position: int, depth: int) -> list[Terms]:
    plan, number = run.frame.plan, reader.operands[position]
    slot, value = plan.slot(number), run.frame.read(number)
    maker, writes = plan.makers.get(number), plan.writes.get(slot)
    if isinstance(value, list):
        assert maker is not None
        return [t for i in range(len(value)) for t in _terms(run, maker, i, depth)]
    # The frame has only the latest version of a value that is overwritten.
    then, now = plan.numbers[reader], plan.numbers[run.op]
    # `age` tells apart the versions: it counts the ops that may have overwritten it since.
    age = _between(writes, then, now) + _between(plan.branches, then, now) if writes else 0
    if not age and not is_traced(value):
        # Arithmetic with a float would turn a symbolic size into a tracer.
        numbers = np.ravel(np.asarray(value)).tolist()
        return [{None: int(x) if isinstance(x, float) and x.is_integer() else x} for x in numbers]
    found = None
    if maker and depth and not writes and value.dtype.itemsize >= 4:
        # A range of floats gets its bounds by a cast.
        is_whole = value.dtype.kind == "i" or (value.dtype.kind == "f" and maker.name == "cast")
        found = _made_by(run, maker, depth - 1) if is_whole else None
    return found or [{(slot, age, i): 1} for i in range(value.size)]


def _made_by(run: Run, op: Op, depth: int) -> list[Terms] | None:
    """The result of an op, if that is linear in integers."""
    if op.name in ("stack", "concat"):
        is_flat = len(op.results[0].shape or ()) == 1
        return _terms(run, op, 0, depth) if is_flat else None
    if op.name not in (*_SAME_NUMBERS, "scale", "add", "subtract", "multiply"):
        return None
    if run.frame.read(op.operands[0]).dtype.kind not in "iO":
        return None
    first = _terms(run, op, 0, depth)
    if op.name in _SAME_NUMBERS:
        return first
    second = _terms(run, op, 1, depth)
    if len(second) != 1:
        return None
    made = [_linear(op, terms, second[0]) for terms in first]
    return None if None in made else [terms for terms in made if terms is not None]


def _linear(op: Op, a: Terms, b: Terms) -> Terms | None:
    if op.name in ("add", "subtract"):
        return _added(a, b, 1 if op.name == "add" else -1)
    if op.name == "multiply":
        a, b = (b, a) if constant(b) is None else (a, b)
        return None if constant(b) is None else _added({}, a, constant(b))
    factor, bias = constant(b), op.attributes["bias"]
    if not isinstance(factor, int) or bias % 1:
        return None
    shift = bias if op.attributes["bias_after_scale"] else bias * factor
    return _added({None: int(shift)}, a, factor)
