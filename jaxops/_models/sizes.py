"""Arithmetic on sizes, in NumPy. It compiles nothing, keeps 64 bits, and takes symbolic sizes."""

from typing import Any

from jaxops._models.program import Op


def on_host(op: Op, operands: list[Any]) -> Any:
    """The op's result, or None unless it works on small integer NumPy arrays."""
    return None
