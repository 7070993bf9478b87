"""Each implementation of the convolution step against float64, and the rules of the step."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.sharding import AxisType

import jaxops
from jaxops._ops.windows.records.common import sliding
from jaxops._ops.windows.trilinear import convolve
from jaxops.nn import functional as F
from jaxops.testing._records import RECORDS
from tests.helpers import (
    assert_close,
    assert_gathers_nothing,
    chosen,
    exported,
    in_ci,
    lowered,
    megabytes,
    mesh_of,
    names_of,
    normal,
    on,
    run,
    spec,
    split,
    with_gradients,
)

FORMATS = {1: ("NCL", "NLC"), 2: ("NCHW", "NHWC"), 3: ("NCDHW", "NDHWC")}


class Layer(NamedTuple):
    images: tuple[int, ...]  # Channels first.
    filters: tuple[int, ...]
    stride: Any = 1
    padding: Any = 0
    dilation: Any = 1
    is_last: bool = False

    @property
    def groups(self):
        return self.images[1] // self.filters[1]

    @property
    def options(self):
        return self.stride, self.padding, self.dilation, self.groups

    def __call__(self, x, weight):
        rank = len(self.images) - 2
        op = getattr(F, f"conv{rank}d")
        return op(x, weight, None, *self.options, FORMATS[rank][self.is_last])

    def stored(self, x):
        return np.moveaxis(x, 1, -1) if self.is_last else x

    def case(self, dtype=np.float32):
        """Images, filters and a cotangent; and in float64 the responses and both gradients."""
        x, w = normal(*self.images, dtype=dtype), normal(*self.filters, seed=1, dtype=dtype)
        wide = np.complex128 if dtype == np.complex64 else np.float64
        y = RECORDS["nn.functional.conv2d"].reference(
            x.astype(wide), w.astype(wide), None, *self.options
        )
        g = normal(*y.shape, seed=2, dtype=dtype)
        dx = RECORDS["nn.functional.conv2d_transpose"].reference(
            g.astype(wide),
            w.astype(wide),
            None,
            *self.options[:2],
            dilation=self.dilation,
            groups=self.groups,
            output_size=x.shape[2:],
        )
        windows = sliding(x.astype(wide), w.shape[2:], *self.options[:3])
        axes = [0, *range(2, x.ndim)]
        parts = np.split(g.astype(wide), self.groups, 1), np.split(windows, self.groups, 1)
        dw = np.concatenate(
            [np.tensordot(*pair, (axes, axes)) for pair in zip(*parts, strict=True)]
        )
        given = self.stored(x), w, self.stored(g)
        return given, (self.stored(y), self.stored(dx), dw.reshape(w.shape))

    def derivatives(self, x, weight, g):
        y, pullback = jax.vjp(self, x, weight)
        return y, *pullback(g)


def check(layers, dtype=np.float32, tolerance=1e-5, call=lambda f, *args: jax.jit(f)(*args)):
    given, wanted = zip(*(layer.case(dtype) for layer in layers), strict=True)
    found = call(
        lambda given: [a.derivatives(*b) for a, b in zip(layers, given, strict=True)], given
    )
    for got, want in zip(jax.tree.leaves(found), jax.tree.leaves(wanted), strict=True):
        assert got.dtype == dtype
        assert_close(got, want, 0, tolerance * abs(want).max())


@on(*names_of(convolve))
def test_values_and_gradients():
    check(
        [
            Layer((2, 4, 6, 5), (6, 2, 3, 2), [2, 1], [1, 0, 3, 1], [1, 2], is_last=True),
            Layer((2, 6, 7), (4, 3, 1), 3, [2, 1]),
            Layer((2, 16, 3), (18, 8, 1), is_last=True),
        ]
    )


@pytest.mark.exhaustive
@on(*names_of(convolve))
def test_more_geometries():
    check(
        [
            Layer((2, 3, 8), (3, 1, 3), 2, [0, 4], 3, is_last=True),
            Layer((1, 2, 13), (4, 1, 2), 5, [6, 0]),
            Layer((2, 2, 3, 2, 4), (3, 2, 2, 3, 1), [2, 1, 2], 1),
            Layer((1, 2, 3, 3), (2, 2, 1, 1), [1, 10**9]),
            Layer((1, 9, 2, 3), (8, 9, 1, 1), is_last=True),
        ]
    )


@pytest.mark.exhaustive
@on(*names_of(convolve))
def test_complex_and_half_types():
    layers = [Layer((2, 2, 600), (2, 1, 1), 2), Layer((2, 8, 300), (9, 8, 1), is_last=True)]
    check(layers, np.complex64)
    check(layers, jnp.bfloat16, 2**-8)


@pytest.mark.parametrize(
    ("layer", "names"),
    [
        (Layer((8, 96, 56, 56), (96, 1, 3, 3), 1, 1), {"shifts", "phases"}),
        (Layer((8, 256, 14, 14), (256, 8, 3, 3), 1, 1), {"products", "phases"}),
        (Layer((8, 64, 56, 56), (256, 64, 1, 1)), {"pointwise", "phases"}),
        (Layer((2, 8, 32, 32, 32), (16, 8, 3, 3, 3)), {"products", "phases"}),
        (Layer((8, 3, 224, 224), (96, 3, 16, 16), 16), {"library", "pointwise", "phases"}),
        (Layer((8, 64, 56, 56), (64, 64, 3, 3), 2, 1), {"library"}),
    ],
)
@pytest.mark.sampled
def test_a_cpu_avoids_the_slow_forms_of_the_library(layer, names):
    args = with_gradients(layer), spec(*layer.images), spec(*layer.filters)
    with jaxops.use_implementation("xla"):
        assert chosen(*args) == {f"convolve.{name}" for name in names}
    assert chosen(*args, platform="cuda") == {"convolve.library"}


@pytest.mark.exhaustive
def test_at_sizes_where_xla_fuses_and_splits_sums():
    layers = [
        Layer((8, 16, 24, 24), (16, 1, 3, 3), 2, 1),
        Layer((8, 3, 48, 48), (16, 3, 1, 1)),
        Layer((4, 4, 900), (4, 1, 70), is_last=True),
    ]
    check(layers, call=run)


@pytest.mark.parametrize(
    "layer",
    [
        Layer((1, 1, 501, 499), (1, 1, 2, 1)),
        Layer((1, 2, 300_001), (1, 2, 1)),
        in_ci(Layer((1, 2, 3, 100_001), (2, 1, 2, 1), is_last=True)),
        in_ci(Layer((100, 2, 3001), (2, 2, 1), is_last=True)),
    ],
)
def test_a_gradient_of_the_filters_keeps_its_digits_over_many_pixels(layer):
    x = layer.stored(np.full(layer.images, 0.7, np.float32))
    weight = np.ones(layer.filters, np.float32)
    gradient = run(jax.grad(lambda weight, x: layer(x, weight).mean()), weight, x)
    assert_close(gradient, np.full(layer.filters, 0.7 / len(weight)), 1e-4, 0)


@pytest.mark.exhaustive
def test_no_array_holds_the_pixels_of_every_tap():
    layer = Layer((2, 32, 32, 32, 32), (32, 16, 5, 5, 5), 1, 2)
    size = 4 * np.prod(layer.images) / 1e6
    assert megabytes(with_gradients(layer), spec(*layer.images), spec(*layer.filters)) < 12 * size


@pytest.mark.exhaustive
def test_a_sharded_batch_is_not_gathered():
    layers = [Layer((8, 16, 16, 16), (16, c, k, k)) for c, k in ((1, 3), (2, 7), (8, 3), (16, 1))]
    mesh = mesh_of(AxisType.Auto)
    x = split(mesh, normal(8, 16, 16, 16))
    weights = [split(mesh, normal(*layer.filters), None) for layer in layers]

    def steps(x, weights):
        return [with_gradients(a)(x, w) for a, w in zip(layers, weights, strict=True)]

    assert_gathers_nothing(steps, x, weights)


@pytest.mark.exhaustive
@on(*names_of(convolve))
def test_inside_shard_map_and_with_a_symbolic_batch(implementation):
    layer = Layer((4, 4, 7), (2, 2, 1), 2, 1)
    if implementation == "matrices":
        layer = Layer((4, 16, 3), (16, 8, 1), is_last=True)
    given, wanted = layer.case()
    mesh, specs = mesh_of(AxisType.Auto), (jax.P("d"), jax.P(), jax.P("d"))
    sharded = jax.shard_map(
        layer.derivatives, mesh=mesh, in_specs=specs, out_specs=(*specs[::2], specs[1])
    )
    shapes = (
        ", ".join(map(str, (first, *x.shape[1:])))
        for first, x in zip(("b", len(given[1]), "b"), given, strict=True)
    )
    symbolic = exported(layer.derivatives, *((shape, "float32") for shape in shapes))
    for program in (jax.jit(sharded), symbolic):
        for got, want in zip(program(*given), wanted, strict=True):
            assert_close(got, want, atol=1e-5)


@pytest.mark.parametrize("is_last", [False, in_ci(True)])
def test_every_mix_of_mapped_operands_in_groups(is_last):
    layer = Layer((2, 4, 5), (6, 2, 2), 2, 1, is_last=is_last)
    given, (y, dx, dw) = layer.case()
    mixes = [(0, None, None), (None, 0, None), (None, None, 0), (0, 0, 0)]
    scales = np.array([1, -2, 3], np.float32)

    def mapped(axes):
        args = (
            a if axis is None else np.multiply.outer(scales, a)
            for a, axis in zip(given, axes, strict=True)
        )
        return jax.vmap(layer.derivatives, axes)(*args)

    for axes, found in zip(mixes, jax.jit(lambda: list(map(mapped, mixes)))(), strict=True):
        a, b, c = (np.ones(3) if axis is None else scales for axis in axes)
        for got, factor, want in zip(found, (a * b, b * c, a * c), (y, dx, dw), strict=True):
            assert_close(got, np.multiply.outer(factor, want), atol=1e-4)


@pytest.mark.exhaustive
def test_a_symbolic_number_of_items_each_with_its_own_gradient():
    layer = Layer((1, 2, 5), (3, 2, 2))
    (x, weight, g), (_, _, dw) = layer.case()
    each = jax.vmap(lambda x, g: layer.derivatives(x, weight, g)[2])
    program = exported(each, ("b, 1, 2, 5", "float32"), ("b, 1, 3, 4", "float32"))
    assert_close(program(np.stack([x, 2 * x]), np.stack([g, g])), [dw, 2 * dw], atol=1e-5)


def test_the_precision_is_that_of_the_call():
    def highest(x, weight):
        with jax.default_matmul_precision("highest"):
            return F.conv1d_transpose(x, weight)

    for function, count in ((highest, 3), (F.conv1d_transpose, 0)):
        text = lowered(with_gradients(function), spec(1, 2, 3), spec(2, 2, 2), platform="cuda")
        lines = [line for line in text.splitlines() if "stablehlo.convolution" in line]
        assert (len(lines), sum("HIGHEST" in line for line in lines)) == (3, count)


@on("native", "phases", "library")
def test_a_nan_reaches_only_the_pixels_under_its_filter():
    x = np.array([[[1, np.nan, 2]]], np.float32)
    spread = functools.partial(F.conv1d_transpose, x, np.ones((1, 1, 3), np.float32))
    assert_close(spread(stride=2)[0, 0], [1, 1, np.nan, np.nan, np.nan, 2, 2])


@on("native", "phases", "library")
def test_a_nan_in_a_filter_reaches_all_its_pixels_and_no_other_channel():
    weight = np.array([[[1, np.nan, 1], [1, 2, 3]]], np.float32)
    spoilt, other = F.conv1d_transpose(np.ones((1, 1, 3), np.float32), weight, stride=2)[0]
    assert np.isnan(spoilt[1::2]).all()
    assert_close(other, [1, 2, 4, 2, 4, 2, 3])
