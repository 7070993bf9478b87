"""The models that `python -m trials.fixtures` exported, with Paddle's answers."""

import functools
import tempfile
import zipfile
from pathlib import Path

import jax
import numpy as np

import jaxops
from tests.helpers import assert_close

FIXTURES = Path(__file__).with_name("fixtures")
NAMES = sorted(path.stem for path in FIXTURES.glob("*.zip"))


def unpack(name, folder):
    """Write the model's files, and return their prefix."""
    with zipfile.ZipFile(FIXTURES / f"{name}.zip") as archive:
        archive.extractall(folder)
    return Path(folder, "model")


@functools.cache
def load(name):
    """The model, and the arrays that `trials.exporting.export` names."""
    with tempfile.TemporaryDirectory() as folder:
        prefix = unpack(name, folder)
        with np.load(prefix.with_name("answers.npz")) as answers:
            return jaxops.load_model(prefix), dict(answers)


def numbered(answers, kind):
    """The arrays "KIND 0", "KIND 1" and so on, where the kind is input, output or cotangent."""
    return [x for key, x in answers.items() if key.startswith(f"{kind} ")]


def assert_as_in_paddle(got, want):
    assert got.dtype == jax.dtypes.canonicalize_dtype(want.dtype)
    scale = np.abs(want[np.isfinite(want)]).max(initial=0) if want.dtype.kind in "fc" else 0
    assert_close(got, want, rtol=0, atol=1e-4 * scale)
