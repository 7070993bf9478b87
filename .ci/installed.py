"""Check an installed jaxops against Paddle's answers: `python .ci/installed.py kernels|xla`."""

import sys
import tempfile
import zipfile
from pathlib import Path

import jax
import numpy as np

import jaxops

ROOT = Path(__file__).parents[1]

assert ROOT not in Path(jaxops.__file__).parents, "this is the checkout, not an install"
(expected,) = sys.argv[1:]
assert expected == ("kernels" if jaxops.native_library() else "xla")

with tempfile.TemporaryDirectory() as folder:
    with zipfile.ZipFile(ROOT / "tests/models/fixtures/classifier.zip") as archive:
        archive.extractall(folder)
    model = jaxops.load_model(folder)
    answers = dict(np.load(Path(folder, "answers.npz")))

inputs = [x for name, x in answers.items() if name.startswith("input ")]
wanted = [x for name, x in answers.items() if name.startswith("output ")]
with jaxops.use_implementation("native" if expected == "kernels" else "xla"):
    outputs = jax.jit(model.apply)(model.params, *inputs)
for got, want in zip(outputs, wanted, strict=True):
    np.testing.assert_allclose(got, want, rtol=0, atol=1e-4 * np.abs(want).max())
print(f"The model gives Paddle's outputs on jax {jax.__version__}, with {expected}.")
