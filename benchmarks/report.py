"""Results as Markdown tables and as a chart."""

import textwrap
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.catalogue import BY_TITLE, LIBRARIES
from benchmarks.workloads import SPECIALISTS, WHOLE_MODELS

Row = dict[str, Any]

_NAMES = {name: library.heading for name, library in LIBRARIES.items()}
_PEERS = [name for name in _NAMES if name not in ("jaxops", "xla")]
TUNED = ("graphs", "distances", "matrices", "neighbours", "models", "layers")
_HEADLINES = {
    "prepared: weighted sum": "Weighted sum over a million prepared edges",
    "prepared: mean": "Mean over them",
    "prepared: max": "Maximum over them",
    "GATv2, a training step": "A training step of GATv2 on a million edges",
    "SchNet, a training step": "A training step of SchNet, on forces",
    "knn, 100,000 in 3-D, k=16": "`knn`, 100,000 points in 3-D",
    "radius_graph, 20,000 periodic": "`radius_graph`, 20,000 periodic atoms",
    "cdist, 8 of 1024 x 1024 x 3": "`cdist`, 8 of 1024 x 1024 x 3",
    "cdist, 1024 x 1024 x 768": "`cdist`, 1024 x 1024 x 768",
    "solve, 50,000 of 8 x 8": "`solve`, 50,000 of 8 x 8",
    "cross_entropy, 512 x 50,000": "`cross_entropy`, 512 rows of 50,000 classes",
    "grid_sample, 8 x 32 x 128 x 128": "`grid_sample`, 8 x 32 x 128 x 128",
}
_COMPILE_LIMIT_S, _COMPILE_RATIO = 3, 1.5
_EAGER_LIMIT_US = 60


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(
        "| " + " | ".join(row) + " |" for row in [header, ["---"] * len(header), *rows]
    )


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:,.0f}" if value >= 20 else f"{value:.1f}"


def _time(result: Row | None) -> str:
    if result is None:
        return ""
    if "error" in result:
        return result["error"]
    ms = result["ms"]
    return (f"{ms:.2f}" if ms < 3 else _number(ms)) + ("" if result["agrees"] else " (differs)")


def speedup(row: Row, peer: str | None) -> float | None:
    """The peer's time over ours, if both ran."""
    times = [row.get(library, {}).get("ms") for library in (peer or "", "jaxops")]
    return times[0] / times[1] if all(times) else None


def _fastest_peer(row: Row) -> str | None:
    return min(
        (peer for peer in _PEERS if speedup(row, peer)),
        key=lambda peer: row[peer]["ms"],
        default=None,
    )


def _name(row: Row, peer: str) -> str:
    op = BY_TITLE[row["title"]].op.removeprefix("xla ")
    return SPECIALISTS[op] if peer == "specialist" else _NAMES[peer]


def _ratio(row: Row, peer: str | None) -> str:
    return f"{speedup(row, peer):.2f}x {_name(row, peer)}" if peer else ""


class _Verdict(NamedTuple):
    target: str
    met: bool | None  # None while a peer with a target has not run.

    def __str__(self) -> str:
        return f"{self.target}: " + {True: "met", False: "**missed**", None: "open"}[self.met]


def _verdict(row: Row) -> _Verdict | None:
    """Against the peer whose target is the hardest to meet."""
    workload, ours = BY_TITLE[row["title"]], row["jaxops"]
    ratios = {peer: ratio for peer in workload.targets if (ratio := speedup(row, peer))}
    if not ratios:
        return None
    peer = min(ratios, key=lambda peer: ratios[peer] / workload.targets[peer])
    least, most = workload.targets[peer], workload.megabytes
    target = f"{least:g}x {_name(row, peer)}" + (f", {most:g} MB" if most else "")
    if ratios[peer] < least or ours["megabytes"] > (most or float("inf")):
        return _Verdict(target, False)
    return _Verdict(target, True if len(ratios) == len(workload.targets) else None)


def _compile_times(row: Row) -> list[str]:
    """Ours and, for a whole model, that of plain JAX, on which its target then depends."""
    ours, is_model = row["jaxops"], BY_TITLE[row["title"]] in WHOLE_MODELS
    if "compile_s" not in ours:
        return ["", ""]
    seconds = max(ours["compile_s"], ours.get("closed_over_compile_s", 0))
    plain = row.get("plain", {}).get("compile_s") if is_model else None
    limit = _COMPILE_RATIO * (plain or seconds) if is_model else _COMPILE_LIMIT_S
    return [f"{seconds:.1f}" if seconds <= limit else f"**{seconds:.1f}**", _number(plain)]


def timing_table(rows: list[Row]) -> str:
    """Milliseconds by library, the ratio and its target, temporary megabytes and compile time."""
    libraries = [library for library in _NAMES if any(library in row for row in rows)]
    header = ["Workload", *(f"{_NAMES[library]} ms" for library in libraries)]
    header += ["Beside the fastest", "Target", "Of peak", "jaxops MB", "XLA only MB", "Plain MB"]
    header += ["Compile s", "Plain compile s"]
    body = [
        [
            row["title"],
            *(_time(row.get(library)) for library in libraries),
            _ratio(row, _fastest_peer(row)),
            str(_verdict(row) or ""),
            _share_of_peak(row),
            *(
                _number(row.get(library, {}).get("megabytes"))
                for library in ("jaxops", "xla", "plain")
            ),
            *_compile_times(row),
        ]
        for row in rows
    ]
    used = [i for i in range(len(header)) if any(line[i] for line in body)]
    return _markdown([header[i] for i in used], [[line[i] for i in used] for line in body])


def misses_table(rows: list[Row]) -> str:
    """The rows that miss their target or lose to a peer in full, and the others by their ratios."""
    met = [
        row
        for row in rows
        if (verdict := _verdict(row))
        and verdict.met
        and speedup(row, _fastest_peer(row)) >= BY_TITLE[row["title"]].speedup
    ]
    ratios = ", ".join(f"`{row['title']}` {speedup(row, 'plain'):.2f}" for row in met)
    missed = [row for row in rows if row not in met]
    summary = textwrap.fill(f"The other {len(met)} of {len(rows)} rows: {ratios}.", 120)
    return f"{timing_table(missed)}\n\n{summary}" if missed else summary


def pairs_table(rows: list[Row]) -> str:
    """Milliseconds and megabytes, with a row for each message and a column for each reduction."""
    cells: dict[str, dict[str, str]] = {}
    for row in rows:
        message, _, reduction = row["title"].partition(", ")
        ours = row["jaxops"]
        cells.setdefault(message, {})[reduction] = (
            f"{_time(ours)} ms, {_number(ours.get('megabytes'))} MB"
        )
    reductions = list(dict.fromkeys(name for line in cells.values() for name in line))
    body = [
        [message, *(line.get(name, "") for name in reductions)] for message, line in cells.items()
    ]
    return _markdown(["Message", *reductions], body)


def headline_table(rows: list[Row]) -> str:
    """The README's rows, each beside its fastest peer."""
    by_title, body = {row["title"]: row for row in rows}, []
    for title, label in _HEADLINES.items():
        row = by_title[title]
        peer = _fastest_peer(row)
        peer_name = "PyTorch CSR" if peer == "csr" else _name(row, peer)
        ours, theirs, xla = (
            f"{_time(row[name])} ms" if name in row else "Not run"
            for name in ("jaxops", peer, "xla")
        )
        body.append([label, ours, f"{theirs}, {peer_name}", f"{speedup(row, peer):.1f}x", xla])
    return _markdown(
        ["Workload", "jaxops", "Fastest peer", "Ratio", "jaxops without a compiler"], body
    )


def bandwidth_table(rows: list[Row]) -> str:
    """How fast each graph row moves its bytes, beside reading a table of its size in order."""
    body = []
    for row in rows:
        if "traffic" in row and "ms" in row["jaxops"]:
            moved, best = row["traffic"]["gigabytes"], row["traffic"]["streaming"]
            rate = moved / row["jaxops"]["ms"] * 1e3
            body.append(
                [row["title"], f"{moved:.2f}", *map(_number, (rate, best)), f"{rate / best:.0%}"]
            )
    return _markdown(["Workload", "GB moved", "GB/s", "Streaming GB/s", "Share"], body)


def _share_of_peak(row: Row) -> str:
    if "arithmetic" not in row or "ms" not in row["jaxops"]:
        return ""
    rate = row["arithmetic"]["gigaflops"] / row["jaxops"]["ms"] * 1e3
    return f"{rate / row['arithmetic']['peak']:.0%}"


def tuned_rows(results: Row) -> list[Row]:
    """The rows of the ops that have kernels."""
    return [row for group in TUNED for row in results["groups"].get(group, [])]


def eager_table(rows: list[Row]) -> str:
    """Microseconds per eager call, against the larger of 60 and twice the plain call."""
    body = [
        [
            row["title"],
            _number(row["jaxops"]),
            _number(row["plain"]),
            "met" if row["jaxops"] <= max(_EAGER_LIMIT_US, 2 * row["plain"]) else "**missed**",
        ]
        for row in rows
    ]
    return _markdown(["Op", "jaxops µs", "Plain JAX µs", "Target"], body)


def tables(results: Row) -> dict[str, str]:
    """Every table that the results fill, by name."""
    is_gpu = any(group.startswith("gpu") for group in results["groups"])
    made = {"gpu-machine" if is_gpu else "machine": results["machine"]}
    forms = {
        "eager": eager_table,
        "routine": misses_table,
        "everyday": misses_table,
        "pairs": pairs_table,
    }
    for group, rows in results["groups"].items():
        if is_gpu:  # They were measured in another order.
            rows = sorted(rows, key=lambda row: list(BY_TITLE).index(row["title"]))
        if rows:
            made[group] = forms.get(group, timing_table)(rows)
        if group == "graphs":
            made["bandwidth"] = bandwidth_table(rows)
    if _HEADLINES.keys() <= {row["title"] for row in tuned_rows(results) if _fastest_peer(row)}:
        made["headline"] = headline_table(tuned_rows(results))
    return made


def chart(rows: list[Row], path: Path) -> None:
    """Plot each peer's time over ours."""
    from matplotlib.figure import Figure

    rows = [row for row in rows if _fastest_peer(row)]
    figure = Figure(figsize=(9, 0.32 * len(rows) + 1.4), layout="constrained")
    axes = figure.subplots()
    for peer, marker in zip(_PEERS, "osPDX^>*v<", strict=True):
        points = [(ratio, i) for i, row in enumerate(rows) if (ratio := speedup(row, peer))]
        if points:
            axes.plot(*zip(*points, strict=True), marker, label=_NAMES[peer], alpha=0.85)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="Peer's time over jaxops' (right of the line, jaxops is faster)")
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.set_yticks(range(len(rows)), [row["title"] for row in rows])
    axes.invert_yaxis()
    axes.grid(alpha=0.3)
    figure.legend(loc="outside upper right", ncols=5)
    figure.savefig(path, dpi=110)
