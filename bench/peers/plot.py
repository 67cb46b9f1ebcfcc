"""The results as one SVG: for each shape, our time and the best peers' over the floor."""

import math
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from .results import Comparison, Results
from .sections import Section, sections

# The page shows through, so each colour must stand out from both white and near black.
INK, BLUE, ORANGE = "#787d85", "#2f81f7", "#e06c00"
STYLE = {
    "font.size": 9,
    "svg.fonttype": "none",
    "svg.hashsalt": "ulpgate",  # the same results give the same file
    "text.color": INK,
    "text.parse_math": False,
    "xtick.color": INK,
    "ytick.color": INK,
}
MARKS: dict[str, dict[str, Any]] = {
    "ulpgate": {"marker": "o", "color": BLUE, "markersize": 6.5, "zorder": 4},
    "best peer that does the whole task": {"marker": "D", "color": ORANGE, "markersize": 5, "zorder": 3},
    "a faster peer that does less": {"marker": "D", "color": ORANGE, "markersize": 5, "fillstyle": "none"},
}

# In inches.
COLUMN_WIDTH, COLUMN_GAP, LETTER_WIDTH = 4.7, 0.3, 0.065
ROW_HEIGHT, TITLE_HEIGHT, TICKS_HEIGHT, LEGEND_HEIGHT = 0.17, 0.3, 0.25, 0.6


def ratios(row: Comparison) -> tuple[float, float, float]:
    """Times over the floor, in the order of MARKS. NaN is not drawn."""
    whole, partial = row.best_peer(True), row.best_peer(False)
    whole_us = whole.us if whole else math.nan
    partial_us = partial.us if partial and not partial.us >= whole_us else math.nan
    return row.ours_us / row.floor_us, whole_us / row.floor_us, partial_us / row.floor_us


def height(*stacked: Section) -> float:
    return sum(TITLE_HEIGHT + ROW_HEIGHT * len(section.rows) + TICKS_HEIGHT for section in stacked)


def draw_section(axes: Any, section: Section) -> None:
    places = range(len(section.rows))
    series = list(zip(*(ratios(row) for _, row in section.rows), strict=True))
    for (name, mark), values in zip(MARKS.items(), series, strict=True):
        axes.plot(values, places, linestyle="none", label=name, clip_on=False, **mark)

    drawn = [ratio for values in series for ratio in values if not math.isnan(ratio)]
    limits = (min(1, *drawn) / 1.01, max(2, *drawn) * 1.05)
    ticks = [
        tick for tick in (1, 1.5, 2, 3, 5, 10, 20, 50, 100) if tick <= limits[1] and (tick != 1.5 or limits[1] < 8)
    ]
    axes.set_xscale("log")
    axes.set_xticks(ticks, ["floor", *(f"{tick:g}\N{MULTIPLICATION SIGN}" for tick in ticks[1:])])
    axes.set_yticks(places, [label for label, _ in section.rows])
    axes.set(xlim=limits, ylim=(len(places) - 0.5, -0.5), frame_on=False, axisbelow=True)
    axes.minorticks_off()
    axes.tick_params(length=0, labelsize=8.5)
    axes.grid(color=INK, alpha=0.25, linewidth=0.6)
    axes.axvline(1, color=INK, linewidth=1.2)
    above = {"xy": (0, 1), "xycoords": "axes fraction", "textcoords": "offset points"}
    axes.annotate(section.title, xytext=(0, 4), weight="bold", size=10, **above)
    axes.annotate(section.sizes, xytext=(-4, 4), ha="right", style="italic", size=8.5, **above)


def draw_column(figure: Any, column: list[Section], left: float) -> None:
    """`left` is in inches."""
    width, total_height = figure.get_size_inches()
    letters = max(len(text) for section in column for text in (section.sizes, *(label for label, _ in section.rows)))
    label_width = min(LETTER_WIDTH * letters, COLUMN_WIDTH / 2)
    for i, section in enumerate(column):
        bottom = total_height - LEGEND_HEIGHT - height(*column[: i + 1]) + TICKS_HEIGHT
        corner = ((left + label_width) / width, bottom / total_height)
        size = ((COLUMN_WIDTH - label_width - COLUMN_GAP) / width, ROW_HEIGHT * len(section.rows) / total_height)
        draw_section(figure.add_axes((*corner, *size)), section)


def draw(results: Results, path: Path) -> None:
    columns: list[list[Section]] = [[], []]
    for section in sections(results):
        min(columns, key=lambda column: height(*column)).append(section)
    with matplotlib.rc_context(STYLE):
        figure = Figure((2 * COLUMN_WIDTH, LEGEND_HEIGHT + max(height(*column) for column in columns)))
        for i, column in enumerate(filter(None, columns)):
            draw_column(figure, column, i * COLUMN_WIDTH)
        title = f"Time over the floor on one {results.gpu}. Further left is faster."
        legend = {"loc": "upper center", "ncol": len(MARKS), "frameon": False, "title_fontsize": 11}
        figure.legend(*figure.axes[0].get_legend_handles_labels(), title=title, handletextpad=0.1, **legend)
        figure.savefig(path, transparent=True, bbox_inches="tight", metadata={"Date": None, "Creator": None})
