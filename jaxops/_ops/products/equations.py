"""Parsing and checking an einsum equation."""

import functools
import re
from collections.abc import Sequence

from jaxops._core.errors import error
from jaxops._core.sizes import Shape, Size

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
# The axes that an ellipsis stands for get Greek letters, counted from the last.
_FIRST_GREEK = 0x3B1


def axis_letters(count: int) -> str:
    """Letters for `count` unnamed axes. No equation can hold them."""
    return "".join(chr(_FIRST_GREEK + i) for i in reversed(range(count)))


def _expand_ellipsis(term: str, count: int) -> str:
    return term.replace("...", axis_letters(count))


@functools.lru_cache(maxsize=1024)
def parse_equation(equation: str, shapes: tuple[Shape, ...]) -> tuple[tuple[str, ...], str]:
    """The subscripts of each operand and of the result, with exactly one letter per axis."""

    def refuse(reason: str) -> ValueError:
        return error(ValueError, f"equation {equation!r} {reason}.")

    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    if not all(map(_TERM.fullmatch, [*terms, result])):
        raise refuse("may hold only letters, commas, one '->', and one '...' in each term")
    if len(terms) != len(shapes):
        raise refuse(f"has {len(terms)} terms, but there are {len(shapes)} operands")
    ellipsis_ranks = [
        len(shape) - len(term.replace("...", "")) for term, shape in zip(terms, shapes, strict=True)
    ]
    for position, (term, count) in enumerate(zip(terms, ellipsis_ranks, strict=True)):
        if count < 0 or (count and "..." not in term):
            raise refuse(
                f"has the term {term!r} for operands[{position}] of shape {shapes[position]}"
            )
    if unknown := set(result) - set(left) - {"."}:
        raise refuse(f"has {min(unknown)!r} in its result, but in no operand")
    if not arrow:
        result = "..." + "".join(sorted(c for c in left if c.isalpha() and left.count(c) == 1))
    inputs = tuple(map(_expand_ellipsis, terms, ellipsis_ranks))
    if problem := _size_mismatch(inputs, shapes):
        raise refuse(f"does not fit operands of shapes {', '.join(map(str, shapes))}: {problem}")
    return inputs, _expand_ellipsis(result, max(ellipsis_ranks))


def _size_mismatch(inputs: Sequence[str], shapes: Sequence[Shape]) -> str | None:
    """Describe a size conflict, if any. Size 1 broadcasts between operands, not on a diagonal."""
    common: dict[str, Size] = {}
    for term, shape in zip(inputs, shapes, strict=True):
        own: dict[str, Size] = {}
        for letter, size in zip(term, shape, strict=True):
            other = own.setdefault(letter, size)
            if other == size != 1:
                other = common.setdefault(letter, size)
            if other != size:
                return f"{letter if letter.isascii() else '...'!r} has sizes {other} and {size}"
    return None
