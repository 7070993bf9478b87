"""Rewrite the manual's tables and plot from a run: `python -m benchmarks.publish RUN.json`."""

import argparse
import json
import re
import statistics
import textwrap
from pathlib import Path

import numpy as np

from benchmarks import report, selection
from benchmarks.catalogue import DEFAULT_GROUPS, GROUPS
from benchmarks.rows import Row, fastest_peer, markdown, number, peer_name, speedup

_ROOT = Path(__file__).parents[1]
_PAGES = ("README.md", "docs/performance.md", "docs/accelerators.md")
_ON_XLA = "on XLA: "
_CLEARLY_SLOWER, _MUCH_SLOWER = 0.9, 0.75


def _ratio(row: Row, ours: str = "jaxops") -> float | None:
    return speedup(row, fastest_peer(row), ours)


def _ms(row: Row, library: str) -> str:
    return f"{number(row[library]['ms'])} ms" if "ms" in row.get(library, {}) else ""


def _comparison(row: Row) -> list[str]:
    peer = fastest_peer(row)
    name = "PyTorch CSR" if peer == "csr" else peer_name(row, peer)
    return [_ms(row, "jaxops"), f"{_ms(row, peer)}, {name}", f"{_ratio(row):.2f}x"]


_COMPARISON = ["Workload", "jaxops", "Fastest peer", "Ratio"]


def _memory(row: Row) -> str:
    ours, plain = (number(row.get(name, {}).get("megabytes")) for name in ("jaxops", "plain"))
    return f"{ours} ({plain})" if plain else ours


def _area_table(labels: dict[str, str], rows: dict[str, Row]) -> str:
    others = {"xla": "Without kernels", "plain": "Plain JAX", "jaxmd": "jax-md"}
    body = [
        [
            label,
            *_comparison(rows[title]),
            *(_ms(rows[title], library) for library in others),
            _memory(rows[title]),
        ]
        for title, label in labels.items()
    ]
    return markdown([*_COMPARISON, *others.values(), "MB"], body)


def _other_ops(rows: list[Row]) -> str:
    ratios = {row["title"].partition(",")[0]: speedup(row, "plain") for row in rows}
    slower = sorted((op for op in ratios if ratios[op] < _MUCH_SLOWER), key=ratios.get)
    median = statistics.median(speedup(row, "plain") for row in rows)
    text = (
        f"Over these {len(rows)} workloads, the median ratio to plain JAX is {median:.2f}x, and "
        f"the lowest is {min(ratios.values()):.2f}x. Those below {_MUCH_SLOWER}x, slowest first, "
        f"are {', '.join(f'`{op}`' for op in slower)}."
    )
    return textwrap.fill(text, 120)


def _eager(rows: list[Row]) -> str:
    ours, plain = ([row[name] for row in rows] for name in ("jaxops", "plain"))
    text = (
        f"Outside `jit`, one call on a tiny array takes {min(ours):.0f} to {max(ours):.0f} µs over "
        f"{len(rows)} ops, checks included. The median is {statistics.median(ours):.0f} µs, and "
        f"that of their `jax.numpy` counterparts is {statistics.median(plain):.0f} µs."
    )
    return textwrap.fill(text, 120)


def _plot(areas: dict[str, list[Row]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(9, 4.6), layout="constrained")
    axes, rng = figure.subplots(), np.random.default_rng(0)
    series = {"jaxops": ("With kernels", "o", -0.18), "xla": ("Without kernels", "x", 0.18)}
    for ours, (label, marker, offset) in series.items():
        points = [
            (ratio, i + offset + rng.uniform(-0.1, 0.1))  # Spread, so that none hides another.
            for i, rows in enumerate(areas.values())
            for row in rows
            if (ratio := _ratio(row, ours))
        ]
        axes.plot(*zip(*points, strict=True), marker, label=label, alpha=0.7, markersize=5)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="The fastest peer's time over that of jaxops (higher is better)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(areas)), [textwrap.fill(name, 18) for name in areas])
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    figure.legend(loc="outside upper right", ncols=2)
    figure.savefig(path, dpi=110)


def _from_cpu(results: Row) -> dict[str, str]:
    """Draw the plot, and give the text for each mark of the pages."""
    groups = results["groups"]
    rows = {row["title"]: row for name in groups if name != "eager" for row in groups[name]}
    for title, row in rows.items():  # Such a row is another's workload, without the kernels.
        if title.startswith(_ON_XLA) and (twin := rows.get(title.removeprefix(_ON_XLA))):
            twin.setdefault("xla", row["jaxops"])
            twin.setdefault("jaxmd", row.get("jaxmd", {}))
    areas = {
        name: [
            row
            for group in area.groups
            for row in groups[group]
            if fastest_peer(row) and not row["title"].startswith(_ON_XLA)
        ]
        for name, area in selection.AREAS.items()
    }
    _plot(areas, _ROOT / "docs/performance.png")
    slower = [row for area in areas.values() for row in area if _ratio(row) < _CLEARLY_SLOWER]
    headline = [
        [label, *_comparison(rows[title]), _ms(rows[title], "xla") or "Not run"]
        for title, label in selection.HEADLINE.items()
    ]
    return {
        "machine": textwrap.fill(results["machine"], 120),
        "headline": markdown([*_COMPARISON, "Without kernels"], headline),
        **{name: _area_table(area.labels, rows) for name, area in selection.AREAS.items()},
        "slower": markdown(_COMPARISON, [[row["title"], *_comparison(row)] for row in slower]),
        "other": _other_ops(groups["other"]),
        "eager": _eager(groups["eager"]),
    }


def _is_whole(group: str, rows: list[Row]) -> bool:
    return bool(rows) if group == "eager" else len(rows) == len(GROUPS[group])


def publish(results: Row) -> None:
    """Fill the marks of the manual. The CPU's figures must all come from one run."""
    groups = results["groups"]
    if groups.keys() <= set(DEFAULT_GROUPS["cuda"]):
        texts = {"gpu-machine": results["machine"], **report.tables(groups)}
    elif lacking := [x for x in DEFAULT_GROUPS["cpu"] if not _is_whole(x, groups.get(x, []))]:
        raise SystemExit(f"Only a full run is published, and this lacks rows of {lacking}.")
    else:
        texts = _from_cpu(results)

    def filled(mark: re.Match[str]) -> str:
        name = mark[1]
        return f"<!-- {name} -->\n\n{texts[name]}\n\n<!-- end -->" if name in texts else mark[0]

    for page in _PAGES:
        text = (_ROOT / page).read_text()
        (_ROOT / page).write_text(re.sub(r"(?s)<!-- ([^\n]+?) -->\n.*?<!-- end -->", filled, text))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.publish", description=__doc__)
    parser.add_argument("run", type=Path, help="what `python -m benchmarks --json` wrote")
    publish(json.loads(parser.parse_args().run.read_text()))
