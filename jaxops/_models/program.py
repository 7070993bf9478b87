"""A Paddle program as plain data. Paddle calls this form PIR."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple


class Value(NamedTuple):
    """The result of an op, or the argument of a block.

    Attributes:
        id: How ops refer to it.
        kind: "tensor"; "list", of a fixed number of tensors; "array", a list that a program can
            grow; or "absent", for an optional result or any other type.
        dtype: A tensor's declared dtype, or that of an array's items. Paddle declares some wrongly.
        shape: A tensor's declared shape, with -1 for a size that is not fixed.
        stops_gradient: Paddle's mark for a value that needs no gradient.
    """

    id: int
    kind: str
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    stops_gradient: bool = False


@dataclasses.dataclass(frozen=True, eq=False)
class Op:
    """One operation.

    Attributes:
        name: Without its dialect's number, but `builtin.` for the ops on lists.
        operands: The ids of values, and 0 for an optional operand that is absent.
        layer: The classes of the layers around it, such as "/Sequential/Conv2D/". Inside a block,
            Paddle records none; `layer_paths.py` supplies them.
        blocks: The body of a `while`, or the two branches of an `if`.
        ignores_training: Whether it always runs as saved, as a batch norm with `use_global_stats`.
    """

    name: str
    operands: tuple[int, ...]
    results: tuple[Value, ...]
    attributes: Mapping[str, Any]
    layer: str = ""
    blocks: tuple["Block", ...] = ()
    ignores_training: bool = False

    @property
    def place(self) -> str:
        """The beginning of an error's message."""
        return f"In the op {self.name} of layer {self.layer or '/'}"

    def reads(self) -> Iterator[int]:
        """The ids that it reads, or that anything in its blocks does."""
        yield from self.operands
        for block in self.blocks:
            yield from (number for op in block.ops for number in op.reads())
            yield from block.results


class Block(NamedTuple):
    """Ops in order, and the ids of the values that the block gives."""

    arguments: tuple[Value, ...]
    ops: tuple[Op, ...]
    results: tuple[int, ...]

    def walk(self) -> Iterator[Op]:
        """Its ops, each followed by those nested in it."""
        for op in self.ops:
            yield op
            for block in op.blocks:
                yield from block.walk()


class Weight(NamedTuple):
    """A parameter or a buffer. One that is not stored is scratch space, and has no value."""

    value: Value
    is_stored: bool
    is_trainable: bool


class Program(NamedTuple):
    """The inputs and weights by name, and the block that computes the outputs from them.

    `source` is the file that it was read from, which also has what only Paddle needs.
    `has_stable_paths` says that jaxops has written the paths of its layers, so they must be kept.
    """

    inputs: Mapping[str, Value]
    weights: Mapping[str, Weight]
    body: Block
    source: bytes = b""
    has_stable_paths: bool = False

    def scratch(self) -> set[int]:
        """The ids of the weights that have no value."""
        return {weight.value.id for weight in self.weights.values() if not weight.is_stored}

    def values(self) -> dict[int, Value]:
        """The values of the outermost block, by id."""
        given = [*self.inputs.values(), *(weight.value for weight in self.weights.values())]
        return {x.id: x for x in (*given, *(x for op in self.body.ops for x in op.results))}
