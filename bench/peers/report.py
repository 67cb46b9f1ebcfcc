"""The timed rows of a report of `ulpgate bench` or `ulpgate gate`."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


class InputError(Exception):
    pass


class NoPeers(Exception):
    """The case asks for something that the peers here do not compute."""


@dataclass(frozen=True)
class Case:
    op: str
    params: Mapping[str, str]

    @staticmethod
    def parse(line: str) -> "Case":
        op, *words = line.split()
        return Case(op, {key: value for key, _, value in (word.partition("=") for word in words)})

    def size(self, key: str) -> int:
        """A report names every size, and leaves out the other parameters where they have their defaults."""
        size = int(self.params.get(key, 0))
        if size < 1:
            raise NoPeers(f"{key} is not positive")
        return size

    def require_only(self, *keys: str, **choices: tuple[str, ...]) -> None:
        """`keys` may have any value. Peers always get normal values, whatever the case's family."""
        for key, value in self.params.items():
            if key not in (*keys, "values", "seed", "config") and value not in choices.get(key, ()):
                raise NoPeers(f"no peer takes {key}={value}")


@dataclass(frozen=True)
class Row:
    report: str  # the file's name, without its folder and suffix
    kernel: str
    case: str
    ours_us: float
    floor_us: float
    remarks: str
    least_bytes: float
    flops: float


def read_report(path: Path) -> tuple[str, list[Row]]:
    """The name of the GPU, and the rows."""
    try:
        report = json.loads(path.read_text())
        rows = []
        for entry in report["benchmarks"]:
            if "floor_us" not in entry:
                continue
            kernel, case = entry["name"].split("/iterations:")[0].split("/", 1)
            seconds = entry["real_time"] / 1e6
            work = (entry["bytes_per_second"] * seconds, entry["flops_per_second"] * seconds)
            times = (entry["real_time"], entry["floor_us"])
            if not case.strip() or not all(us > 0 for us in times):
                raise ValueError(f"{entry['name']} has no case, or a time that is not positive")
            rows.append(Row(path.stem, kernel, case, *times, entry.get("label", ""), *work))
        gpu = report["device"]["description"]
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a report of `ulpgate bench`: {error!r}") from error
    if not rows:
        raise InputError(f"{path} has no row that was timed on a GPU")
    return gpu, rows
