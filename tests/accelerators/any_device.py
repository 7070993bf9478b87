"""A pytest plugin that skips the tests that hold only on a CPU. `tools.check_gpu` loads it.

Those are the tests of the kernels and of a CPU's other implementations, and those that inspect a
program or need a CPU's four virtual devices.
"""

import gc
import inspect
import re

import pytest

# The helpers and attributes by which a test does so.
_FOR_CPUS = {
    *("megabytes", "scratch_megabytes", "kernel_calls", "lowered"),
    *("as_text", "cost_analysis", "memory_analysis"),
    *("mesh_of", "make_mesh", "devices", "run_python"),
}


def _names_in(code, namespace, seen):
    """Add the names that the code uses, and those of the functions of its file that it uses."""
    for inner in filter(inspect.iscode, code.co_consts):
        _names_in(inner, namespace, seen)
    for name in set(code.co_names) - seen:
        seen.add(name)
        function = namespace.get(name)
        if inspect.isfunction(function) and function.__globals__ is namespace:
            _names_in(function.__code__, namespace, seen)
    return seen


def _implementations_for_cpus():
    # Not imported before `conftest.py` has set the variables that JAX reads.
    from jaxops._core.steps import Step

    steps = [x for x in gc.get_objects() if type(x) is Step]
    every = [implementation for step in steps for implementation in step.implementations]
    anywhere = {x.name for x in every if x.platforms is None or "cuda" in x.platforms}
    return {x.name for x in every} - anywhere


def _parameters(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def _move_to_blocks(items):
    """Give a test of a CPU's loop the accelerators' loop instead, unless it has that case already.

    The fixture `implementation` shortens the loops, and then the two are the same program.
    """
    cases = {(x.path, x.originalname, _parameters(x).get("implementation")) for x in items}
    for item in items:
        if name := _parameters(item).get("implementation"):
            twin = re.sub(r"(tiles|chunks)$", "blocks", name)
            if (item.path, item.originalname, twin) not in cases:
                item.callspec.params["implementation"] = twin


def pytest_collection_modifyitems(items):
    _move_to_blocks(items)
    for_cpus = _implementations_for_cpus()
    for item in items:
        parameters = _parameters(item)
        named = {value for key, value in parameters.items() if key.endswith("implementation")}
        function = inspect.unwrap(item.function)
        function = getattr(getattr(item.function, "hypothesis", None), "inner_test", function)
        used = _names_in(function.__code__, function.__globals__, set())
        if named & for_cpus or used & _FOR_CPUS:
            item.add_marker(pytest.mark.skip("it holds only on a CPU"))
