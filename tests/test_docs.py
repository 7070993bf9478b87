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
from tests.helpers import ROOT, run_python
from tests.models.saved import unpack
from tools.pages import pages

FLAX_PAGE = ROOT / "docs/flax-equinox.md"
PAGES = [ROOT / "README.md", *sorted(set(ROOT.glob("docs/*.md")) - {FLAX_PAGE})]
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


def examples_of(page):
    """All but those that need Paddle, which `python -m trials.claims` runs."""
    text = page.read_text()
    assert "```python" not in text, "write examples as pycon blocks, which are run"
    return "\n".join(re.findall(r"(?s)(?<!<!-- needs Paddle -->\n)```pycon\n(.*?)```", text))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, tmp_path, monkeypatch):
    unpack("classifier", tmp_path / "inference")
    monkeypatch.chdir(tmp_path)
    run(doctest.DocTestParser().get_doctest(examples_of(page), {}, page.name, str(page), 0))


@pytest.mark.exhaustive
def test_the_page_on_flax_and_equinox(tmp_path):
    """In a process of its own, since importing them changes JAX for good."""
    unpack("classifier", tmp_path / "inference")
    (tmp_path / "page.txt").write_text(examples_of(FLAX_PAGE))
    script = (
        "import doctest, os, sys, jaxops; os.chdir(sys.argv[1]); "
        "sys.exit(doctest.testfile('page.txt', module_relative=False).failed)"
    )
    result = run_python("-c", script, tmp_path)
    assert result.returncode == 0, result.stdout + result.stderr


def test_the_generated_pages_are_current():
    record = RECORDS["assign"]
    assert (
        set(CHECKS) <= set(CHECK_NAMES) == set(checks_of(record, probe_of(record, record.typical)))
    )
    for path, text in pages().items():
        assert path.read_text() == text, "run `python -m tools.pages`"


def test_every_row_of_the_porting_guide_has_a_trial():
    """Each table has a file named after its heading, with a trial for each row, in order."""
    tables = (ROOT / "docs/porting.md").read_text().partition("\n## Departures")[2]
    rows = {}
    for section in tables.split("\n### ")[1:]:
        name = "_".join(re.findall(r"\w+", section.partition("\n")[0].lower()))
        rows[name] = re.findall(r"(?m)^\| (.+?) \|", section)[1:]
    trials = {
        path.stem: re.findall(r"(?m)^# (.+)\n\n(?:[^#\n].*\n\n)?>>> ", path.read_text())
        for path in ROOT.glob("trials/claims/paddle/*.txt")
        if path.stem not in ("docstrings", "rewriting_by_hand")
    }
    assert rows
    assert rows == trials
