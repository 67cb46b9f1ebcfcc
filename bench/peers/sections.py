"""The rows of the results under headings, each with a short label. The plot and the tables share them."""

from collections import Counter
from typing import NamedTuple

from .report import Case
from .results import Comparison, Results

# For each operator: its title, and the sizes in a label with their names.
OPERATORS = {
    "gemm": ("GEMM", {"m": "M", "n": "N", "k": "K"}),
    "mla": ("MLA", {"batch": "batch", "kv_len": "keys", "heads": "heads"}),
    "moe": ("MoE", {"tokens": "tokens", "experts": "experts", "d_hidden": "hidden", "d_expert": "inner"}),
    "quant": ("Quantization", {"m": "M", "k": "K"}),
}
CACHES = {"bf16": "bf16", "e4m3fn": "fp8", "mxfp4": "MXFP4"}


class Section(NamedTuple):
    title: str
    sizes: str
    rows: list[tuple[str, Comparison]]


def label(row: Comparison, names_kernel: bool) -> str:
    case = Case.parse(row.case)
    if case.op not in OPERATORS:
        return row.case
    words = [case.params.get(key, "") for key in (*OPERATORS[case.op][1], "variant", "lengths", "values", "config")]
    words += ["a16w4" if case.params.get("act_quant") == "none" else "", row.remarks, row.kernel * names_kernel]
    return ", ".join(filter(None, words))


def sections(results: Results) -> list[Section]:
    """By operator and cache format. Within each, rows keep the order of the reports."""
    times_seen = Counter(row.case for row in results.rows)
    found: dict[str, Section] = {}
    for row in results.rows:
        case = Case.parse(row.case)
        title, sizes = OPERATORS.get(case.op, (case.op, {"": "case"}))
        if case.op == "mla":
            kv_dtype = case.params.get("kv_dtype", "bf16")
            title += f", {CACHES.get(kv_dtype, kv_dtype)} cache"
        section = found.setdefault(title, Section(title, ", ".join(sizes.values()), []))
        section.rows.append((label(row, times_seen[row.case] > 1), row))
    return sorted(found.values(), key=lambda section: section.title.lower())
