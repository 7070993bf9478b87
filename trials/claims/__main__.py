"""Try what the manual says of Paddle, PyTorch and JAX. It fails where one answers otherwise."""

import argparse
import contextlib
import doctest
import sys
import tempfile
import warnings
from pathlib import Path

_HERE = Path(__file__).parent
_PAGES = {str(path.relative_to(_HERE).with_suffix("")): path for path in _HERE.rglob("*.txt")}
# The tests have no Paddle, so they run only part of this page, on a model that was saved before.
_PAGES["paddle/models"] = _HERE.parents[1] / "docs/models.md"


def main() -> int:
    """Print how many trials of each page held."""
    parser = argparse.ArgumentParser(prog="python -m trials.claims", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=["paddle", *_PAGES], default=list(_PAGES))
    only = parser.parse_args().only
    warnings.simplefilter("ignore")
    failures = 0
    for name in sorted(page for page in _PAGES if {page, page.partition("/")[0]} & set(only)):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            failed, tried = doctest.testfile(
                str(_PAGES[name]), module_relative=False, optionflags=doctest.NORMALIZE_WHITESPACE
            )
        print(f"{name}: {tried - failed} of {tried} trials hold")
        failures += failed
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
