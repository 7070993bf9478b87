"""Classify handwritten digits from ten labels a class, by graph convolution over their neighbours.

The images are scikit-learn's copy of the UCI optical digits, by E. Alpaydin and C. Kaynak.
"""

import functools
import sys
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from sklearn.datasets import load_digits
from tqdm import trange

import jaxops
from jaxops import geometric
from jaxops.nn.functional import pairwise_distance

NEIGHBOURS, LABELS_PER_CLASS, HIDDEN, STEPS = 10, 10, 64, 200
LEARNING_RATE, MOMENTUM, WEIGHT_DECAY = 0.2, 0.9, 5e-4
REQUIRED_ACCURACY = 0.93


class Data(NamedTuple):
    """The graph and its labels."""

    features: Array
    labels: Array
    labelled: Array
    src: Array
    dst: Array
    weights: Array


@jax.jit
def neighbour_graph(features: Array) -> tuple[Array, Array, Array]:
    """Edges to each image from itself and its nearest others, with normalised weights."""
    count = len(features)
    distances = jax.lax.map(lambda x: pairwise_distance(x, features), features, batch_size=128)
    src = jaxops.flatten(jaxops.topk(distances, NEIGHBOURS + 1, largest=False)[1])
    dst = jaxops.repeat_interleave(jnp.arange(count), NEIGHBOURS + 1)
    out_scale, in_scale = (geometric.degree(end, count) ** -0.5 for end in (src, dst))
    return src, dst, geometric.send_uv(out_scale, in_scale, src, dst, "mul")


def load() -> Data:
    """The digits, their graph, and a seeded choice of labelled images."""
    pixels, labels = load_digits(return_X_y=True)
    rng, labelled = np.random.default_rng(0), np.zeros(len(labels), bool)
    for digit in range(10):
        chosen = rng.choice(np.flatnonzero(labels == digit), LABELS_PER_CLASS, replace=False)
        labelled[chosen] = True
    features = jnp.asarray((pixels - pixels.mean(0)) / 16, jnp.float32)
    return Data(features, jnp.asarray(labels), jnp.asarray(labelled), *neighbour_graph(features))


def initial_parameters() -> list[np.ndarray]:
    """Seeded weights for the two layers."""
    rng = np.random.default_rng(0)
    return [rng.normal(0, 0.15, shape).astype(np.float32) for shape in ((64, HIDDEN), (HIDDEN, 10))]


def predict(parameters: list[Array], data: Data) -> Array:
    """Each image's logits."""
    convolve = functools.partial(
        geometric.send_ue_recv,
        y=data.weights,
        src_index=data.src,
        dst_index=data.dst,
        message_op="mul",
    )
    return convolve(jax.nn.relu(convolve(data.features @ parameters[0])) @ parameters[1])


def loss(parameters: list[Array], data: Data) -> Array:
    """Cross-entropy over the labelled images."""
    log_probabilities = jax.nn.log_softmax(predict(parameters, data))
    chosen = jaxops.take_along_axis(log_probabilities, data.labels[:, None], axis=1)
    return -jaxops.mean(chosen, where=data.labelled[:, None])


@jax.jit
def step(
    parameters: list[Array], velocity: list[Array], data: Data
) -> tuple[list[Array], list[Array], Array]:
    """One step of gradient descent with momentum."""
    value, gradients = jax.value_and_grad(loss)(parameters, data)
    velocity = jax.tree.map(
        lambda v, g, p: MOMENTUM * v + g + WEIGHT_DECAY * p, velocity, gradients, parameters
    )
    return jax.tree.map(lambda p, v: p - LEARNING_RATE * v, parameters, velocity), velocity, value


@jax.jit
def accuracy(parameters: list[Array], data: Data) -> Array:
    """The share of unlabelled images that are classified rightly."""
    return jaxops.mean(predict(parameters, data).argmax(1) == data.labels, where=~data.labelled)


def train(data: Data, steps: int = STEPS, *, quiet: bool = False) -> tuple[float, float]:
    """The last loss, and the test accuracy."""
    parameters = initial_parameters()
    velocity = jax.tree.map(np.zeros_like, parameters)
    for _ in (progress := trange(steps, desc="training", disable=quiet)):
        parameters, velocity, value = step(parameters, velocity, data)
        progress.set_postfix(loss=f"{float(value):.3f}", refresh=False)
    return float(value), float(accuracy(parameters, data))


if __name__ == "__main__":
    _, reached = train(load())
    print(f"test accuracy: {reached:.1%}")
    sys.exit(0 if reached >= REQUIRED_ACCURACY else f"expected at least {REQUIRED_ACCURACY:.0%}")
