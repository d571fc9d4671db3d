"""The manual's chart: a bar for each row of the table that has a peer."""

from pathlib import Path

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from table import Table

GAIN = "#2166ac"
LOSS = "#d6604d"
TICKS = 0.25, 0.5, 1, 2, 4, 8
INCHES_PER_LINE = 0.19


def draw(axes: Axes, table: Table) -> int:
    """Bars start from 1, on a scale where twice as fast is as long as half as fast."""
    line = 0
    left_of_axes = axes.get_yaxis_transform()
    label = {"x": -0.01, "ha": "right", "va": "center", "transform": left_of_axes}
    for title, rows in table.items():
        compared = [(work, peer, ratio) for work, _, peer, _, ratio, _ in rows if ratio]
        if compared:
            axes.text(y=line + 1, s=title, weight="bold", **label)
            line += 2
        for work, peer, ratio in compared:
            speed_up = float(ratio)
            axes.text(y=line, s=f"{work}, over {peer}".replace("\\*", "*"), **label)
            bar = axes.barh(line, speed_up - 1, left=1, color=GAIN if speed_up >= 1 else LOSS)
            axes.bar_label(bar, [ratio], padding=3)
            line += 1
    return line


def write_chart(table: Table, path: Path) -> None:
    """An SVG whose text is text, and whose bytes depend only on the figures."""
    matplotlib.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "kiln", "font.size": 9})
    figure = Figure()
    axes = figure.add_subplot()
    lines = draw(axes, table)
    figure.set_size_inches(6, lines * INCHES_PER_LINE)
    axes.set(xscale="log", ylim=(lines, 0), yticks=[], xmargin=0.1)
    axes.use_sticky_edges = False
    axes.set_xticks(TICKS, [f"{tick}" for tick in TICKS])
    axes.minorticks_off()
    axes.tick_params(top=True, labeltop=True)
    axes.grid(axis="x", alpha=0.3)
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_title("Speed-up: the peer's time over Kiln's. Losses go left.")
    figure.savefig(path, bbox_inches="tight", metadata={"Date": None, "Creator": None})
