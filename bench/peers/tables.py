"""The results as Markdown: a table for each section, and what each peer leaves out."""

import itertools
import re
import statistics
from collections.abc import Iterable, Iterator

from .results import Comparison, PeerTime, Results
from .sections import Section, sections

COLUMNS = ("Ours", "Floor", "Over floor", "Best peer, whole task", "Over ours", "Best peer, part of the task")


def text(value: str) -> str:
    return re.sub(r"[\\`*|<>\[\]&]", r"\\\g<0>", " ".join(value.split()))


def number(value: float) -> str:
    return f"{value:.{2 if value < 9.995 else 1 if value < 99.95 else 0}f}"


def line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def figures(rows: list[Comparison], names_peers: bool) -> list[str]:
    """Geometric means. A kind of peer that some row lacks has none."""

    def peer_us(peers: list[PeerTime | None]) -> float | None:
        return statistics.geometric_mean(peer.us for peer in peers if peer) if all(peers) else None

    def cell(peers: list[PeerTime | None]) -> str:
        us = peer_us(peers)
        return (number(us) if us else "") + (f" {text(peers[0].name)}" if names_peers and peers[0] else "")

    ours = statistics.geometric_mean(row.ours_us for row in rows)
    floor = statistics.geometric_mean(row.floor_us for row in rows)
    whole, partial = ([row.best_peer(whole_task) for row in rows] for whole_task in (True, False))
    whole_us = peer_us(whole)
    over_ours = number(whole_us / ours) if whole_us else ""
    return [number(ours), number(floor), number(ours / floor), cell(whole), over_ours, cell(partial)]


def table(section: Section) -> Iterator[str]:
    """The rows from one report end with their geometric mean."""
    yield f"### {text(section.title)}\n"
    yield line((section.sizes[0].upper() + section.sizes[1:], *COLUMNS))
    yield "|---" * (len(COLUMNS) + 1) + "|"
    for report, group in itertools.groupby(section.rows, lambda labelled: labelled[1].report):
        rows = list(group)
        for label, row in rows:
            yield line((text(label), *figures([row], names_peers=True)))
        if len(rows) > 1:
            cells = (f"Geometric mean, {text(report)}", *figures([row for _, row in rows], names_peers=False))
            yield line(f"**{cell}**" if cell else "" for cell in cells)
    omitted = sorted({(peer.name, peer.omits) for _, row in section.rows if (peer := row.best_peer(False))})
    yield ""
    if omitted:
        yield "\n".join(f"- {text(name)}: without {text(omits)}." for name, omits in omitted) + "\n"


def remarks(results: Results) -> Iterator[str]:
    software = ", ".join(f"{name} {version}" for name, version in results.software.items())
    yield text(f"Microseconds a call on one {results.gpu}; {software}.")
    # Only the short rows show the cost of a launch. Arithmetic may set the floor of the longer ones.
    extra = [row.read_us - row.floor_us for row in results.rows if row.read_us and row.floor_us < 5]
    if extra:
        yield f"Floors under 5 µs, timed again in the peers' process, differ by {statistics.median(extra):+.2f} µs."
    for row in results.rows:
        for failure in row.failures:
            yield text(f"Not timed on {row.case}: {failure}")


def markdown(results: Results) -> str:
    return "\n".join(itertools.chain(*map(table, sections(results)), remarks(results)))
