"""Rewrite the generated ends of the support table and of the API index: `python -m tools.pages`."""

import importlib
import inspect
import json
import pkgutil
from pathlib import Path

from jaxops import _ops
from jaxops.testing._findings import Findings
from jaxops.testing._report import report, short_name

AUDITED_OPS = Path(__file__).with_name("audited_ops.json")
_DOCS = Path(__file__).parents[1] / "docs"
_MARK = "<!-- The rest is written by `python -m tools.pages`. -->\n\n"


def recorded_findings() -> dict[str, Findings]:
    """What `python -m tools.support` found for each op. It records only runs without a failure."""
    audited = json.loads(AUDITED_OPS.read_text())
    return {
        op: Findings({check: None for check in audited["checks"] if check not in not_run}, not_run)
        for op, not_run in audited["not_run"].items()
    }


def _index() -> str:
    sections = []
    for family in pkgutil.iter_modules(_ops.__path__):
        package = f"{_ops.__name__}.{family.name}"
        ops = [record.op for record in importlib.import_module(f"{package}.records").RECORDS]
        about = inspect.getdoc(importlib.import_module(package))
        links = ",\n".join(map(_link, sorted(ops)))
        sections.append(f"## {family.name.capitalize()}\n\n{about}\n\n{links}\n")
    return "\n".join(sections)


def _link(op: str) -> str:
    module = op.partition(".")[0] if "." in op else "jaxops"
    return f"[`{short_name(op)}`](api/{module}.md#jaxops.{op})"


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    ends = {_DOCS / "support.md": report(recorded_findings()), _DOCS / "api.md": _index()}
    return {path: path.read_text().partition(_MARK)[0] + _MARK + end for path, end in ends.items()}


def write() -> None:
    """Bring each page up to date."""
    for path, text in pages().items():
        path.write_text(text)


if __name__ == "__main__":
    write()
