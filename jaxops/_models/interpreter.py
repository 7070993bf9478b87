"""Running a program's ops in order, each by its translation."""

import collections
import contextlib
import dataclasses
import itertools
import math
import operator
from collections.abc import Container, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.errors import InconclusiveDimensionOperation

from jaxops._core.arguments import (
    are_readable,
    is_compiling,
    is_readable,
    is_traced,
    keeping_concrete,
)
from jaxops._core.faults import poisoned, raise_if_checking
from jaxops._core.sizes import is_static
from jaxops._models import channels_last, fused_attention, fused_convolutions, overflow
from jaxops._models.detached import stop_gradient
from jaxops._models.operands import as_data, is_symbolic_array
from jaxops._models.pending import finished
from jaxops._models.plan import FAILED, Plan
from jaxops._models.program import Block, Op
from jaxops._models.sizes import SMALL, on_host

_FAULTS = (ValueError, TypeError, IndexError, InconclusiveDimensionOperation)
# What a slot holds once its value is freed. None would pass for an absent operand, such as a bias.
_FREED = object()


@dataclasses.dataclass(frozen=True)
class Frame:
    """The values so far, by slot, and the settings of this call of the model.

    Attributes:
        frozen: The paths of the layers that run as saved, even if `training`.
        is_nested: Whether it runs the block of an `if` or a `while`.
    """

    plan: Plan
    values: collections.ChainMap[int, Any]
    training: bool
    key: Array | None
    frozen: Container[str]
    is_nested: bool = False

    def nested(self, slots: Mapping[int, Any] | None = None, key: Array | None = None) -> "Frame":
        """A frame for a block. It sees this frame's values and `slots`, and writes only its own."""
        values, key = self.values.new_child(dict(slots or {})), self.key if key is None else key
        return dataclasses.replace(self, values=values, key=key, is_nested=True)

    def read(self, number: int) -> Any:
        """The value with this id, or None for an absent one."""
        return channels_last.plain(finished(self._held(number)))

    def _held(self, number: int) -> Any:
        """Like `read`, but the value may still be `ChannelsLast` or `Pending`."""
        try:
            return self.values[self.plan.slot(number)]
        except KeyError:
            return np.array(False) if number == FAILED else None

    def run(self, block: Block, *, frees: bool = True) -> list[Any]:
        """The block's results. The frame must hold its arguments.

        If it `frees`, the frame drops each large value that the block makes after its last reader.
        """
        for layer, ops in itertools.groupby(block.ops, operator.attrgetter("layer")):
            with jax.named_scope(layer.strip("/")) if layer else contextlib.nullcontext():
                for op in ops:
                    try:
                        self._run_fused(op)
                    except _FAULTS as failure:
                        if str(failure).startswith("In the op "):  # One inside it has been named.
                            raise
                        raise _named(failure, op) from failure
                    if frees:
                        self._free(op)
        results = list(map(self.read, block.results))
        if self.is_nested or not is_traced(failed := self.read(FAILED)):
            return results
        return poisoned(as_data(results), [failed])

    def _free(self, op: Op) -> None:
        own = self.values.maps[0]
        for slot in self.plan.expiring.get(op, ()):
            # `offsets.py` looks back at the small values that the bounds of a slice are made from.
            if slot in self.plan.arrays or _is_large(own.get(slot)):
                own[slot] = _FREED

    def _run_fused(self, op: Op) -> None:
        """`run_op`, but fused with the ops before it, or with channels last, if the op can be."""
        if op in self.plan.known or op in self.plan.arithmetic or op.blocks:
            self.run_op(op)
            return
        operands = list(map(self._held, op.operands))
        try:
            results = self._optimised(op, operands)
        except (*_FAULTS, AttributeError):
            # Those rules assume valid operands. The translation words the error, with the shapes
            # and axes that the program has.
            results = None
        if results is None:
            results = self._evaluate(op, [channels_last.plain(finished(x)) for x in operands])
        self._store(op, results)

    def _optimised(self, op: Op, operands: list[Any]) -> Any:
        """The results from the first rule that applies, or None.

        A `Pending` operand that had to be run is replaced in `operands`, so that it runs only once.
        """
        training = Run(op, self).training
        results = fused_attention.run(op, operands, self._translate, is_training=training)
        if results is None:
            results = fused_convolutions.run(op, operands, is_training=training)
        if results is None:
            operands[:] = map(finished, operands)
            results = channels_last.run(op, operands, self._translate, is_training=training)
        return results

    def run_op(self, op: Op) -> None:
        """Store the op's results."""
        self._store(op, self._evaluate(op, list(map(self.read, op.operands))))

    def _evaluate(self, op: Op, operands: list[Any]) -> Any:
        is_wanted = op in self.plan.known
        is_narrowed = op in self.plan.arithmetic and overflow.is_narrowing()
        if is_narrowed and op in self.plan.on_values:
            wide = [
                overflow.widened(x) if is_wanted or isinstance(x, np.ndarray) else x
                for x in operands
            ]
            results = on_host(op, wide, is_wanted=is_wanted)
            overflow.check_on_host(results)
        else:
            results = on_host(op, operands, is_wanted=is_wanted)
        if results is not None:
            return results
        if is_narrowed and (op in self.plan.guarded or not is_compiling()):
            return self._translate_guarded(op, operands)
        return self._translate(op, operands)

    def _translate_guarded(self, op: Op, operands: list[Any]) -> Any:
        """`_translate`, but a result that wraps raises, or poisons the outputs if it is traced."""
        overflow.check_constants(op, operands)
        results = self._translate(op, operands)
        with contextlib.nullcontext() if is_traced(results) else keeping_concrete():
            flag = overflow.has_wrapped(op, operands, results, self._translate)
        if is_readable(flag):
            if flag:
                raise ValueError(overflow.MESSAGE)
        elif op in self.plan.guarded:
            place = op.place.replace("{", "{{").replace("}", "}}")
            flag = raise_if_checking(flag, f"{place}: {overflow.MESSAGE}")
            self.values[FAILED] = flag | self.read(FAILED)
        return results

    def _store(self, op: Op, results: Any) -> None:
        results = results if isinstance(results, tuple) else (results,)
        for declared, x in zip(op.results, results, strict=False):
            x = x if declared.id in self.plan.read_once else finished(x)
            if declared.id in self.plan.detached:
                x = jax.tree.map(stop_gradient, x)
            self.values[self.plan.slot(declared.id)] = x

    def _translate(self, op: Op, operands: list[Any]) -> Any:
        """Call the op's translation. An op in `Plan.known` gives a concrete result if it can."""
        translation = self.plan.translations[op.name]
        keywords = {k: v for k, v in op.attributes.items() if k in translation.keywords}
        converted = []
        for i, x in enumerate(operands):
            name, passing = translation.operand(i)
            if x is None and not (op.blocks and i) and translation.needs(op, i):
                raise ValueError(f"its operand {name} has no value, so the program is damaged.")
            converted.append(None if x is None else passing.convert(x, name))

        def call(*, is_concrete: bool) -> Any:
            run = {"run": Run(op, self, is_concrete)} if "run" in translation.keywords else {}
            return translation.function(*converted, **keywords, **run)

        if op in self.plan.known:
            values = [
                x
                for i, x in enumerate(operands)
                # The length of a tensor array may be traced.
                if translation.reads_value(i) or op.operands[i] in self.plan.arrays
            ]
            read = jax.tree.leaves(values)
            shapes = [getattr(x, "shape", ()) for x in jax.tree.leaves(operands)]
            is_symbolic = any(map(is_symbolic_array, read)) or is_traced(shapes)
            if not is_symbolic and are_readable(*read):
                with contextlib.suppress(_KeyIsTracedError), keeping_concrete():
                    return call(is_concrete=True)
        return call(is_concrete=False)


class _KeyIsTracedError(Exception):
    """An op whose operands are known cannot be computed while tracing after all."""


@dataclasses.dataclass(frozen=True)
class Run:
    """What a translation may ask about the op that it runs, and about this call of the model."""

    op: Op
    frame: Frame
    is_concrete: bool = False

    @property
    def training(self) -> bool:
        """Whether the caller asked for training, and has not frozen this layer."""
        is_frozen = self.op.ignores_training or self.op.layer in self.frame.frozen
        return self.frame.training and not is_frozen

    def key(self) -> Array:
        """A random key that no other op, and no other iteration of a loop, gets."""
        if self.frame.key is None:
            raise ValueError(
                "it draws random numbers, and JAX has no global random state. Pass "
                "key=jax.random.key(...) to apply. If this is dropout and you are not training, "
                "save the model again after layer.eval()."
            )
        if self.is_concrete and is_traced(self.frame.key):
            raise _KeyIsTracedError
        return jax.random.fold_in(self.frame.key, self.frame.plan.numbers[self.op])

    def is_read(self, result: int) -> bool:
        """Whether the program reads the op's result at this position."""
        return result < len(self.op.results) and self.op.results[result].id in self.frame.plan.used


def _is_large(x: Any) -> bool:
    if isinstance(x, list):
        return any(map(_is_large, x))
    shape = getattr(x, "shape", ())
    return is_static(*shape) and math.prod(shape) > SMALL


def _named(failure: Exception, op: Op) -> Exception:
    """The error again, with the op and the layer in front of its message."""
    kind = next((k for k in (TypeError, IndexError) if isinstance(failure, k)), ValueError)
    return kind(f"{op.place}: {failure}")
