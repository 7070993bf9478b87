"""Losses."""

from collections.abc import Iterator

import numpy as np

from trials.calls import BOTH, REDUCTIONS, RNG, Answer, Call, grid, normal, probabilities


def _classifying() -> Iterator[Call]:
    scores, labels, soft = (
        probabilities(5, 4),
        np.array([0, 3, 2, 2, 1]),
        RNG.dirichlet([1] * 4, 5),
    )
    common = {"weight": [None, probabilities(4)], "reduction": REDUCTIONS}
    kinds = {"use_softmax": BOTH, "label_smoothing": [0.0, 0.2], **common}
    for label in (labels, labels[:, None]):
        yield from grid("F.cross_entropy", scores, label, ignore_index=[-100, 2], **kinds)
    yield from grid("F.cross_entropy", scores, np.array([0, -100, 2, 2, 1]), **common)
    yield from grid("F.cross_entropy", scores, soft, soft_label=[True], **kinds)
    pixels, classes = normal(2, 4, 3, 2), RNG.integers(0, 4, (2, 3, 2))
    yield from grid("F.cross_entropy", pixels, classes, axis=[1], ignore_index=[-100, 2], **common)
    for x, label in ((scores, labels), (pixels, classes)):
        yield from grid("F.nll_loss", x, label, ignore_index=[-100, 2], **common)
    op = "F.softmax_with_cross_entropy"
    yield from grid(op, scores, labels[:, None], ignore_index=[-100, 2], return_softmax=BOTH)
    yield from grid(op, scores, soft, soft_label=[True])
    yield from grid(op, scores.T, soft.T, soft_label=[True], axis=[0])
    yield from grid(
        "F.label_smooth", soft, prior_dist=[None, probabilities(1, 4)], epsilon=[0.1, 0.6]
    )


def _other_losses() -> Iterator[Call]:
    x, y, p, q = normal(5, 4), normal(5, 4), probabilities(5, 4), probabilities(5, 4)
    each, weights = {"reduction": REDUCTIONS}, [None, probabilities(4)]
    yield from grid("F.binary_cross_entropy", p, q, weight=weights, **each)
    yield from grid(
        "F.binary_cross_entropy_with_logits", x, q, weight=weights, pos_weight=weights, **each
    )
    focal = {"normalizer": [None, probabilities(1)], "alpha": [0.25, 0.8], "gamma": [2.0, 0.5]}
    yield from grid("F.sigmoid_focal_loss", x, q, **focal, **each)
    yield from grid("F.kl_div", x, q, reduction=[*REDUCTIONS, "batchmean"], log_target=BOTH)
    yield from grid("F.smooth_l1_loss", x, y, delta=[1.0, 0.4], is_huber=BOTH, **each)
    yield from grid("F.margin_ranking_loss", x, y, np.sign(p - q), margin=[0.0, 0.5], **each)
    for op in ("F.mse_loss", "F.l1_loss"):
        yield from grid(op, x, y, **each)
    yield from grid("F.log_loss", *(a[:, :1].astype("f") for a in (p, q)), epsilon=[1e-4, 0.1])


CALLS = [*_classifying(), *_other_losses()]
WITHOUT_GRADIENT = {
    "cross_entropy": {1},
    "softmax_with_cross_entropy": {1},
    "binary_cross_entropy": {1},
    "binary_cross_entropy_with_logits": {1, "pos_weight"},
    "sigmoid_focal_loss": {1},
    "kl_div": {1},
    "log_loss": {1},
    "nll_loss": {"weight"},
    "label_smooth": {"prior_dist"},
}


def departures(call: Call, ours: Answer) -> dict[str, object]:
    """Why the two may differ on this call."""
    option = call.options.get
    return {
        "ignored labels in a mean": call.op.endswith(".cross_entropy")
        and option("reduction") == "mean"
        and (call.args[1] == -100).any(),
        "ignore_index with smoothing": option("label_smoothing") and option("ignore_index") == 2,
    }
