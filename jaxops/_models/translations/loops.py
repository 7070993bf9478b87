"""`while`, in one of three forms.

Under `jit` it is a `lax.scan` if `counting.py` finds its length, and a `lax.while_loop` if values
decide that. It is a Python loop without `jit`, where sizes may depend on values. It is one under
`jit` too, and so is unrolled, if sizes change from one iteration to the next.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxops._core.arguments import is_compiling, is_traced
from jaxops._core.dtypes import default_int
from jaxops._core.faults import drops_faults
from jaxops._models.counting import Count, count
from jaxops._models.forward_only import forward_only
from jaxops._models.interpreter import Frame, Run
from jaxops._models.matching import dtype_of, partition_of, varying_axes_of, with_type
from jaxops._models.operands import MaybeKnown, Unchanged, as_condition
from jaxops._models.plan import FAILED
from jaxops._models.registry import translates
from jaxops._models.staging import Staged
from jaxops._models.tensor_arrays import Stacked, known_length, stacked
from jaxops._models.translations.branches import either

# The loop's values, and then the outer values that it overwrites.
_State = list[Any]

# How often to try compiling the rest of a loop. The first iteration often changes the state's
# types, as from a scalar 0 to a tensor, so there is a second try after it.
_TRIES = 2


@translates("while", results=None, writes={})
def while_(condition: MaybeKnown, *values: Unchanged, run: Run) -> tuple[Any, ...]:
    """The block gives the next condition, and then the next values."""
    loop, flag, done = _Loop(run), as_condition(condition), 0
    outer = loop.slots[len(values) :]
    state = [*values, *map(run.frame.read, outer)]
    tries = _TRIES if is_compiling() else 0
    while flag is True:
        progress = loop.compiled(state, done) if tries else None
        flag, state, done = progress or (*loop.step(state, done), done + 1)
        tries = max(tries - 1, 0)
    if flag is not False:
        state = loop.bounded_by_values(flag, state, done)
    run.frame.values.update(zip(outer, state[len(values) :], strict=True))
    return tuple(state[: len(values)])


class _Loop:
    """The ways to run the rest of a loop, after `done` iterations."""

    def __init__(self, run: Run) -> None:
        self.frame, self.plan, self.place = run.frame, run.frame.plan, run.op.place
        (self.block,) = run.op.blocks
        self.key = None if run.frame.key is None else run.key()
        arguments = [x.id for x in self.block.arguments]
        self.slots = [*arguments, *self.plan.written_outside(self.block)]
        # What the body only hands on is not carried, and so stays known.
        handed_on = {
            slot
            for slot, result in zip(arguments, self.block.results[1:], strict=True)
            if slot == result and slot not in self.plan.writes
        }
        self.carried = [i for i, slot in enumerate(self.slots) if slot not in handed_on]

    def _iterate(self, state: _State, iteration: Any, *, frees: bool) -> tuple[Any, _State, Frame]:
        key = None if self.key is None else jax.random.fold_in(self.key, iteration)
        inner = self.frame.nested(dict(zip(self.slots, state, strict=True)), key)
        condition, *values = inner.run(self.block, frees=frees)
        return condition, [*values, *map(inner.read, self.slots[len(values) :])], inner

    def step(self, state: _State, iteration: Any) -> tuple[Any, _State]:
        """The condition and the state after one iteration."""
        condition, state, _ = self._iterate(state, iteration, frees=True)
        return as_condition(condition), state

    def _preview(self, state: _State, done: int) -> tuple[_State, dict[int, Any]]:
        """The next state, and the body's values by slot, abstract where they are traced."""

        def iterate() -> Any:
            _, after, inner = self._iterate(state, done, frees=False)
            return after, {slot: inner.read(slot) for slot in inner.values.maps[0]}

        staged = Staged(iterate)
        return staged.structure.unflatten(staged.leaves)

    def _merged(self, state: _State, carry: _State) -> _State:
        changed = dict(zip(self.carried, carry, strict=True))
        return [changed.get(i, x) for i, x in enumerate(state)]

    def _carry(self, state: _State, like: _State) -> _State:
        """What is carried of a state. A constant takes the dtype that it has in `like`."""

        def fit(x: Any, y: Any) -> Any:
            return with_type(
                x,
                x.shape,
                x.dtype if is_traced(x) else y.dtype,
                varying_axes_of(y),
                partition_of(y),
            )

        return jax.tree.map(fit, [state[i] for i in self.carried], like)

    def _is_settled(self, state: _State, after: _State) -> bool:
        """Whether each tensor that the body reads has the shape and dtype that it will keep."""
        for i in self.carried:
            x, y, slot = state[i], after[i], self.slots[i]
            is_tensor = slot not in self.plan.arrays and x is not None and y is not None
            is_read = slot in self.plan.used or slot in self.plan.writes
            if is_tensor and is_read and (x.shape != y.shape or dtype_of(x) != dtype_of(y)):
                return False
        return True

    def compiled(self, state: _State, done: int) -> tuple[bool, _State, int] | None:
        """The condition, state and `done` after as many iterations as compile to one loop."""
        after, types = self._preview(state, done)
        if not self._is_settled(state, after):
            return None
        counted = count(self.frame, self.block, state, self.slots, types)
        if counted is not None and counted.iterations <= 1:
            return None
        try:
            if counted is None:
                return False, self._while_loop(True, state, after, done), done
            last = self._scan(counted, state, after, done)
        except (ValueError, TypeError):
            # Some size depends on the iteration. Any other error comes again when it is unrolled.
            return None
        return counted.goes_on, last, done + counted.iterations

    def _scan(self, counted: Count, state: _State, after: _State, done: int) -> _State:
        lengths = {i: counted.lengths.get(i) for i in self._arrays()}
        if None in lengths.values():
            raise ValueError("the length of a list depends on values.")
        room = max(counted.room.values(), default=0)
        first = [
            _with_room(state[i], after[i], room) if i in lengths else _start(state[i], after[i])
            for i in self.carried
        ]

        def body(carry: _State, iteration: Any) -> tuple[_State, None]:
            _, following = self.step(self._merged(state, carry), iteration)
            return self._carry(following, carry), None

        iterations = jnp.arange(done, done + counted.iterations, dtype="uint32")
        last = self._merged(state, lax.scan(body, first, iterations)[0])
        for i, length in lengths.items():
            last[i] = Stacked(last[i].items[:length])
        return [counted.finals.get(i, x) for i, x in enumerate(last)]

    def _arrays(self) -> list[int]:
        return [i for i in self.carried if self.slots[i] in self.plan.arrays]

    def bounded_by_values(self, flag: Any, state: _State, done: int) -> _State:
        """The last state, if the condition is traced."""
        after, _ = self._preview(state, done)
        if not self._arrays() and not self._is_settled(state, after):

            def first_iteration() -> _State:
                following, changed = self.step(state, done)
                return [jnp.asarray(following), *changed]

            flag, *state = either(flag, first_iteration, lambda: [np.array(False), *state])
            after, _ = self._preview(state, done + 1)
            return self._while_loop(flag, state, after, done + 1)
        return self._while_loop(flag, state, after, done)

    def _while_loop(self, flag: Any, state: _State, after: _State, done: int) -> _State:
        if self._arrays() or not self._is_settled(state, after):
            raise ValueError(
                "the loop changes a list or the shape of a tensor, and its length is not known "
                "under jit, where sizes must be. Call the model without jit, or cut it before this "
                "op."
            )
        # In shard_map the devices may stop at different times, and then all the state varies.
        axes = varying_axes_of(flag, [(state[i], after[i]) for i in self.carried])
        first = [_start(state[i], after[i], axes) for i in self.carried]

        def body(carry: tuple[Any, Any, _State]) -> tuple[Any, Any, _State]:
            _, iteration, values = carry
            condition, following = self.step(self._merged(state, values), iteration)
            if FAILED in self.slots and not drops_faults():  # On wrong values it might never end.
                condition = jnp.logical_and(condition, ~following[self.slots.index(FAILED)])
            return (
                with_type(condition, (), bool, axes),
                iteration + 1,
                self._carry(following, values),
            )

        start = with_type(flag, (), bool, axes), with_type(done, (), "uint32", axes), first
        last = lax.while_loop(lambda carry: carry[0], body, start)[2]
        message = (
            f"{self.place}: the loop's length is not known while tracing, as when it ends on a "
            "value, so it has no reverse-mode gradient there. Take the gradient without jit, vmap "
            "or checkpoint; use forward mode, such as jax.jacfwd; or cut the model before this op."
        )
        return self._merged(state, jax.tree.map(lambda x: forward_only(x, message), last))


def _start(x: Any, after: Any, axes: frozenset[Any] = frozenset()) -> Any:
    """`x` with the type that an iteration gives it."""
    if x is None or after is None:
        return None
    # If the shapes differ, the body does not read it.
    x = x if x.shape == after.shape else 0
    return with_type(
        x, after.shape, dtype_of(after), axes | varying_axes_of(x, after), partition_of(after)
    )


def _with_room(array: Any, after: Any, room: int) -> Stacked:
    """A tensor array that can grow to `room` items inside a scan."""
    length = known_length(array)
    if length is None or not jax.tree.leaves(after):
        raise ValueError("the list's length or the shape of its items is not known.")
    item = jax.tree.leaves(after)[-1]
    first = int(isinstance(after, Stacked))
    shape, split = item.shape[first:], (None, *partition_of(item)[first:])
    items = with_type(
        0, (max(room - length, 0), *shape), dtype_of(item), varying_axes_of(after), split
    )
    if length:
        given = stacked(array)
        items = lax.concatenate(
            [with_type(given, given.shape, given.dtype, frozenset(), split), items], 0
        )
    return Stacked(items, jnp.asarray(length, default_int()))
