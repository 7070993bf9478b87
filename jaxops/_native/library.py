"""Loading the library of kernels that suits this processor and this jaxlib."""

import ctypes
import importlib.util
import os
import re
import warnings
from importlib.machinery import ModuleSpec
from pathlib import Path

import jax
import jaxlib.version

# From narrowest to widest. A processor that supports one also supports those before it.
_INSTRUCTION_SETS = ("portable", "avx2", "avx512")
_LIMIT_VARIABLE = "JAXOPS_MAX_INSTRUCTION_SET"
# Every jaxlib before this version accepts handlers built for the oldest FFI that jaxops supports.
_FIRST_UNTESTED_JAXLIB = (0, 13)


def _find(name: str) -> ModuleSpec | None:
    return importlib.util.find_spec(f"{__package__}._{name}")


def _open(name: str) -> ctypes.CDLL:
    spec = _find(name)
    if spec is None:
        raise OSError("it was not built when jaxops was installed")
    return ctypes.CDLL(spec.origin)


def _best_instruction_set() -> str:
    limit = os.environ.get(_LIMIT_VARIABLE) or _INSTRUCTION_SETS[-1]
    if limit not in _INSTRUCTION_SETS:
        raise ValueError(f"{_LIMIT_VARIABLE} must be one of {_INSTRUCTION_SETS}, got {limit!r}.")
    query = _open("processor").jaxops_best_instruction_set
    query.restype = ctypes.c_char_p
    widest = min(map(_INSTRUCTION_SETS.index, (query().decode(), limit)))
    for name in reversed(_INSTRUCTION_SETS[: widest + 1]):
        if _find(f"kernels_{name}"):
            return name
    raise _warn_unusable(f"it was built only for wider vectors than {_INSTRUCTION_SETS[widest]}")


def _check_ffi(built: tuple[int, ...]) -> None:
    """Refuse a library that was built for an FFI version that this jaxlib may not accept.

    XLA supports each version for a year. If it refused a handler, JAX's CPU backend could not
    start.
    """
    header = Path(jax.ffi.include_dir(), "xla/ffi/api/c_api.h").read_text()
    installed = tuple(map(int, re.findall(r"#define XLA_FFI_API_M(?:AJ|IN)OR (\d+)", header)))
    if built != installed and not (
        built < installed and jaxlib.version.__version_info__ < _FIRST_UNTESTED_JAXLIB
    ):
        raise _warn_unusable(f"it was built for another jaxlib than {jaxlib.version.__version__}")


def _warn_unusable(reason: str) -> OSError:
    """Warn that the kernels were built but cannot be used, and return the error to raise."""
    message = f"jaxops runs without its library of kernels, since {reason}. Install jaxops again."
    warnings.warn(message, RuntimeWarning, stacklevel=1)
    return OSError(reason)


instruction_set: str | None
try:
    instruction_set = _best_instruction_set()
    _library = _open(f"kernels_{instruction_set}")
    _check_ffi((_library.jaxops_ffi_major(), _library.jaxops_ffi_minor()))
except OSError as failure:
    instruction_set, why_absent = None, str(failure)
else:
    _library.jaxops_take_scratch_peak.restype = ctypes.c_int64
    _library.jaxops_kernel_names.restype = ctypes.c_char_p
    for _kernel in _library.jaxops_kernel_names().decode().split():
        _handler = jax.ffi.pycapsule(_library.jaxops_handler)
        jax.ffi.register_ffi_target(f"jaxops_{_kernel}", _handler, platform="cpu")


def take_scratch_peak() -> int:
    """The most bytes that kernels have allocated at once since the last call."""
    return _library.jaxops_take_scratch_peak() if instruction_set else 0
