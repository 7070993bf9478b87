"""Helpers for arrays on meshes with Explicit axes, and inside shard_map."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
from jax import Array, lax
from jax.sharding import AbstractMesh, NamedSharding, PartitionSpec

from jaxops._core.internals.avals import varying_axes
from jaxops._core.sizes import Shape

_Tree = TypeVar("_Tree")


def vary_like(tree: _Tree, reference: Any) -> _Tree:
    """Inside shard_map, mark `tree` as varying over every axis that `reference` varies over."""
    axes = frozenset().union(*map(varying_axes, jax.tree.leaves(reference)))

    def vary(x: Array) -> Array:
        missing = tuple(sorted(axes - varying_axes(x), key=str))
        return lax.pcast(x, missing, to="varying") if missing else x

    return jax.tree.map(vary, tree) if axes else tree


def explicit_mesh(tree: Any) -> AbstractMesh | None:
    """The mesh of the first array whose mesh has Explicit axes, or None."""
    meshes = (jax.typeof(x).sharding.mesh for x in jax.tree.leaves(tree))
    return next((mesh for mesh in meshes if mesh.explicit_axes), None)


def spec_of(x: Array) -> tuple[Any, ...]:
    """For each axis of `x`, the Explicit mesh axes that it is split over, or None."""
    spec = tuple(jax.typeof(x).sharding.spec)
    return spec + (None,) * (x.ndim - len(spec))


def mesh_axes(entry: Any) -> tuple[Any, ...]:
    """The mesh axes in one entry of a partition spec."""
    if entry is None:
        return ()
    return entry if isinstance(entry, tuple) else (entry,)


def _inherited_spec(shape: Shape, inputs: Sequence[Array]) -> PartitionSpec:
    """Shard an output like the inputs: each sharded axis maps to the nearest axis of its size."""
    spec: list[Any] = [None] * len(shape)
    for x in inputs:
        for axis, entry in enumerate(spec_of(x)):
            taken = {name for used in spec for name in mesh_axes(used)}
            if entry is None or taken.intersection(mesh_axes(entry)):
                continue
            fits = [i for i, size in enumerate(shape) if size == x.shape[axis] and not spec[i]]
            if fits:
                spec[min((abs(i - axis), i) for i in fits)[1]] = entry
    return PartitionSpec(*spec)


def call_on_any_mesh(function: Callable[..., _Tree], *args: Any) -> _Tree:
    """Call `function`; on an Explicit mesh, let the compiler shard what happens inside it.

    Gathers, scatters, loops and many reshapes have no rule for Explicit axes.
    """
    mesh = explicit_mesh(args)
    if mesh is None:
        return function(*args)
    inputs = jax.tree.leaves(args)
    with jax.sharding.use_abstract_mesh(mesh):
        automatic = jax.sharding.auto_axes(function, axes=mesh.explicit_axes)
        outputs = jax.eval_shape(lambda *a: automatic(*a, out_sharding=PartitionSpec()), *args)
        specs = jax.tree.map(lambda out: _inherited_spec(out.shape, inputs), outputs)
        return automatic(*args, out_sharding=specs)


def map_shards(
    function: Callable[..., Array],
    args: Sequence[Any],
    specs: Sequence[tuple[Any, ...]],
    out_spec: tuple[Any, ...],
) -> Array:
    """Run `function` on each device's shard, with each argument resharded to its spec."""
    mesh = explicit_mesh(args)
    assert mesh is not None
    in_specs = tuple(PartitionSpec(*spec) for spec in specs)
    with jax.sharding.use_abstract_mesh(mesh):
        placed = [
            jax.sharding.reshard(arg, NamedSharding(mesh, spec))
            for arg, spec in zip(args, in_specs, strict=True)
        ]
        return jax.shard_map(
            function,
            mesh=mesh,
            in_specs=in_specs,
            out_specs=PartitionSpec(*out_spec),
            axis_names=frozenset(mesh.explicit_axes),
        )(*placed)
