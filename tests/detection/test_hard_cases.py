"""Corners of `deform_conv2d` and `box_coder`."""

import jax
import numpy as np
import pytest
from scipy import signal

from jaxops.vision.ops import box_coder, deform_conv2d
from tests.helpers import assert_close, f32, inf, nan, normal


def test_offsets_of_zero_give_a_convolution_that_can_learn():
    x, weight = normal(1, 1, 4, 5), normal(1, 1, 3, 3, seed=1)

    def convolve(offset):
        return deform_conv2d(x, offset, weight, padding=1)

    y, pullback = jax.vjp(convolve, np.zeros((1, 18, 4, 5), np.float32))
    assert_close(y[0, 0], signal.correlate2d(x[0, 0], weight[0, 0], "same"), atol=1e-5)
    gradient = np.asarray(pullback(np.ones_like(y))[0])[0]
    assert_close(gradient[9], weight[0, 0, 1, 1] * np.diff(x[0, 0], axis=1, append=0), atol=1e-5)
    assert not gradient[0, 0].any()  # These taps lie in the padding.


def test_huge_and_non_finite_offsets():
    offset = np.zeros((1, 2, 1, 6), np.float32)
    offset[0, 1, 0] = [-0.25, inf, -3e38, 2**32, nan, 0.25]
    y = deform_conv2d(f32([[[[4, 1, 2, 3, 5, 8]]]]), offset, f32([[[[1]]]]))
    assert_close(y.ravel(), [3, 0, 0, 0, nan, 6])


@pytest.mark.exhaustive
def test_a_small_offset_keeps_its_digits_in_a_wide_image():
    x = f32(np.arange(20_000) % 2).reshape(1, 1, 1, -1)
    offset = np.concatenate([0 * x, 0 * x + 1e-4], 1)
    y = np.asarray(deform_conv2d(x, offset, f32([[[[1]]]])))
    assert_close(y.ravel()[::2], np.full(10_000, 1e-4))


def test_small_boxes_far_from_the_origin_are_decoded_as_they_were_encoded():
    priors, targets = f32([[0, 0, 3, 5]]) + 2**23, f32([[1, 2, 6, 5]]) + 2**23

    @jax.jit
    def there_and_back(priors, targets):
        codes = box_coder(priors, None, targets)
        return codes, box_coder(priors, None, codes, "decode_center_size")

    codes, boxes = there_and_back(priors, targets)
    assert_close(codes[0, 0], [2 / 3, 1 / 5, np.log(5 / 3), np.log(3 / 5)])
    assert_close(boxes[0], targets, 0)


def test_masked_boxes_without_area_are_padding_in_every_gradient():
    def loss(*arrays):
        codes = box_coder(*arrays)
        return codes[0, 0].sum(), codes

    priors, targets = f32([[0, 0, 4, 6], [0, 0, 0, 0]]), f32([[1, 1, 3, 5], [2, 2, 2, 2]])
    gradients, codes = jax.jit(jax.grad(loss, (0, 1, 2), has_aux=True))(
        priors, f32([1] * 4), targets
    )
    assert_close(gradients[0], [[1 / 8, 1 / 12, -3 / 8, -1 / 4], [0] * 4])
    assert_close(gradients[1], [0, 0, np.log(2), np.log(3 / 2)])
    assert_close(gradients[2], [[-3 / 8, -1 / 6, 5 / 8, 1 / 3], [0] * 4])
    assert_close(codes[1], [[0, -1 / 6, -inf, -inf], [inf, inf, nan, nan]])
