"""Steps in jaxops and in plain JAX, on the device that `JAX_PLATFORMS` names."""

import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import optax

import jaxops
from benchmarks import dynamics, jax_models, plain_models, whole_models
from benchmarks.inputs import Inputs
from benchmarks.jax_ops import OPS
from benchmarks.steps import Step, cotangent
from benchmarks.training import RATE, first_weights
from jaxops._core import dispatch
from jaxops._native.library import take_scratch_peak


def build(library: str, op: str, inputs: Inputs, device: str) -> Step | None:
    """A compiled step, with its compile time and memory; "xla" is jaxops without its kernels."""
    if op.startswith("xla "):
        library, op = library.replace("jaxops", "xla"), op.removeprefix("xla ")
    if op == "dynamics":
        return _dynamics_step(library, *jax.device_put(inputs[0]))
    if op.startswith("train"):
        return _training_step(library, op, inputs)
    if whole_models.model_of(op):
        return _model_step(library, *op.split(), inputs[0][0])
    if library == "plain":
        op = op.removeprefix("prepared_")
    if OPS[op][library == "plain"] is None:
        return None

    def function(*args: Any) -> Any:
        with _preferring(library):
            return OPS[op][library == "plain"](*args)

    floats, others = jax.device_put(inputs)
    facts = {}
    if op.startswith("prepared"):
        start = time.perf_counter()
        others = jax.block_until_ready([jaxops.geometric.make_graph(*inputs[1], len(floats[0]))])
        facts["prepare_s"] = time.perf_counter() - start

    def floats_among(arrays: list[Any]) -> list[Any]:
        return [x for x in arrays if x.dtype.kind == "f"]

    def step(floats: list[Any], others: list[Any], cotangents: list[Any]) -> list[Any]:
        def forward(*floats: Any) -> tuple[list[Any], list[Any]]:
            results = jax.tree.leaves(function(*floats, *others))
            return floats_among(results), results

        _, pullback, results = jax.vjp(forward, *floats, has_aux=True)
        return [*results, *(pullback(cotangents) if cotangents else ())]

    shapes = floats_among(jax.tree.leaves(jax.eval_shape(function, *floats, *others)))
    cotangents = jax.device_put([cotangent(shape.shape) for shape in shapes])
    jax.clear_caches()
    made = compiled_step(step, floats, others, cotangents)
    if others and library == "jaxops" and device == "cpu":
        # XLA may work on constant indices while it compiles, which can take much longer.
        jax.clear_caches()
        start = time.perf_counter()
        jax.jit(lambda floats, weights: step(floats, others, weights)).lower(
            floats, shapes
        ).compile()
        facts["closed_over_compile_s"] = time.perf_counter() - start
    return Step(made.run, made.facts | facts)


def _preferring(library: str) -> Any:
    """The scope that selects a column's implementations: "pairs" searches without pruning."""
    return dispatch.prefer({"xla": "xla", "pairs": "tiles"}.get(library, "auto"))


def _dynamics_step(library: str, x: jax.Array, velocity: jax.Array) -> Step:
    sizes = dynamics.CUTOFF, dynamics.SKIN, dynamics.max_pairs(len(x))
    cell = dynamics.side_for(len(x)) * jnp.eye(3)
    pairs = jaxops.spatial.neighbor_list(x, *sizes, cell=cell, half=True)
    return compiled_step(_preferring(library)(_dynamics), x, velocity, pairs)


def _dynamics(x: jax.Array, velocity: jax.Array, pairs: Any) -> list[Any]:
    """The velocities at the end. An overflow of the list would make them NaN."""
    side = dynamics.side_for(len(x))

    def pair_energy(source: jax.Array, target: jax.Array, shift: jax.Array) -> jax.Array:
        return dynamics.pair_energy(((source + shift * side - target) ** 2).sum())

    def energy(x: jax.Array, pairs: Any) -> jax.Array:
        ends = pairs.src_index, pairs.dst_index
        return jaxops.geometric.send_recv(pair_energy, *ends, src=x, dst=x, edge=pairs.shifts).sum()

    def step(state: Any, _: None) -> tuple[Any, None]:
        x, velocity, pairs = state
        pairs = pairs.update(x)
        return (*dynamics.leapfrog(x, velocity, jax.grad(energy)(x, pairs), jnp.add), pairs), None

    return [jax.lax.scan(step, (x, velocity, pairs), length=dynamics.STEPS)[0][1]]


def compiled_step(function: Callable[..., list[Any]], *args: Any) -> Step:
    """A JAX function on fixed arguments, with its compile time and memory."""
    start = time.perf_counter()
    compiled = jax.jit(function).lower(*args).compile()
    seconds = time.perf_counter() - start

    def run() -> list[Any]:
        return jax.block_until_ready(compiled(*args))

    take_scratch_peak()
    run()
    megabytes = (compiled.memory_analysis().temp_size_in_bytes + take_scratch_peak()) / 1e6
    return Step(run, {"compile_s": seconds, "megabytes": megabytes})


def _training_step(library: str, op: str, inputs: Inputs) -> Step:
    weights = first_weights(op)
    first = next(iter(weights["layers"][0]))
    ops = jax_models.PLAIN if library == "plain" else jaxops.geometric
    loss, adam = getattr(jax_models, op.replace("train", "loss_of")), optax.adam(RATE)

    def step(weights: Any, state: Any, floats: list[Any], others: list[Any]) -> list[Any]:
        with _preferring(library):
            value, gradients = jax.value_and_grad(loss)(weights, ops, *floats, *others)
        updates, state = adam.update(gradients, state)
        after = jax.tree.leaves((optax.apply_updates(weights, updates), state))
        return [value, gradients["layers"][0][first], *after]

    made = compiled_step(step, *jax.device_put((weights, adam.init(weights), *inputs)))
    return Step(lambda: made.run()[:2], made.facts)


def _model_step(library: str, kind: str, name: str, x: Any) -> Step:
    """Inference closes over the weights, as its peers do. A gradient is by all, in eval mode."""
    model = jaxops.load_model(whole_models.saved(name, len(x)))
    g = jax.device_put(cotangent(model.outputs[0].shape))

    def infer(params: Any, buffers: Any, x: Any) -> list[Any]:
        if library == "plain":
            return [plain_models.run(model._program, params | buffers, x)]
        with _preferring(library):
            return model.apply(params, x, buffers=buffers)

    def gradient(params: Any, buffers: Any, x: Any, g: Any) -> list[Any]:
        (y,), pull_back = jax.vjp(lambda params: infer(params, buffers, x), params)
        return [y, *jax.tree.leaves(pull_back([g]))]

    def step(params: Any, buffers: Any, x: Any, g: Any) -> list[Any]:
        def loss(params: Any) -> Any:
            (y,), new = model.apply(params, x, buffers=buffers, training=True, return_buffers=True)
            return (y * g).mean(), new

        gradients, buffers = jax.grad(loss, has_aux=True)(params)
        return [jax.tree.map(lambda p, d: p - whole_models.RATE * d, params, gradients), buffers]

    state = [model.params, model.buffers]
    jax.clear_caches()
    if kind == "infer":
        return compiled_step(lambda x: infer(*state, x), jax.device_put(x))
    if kind == "gradient":
        made = compiled_step(gradient, *state, jax.device_put(x), g)
        return Step(lambda: made.run()[:2], made.facts)
    x, start = jax.device_put(x), time.perf_counter()
    compiled = jax.jit(step, donate_argnums=(0, 1)).lower(*state, x, g).compile()

    def run() -> list[Any]:
        state[:] = jax.block_until_ready(compiled(*state, x, g))
        return []

    megabytes = compiled.memory_analysis().temp_size_in_bytes / 1e6
    return Step(run, {"compile_s": time.perf_counter() - start, "megabytes": megabytes})
