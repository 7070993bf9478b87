"""The public functions that report and control whether native kernels are used."""

from __future__ import annotations

import contextlib

from jaxops._core.arguments import describe
from jaxops._core.dispatch import NATIVE, prefer
from jaxops._core.errors import error, op
from jaxops._native import library


def native_library() -> str | None:
    """Which library of native CPU kernels is loaded: "avx512", "avx2", "portable" or None.

    `pip install` builds the kernels if it finds a C++ compiler. Without them every op runs on XLA.

    Examples:
        >>> jaxops.native_library() in ("avx512", "avx2", "portable", None)
        True
    """
    return library.instruction_set


@op
def use_implementation(implementation: str) -> contextlib.AbstractContextManager[None]:
    """Choose between native kernels and XLA inside a `with` block.

    The choice applies to the ops called in the block, and to their derivatives. The block may be
    inside a jitted function, or enclose a call to one, which is then compiled once for each choice.
    It affects only the calling thread. Every implementation obeys the same rules; results may
    differ in rounding.

    Args:
        implementation: "auto", the default, takes the fastest implementation for each call.
            "xla" takes the fastest that is pure XLA. "native" takes a native kernel wherever one
            applies, at any size.

    Raises:
        ValueError: For any other name.
        RuntimeError: For "native", if the library of native kernels is absent.

    Examples:
        >>> with jaxops.use_implementation("xla"):
        ...     jaxops.cdist([[0.0, 0.0]], [[3.0, 4.0]]).tolist()
        [[5.0]]
    """
    name = implementation.lower() if isinstance(implementation, str) else None
    if name not in ("auto", "xla", NATIVE):
        raise error(
            ValueError,
            f"implementation must be 'auto', 'xla' or 'native', got {describe(implementation)}.",
        )
    if name == NATIVE and library.instruction_set is None:
        raise error(
            RuntimeError,
            f"'native' needs the library of native kernels, but {library.why_absent}. Install a "
            "C++17 compiler (GCC or Clang), then install jaxops again with `pip install -v "
            "--force-reinstall --no-deps --no-cache-dir`, which shows the build. Until then, "
            "'auto' and 'xla' run every op on XLA.",
        )
    return prefer(name)
