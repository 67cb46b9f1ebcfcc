"""Our times, the floors and the peers' times, as `time` writes them and `plot` reads them."""

import json
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

from .report import InputError

VERSION = 1


@dataclass(frozen=True)
class PeerTime:
    name: str
    config: str
    us: float
    error: float  # the norm of the difference from an f32 reference, over the reference's
    whole_task: bool
    omits: str  # the part of the task that it does not do


@dataclass
class Comparison:
    report: str
    kernel: str
    case: str
    ours_us: float
    floor_us: float
    remarks: str = ""
    read_us: float | None = None  # the floor's read, timed again in the peers' process
    peers: list[PeerTime] = field(default_factory=list)  # the fastest configuration of each
    failures: list[str] = field(default_factory=list)

    def best_peer(self, whole_task: bool) -> PeerTime | None:
        peers = [peer for peer in self.peers if peer.whole_task == whole_task]
        return min(peers, key=lambda peer: peer.us) if peers else None


@dataclass
class Results:
    gpu: str
    software: dict[str, str]
    rows: list[Comparison] = field(default_factory=list)

    def write(self, path: Path) -> None:
        path.write_text(json.dumps({"version": VERSION, **asdict(self)}, indent=1) + "\n")


def known_fields(kind: type, entry: dict[str, Any]) -> dict[str, Any]:
    """A later writer may add fields without a new version."""
    return {known.name: entry[known.name] for known in fields(kind) if known.name in entry}


def read_results(path: Path) -> Results:
    try:
        stored = json.loads(path.read_text())
        if stored["version"] != VERSION:
            raise InputError(f"{path} has version {stored['version']}, and this program reads version {VERSION}")
        results = Results(stored["gpu"], stored["software"])
        for row in stored["rows"]:
            peers = [PeerTime(**known_fields(PeerTime, peer)) for peer in row["peers"]]
            if not all(us > 0 for us in (row["ours_us"], row["floor_us"], *(peer.us for peer in peers))):
                raise ValueError(f"a time of {row['case']} is not positive")
            results.rows.append(Comparison(**known_fields(Comparison, {**row, "peers": peers})))
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a file of the `time` command: {error!r}") from error
    return results
