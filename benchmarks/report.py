"""What a run prints: every row and library, and whether the project's targets are met."""

from benchmarks.catalogue import BY_TITLE, LIBRARIES
from benchmarks.rows import Row, fastest_peer, markdown, number, peer_name, speedup
from benchmarks.workloads import WHOLE_MODELS

_COMPILE_LIMIT_S, _COMPILE_RATIO = 3, 1.5
_EAGER_LIMIT_US = 60
_LEGEND = f"""\
A ratio is the peer's time over that of jaxops, and a target is judged before rounding. "Of peak" is
the arithmetic that the workload needs, as a share of what all cores can do in registers. MB is
XLA's temporary memory plus the most that the kernels allocate. A compile time is the slower of
passing the indices and closing over them. It is bold above {_COMPILE_LIMIT_S} s, or for a whole
model above {_COMPILE_RATIO} times that of plain JAX."""


def _time(result: Row | None) -> str:
    if result is None:
        return ""
    if "error" in result:
        return result["error"]
    ms = result["ms"]
    return (f"{ms:.2f}" if ms < 3 else number(ms)) + ("" if result["agrees"] else " (differs)")


def _ratio(row: Row) -> str:
    peer = fastest_peer(row)
    return f"{speedup(row, peer):.2f}x {peer_name(row, peer)}" if peer else ""


def _verdict(row: Row) -> str:
    """Against the peer whose target is the hardest to meet; "open" if another has not run."""
    workload, ours = BY_TITLE[row["title"]], row["jaxops"]
    ratios = {peer: ratio for peer in workload.targets if (ratio := speedup(row, peer))}
    if not ratios:
        return ""
    peer = min(ratios, key=lambda peer: ratios[peer] / workload.targets[peer])
    least, most = workload.targets[peer], workload.megabytes
    target = f"{least:g}x {peer_name(row, peer)}" + (f", {most:g} MB" if most else "")
    if ratios[peer] < least or ours["megabytes"] > (most or float("inf")):
        return f"{target}: **missed**"
    return f"{target}: {'met' if len(ratios) == len(workload.targets) else 'open'}"


def _compile_times(row: Row) -> list[str]:
    """Ours and, for a whole model, that of plain JAX, on which its target then depends."""
    ours, is_model = row["jaxops"], BY_TITLE[row["title"]] in WHOLE_MODELS
    if "compile_s" not in ours:
        return ["", ""]
    seconds = max(ours["compile_s"], ours.get("closed_over_compile_s", 0))
    plain = row.get("plain", {}).get("compile_s") if is_model else None
    limit = _COMPILE_RATIO * (plain or seconds) if is_model else _COMPILE_LIMIT_S
    return [f"{seconds:.1f}" if seconds <= limit else f"**{seconds:.1f}**", number(plain)]


def _share_of_peak(row: Row) -> str:
    if "arithmetic" not in row or "ms" not in row["jaxops"]:
        return ""
    rate = row["arithmetic"]["gigaflops"] / row["jaxops"]["ms"] * 1e3
    return f"{rate / row['arithmetic']['peak']:.0%}"


def _timing_table(rows: list[Row]) -> str:
    header = ["Workload", *(f"{library.heading} ms" for library in LIBRARIES.values())]
    header += ["Beside the fastest", "Target", "Of peak", "jaxops MB", "XLA only MB", "Plain MB"]
    header += ["Compile s", "Plain compile s"]
    order = list(BY_TITLE)  # A GPU measures them in another.
    body = [
        [
            row["title"],
            *(_time(row.get(library)) for library in LIBRARIES),
            _ratio(row),
            _verdict(row),
            _share_of_peak(row),
            *(number(row.get(name, {}).get("megabytes")) for name in ("jaxops", "xla", "plain")),
            *_compile_times(row),
        ]
        for row in sorted(rows, key=lambda row: order.index(row["title"]))
    ]
    return markdown(header, body)


def _bandwidth_table(rows: list[Row]) -> str:
    """How fast each graph row moves its bytes, beside reading a table of its size in order."""
    body = []
    for row in rows:
        moved, best = row["traffic"]["gigabytes"], row["traffic"]["streaming"]
        rate = moved / row["jaxops"]["ms"] * 1e3
        body.append(
            [row["title"], f"{moved:.2f}", number(rate), number(best), f"{rate / best:.0%}"]
        )
    return markdown(["Workload", "GB moved", "GB/s", "Streaming GB/s", "Share"], body)


def _eager_table(rows: list[Row]) -> str:
    """Microseconds per eager call, against the larger of the limit and twice the plain call."""
    body = [
        [
            row["title"],
            number(row["jaxops"]),
            number(row["plain"]),
            "met" if row["jaxops"] <= max(_EAGER_LIMIT_US, 2 * row["plain"]) else "**missed**",
        ]
        for row in rows
    ]
    return markdown(["Op", "jaxops µs", "Plain JAX µs", "Target"], body)


def tables(groups: dict[str, list[Row]]) -> dict[str, str]:
    """A table for each group, by its name."""
    made = {}
    for group, rows in groups.items():
        made[group] = _eager_table(rows) if group == "eager" else _timing_table(rows)
        if moving := [row for row in rows if "traffic" in row and "ms" in row["jaxops"]]:
            made[f"{group}: memory traffic"] = _bandwidth_table(moving)
    return made


def report(results: Row) -> str:
    """The whole run, in Markdown."""
    sections = [f"## {name}\n\n{table}" for name, table in tables(results["groups"]).items()]
    return "\n\n".join([results["machine"], *sections, _LEGEND])
