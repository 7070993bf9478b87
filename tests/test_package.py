"""The package's layout: what is public, how it reads, and which way imports run."""

import ast
import graphlib
import importlib
import inspect
import pydoc
import re
import typing
from operator import attrgetter

import pytest

import jaxops.testing
from jaxops.testing._records import RECORDS
from tests.helpers import PUBLIC_MODULES, ROOT, run_python

PACKAGE = ROOT / "jaxops"
LAYERS = ["_core", "_native", "_numerics", "_steps", "_ops"]
FAMILIES = sorted(path.parent.name for path in PACKAGE.glob("_ops/*/__init__.py"))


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


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_has_one_home(family):
    for record in importlib.import_module(f"jaxops._ops.{family}.records").RECORDS:
        assert attrgetter(record.op)(jaxops).__module__.startswith(f"jaxops._ops.{family}.")
    assert list((ROOT / "tests" / family).glob("test_*.py"))


def test_families_use_each_other_in_no_circle():
    def used_by(family):
        paths = (PACKAGE / "_ops" / family).rglob("*.py")
        imported = {name for path in paths for name in imported_modules(path)}
        return {name.split(".")[2] for name in imported if name.startswith("jaxops._ops")}

    uses = {family: used_by(family) - {family} for family in FAMILIES}
    order = list(graphlib.TopologicalSorter(uses).static_order())
    assert order.index("norms") < order.index("losses")


def test_imports_have_no_cycle():
    paths = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts): path
        for path in PACKAGE.rglob("*.py")
    }
    paths = {name.removesuffix(".__init__"): path for name, path in paths.items()}
    needs = {
        module: {
            name if name in paths else name.rpartition(".")[0] for name in imported_modules(path)
        }
        - {module}
        for module, path in paths.items()
    }
    assert "jaxops._core.steps" in graphlib.TopologicalSorter(needs).static_order()


def test_undocumented_jax_stands_in_one_folder():
    words = re.compile(r"jax\.interpreters|jax\.extend|manual_axis_type|module_context|_aval\b")
    texts = {path: path.read_text() for path in PACKAGE.rglob("*.py")}
    assert {path.parent.name for path, text in texts.items() if words.search(text)} == {"internals"}
    assert not [path for path, text in texts.items() if "jax._src" in text]


@pytest.mark.parametrize("module", PUBLIC_MODULES, ids=lambda module: module.__name__)
def test_only_listed_names_are_public(module):
    assert {name for name in vars(module) if name[0] != "_"} - {"testing"} == set(module.__all__)


def test_every_op_takes_a_name_and_has_an_example():
    for op in RECORDS:
        function = attrgetter(op)(jaxops)
        assert inspect.signature(function).parameters["name"].default is None, op
        assert ">>>" in function.__doc__, op


@pytest.mark.parametrize(
    "name",
    [*RECORDS, "geometric.Graph", "spatial.NeighborList", "use_implementation", "testing.check_op"],
)
def test_help_reads_cleanly(name):
    function = attrgetter(name)(jaxops)
    text = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert max(map(len, text.splitlines())) < 360
    assert not re.search(r"Union\[|numpy\.|'ArrayLike'|\*\*kwargs", text.partition("Examples:")[0])
    assert typing.get_type_hints(function)


def test_importing_loads_no_audit_and_leaves_the_config_alone():
    script = """
import jax, sys
before = dict(jax.config.values)
import jaxops
ours = [name for name in sys.modules if name.startswith("jaxops")]
assert not [name for name in ours if "testing" in name or "records" in name]
import jaxops.testing
assert "pytest" not in sys.modules
jaxops.testing.check_op(jaxops.sum, jax.numpy.ones(2), skip=["empty", "vmap", "dtypes"])
assert {key: jax.config.values[key] for key in before} == before
"""
    result = run_python("-c", script)
    assert result.returncode == 0, result.stderr
