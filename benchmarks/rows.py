"""A measured row: a workload's title, and what each library did with it."""

from typing import Any

from benchmarks.catalogue import BY_TITLE, LIBRARIES
from benchmarks.workloads import SPECIALISTS

Row = dict[str, Any]

_PEERS = [name for name in LIBRARIES if name not in ("jaxops", "xla")]


def speedup(row: Row, peer: str | None, ours: str = "jaxops") -> float | None:
    """The peer's time over ours, if both ran."""
    times = [row.get(library, {}).get("ms") for library in (peer or "", ours)]
    return times[0] / times[1] if all(times) else None


def fastest_peer(row: Row) -> str | None:
    """Of those that ran, as jaxops did."""
    ran = (peer for peer in _PEERS if speedup(row, peer))
    return min(ran, key=lambda peer: row[peer]["ms"], default=None)


def peer_name(row: Row, peer: str) -> str:
    """The name that a reader knows it by."""
    op = BY_TITLE[row["title"]].op.removeprefix("xla ")
    return SPECIALISTS[op] if peer == "specialist" else LIBRARIES[peer].heading


def number(value: float | None) -> str:
    """With no more digits than a benchmark can tell."""
    return "" if value is None else f"{value:,.0f}" if value >= 20 else f"{value:.1f}"


def markdown(header: list[str], body: list[list[str]]) -> str:
    """A table, without the columns that are empty."""
    used = [i for i in range(len(header)) if any(line[i] for line in body)]
    lines = [header, ["---"] * len(header), *body]
    return "\n".join("| " + " | ".join(line[i] for i in used) + " |" for line in lines)
