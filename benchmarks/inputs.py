"""The arrays of the workloads on graphs, points and matrices. Imports no framework."""

from collections.abc import Callable

import numpy as np

# Float arrays, which get gradients, and integer or boolean arrays, which do not.
Inputs = tuple[list[np.ndarray], list[np.ndarray]]


def _normal(rng: np.random.Generator, shapes: tuple[tuple[int, ...], ...]) -> list[np.ndarray]:
    return [rng.standard_normal(shape, dtype=np.float32) for shape in shapes]


def dense(
    *shapes: tuple[int, ...], index: tuple[tuple[int, ...], int] | None = None
) -> Callable[..., Inputs]:
    """Normal arrays, and perhaps an index of a shape and a bound."""
    return lambda rng: (
        _normal(rng, shapes),
        [rng.integers(0, index[1], index[0])] if index else [],
    )


def graph(
    nodes: int = 50_000,
    edges: int = 1_000_000,
    features: tuple[int, ...] = (64,),
    weights: tuple[int, ...] | None = None,
    hub: bool = False,
) -> Callable[..., Inputs]:
    """Unsorted (COO) edges with skewed degrees.

    With `hub`, node 0 has a very high degree: it is either end of a tenth of the edges.
    """

    def build(rng: np.random.Generator) -> Inputs:
        ends = [(nodes * rng.random(edges) ** 2).astype(np.int64) for _ in range(2)]
        ends[1] = rng.permutation(nodes)[ends[1]]
        if hub:
            ends = [np.where(rng.random(edges) < 0.1, 0, end) for end in ends]
        floats = _normal(rng, ((nodes, *features),))
        if weights:
            floats.append(rng.uniform(0.5, 1.5, (edges, *weights)).astype(np.float32))
        return floats, ends

    return build


def attention(rng: np.random.Generator, times: int = 1) -> Inputs:
    """Four heads of features, and a score for each end and head."""
    (x,), ends = graph(50_000 * times, 10**6 * times, (4, 16))(rng)
    return [x, *_normal(rng, ((len(x), 4, 1),) * 2)], ends


def flat_points(rng: np.random.Generator) -> Inputs:
    """Two sets on one 3-D subspace, where near pairs are common."""
    *coordinates, basis = _normal(rng, ((2048, 3), (2048, 3), (3, 64)))
    return [points @ basis for points in coordinates], []


def shared_points(rng: np.random.Generator) -> Inputs:
    """Two sets that have four points in common."""
    x, y = _normal(rng, ((1024, 768),) * 2)
    y[5::256] = x[100::256]
    return [x, y], []


def matrices(*shape: int, columns: int = 0) -> Callable[..., Inputs]:
    """Well-conditioned matrices with shuffled rows, so that all libraries pick the same pivots."""

    def build(rng: np.random.Generator) -> Inputs:
        size = shape[-1]
        shuffle = np.eye(size, dtype=np.float32)[rng.random(shape[:-1]).argsort(-1)]
        a = _normal(rng, (shape,))[0] + shuffle * np.float32(8 * size**0.5)
        return [a, *_normal(rng, ((*shape[:-1], columns),) if columns else ())], []

    return build


def liquid(count: int) -> Callable[..., Inputs]:
    """Uniform points with 48 others within 5 of each, and their periodic cube."""
    side = np.float32(60 * (count / 20_000) ** (1 / 3))
    return lambda rng: (
        [rng.random((count, 3), np.float32) * side, side * np.eye(3, dtype=np.float32)],
        [],
    )


def collapsed(rng: np.random.Generator) -> Inputs:
    """An untrained decoder's points, all at the centre of their target, a sphere."""
    (x,) = _normal(rng, ((8000, 3),))
    return [np.zeros_like(x), x / np.linalg.norm(x, axis=1, keepdims=True)], []


def padded_far_away(rng: np.random.Generator) -> Inputs:
    """Two clouds, of which one is 2% padding."""
    x, y = _normal(rng, ((20_000, 3),) * 2)
    x[::50] = 1e4
    return [x, y], []


def molecules(rng: np.random.Generator) -> Inputs:
    """20,000 points in 32-D, of 500 graphs."""
    return _normal(rng, ((20_000, 32),)), [rng.integers(0, 500, 20_000)]


def gated(nodes: int, edges: int) -> Callable[..., Inputs]:
    """A graph, and the vector of a gate."""

    def build(rng: np.random.Generator) -> Inputs:
        (x,), ends = graph(nodes, edges)(rng)
        return [x, _normal(rng, ((64,),))[0] / 8], ends

    return build


def labelled_graph(rng: np.random.Generator, times: int = 1) -> Inputs:
    """A graph whose nodes have one of 16 labels."""
    (x,), ends = graph(50_000 * times, 10**6 * times)(rng)
    return [x], [*ends, rng.integers(0, 16, len(x))]


def atoms(rng: np.random.Generator) -> Inputs:
    """4,000 atoms of four species in a periodic cube, forces to learn, and the pairs within 5."""
    (x, cell), _ = liquid(4000)(rng)
    shifts = -np.rint((x - x[:, None]) / cell[0, 0])
    lengths = np.linalg.norm(x - x[:, None] + shifts * cell[0, 0], axis=-1)
    dst, src = np.nonzero((lengths < 5) & (lengths > 0))
    offsets = shifts[dst, src] @ cell
    return [x, offsets, *_normal(rng, (x.shape,))], [src, dst, rng.integers(0, 4, len(x))]


def lattice(rng: np.random.Generator) -> Inputs:
    """3,000 atoms near the sites of a cubic lattice, and an edge from the 50 nearest to each."""
    x = np.indices((10, 15, 20)).reshape(3, -1).T + rng.uniform(-0.1, 0.1, (3000, 3))
    nearest = np.linalg.norm(x - x[:, None], axis=-1).argsort(1)[:, 1:51]
    return [x.astype(np.float32)], [nearest.ravel(), np.arange(3000).repeat(50)]
