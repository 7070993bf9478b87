"""JAX's transformations of convolutions with an epilogue, against the same in plain JAX."""

import functools
import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax import lax
from jax.sharding import AxisType

from jaxops._ops.windows.convolution import as_convolution, convolve_as
from jaxops._ops.windows.form import Epilogue
from jaxops.nn import functional as F
from tests.helpers import (
    as_users_compile,
    assert_close,
    assert_gathers_nothing,
    exported,
    in_ci,
    kernel_calls,
    lowered,
    megabytes,
    mesh_of,
    needs_kernels,
    normal,
    on,
    spec,
    split,
    with_gradients,
)

SHAPES = (4, 5, 3), (6, 3, 2), (6,), (6,), (4, 4, 6)
ARGS = tuple(normal(*shape, seed=i) for i, shape in enumerate(SHAPES))


def fused(x, weight, scale, shift, residual=None, activation="silu"):
    """With a residual, it takes the step `convolve_activated`, and else `convolve_affine`."""
    form, conv = as_convolution(1, x, weight, 1, 0, 1, 1, "NLC")
    activation = "none" if residual is None else activation
    epilogue = Epilogue(scale, shift, residual)
    return convolve_as(form, epilogue, conv=conv, dtype=x.dtype, activation=activation)


def plain(x, weight, scale, shift, residual=None, activation="silu"):
    y = lax.conv_general_dilated(x, weight, [1], "VALID", dimension_numbers=("NHC", "OIH", "NHC"))
    y = y * scale[None, None] + shift[None, None]
    activate = jax.nn.identity if activation == "none" else getattr(jax.nn, activation)
    return y if residual is None else activate(y + residual)


def assert_same(got, want):
    jax.tree.map(lambda a, b: assert_close(a, b, 0, 1e-5 * abs(b).max()), got, want)


def assert_agrees(transform, *args):
    assert_same(*(jax.jit(transform(function))(*args) for function in (fused, plain)))


both_steps = pytest.mark.parametrize("count", [4, 5], ids=["affine", "activated"])


@on("native")
@pytest.mark.parametrize("count", [4, in_ci(5)], ids=["affine", "activated"])
def test_forward_over_reverse_through_a_checkpointed_scan(count):
    def transform(function):
        def loss(args):
            def add(total, factor):
                return total + (function(args[0] * factor, *args[1:]) ** 2).sum(), None

            return lax.scan(jax.checkpoint(add), 0.0, np.float32([1, -2]))[0]

        return lambda *args: jax.jvp(jax.grad(loss), (args,), (args,))

    assert_agrees(transform, *ARGS[:count])


@on("native")
@pytest.mark.parametrize("items", [4, 1], ids=["few filters", "more filters than responses"])
@pytest.mark.parametrize("activation", ["relu6", in_ci("relu"), in_ci("none")])
def test_derivatives_of_clamps_come_from_the_result(activation, items):
    x, weight, scale, shift, residual = ARGS
    args = 4 * x[:items], weight, scale, shift, residual[:items]

    def transform(function):
        step = with_gradients(functools.partial(function, activation=activation))
        return lambda *args: jax.jvp(step, args, args)

    assert_agrees(transform, *args)


@needs_kernels
def test_the_gradient_of_a_relu_keeps_the_forward_pass_fused():
    args = spec(8, 500, 32), spec(32, 32, 1), spec(32), spec(32), spec(8, 500, 32)
    step = with_gradients(functools.partial(fused, activation="relu"))
    assert kernel_calls(step, *args) == {"convolve": 2, "filter_gradient": 1}
    assert 'activation = "relu"' in lowered(step, *args)


@needs_kernels
@pytest.mark.parametrize(
    ("dtype", "taps"), [("float32", 3), in_ci("float64", 3), in_ci("bfloat16", 1)]
)
def test_filters_that_a_function_closes_over_are_packed_by_the_compiler(dtype, taps):
    x, weight = (normal(*shape).astype(jnp.dtype(dtype)) for shape in ((2, 90, 70), (75, 70, taps)))
    windows = np.lib.stride_tricks.sliding_window_view(x.astype(float), taps, 1)
    want, dx = np.einsum("nlct,fct->nlf", windows, weight.astype(float)), np.zeros(x.shape)
    for tap in range(taps):
        dx[:, tap : tap + want.shape[1]] += want @ weight[..., tap].astype(float)
    with jax.enable_x64(dtype == "float64"):
        constant = jnp.asarray(weight)
        step = with_gradients(lambda x: F.conv1d(2 * x, constant, data_format="NLC") / 2)
        program = as_users_compile(step, x)
        got = jax.tree.leaves(program(x))
    for found, right in zip(got, (want, dx), strict=True):
        assert_close(found, right, 0, 8 * float(jnp.finfo(dtype).eps) * abs(right).max())
    text = program.as_text()
    is_argument = "parameter(1)" in text.partition("ENTRY")[2]  # Then XLA can fold nothing.
    assert text.count("packed = true") == (0 if is_argument else 1)
    assert " transpose(" not in text


@on("native")
@pytest.mark.parametrize("factor", [0, 1])
def test_it_is_linear_in_one_factor_together_with_the_shift(factor):
    x, weight, scale, shift, g = ARGS

    def transform(function):
        def linear(varied, shift):
            return function(*((x, varied) if factor else (varied, weight)), scale, shift)

        return jax.linear_transpose(linear, ARGS[factor], shift)

    assert_agrees(transform, g)


@pytest.mark.exhaustive
@on("native")
@both_steps
def test_mixes_of_mapped_operands(count):
    mixes = [(0, None, None, None, 0), (0,) * 5, *set(itertools.permutations([0, *[None] * 4]))]
    mixes = {axes[:count] for axes in mixes if 0 in axes[:count]}

    def transform(function):
        def mapped(axes, args):
            pairs = zip(args, axes, strict=True)
            args = (x if axis is None else jax.numpy.stack([x, -2 * x]) for x, axis in pairs)
            return with_gradients(jax.vmap(function, axes))(*args)

        return lambda *args: [mapped(axes, args) for axes in mixes]

    assert_agrees(transform, *ARGS[:count])


@pytest.mark.exhaustive
@both_steps
def test_shared_filters_get_no_copy_or_gradient_for_each_item(count):
    args = spec(64, 1, 3, 512), spec(512, 512, 2), spec(512), spec(512), spec(64, 1, 2, 512)
    own_shifts = *args[:3], spec(64, 512), spec(1, 2, 512)
    for axes, given in (((0, None, None, None, 0), args), ((0, None, None, 0, None), own_shifts)):
        step = with_gradients(jax.vmap(fused, axes[:count]))
        assert megabytes(step, *given[:count]) < 16  # The filters take 2.


@pytest.mark.exhaustive
@on("native")
@both_steps
def test_sharded_and_exported(count):
    args, step = ARGS[:count], with_gradients(fused)
    want = jax.jit(with_gradients(plain))(*args)
    axes = (0, None, None, None, 0)[:count]
    for kind in (AxisType.Auto, AxisType.Explicit):
        mesh = mesh_of(kind)
        placed = [split(mesh, x, axis) for x, axis in zip(args, axes, strict=True)]
        with jax.set_mesh(mesh):
            assert_gathers_nothing(step, *placed)
            assert_same(jax.jit(step)(*placed), want)
    specs = tuple(jax.P() if axis is None else jax.P("d") for axis in axes)
    by_shards = jax.shard_map(
        fused, mesh=mesh_of(AxisType.Auto), in_specs=specs, out_specs=specs[0]
    )
    assert_same(jax.jit(with_gradients(by_shards))(*args), want)
    shapes = ("b, 5, 3", "6, 3, 2", "6", "6", "b, 4, 6")[:count]
    assert_same(exported(step, *((shape, "float32") for shape in shapes))(*args), want)
