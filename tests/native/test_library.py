"""Choosing which library of kernels to load."""

import pytest

from jaxops._native import library
from tests.helpers import needs_kernels

pytestmark = needs_kernels


def test_an_instruction_set_that_was_not_built_is_skipped(monkeypatch):
    found = library._find("processor")
    monkeypatch.setattr(library, "_find", {"processor": found, "kernels_portable": found}.get)
    assert library._best_instruction_set() == "portable"


def test_a_library_for_a_wider_processor_is_not_loaded(monkeypatch):
    found = library._find("processor")
    monkeypatch.setattr(library, "_find", {"processor": found, "kernels_avx2": found}.get)
    monkeypatch.setenv("JAXOPS_MAX_INSTRUCTION_SET", "portable")
    with pytest.warns(RuntimeWarning, match="without"), pytest.raises(OSError, match="wider"):
        library._best_instruction_set()


@pytest.mark.parametrize(("built", "jaxlib"), [((0, 1), (0, 13, 0)), ((0, 999), (0, 12, 0))])
def test_a_library_that_xla_may_refuse_is_not_loaded(built, jaxlib, monkeypatch):
    monkeypatch.setattr("jaxlib.version.__version_info__", jaxlib)
    with pytest.warns(RuntimeWarning, match="without"), pytest.raises(OSError, match="jaxlib"):
        library._check_ffi(built)


def test_an_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("JAXOPS_MAX_INSTRUCTION_SET", "sse")
    with pytest.raises(ValueError, match=r"JAXOPS_MAX_INSTRUCTION_SET must be one of .* 'sse'"):
        library._best_instruction_set()
