"""The kernels of convolutions and pools against float64, at sizes that reach each of their loops.

Channels are counted so that at every vector width some fill whole vectors and some do not.
"""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxops._ops.windows.convolution import as_convolution, convolve_as
from jaxops._ops.windows.form import Epilogue
from jaxops._ops.windows.records.common import sliding
from jaxops.nn import functional as F
from jaxops.testing._records import RECORDS
from tests.helpers import (
    assert_close,
    chosen,
    in_ci,
    inf,
    megabytes,
    nan,
    needs_kernels,
    normal,
    on,
    run,
    scratch_megabytes,
    spec,
    with_gradients,
)
from tests.windows.test_convolution_step import Layer, check
from tests.windows.test_pool_steps import pixels_of, summed_at

pytestmark = needs_kernels


LAYERS = {
    "columns": [
        Layer((2, 5, 9, 11), (83, 5, 3, 2), [2, 1], [1, 0, 3, 1], [1, 2]),
        Layer((3, 67, 50), (70, 67, 1), is_last=True),
        Layer((2, 51, 4, 3, 5), (54, 17, 2, 1, 3), [1, 2, 3], 1, is_last=True),
    ],
    "planes": [Layer((3, 7, 23, 29), (19, 7, 1, 1))],
    "groups in lanes": [
        Layer((2, 83, 7, 9), (83, 1, 3, 3), 2, 1, is_last=True),
        Layer((1, 70, 12), (70, 2, 3), 1, [2, 0], 2),
        Layer((2, 7, 6, 5), (21, 1, 2, 3), [1, 2], 2),
        Layer((2, 33, 9), (22, 3, 2), 3, is_last=True),
    ],
    "terms in lanes": [
        Layer((2, 48, 6, 7), (1, 48, 3, 3), 1, 1, is_last=True),
        Layer((2, 3, 11, 10), (32, 3, 4, 4), 2, 1),
    ],
    "deep sums and many boxes": [
        Layer((1, 200, 5, 5), (130, 200, 3, 3), is_last=True),
        Layer((2, 4, 21, 150), (5, 4, 3, 3), 1, 1),
        Layer((2, 4, 1000), (4, 1, 900)),
    ],
    "far taps": [
        Layer((2, 4, 9, 40), (5, 4, 2, 3), [7, 2], [30, 0, 5, 9], [11, 17], is_last=True),
        Layer((1, 4, 3, 9), (4, 4, 1, 2), [10**9, 4], [0, 0, 3, 3]),
        Layer((3, 5, 6, 7), (9, 5, 7, 3), 1, [1, 0, 0, 0], [1, 3]),  # A single window.
    ],
}


@on("native")
@pytest.mark.parametrize("kind", LAYERS)
def test_convolutions_and_their_gradients(kind):
    check(LAYERS[kind])


@pytest.mark.exhaustive
@on("native")
def test_convolutions_in_other_dtypes():
    firsts = [layers[0] for layers in LAYERS.values()]
    with jax.enable_x64():
        check([*firsts, LAYERS["groups in lanes"][1]], np.float64, 1e-14)
    check(firsts[:2], jnp.bfloat16, 2**-8)
    check(firsts[:2], np.float16, 2**-11)


def test_a_convolution_of_computed_operands_takes_the_kernels_by_default():
    layer = Layer((2, 16, 20, 20), (24, 16, 3, 3), 2, 1)
    assert chosen(with_gradients(layer), spec(*layer.images), spec(*layer.filters)) == {
        "convolve.native"
    }

    def computed(function, given):
        return run(lambda given: function(jax.tree.map(lambda x: x * 3 / 3, given)), given)

    check([layer], call=computed)


ACTIVATIONS = {
    "none": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    "hardswish": lambda x: np.maximum(x, -3) * np.clip(x / 6 + 0.5, 0, 1),
    "silu": lambda x: np.maximum(x, -700) / (1 + np.exp(-np.maximum(x, -700))),
}


@on("native")
@pytest.mark.parametrize(
    "layer",
    [
        Layer((1, 300, 9), (83, 300, 3), is_last=True),
        in_ci(Layer((2, 83, 9), (83, 1, 3))),
        in_ci(Layer((2, 32, 9), (2, 32, 3))),
    ],
)
def test_each_epilogue_with_nan_and_infinity(layer):
    (x, weight, residual), (y, _, _) = layer.case()
    residual = residual.copy()
    residual.flat[[1, 4, 7]] = residual.flat[[-1, -4, -7]] = nan, inf, -inf
    scale, shift = normal(2, len(weight), seed=3) / 4
    form, conv = as_convolution(1, x, weight, *layer.options, "NLC" if layer.is_last else "NCL")
    by_channel = (-1,) if layer.is_last else (-1, 1)
    before = y * scale.reshape(by_channel) + shift.reshape(by_channel) + residual
    epilogue = Epilogue(scale, shift, residual)
    for name, activation in ACTIVATIONS.items():
        found = convolve_as(form, epilogue, conv=conv, dtype=x.dtype, activation=name)
        assert_close(found, activation(before), 1e-5, 1e-4)


@on("native")
@pytest.mark.parametrize("filters", [(19, 1, 3), (38, 19, 3)])
def test_nan_and_infinity_stay_in_their_windows_and_groups(filters):
    x, weight = normal(2, 19, 14), normal(*filters, seed=1)
    x[0, 18, 13], x[1, 0, 0], x[1, 7, 6] = nan, inf, -inf
    options = None, 1, 1, 1, 19 // filters[1]
    want = RECORDS["nn.functional.conv1d"].reference(x.astype(float), weight, *options)
    assert_close(F.conv1d(x, weight, *options), want, atol=1e-5)


@pytest.mark.exhaustive
@on("native")
def test_scratch_memory_does_not_grow_with_the_padding_or_the_dilation():
    def convolve(x, weight):
        return F.conv2d(x, weight, None, 2000, 4000, 3000)

    step = with_gradients(convolve)
    assert scratch_megabytes(step, normal(1, 8, 20, 20), normal(8, 8, 3, 3)) < 1


@on("native")
@pytest.mark.parametrize(
    ("channels", "dtype"), [(83, np.float32), in_ci(3, np.float32), in_ci(43, np.float64)]
)
def test_pools_and_their_gradients(channels, dtype):
    window = [3, 2], [2, 1], [1, 2, 0, 1]
    x = normal(2, channels, 17, 13, dtype=dtype).round()
    x[0, -1, 4:9], x[1, 0, 5, 5], x[1, -1, 8, 3] = -inf, nan, inf
    pixels = pixels_of(x.shape, *window)
    ranks = np.nan_to_num(x, nan=99, posinf=9, neginf=-9)
    best = sliding(ranks, *window, fill=-inf).argmax(-1, keepdims=True)
    winners = np.take_along_axis(pixels, best, -1)[..., 0]
    is_inside = pixels >= 0
    counts = is_inside.sum(-1)
    g = normal(*winners.shape, seed=1, dtype=dtype)

    @jax.jit
    def ours(x, g):
        maxima, spread, indices = jax.vjp(lambda x: F.max_pool2d(x, *window, True), x, has_aux=True)
        means, share = jax.vjp(lambda x: F.avg_pool2d(x, *window), x)
        return maxima, indices, *spread(g), means, *share(g)

    wanted = (
        x.ravel()[winners],
        winners % x[0, 0].size,
        summed_at(winners, g, x.shape),
        sliding(x.astype(float), *window).sum(-1) / counts,
        summed_at(pixels, (g / counts)[..., None] * is_inside, x.shape),
    )
    with jax.enable_x64(dtype == np.float64):
        for got, want in zip(ours(x, g), wanted, strict=True):
            assert_close(got, want, 0, 16 * np.finfo(dtype).eps)


def test_a_wide_dilation_stores_no_padded_image():
    def layer(x, weight):
        return F.conv2d(x, weight, padding=18, dilation=18, groups=2048)

    # The image takes 13 MB, and 164 with its padding.
    assert megabytes(layer, spec(8, 2048, 14, 14), spec(2048, 1, 3, 3)) < 40
