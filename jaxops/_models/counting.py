"""Counting a loop's iterations while tracing, so that it can run as a `lax.scan`.

Only the ops that decide its condition, the bounds of its slices and the lengths of its tensor
arrays are run. All other results are replaced by their shapes and dtypes.
"""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxops._core.arguments import is_readable
from jaxops._core.sizes import is_static
from jaxops._models.interpreter import Frame
from jaxops._models.operands import as_condition, as_known, as_known_list, is_symbolic_array
from jaxops._models.plan import FAILED
from jaxops._models.program import Block, Op
from jaxops._models.tensor_arrays import known_length

# Counting takes some microseconds an op. A loop that is longer than this is left uncounted.
_MAX_STEPS = 200_000
_UNKNOWN = object()
_ON_LENGTHS = ("create_array", "array_length", "array_write_", "array_pop")
# For each op, the position of the operand that holds the starts. The ends are the next operand.
_SLICES = {"slice": 1, "strided_slice": 1, "set_value": 1, "set_value_with_tensor": 2}


class Count(NamedTuple):
    """What is known of a loop before it runs.

    Attributes:
        iterations: How many can run as one scan.
        goes_on: Whether more follow, because a slice or an inner loop then changes its length.
        finals: By position in the loop's state, the last values that are known.
        lengths: The same for tensor arrays: the last length, or None if that is not known.
        room: The greatest length of any tensor array, by slot.
    """

    iterations: int
    goes_on: bool
    finals: dict[int, Any]
    lengths: dict[int, int | None]
    room: Mapping[int, int]


class _Length(NamedTuple):
    """Stands for a tensor array."""

    length: int | None


class _TooLongError(Exception):
    """The loop takes more than `_MAX_STEPS` to count."""

    pass


class _IrregularError(Exception):
    """A slice or an inner loop has another length in this iteration, so a scan cannot run it.

    The argument says whether a scan can run the iterations before it.
    """


def count(
    frame: Frame, block: Block, state: Sequence[Any], slots: Sequence[int], types: Mapping[int, Any]
) -> Count | None:
    """The count of a loop whose condition holds now, or None if values decide it.

    Args:
        frame: The values outside the loop.
        block: Its body.
        state: The values of `slots`.
        slots: The body's arguments, and then the outer values that it overwrites.
        types: By slot, the values of a first iteration, abstract where they are traced.
    """
    limit = None
    while True:
        values = collections.ChainMap(dict(zip(slots, state, strict=True)), *frame.values.maps)
        counter = _Counter(dataclasses.replace(frame, values=values, key=None), types)
        try:
            iterations = counter.loop(block, limit)
            break
        except _TooLongError:
            return None
        except _IrregularError as irregular:
            limit = counter.iterations[block.results] - 1 if irregular.args[0] else 0
            if not limit:
                return Count(0, True, {}, {}, {})
    if iterations is None:
        return None
    lasts = list(enumerate(map(counter.read, slots)))
    # Counting skips the checks that set `FAILED`.
    finals = {i: x for i, x in lasts if _is_known(x) and slots[i] != FAILED}
    lengths = {i: x.length for i, x in lasts if isinstance(x, _Length)}
    return Count(iterations, limit is not None, finals, lengths, counter.room)


def _is_known(x: Any) -> bool:
    if isinstance(x, list):
        return all(map(_is_known, x))
    return x is None or isinstance(x, np.ndarray) or (isinstance(x, jax.Array) and is_readable(x))


def _is_number(x: Any) -> bool:
    return _is_known(x) and not is_symbolic_array(x)


def _is_whole(start: int, end: int, size: int) -> bool:
    """Whether the slice has `end - start` elements, so that neither bound is clamped."""
    return (start < 0) == (end < 0) and all(-size <= bound <= size for bound in (start, end))


class _Counter:
    """An interpreter that skips what it does not know, and keeps only the lengths of arrays."""

    def __init__(self, frame: Frame, types: Mapping[int, Any]) -> None:
        self.frame, self.plan, self.types = frame, frame.plan, types
        self.room: dict[int, int] = collections.defaultdict(int)
        self.steps = 0
        self.inner_counts: dict[Op, int] = {}
        self.iterations: dict[tuple[int, ...], int] = {}
        self.first_bounds: dict[tuple[Op, int], tuple[int, int]] = {}

    def read(self, number: int) -> Any:
        x = self.frame.read(number)
        is_array = number in self.plan.arrays and x is not _UNKNOWN and not isinstance(x, _Length)
        return _Length(known_length(x)) if is_array else x

    def flag(self, number: int) -> bool | None:
        """The condition with this id, or None if it is not known."""
        x = self.read(number)
        return as_condition(x) if _is_number(x) else None

    def write(self, numbers: Iterable[int], values: Iterable[Any]) -> None:
        self.frame.values.update(zip(map(self.plan.slot, numbers), values, strict=False))

    def forget(self, numbers: Iterable[int]) -> None:
        """Mark these values as unknown. A tensor keeps its shape and dtype."""
        for slot in map(self.plan.slot, numbers):
            x: Any = self.types.get(slot)
            if slot in self.plan.arrays or not hasattr(x, "shape"):
                self.frame.values[slot] = _UNKNOWN
            else:
                dtype = np.int64 if x.dtype == object else x.dtype
                self.frame.values[slot] = jax.ShapeDtypeStruct(x.shape, dtype)

    def loop(self, block: Block, limit: int | None = None) -> int | None:
        """Run a body until its condition fails, or `limit` times."""
        arguments, ops, iterations = [x.id for x in block.arguments], block.ops, 0
        while True:
            iterations, self.steps = iterations + 1, self.steps + 1
            self.iterations[block.results] = iterations
            if self.steps > _MAX_STEPS:
                raise _TooLongError
            for op in ops:
                self.run(op)
            flag = self.flag(block.results[0])
            self.write(arguments, list(map(self.read, block.results[1:])))
            if not flag or iterations == limit:
                return None if flag is None else iterations
            if iterations == 1:
                ops = self.changing(block)

    def changing(self, block: Block) -> tuple[Op, ...]:
        """The ops whose results may differ from those of the first iteration."""
        written = (self.plan.slot(x.id) for op in block.walk() for x in op.results)
        overwritten = {slot for slot in written if slot in self.plan.writes}
        changing, ops = overwritten | {x.id for x in block.arguments}, []
        for op in block.ops:
            results = {self.plan.slot(x.id) for x in op.results}
            if not (op.blocks or results & overwritten or self.affects_count(op)):
                continue
            if op.blocks or not changing.isdisjoint([*results, *map(self.plan.slot, op.operands)]):
                changing |= results
                ops.append(op)
        return tuple(ops)

    def affects_count(self, op: Op) -> bool:
        return (
            op in self.plan.known or op.name in _ON_LENGTHS or op.name.removesuffix("_") in _SLICES
        )

    def run(self, op: Op) -> None:
        results = [x.id for x in op.results]
        if place := _SLICES.get(op.name.removesuffix("_")):
            self.check_slice(op, place)
        if op.blocks:
            is_done = self.run_blocks(op)
            if not is_done:
                self.forget(slot for b in op.blocks for slot in self.plan.written_outside(b))
        elif op.name in _ON_LENGTHS:
            self.forget(results[1:])
            is_done = self.run_on_lengths(op)
        else:
            is_done = op in self.plan.known and self.run_plain(op)
        if not is_done:
            self.forget(results)

    def check_slice(self, op: Op, place: int) -> None:
        """A scan gives a slice one length, while Paddle shortens it at the end of the tensor."""
        shape = getattr(self.read(op.operands[0]), "shape", None)
        bounds = list(map(self.read, op.operands[place : place + 2]))
        if shape is None or not _is_known(bounds):
            return
        starts, ends = (as_known_list(x, "a bound") for x in bounds)
        dropped = op.attributes.get("decrease_axis") or op.attributes.get("decrease_axes", ())
        for axis, *now in zip(op.attributes["axes"], starts, ends, strict=True):
            first = self.first_bounds.setdefault((op, axis), (now[0], now[1]))
            if axis in dropped or first == tuple(now) or not is_static(shape[axis], *first, *now):
                continue
            is_whole = [_is_whole(start, end, shape[axis]) for start, end in (first, now)]
            if not all(is_whole):
                raise _IrregularError(is_whole[0])

    def run_plain(self, op: Op) -> bool:
        """Run an op if its operands are known. Like the next two, it returns whether it ran."""
        reads_value = self.plan.translations[op.name].reads_value
        for i, x in enumerate(map(self.read, op.operands)):
            if not _is_known(x) and (reads_value(i) or not hasattr(x, "shape")):
                return False
        try:
            self.frame.run_op(op)
        except (ValueError, TypeError, IndexError):  # The real run reports it.
            return False
        return True

    def run_blocks(self, op: Op) -> bool:
        flag, results = self.flag(op.operands[0]), [x.id for x in op.results]
        if flag is None:
            return False
        if op.name == "if":
            for block in op.blocks[:1] if flag else op.blocks[1:]:
                for inner in block.ops:
                    self.run(inner)
                self.write(results, list(map(self.read, block.results)))
            return True
        arguments = [x.id for x in op.blocks[0].arguments]
        self.write(arguments, list(map(self.read, op.operands[1:])))
        iterations = self.loop(op.blocks[0]) if flag else 0
        if iterations is None:
            return False
        if self.inner_counts.setdefault(op, iterations) != iterations:
            # Inside a scan it would be a while_loop, which has no gradient.
            raise _IrregularError(False)
        self.write(results, list(map(self.read, arguments)))
        return True

    def run_on_lengths(self, op: Op) -> bool:
        array = self.read(op.operands[0]) if op.operands else _Length(0)
        if not isinstance(array, _Length) or array.length is None:
            return False
        length, result = array.length, op.results[0].id
        if op.name == "array_length":
            self.write([result], [np.array([length], np.int64)])
            return True
        if op.name == "array_write_":
            index = self.read(op.operands[2])
            if not _is_number(index):
                return False
            position = as_known(index, "index")
            if not -length <= position <= length:
                return False
            length = max(length, position + 1)
        elif op.name == "array_pop":
            if not length:
                return False
            length -= 1
        slot = self.plan.slot(result)
        self.room[slot] = max(self.room[slot], length)
        self.write([result], [_Length(length)])
        return True
