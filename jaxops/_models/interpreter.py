"""Running a program's ops in order, each by its translation."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import jax
from jax import Array

from jaxops._core.arguments import is_traced, keeping_concrete
from jaxops._models.operands import is_symbolic_array
from jaxops._models.plan import Plan
from jaxops._models.program import Block, Op
from jaxops._models.sizes import on_host


@dataclasses.dataclass(frozen=True)
class Frame:
    """The values so far, by slot, and the settings of this call of the model.

    Attributes:
        frozen: The beginnings of the paths of layers that run as saved, even if `training`.
    """

    plan: Plan
    values: collections.ChainMap[int, Any]
    training: bool
    key: Array | None
    frozen: tuple[str, ...]

    def nested(self, slots: Mapping[int, Any], iteration: Any = None) -> "Frame":
        """A frame for a block, which reads this one's values, and these, and changes none."""
        is_new = self.key is not None and iteration is not None
        key = jax.random.fold_in(self.key, iteration) if is_new else self.key  # type: ignore[arg-type]
        return dataclasses.replace(self, values=self.values.new_child(dict(slots)), key=key)

    def read(self, number: int) -> Any:
        """The value with this id, or None for an absent one."""
        return self.values.get(self.plan.slot(number))

    def run(self, block: Block, arguments: Sequence[Any] = ()) -> list[Any]:
        """The block's results."""
        self.values.update(zip((x.id for x in block.arguments), arguments, strict=True))
        for op in block.ops:
            with _naming(op):
                self._run_op(op)
        return list(map(self.read, block.results))

    def _run_op(self, op: Op) -> None:
        operands = list(map(self.read, op.operands))
        results = on_host(op, operands) if op in self.plan.known else None
        if results is None:
            results = self._translate(op, operands)
        results = results if isinstance(results, tuple) else (results,)
        for declared, x in zip(op.results, results, strict=False):
            if declared.id in self.plan.detached:
                x = jax.tree.map(lambda x: jax.lax.stop_gradient(x) if is_traced(x) else x, x)
            self.values[self.plan.slot(declared.id)] = x

    def _translate(self, op: Op, operands: list[Any]) -> Any:
        translation = self.plan.translations[op.name]
        keywords = {k: v for k, v in op.attributes.items() if k in translation.keywords}
        if "run" in translation.keywords:
            keywords["run"] = Run(op, self)
        read = jax.tree.leaves([x for i, x in enumerate(operands) if translation.reads_value(i)])
        is_known = op in self.plan.known and not any(map(is_symbolic_array, read))
        passings = map(translation.operand, range(len(operands)))
        operands = [
            None if x is None else passing.convert(x, name)
            for x, (name, passing) in zip(operands, passings, strict=True)
        ]
        with keeping_concrete(*read) if is_known else contextlib.nullcontext():
            return translation.function(*operands, **keywords)


@dataclasses.dataclass(frozen=True)
class Run:
    """What a translation may ask about the op that it runs, and about this call of the model."""

    op: Op
    frame: Frame

    @property
    def training(self) -> bool:
        """Whether the caller asked for training, and has not frozen this layer."""
        return self.frame.training and not self.op.layer.startswith(self.frame.frozen)

    def key(self) -> Array:
        """A random key that no other op, and no other iteration of a loop, gets."""
        if self.frame.key is None:
            raise ValueError(
                "it draws random numbers, and JAX has no global random state. Pass "
                "key=jax.random.key(...) to apply."
            )
        return jax.random.fold_in(self.frame.key, self.frame.plan.numbers[self.op])

    def is_read(self, result: int) -> bool:
        """Whether the program reads the op's result at this position."""
        return result < len(self.op.results) and self.op.results[result].id in self.frame.plan.used


@contextlib.contextmanager
def _naming(op: Op) -> Iterator[None]:
    """Show the layer as a scope in profiles, and name it and the op in an error."""
    try:
        with jax.named_scope(op.layer.strip("/")) if op.layer else contextlib.nullcontext():
            yield
    except (ValueError, TypeError, IndexError) as failure:
        if op.blocks and failure.__cause__:  # An op inside it has been named.
            raise
        kind = next(k for k in (ValueError, TypeError, IndexError) if isinstance(failure, k))
        raise kind(f"In the op {op.name} of layer {op.layer or '/'}: {failure}") from failure
