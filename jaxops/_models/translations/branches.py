"""`if`, `assert` and `print`."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.faults import raise_if_checking
from jaxops._models.interpreter import Run
from jaxops._models.matching import dtype_of, partition_of, varying_axes_of, with_type
from jaxops._models.operands import MaybeKnown, Unchanged, as_condition
from jaxops._models.plan import FAILED
from jaxops._models.program import Block
from jaxops._models.registry import translates
from jaxops._models.staging import Staged


@translates("if", results=None, writes={})
def if_(condition: MaybeKnown, *, run: Run) -> tuple[Any, ...]:
    """A known condition chooses a block now. Otherwise both are traced."""
    frame, flag = run.frame, as_condition(condition)
    first, second = run.op.blocks
    slots = sorted({slot for block in run.op.blocks for slot in frame.plan.written_outside(block)})
    count = len(run.op.results)

    def branch(block: Block) -> list[Any]:
        inner = frame.nested()
        # Those that nothing reads need not agree between the blocks.
        results = [x if run.is_read(i) else None for i, x in enumerate(inner.run(block))]
        return [*results, *map(inner.read, slots)]

    if isinstance(flag, bool):
        values = branch(first if flag else second)
    else:
        values = either(flag, lambda: branch(first), lambda: branch(second))
    frame.values.update(zip(slots, values[count:], strict=True))
    return tuple(values[:count])


def either(flag: Any, first: Callable[[], list[Any]], second: Callable[[], list[Any]]) -> list[Any]:
    """`lax.cond`, but results may differ in dtype, and a constant that both give stays known."""
    sides = Staged(first), Staged(second)
    if sides[0].structure != sides[1].structure:
        raise _disagreement("lists of different lengths")
    pairs = list(zip(*(side.leaves for side in sides), strict=True))
    types = [None if _are_same(*pair) else _common_type(*pair) for pair in pairs]

    def run(side: Staged) -> list[Any]:
        values = zip(side.run(), types, strict=True)
        return [with_type(x, *wanted) for x, wanted in values if wanted]

    traced = iter(lax.cond(flag, lambda: run(sides[0]), lambda: run(sides[1])))
    leaves = [next(traced) if wanted else x for (x, _), wanted in zip(pairs, types, strict=True)]
    return sides[0].structure.unflatten(leaves)


def _are_same(x: Any, y: Any) -> bool:
    """Whether both branches give the same constant."""
    if not (isinstance(x, np.ndarray) and isinstance(y, np.ndarray)):
        return False
    return x.dtype == y.dtype and np.array_equal(x, y)


def _is_placeholder(x: Any) -> bool:
    """Paddle gives a variable that is not assigned yet a constant scalar, which is 0."""
    return isinstance(x, np.ndarray) and x.shape == () and x.dtype != object and not x


def _common_type(x: Any, y: Any) -> tuple[Any, ...]:
    if x.shape != y.shape and not (_is_placeholder(x) or _is_placeholder(y)):
        raise _disagreement(f"the shapes {x.shape} and {y.shape}")
    with jax.numpy_dtype_promotion("standard"):
        dtype = jnp.result_type(dtype_of(x), dtype_of(y))
    return x.shape or y.shape, dtype, varying_axes_of(x, y), partition_of(x, y)


def _disagreement(what: str) -> ValueError:
    return ValueError(
        f"the branches give {what}, and the values of the inputs choose between them, but under "
        "jit sizes must be known. Call the model without jit, or cut it before this op."
    )


@translates("assert", ignores=["summarize"], results=0, writes={})
def assert_(condition: Unchanged, shown: Unchanged, *, run: Run) -> None:
    """A traced failure poisons the model's outputs, or raises inside `check_indices()`."""
    flag, message = as_condition(condition), "an assertion in the model fails."
    if flag is False:
        raise ValueError(message)
    if flag is not True:
        fails = raise_if_checking(~flag, message)
        run.frame.values[FAILED] = fails | run.frame.read(FAILED)


_SHOWN = [f"print_tensor_{part}" for part in ("name", "type", "shape", "layout", "lod")]


@translates(
    "print", ignores=["first_n", "message", "summarize", "print_phase", "is_forward", *_SHOWN]
)
def print_(x: Unchanged) -> Any:
    """It prints nothing, since a model that calls back to Python cannot be exported."""
    return x
