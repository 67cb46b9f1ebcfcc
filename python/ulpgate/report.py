"""What compare, verify, fuzz and bench give back."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass
from typing import Any

_FAILURES_SHOWN = 3


class VerificationError(AssertionError):
    """A check failed, or nothing was checked."""

    def __init__(self, report: Report) -> None:
        super().__init__(str(report))
        self.report = report


@dataclass(frozen=True)
class Check:
    """One kernel on one case, or a campaign's `count` cases that passed or were skipped."""

    kernel: str
    case: str
    outcome: str  # "passed", "failed", "skipped" or "known"
    count: int
    text: str  # how sharp a pass was, why it was skipped, or all about the failure
    kind: str = ""  # of a failure, such as "bound"
    likely_cause: str = ""
    noise: float | None = None  # the RMS error over the most that the profile predicts

    @classmethod
    def from_json(cls, check: dict[str, Any]) -> Check:
        sharpness, failure = check["sharpness"], check.get("failure", {})
        text = failure.get("text") or check.get("reason") or sharpness["text"]
        noise = sharpness.get("noise", sharpness.get("noise_advice"))
        return cls(
            check["kernel"],
            check["case"],
            check["outcome"],
            check["count"],
            text,
            failure.get("kind", ""),
            failure.get("likely_cause", ""),
            noise,
        )

    def __str__(self) -> str:
        subject = f"{self.kernel}  {self.case}".lstrip()
        if self.outcome == "failed":
            return f"FAIL  {subject}\n{textwrap.indent(self.text.rstrip(), '      ')}"
        word = {"passed": "pass", "skipped": "skip"}.get(self.outcome, self.outcome)
        return f"{word}  {subject}  ({self.text})"


class Report:
    """True if something passed and nothing failed. `json` is the report that --json writes."""

    def __init__(self, json: dict[str, Any]) -> None:
        self.json = json
        self.passed: int = json["summary"]["passed"]
        self.failed: int = json["summary"]["failed"]
        self.skipped: int = json["summary"]["skipped"]
        self.checks = [Check.from_json(check) for check in json["checks"]]
        self.failures = [check for check in self.checks if check.outcome == "failed"]
        self.benchmarks: list[dict[str, Any]] = json.get("benchmarks", [])

    def __bool__(self) -> bool:
        return self.passed > 0 and self.failed == 0

    def __str__(self) -> str:
        lines = [f"{self.passed} passed, {self.failed} failed, {self.skipped} skipped"]
        lines += [
            f"kernel {kernel['name']}: profile {kernel['profile']}; {kernel['limits']}"
            for kernel in self.json["kernels"]
        ]
        shown = self.failures or (self.checks if len(self.checks) <= _FAILURES_SHOWN or not self else [])
        lines += map(str, shown[:_FAILURES_SHOWN])
        return "\n".join(lines)

    __repr__ = __str__

    def require(self) -> Report:
        """Itself if it is true. Otherwise it raises VerificationError."""
        __tracebackhide__ = True  # pytest then shows the user's line
        if not self:
            raise VerificationError(self)
        return self
