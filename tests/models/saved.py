"""The models that `python -m trials.fixtures` exported, with Paddle's answers."""

import functools
import tempfile
import zipfile
from pathlib import Path

import numpy as np

import jaxops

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
    return [x for key, x in answers.items() if key.startswith(f"{kind} ")]
