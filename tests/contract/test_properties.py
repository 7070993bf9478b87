"""For random shapes, dtypes and axes, a call matches NumPy or raises, eagerly and under jit."""

import re
import warnings

import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxops.testing._probe import Probe, host, require_close, tolerance
from jaxops.testing._records import RECORDS, function_of
from jaxops.testing._suite import expected

pytestmark = pytest.mark.sampled

SIZES = st.sampled_from([0, 1, 1, 2, 2, 3])
SHAPES = st.lists(SIZES, max_size=5).map(tuple)
DTYPES = st.sampled_from(["float32", "float16", "bfloat16", "int32", "int8", "bool", "complex64"])


def array(shape, dtype):
    values = np.random.default_rng(len(shape)).choice(
        [-1, 1, 2 if "int" not in dtype else 1], shape
    )
    return np.asarray(values > 0 if dtype == "bool" else values).astype(jnp.dtype(dtype))


def axes_of(shape):
    """Mostly valid axes."""
    return st.integers(-len(shape) - 1, len(shape)) | st.integers(0, max(len(shape) - 1, 0))


@st.composite
def near(draw, shape):
    """A shape that often, but not always, broadcasts with `shape`."""
    kept = shape[draw(st.integers(0, len(shape))) :] if draw(st.booleans()) else shape
    return tuple(draw(st.sampled_from([n, n, n, 1, 1, 0, 2])) for n in kept)


def index(draw, shape, size):
    rng = np.random.default_rng(draw(st.integers(0, 3)))
    return np.asarray(rng.integers(-size, max(size, 1), shape), np.int32)


def arguments(op, draw):
    shape, dtype = draw(SHAPES), draw(DTYPES)
    x, axis = array(shape, dtype), draw(axes_of(shape))
    size = shape[axis] if -len(shape) <= axis < len(shape) else 1

    def other(shape):
        return array(draw(near(shape)), dtype)

    def along():
        drawn = tuple(draw(st.sampled_from([n, n, 1, 1, 2])) for n in shape)
        return index(draw, drawn, size)

    def rows():
        count = draw(SIZES)
        return index(draw, (count,), shape[0] if shape else 1), array((count, *shape[1:]), dtype)

    builders = {
        "add subtract multiply divide maximum minimum": lambda: (x, other(shape)),
        "where": lambda: (array(draw(near(shape)), "bool"), x, other(shape)),
        "expand": lambda: (other(shape), shape),
        "tile": lambda: (x, draw(st.lists(st.integers(-1, 2), max_size=5))),
        "reshape": lambda: (x, [n or 1 for n in draw(st.permutations(shape))[1:]] + [-1]),
        "transpose": lambda: (x, draw(st.permutations(range(len(shape))) | st.just([0, axis]))),
        "unsqueeze": lambda: (x, axis),
        "stack concat": lambda: ([x, draw(st.sampled_from([x, other(shape)]))], axis),
        "split": lambda: (x, draw(st.integers(1, 3)), axis),
        "broadcast_tensors": lambda: ([x, other(shape)],),
        "repeat_interleave": lambda: (x[None], draw(st.integers(-1, 2)), axis),
        "take_along_axis": lambda: (x, along(), axis),
        "put_along_axis": lambda: (
            x,
            along(),
            array((), dtype),
            axis,
            draw(st.sampled_from(["assign", "add", "mul"])),
            draw(st.booleans()),
        ),
        "gather": lambda: (x, index(draw, (draw(SIZES),), size), axis),
        "scatter": lambda: (x, *rows(), draw(st.booleans())),
    }
    return next(build for names, build in builders.items() if op in names.split())()


def check(op, args, kwargs, valid=True):
    record = RECORDS[op]
    probe = Probe(lambda a, k: function_of(record)(*a, **k), (args, kwargs))
    refused_dtype = any(x.dtype.name in record.refuses for x in probe.arrays[:1])
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            want = expected(record, probe, probe.arrays) if valid and not refused_dtype else None
    except (ValueError, IndexError):
        want = None
    kinds = set()
    for run in (probe.eager, probe.compiled):
        if want is None:
            with pytest.raises(
                (ValueError, TypeError, IndexError), match=f"^{re.escape(op)}: "
            ) as caught:
                run(probe.arrays)
            kinds.add(caught.type)
        else:
            got = host(run(probe.arrays))
            cast = [
                w.astype(g.dtype) if g.dtype.kind in "ib" else w
                for g, w in zip(got, want, strict=True)
            ]
            require_close(got, cast, tolerance(got), "against NumPy", dtypes=False)
    assert len(kinds) <= 1


OPS = """add subtract multiply divide maximum minimum where expand tile reshape transpose unsqueeze
stack concat split broadcast_tensors repeat_interleave take_along_axis put_along_axis gather
scatter"""
REDUCTIONS = "sum prod mean nanmean max amin logsumexp var std"


@pytest.mark.parametrize("op", OPS.split())
@given(data=st.data())
def test_matches_numpy_or_refuses(op, data):
    args = arguments(op, data.draw)
    # NumPy overlooks a negative count for an empty array.
    valid = op not in ("tile", "repeat_interleave") or -1 not in np.ravel(args[1])
    if op in ("take_along_axis", "put_along_axis", "gather", "scatter"):
        # NumPy lets scalars be indexed, and skips the range check when it selects nothing.
        x, indices = args[:2]
        axis = {"put_along_axis": 3, "scatter": None}.get(op, 2)
        axis = 0 if axis is None else args[axis]
        valid = -x.ndim <= axis < x.ndim and (x.shape[axis] > 0 or not indices.size)
    check(op, args, {}, valid)


@pytest.mark.exhaustive
@pytest.mark.parametrize("op", REDUCTIONS.split())
@given(data=st.data())
def test_reduction_matches_numpy_or_refuses(op, data):
    shape = data.draw(SHAPES)
    x, rank = array(shape, data.draw(DTYPES)), max(len(shape), 1)
    axes = data.draw(st.lists(axes_of(shape), max_size=2))
    options = {"axis": axes, "keepdim": data.draw(st.booleans())}
    valid = all(-rank <= a < rank for a in axes) and len({a % rank for a in axes}) == len(axes)
    if op in ("max", "amin"):
        valid = valid and not (shape and any(shape[a] == 0 for a in axes or range(len(shape))))
    elif data.draw(st.booleans()):
        options["where"] = array(data.draw(near(shape)), "bool")
    check(op, (x,), options, valid)
