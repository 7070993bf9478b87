"""The static description of a call to a step: its pytree structure, options and vmaps.

A leaf is one array of the flattened arguments, and so one operand of the step's primitive.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax

from jaxops._core.sizes import Size


class Vmap(NamedTuple):
    """One vmap around a call: its size, and which leaves have its axis, as their leading axis."""

    size: Size
    is_mapped: tuple[bool, ...]

    def apply(self, function: Callable[..., Any], *groups: Sequence[Any]) -> Any:
        """`vmap` of `function`, where each argument is a list with one entry per leaf."""
        axes = [0 if flag else None for flag in self.is_mapped]
        return jax.vmap(function, (axes,) * len(groups))(*map(list, groups))


class StepCall(NamedTuple):
    """The static part of a call to a step, which is the parameter of its primitive."""

    structure: Any
    options: tuple[tuple[str, Any], ...]
    # The enclosing vmaps, outermost first. They are applied only at lowering, when it is known
    # whether the batch may be sharded.
    maps: tuple[Vmap, ...] = ()

    @property
    def item(self) -> "StepCall":
        """The call for one item of the outermost vmap."""
        return self._replace(maps=self.maps[1:])

    @property
    def has_no_items(self) -> bool:
        """Whether one of the vmaps is over an empty axis."""
        return any(each.size == 0 for each in self.maps)

    def arguments(self, leaves: Sequence[Any]) -> tuple[Any, ...]:
        """One value per leaf, unflattened into the step's positional arguments."""
        return jax.tree.unflatten(self.structure, leaves)

    def item_types(self, leaves: Sequence[Any]) -> list[jax.ShapeDtypeStruct]:
        """The leaves' types without their mapped axes."""
        return [
            jax.ShapeDtypeStruct(x.shape[sum(each.is_mapped[i] for each in self.maps) :], x.dtype)
            for i, x in enumerate(leaves)
        ]

    def __repr__(self) -> str:
        return repr(dict(self.options))
