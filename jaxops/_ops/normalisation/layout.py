"""The view of an array that the norms share: (items, before, channels, after).

Each item's channels form groups of equal size. A group has one mean and one variance, over its
channels and the axes `before` and `after`. Each channel has one weight and one bias. Every norm
gets this view by a reshape, with S for the product of the spatial sizes:

| Norm | Channels first | Channels last | Groups |
|---|---|---|---|
| Batch | (1, N, C, S) | (1, N * S, C, 1) | C |
| Instance | (N, 1, C, S) | (N, S, C, 1) | C |
| Group | (N, 1, C, S) | (N, S, C, 1) | `num_groups` |
| Layer, RMS | | (rows, 1, length, 1) | 1 |
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxops._core.scalars import number_like
from jaxops._core.sizes import Shape, Size, is_static, surely_less

# On CPU, a sum over `before` and `after` adds along `before` term by term, which loses digits, and
# is slow if `after` is short. Above this ratio of the two, it goes down a matrix's columns instead.
_TALL = 16
# That in turn is up to 30 times slower on short rows, so several are put side by side.
_SHORT_ROW, _MANY_ROWS, _MAX_FOLD = 16, 1024, 64


class Layout(NamedTuple):
    """Reductions and broadcasts in XLA, for an array of the shared view.

    They work on `compact(x)`, which has no axis of size 1, since XLA fails at high ranks (see
    `workarounds.unfused`). Its channel axis has the sizes (fold, channels, inner), of which
    `fold` is taken from `before`, and `inner` from `after`.
    """

    items: Size
    before: Size
    channels: Size
    after: Size
    groups: Size
    fold: int
    inner: Size

    @classmethod
    def of(cls, x: Array, groups: Size) -> "Layout":
        """The layout of a 4-D array."""
        items, before, channels, after = x.shape
        is_tall = surely_less(_TALL * after, before)
        fold, inner = 1, after if is_tall else 1
        is_narrow = is_tall and surely_less(channels * after, _SHORT_ROW)
        if is_narrow and is_static(before) and before > _MANY_ROWS:
            # No row may straddle two devices.
            rows = before // (jax.device_count() if before % jax.device_count() == 0 else 1)
            fold = max(n for n in range(1, _MAX_FOLD + 1) if rows % n == 0)
        return cls(items, before, channels, after, groups, fold, inner)

    @property
    def _shape(self) -> Shape:
        row = self.fold * self.channels * self.inner
        return self.items, self.before // self.fold, row, self.after // self.inner

    def _kept(self, *values: Size) -> Shape:
        """Of a value for each of the four axes, those for the axes of `compact(x)`."""
        return tuple(value for value, size in zip(values, self._shape, strict=True) if size != 1)

    def compact(self, x: Array) -> Array:
        """The array in the shape that the other methods expect."""
        return x.reshape(self._kept(*self._shape))

    def per_channel(self, values: Array) -> Array:
        """Values of shape (channels,) or (items, channels), ready to broadcast."""
        values = jnp.atleast_2d(values)
        if (self.fold, self.inner) != (1, 1):
            shape = values.shape[0], self.fold, self.channels, self.inner
            values = lax.collapse(lax.broadcast_in_dim(values, shape, (0, 2)), 1)
        return values.reshape(self._kept(values.shape[0], 1, values.shape[1], 1))

    def per_group(self, values: Array) -> Array:
        """Values of shape (items, groups), ready to broadcast."""
        if self.groups == 1:
            return values.reshape(self._kept(self.items, 1, 1, 1))
        shape = self.items, self.groups, self.channels // self.groups
        return self.per_channel(jnp.broadcast_to(values[..., None], shape).reshape(self.items, -1))

    def affine(self, x: Array, weight: Array | None, bias: Array | None) -> Array:
        """A compact array times each channel's weight, plus its bias. Either may be absent."""
        x = x if weight is None else x * self.per_channel(weight)
        return x if bias is None else x + self.per_channel(bias)

    def by_channel(self, x: Array, reduce: Callable[..., Array] = jnp.sum) -> Array:
        """A compact array, reduced to (items, channels)."""
        axes = tuple(i for i, flag in enumerate(self._kept(False, True, False, True)) if flag)
        x = reduce(x, axes) if axes else x
        if (self.fold, self.inner) == (1, 1):
            return x.reshape(self.items, self.channels)
        return reduce(x.reshape(self.items, self.fold, self.channels, self.inner), (1, 3))

    def by_group(self, values: Array, reduce: Callable[..., Array] = jnp.sum) -> Array:
        """Values of shape (items, channels), reduced to (items, groups)."""
        if self.groups == 1:
            return reduce(values, 1, keepdims=True)
        return reduce(values.reshape(self.items, self.groups, self.channels // self.groups), 2)

    def averaged(self, sums: Array) -> Array:
        """Sums, divided by the number of elements in a group."""
        return sums / number_like(self.before * (self.channels // self.groups) * self.after, sums)

    def mean(self, x: Array) -> Array:
        """Each group's mean of a compact array."""
        return self.averaged(self.by_group(self.by_channel(x)))
