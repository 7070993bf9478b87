"""Reading and writing slices: `x[i, a:b:c]`, with bounds that are known or traced."""

from typing import Any, NamedTuple

import jax
from jax import Array

import jaxops
from jaxops._core.arguments import is_traced
from jaxops._core.sizes import Size, is_static, with_size
from jaxops._models.interpreter import Run
from jaxops._models.offsets import constant, distance, operand_terms
from jaxops._models.operands import MaybeKnown, Sizes, Tensor, as_data, as_known_list
from jaxops._models.registry import translates
from jaxops._models.translations.constants import literal

_Axes = tuple[int, ...]


class _Selection(NamedTuple):
    """What a slice takes along each axis: a known start, end and step, or else traced indices."""

    ranges: dict[int, tuple[Size, Size, int]]
    positions: dict[int, Any]

    def bounds(self) -> tuple[Any, ...]:
        """The axes, starts, ends and steps of the ranges."""
        return tuple(self.ranges), *zip(*self.ranges.values(), strict=True)


def _bounds(run: Run, position: int, bounds: Any) -> list[Any]:
    """The numbers in an operand. Paddle stacks known and traced ones in one tensor."""
    if not is_traced(bounds):
        return list(as_known_list(bounds, "a bound"))
    known = map(constant, operand_terms(run, position))
    vector = jaxops.concat([jaxops.reshape(x, [-1]) for x in as_data(jax.tree.leaves(bounds))])
    return [
        jaxops.slice(vector, [0], [i], [i + 1]) if x is None else x for i, x in enumerate(known)
    ]


def _select(
    run: Run,
    x: Any,
    axes: _Axes,
    dropped: _Axes,
    starts: Any,
    ends: Any,
    steps: tuple[int, ...],
    first_bound: int = 1,
) -> _Selection:
    """What a slice takes. `first_bound` is the place of `starts` among the op's operands."""
    selection = _Selection({}, {})
    bounds = _bounds(run, first_bound, starts), _bounds(run, first_bound + 1, ends)
    for i, (given, start, end, step) in enumerate(zip(axes, *bounds, steps, strict=True)):
        axis = given + x.ndim if given < 0 else given
        size, is_known = x.shape[axis], not any(isinstance(b, Array) for b in (start, end))
        if given in dropped and is_known and is_static(start, size):
            if not -size <= start < size:
                raise IndexError(f"index {start} is out of range for axis {axis} of size {size}.")
            selection.ranges[axis] = (start % size, start % size + 1, 1)
        elif given in dropped:
            selection.positions[axis] = jaxops.reshape(start, [1])
        elif is_known:
            selection.ranges[axis] = (start, end, step)
        else:
            length = distance(*(operand_terms(run, first_bound + k)[i] for k in (0, 1)))
            selection.positions[axis] = _window(start, end, step, length, size)
    return selection


def _window(start: Any, end: Any, step: int, length: Size | None, size: Size) -> Array:
    """The positions of a traced slice. Where Paddle would shorten it, some are out of range."""
    if length is None:
        raise ValueError(
            "the length of the slice depends on the values of the inputs, but under jit it must be "
            "known. Call the model without jit, or cut it before this op."
        )
    positions = jaxops.add(start, jaxops.arange(0, length, step, start.dtype))
    is_whole = jaxops.equal(jaxops.less_than(start, 0), jaxops.less_than(end, 0))
    return jaxops.where(is_whole, positions, size)


def _read(x: Any, selection: _Selection) -> Any:
    for axis, positions in selection.positions.items():
        x = jaxops.index_select(x, positions, axis)
    return jaxops.strided_slice(x, *selection.bounds()) if selection.ranges else x


def _write(x: Any, value: Any, selection: _Selection) -> Array:
    """`value` has the rank of `x`."""
    if selection.positions:
        (axis, positions), *others = selection.positions.items()
        block = jaxops.index_select(x, positions, axis)
        block = _write(block, value, selection._replace(positions=dict(others)))
        index = jaxops.reshape(positions, with_size((1,) * x.ndim, axis, positions.size))
        return jaxops.put_along_axis(x, index, block, axis)
    if selection.ranges:
        return jaxops.slice_scatter(x, value, *selection.bounds())
    return jaxops.expand(jaxops.cast(value, x.dtype), x.shape)


@translates("slice", ignores=["infer_flags"])
def slice_(
    x: Tensor, starts: MaybeKnown, ends: MaybeKnown, *, axes: _Axes, decrease_axis: _Axes, run: Run
) -> Any:
    """The axes in `decrease_axis` were indexed by one integer."""
    x = _read(x, _select(run, x, axes, decrease_axis, starts, ends, (1,) * len(axes)))
    return jaxops.squeeze(x, decrease_axis) if decrease_axis else x


@translates("strided_slice")
def strided_slice(
    x: Tensor, starts: MaybeKnown, ends: MaybeKnown, strides: Sizes, *, axes: _Axes, run: Run
) -> Any:
    """A slice with steps."""
    return _read(x, _select(run, x, axes, (), starts, ends, strides))


@translates("crop")
def crop(x: Tensor, shape: Sizes, offsets: Sizes) -> Array:
    """A size of -1 takes the rest of its axis."""
    ends = [n if k == -1 else i + k for n, i, k in zip(x.shape, offsets, shape, strict=True)]
    block = jaxops.slice(x, range(x.ndim), offsets, ends)
    if any(k not in (-1, n) for k, n in zip(shape, block.shape, strict=True)):
        raise ValueError(f"a block of shape {shape} at {offsets} does not fit in {x.shape}.")
    return block


def _aligned(value: Any, rank: int, dropped: _Axes, added: _Axes) -> Any:
    """`value` with one axis for each of the tensor's, and none for those that None added."""
    target: list[int | None] = []
    for axis in range(rank):
        target += [None] * added.count(axis) + [axis] * (axis not in dropped)
    target += [None] * sum(axis >= rank for axis in added)
    sizes = dict(zip(reversed(target), reversed(value.shape), strict=False))
    shape = tuple(sizes.get(axis, 1) for axis in range(rank))
    return value if shape == value.shape else jaxops.reshape(value, shape)


@translates("set_value_with_tensor")
def set_value_with_tensor(
    x: Tensor,
    value: Tensor,
    starts: MaybeKnown,
    ends: MaybeKnown,
    steps: Sizes,
    *,
    axes: _Axes,
    decrease_axes: _Axes,
    none_axes: _Axes,
    run: Run,
) -> Array:
    """`x[...] = value`."""
    selection = _select(run, x, axes, decrease_axes, starts, ends, steps, first_bound=2)
    return _write(x, _aligned(value, x.ndim, decrease_axes, none_axes), selection)


@translates("set_value")
def set_value(
    x: Tensor,
    starts: MaybeKnown,
    ends: MaybeKnown,
    steps: Sizes,
    *,
    axes: _Axes,
    decrease_axes: _Axes,
    none_axes: _Axes,
    shape: tuple[int, ...],
    values: tuple[Any, ...],
    run: Run,
) -> Array:
    """The same with numbers that are written in the program."""
    value = literal(shape=shape, dtype=run.op.results[0].dtype or x.dtype.name, values=values)
    selection = _select(run, x, axes, decrease_axes, starts, ends, steps)
    return _write(x, _aligned(value, x.ndim, decrease_axes, none_axes), selection)
