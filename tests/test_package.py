"""The package's layout: what is public, and which way imports run."""

import ast
import inspect

import pytest

import jaxops
import jaxops.testing
from jaxops.testing._records import RECORDS
from tests.helpers import ROOT, run_python

LAYERS = ["_core", "_kernels", "_ops"]


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_run_one_way(layer):
    imported = {
        name.partition(".")[2].partition(".")[0]
        for path in (ROOT / "jaxops" / layer).rglob("*.py")
        for name in imported_modules(path)
        if name.partition(".")[0] == "jaxops"
    }
    assert layer in imported
    assert imported <= set(LAYERS[: LAYERS.index(layer) + 1])


def test_only_public_jax_is_used():
    assert not [path for path in (ROOT / "jaxops").rglob("*.py") if "jax._src" in path.read_text()]


@pytest.mark.parametrize(
    "module",
    [jaxops, jaxops.linalg, jaxops.geometric, jaxops.nn, jaxops.nn.functional, jaxops.testing],
)
def test_only_listed_names_are_public(module):
    assert {name for name in vars(module) if name[0] != "_"} - {"testing"} == set(module.__all__)


def test_every_op_takes_a_name_and_has_an_example():
    for op in RECORDS:
        function = eval(f"jaxops.{op}")
        assert inspect.signature(function).parameters["name"].default is None, op
        assert ">>>" in function.__doc__, op


def test_importing_and_calling_leave_the_config_alone():
    script = """
import jax, sys
before = dict(jax.config.values)
import jaxops, jaxops.testing
assert "pytest" not in sys.modules
jaxops.testing.check_op(jaxops.sum, jax.numpy.ones(2), skip=["empty", "vmap"])
assert {key: jax.config.values[key] for key in before} == before
"""
    result = run_python("-c", script)
    assert result.returncode == 0, result.stderr
