"""CTC, the likelihoods, and the losses for labels of 1 and -1."""

from collections.abc import Iterator

import numpy as np

from trials.calls import BOTH, REDUCTIONS, RNG, Call, grid, normal, probabilities


def _ctc() -> Iterator[Call]:
    labels = np.array([[1, 1, 2, 3], [3, 2, 3, 1], [2, 1, 1, 1]], np.int32)
    operands = normal(9, 3, 5), labels, np.array([9, 4, 6]), np.array([4, 4, 1])
    yield from grid("F.ctc_loss", *operands, blank=[0, 4], reduction=REDUCTIONS, norm_by_times=BOTH)
    operands = *operands[:2], np.array([4, 9, 2]), operands[3]
    yield from grid("F.ctc_loss", *operands, reduction=REDUCTIONS, zero_infinity=[True])


def _others() -> Iterator[Call]:
    x, y, counts = normal(5, 4), normal(5, 4), 5 * probabilities(5, 4)
    signs, each = RNG.choice([-1.0, 1.0], (5, 4)), {"reduction": REDUCTIONS}
    pairs = np.array([1, -1, -1, 0, 1])
    yield from grid("F.cosine_embedding_loss", x, y, pairs, margin=[0.0, -0.5], **each)
    yield from grid("F.cosine_embedding_loss", x[0], y[0], pairs[:1], **each)
    yield from grid("F.hinge_embedding_loss", x, signs, margin=[1.0, 0.3], **each)
    yield from grid("F.soft_margin_loss", x, signs, **each)
    for shape in ((5,), (2, 3, 2)):
        label = RNG.integers(0, 4, (*shape, 1))
        yield from grid("F.dice_loss", probabilities(*shape, 4), label, epsilon=[1e-5, 0.5])
    yield from grid("F.poisson_nll_loss", x, counts, full=BOTH, **each)
    rates = {"log_input": [False], "epsilon": [1e-8, 0.5]}
    yield from grid("F.poisson_nll_loss", abs(x), counts, full=BOTH, **rates)
    for variance in (counts, counts[:, 0], counts[:, :1]):
        yield from grid("F.gaussian_nll_loss", x, y, variance, full=BOTH, epsilon=[1e-6, 2.0])
    yield from grid("F.gaussian_nll_loss", x, y, counts, reduction=["sum", "none"])


CALLS = [*_ctc(), *_others()]
WITHOUT_GRADIENT = {"hinge_embedding_loss": {1}, "gaussian_nll_loss": {2}}
