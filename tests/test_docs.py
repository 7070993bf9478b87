"""Every example in the docstrings, the README and the manual runs, with JAX's default settings."""

import doctest
import importlib
import pkgutil
import re

import jax
import jax.numpy as jnp
import pytest

import jaxops
from jaxops.testing._audit import CHECKS
from jaxops.testing._records import RECORDS
from jaxops.testing._suite import CHECK_NAMES, checks_of, probe_of
from tests.helpers import ROOT
from tests.models.saved import unpack
from tools.pages import pages

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
DOCSTRINGS = [
    test
    for module in pkgutil.walk_packages(jaxops.__path__, "jaxops.")
    if "._native._" not in module.name  # Plain shared libraries.
    for test in doctest.DocTestFinder().find(importlib.import_module(module.name))
    if test.examples
]


def run(test):
    with jax.numpy_dtype_promotion("standard"), jax.numpy_rank_promotion("allow"):
        assert doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(test).failed == 0


@pytest.mark.parametrize("test", DOCSTRINGS, ids=lambda test: test.name)
def test_docstring(test):
    test.globs = {"jax": jax, "jnp": jnp, "jaxops": jaxops}
    run(test)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    unpack("classifier", tmp_path / "inference")
    monkeypatch.chdir(tmp_path)
    text = page.read_text()
    assert "```python" not in text, "write examples as pycon blocks, which are run"
    examples = "\n".join(re.findall(r"(?s)```pycon\n(.*?)```", text))
    run(doctest.DocTestParser().get_doctest(examples, {}, page.name, str(page), 0))


def test_the_generated_pages_are_current():
    record = RECORDS["assign"]
    assert (
        set(CHECKS) <= set(CHECK_NAMES) == set(checks_of(record, probe_of(record, record.typical)))
    )
    for path, text in pages().items():
        assert path.read_text() == text, "run `python -m tools.pages`"


def test_every_row_of_the_porting_guide_has_a_trial():
    tables = (ROOT / "docs/porting.md").read_text().partition("## Departures")[2]
    topics = set(re.findall(r"(?m)^\| (.+?) \|", tables)) - {"Topic", "Op"}
    trials = "".join(path.read_text() for path in ROOT.glob("trials/claims/paddle/*.txt"))
    headings = set(re.findall(r"(?m)^# (.+)", trials))
    assert topics == headings - {
        "Tensor methods",
        "In-place updates",
        "Parameters",
        "Left out",
        "In docstrings alone",
    }
