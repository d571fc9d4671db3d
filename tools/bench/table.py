"""The manual's table of results, from the files that some runs of the benchmarks wrote."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from rows import Row

# Each part of the table, and the groups that it holds.
PARTS = {
    "Whole-tensor sum": ["sum"],
    "Axes, rows and fusion": ["axis", "rows", "fused"],
    "Matmul": ["matmul", "matmul-compile"],
    "Tiles": ["tiles"],
    "Convolution": ["conv", "resnet50"],
    "Attention": ["attention", "attention-drawn"],
    "Selection and indexing": ["selection", "selection-drawn"],
    "Shapes of real models": ["models", "models-tuned"],
    "The cpu device": ["cpu"],
    "Transfers and ReduceSum": ["batch"],
    "Launching and compiling": ["launch", "compile"],
    "Calls of operations": ["calls"],
    "Python": ["python"],
    "Menus": ["menus"],
    "The cost of checks": ["checks"],
    "Bundles": ["bundle"],
    "Tuning": ["heuristic"],
    "Host work": ["no-gpu"],
}
# The groups whose single rows are too many to show.
ONLY_MEANS = "heuristic", "models", "models-tuned", "attention-drawn", "selection-drawn"
HEADING = "| Work | Kiln | Peer | Its time | Speed-up | Remarks |\n|---|---|---|---|---|---|\n"

# What each run measured of one workload beside one peer, the least speed-up first.
Runs = Sequence[Row]
Parts = Mapping[str, Sequence[Runs]]
# The text of a row under each heading, and the rows under each title.
Cells = list[str]
Table = dict[str, list[Cells]]


def read_parts(paths: Iterable[Path]) -> Parts:
    """The parts of which the files have rows. Throws if they lack a group of such a part."""
    groups: dict[str, dict[tuple[str, str | None], list[Row]]] = defaultdict(dict)
    for path in paths:
        for each in json.loads(path.read_text())["rows"]:
            row = Row(*(each[name] for name in ("workload", "kiln_us", "peer", "peer_us", "notes")))
            if row.peer is None and row.notes.keys() & {"tuning_s", "first_call_s"}:
                raise RuntimeError(f"{path} has no peer for {row.workload}; leave that run out")
            # Of two peers, the faster may change between runs.
            peer = None if each["group"] in PARTS["Axes, rows and fusion"] else row.peer
            if each["group"] not in ONLY_MEANS or row.workload.startswith("geometric mean"):
                groups[each["group"]].setdefault((row.workload, peer), []).append(row)
    found = {title: names for title, names in PARTS.items() if groups.keys() & names}
    if missing := [name for names in found.values() for name in names if name not in groups]:
        raise RuntimeError(f"these results lack some groups; run --only {' '.join(missing)}")
    return {
        title: [
            sorted(runs, key=lambda row: row.speed_up or row.kiln_us)
            for name in names
            for runs in groups[name].values()
        ]
        for title, names in found.items()
    }


def median_run(runs: Runs) -> Row:
    """The lower of two."""
    return runs[(len(runs) - 1) // 2]


def time_text(microseconds: float | None) -> str:
    """With three significant digits."""
    if microseconds is None:
        return ""
    rounded = float(f"{microseconds:.3g}")
    scale, unit = (1e6, "s") if rounded >= 1e6 else (1e3, "ms") if rounded >= 1e3 else (1, "µs")
    return f"{rounded / scale:#.3g}".rstrip(".") + f" {unit}"


def speed_up_text(row: Row) -> str:
    """A loss never rounds to 1.00."""
    if row.speed_up is None:
        return ""
    if 0.99 < row.speed_up < 1:
        return f"{min(row.speed_up, 0.999):.3f}"
    return f"{row.speed_up:.2f}"


def remarks(runs: Runs) -> str:
    """What the notes say that the times do not, and how far the runs differ."""
    notes = median_run(runs).notes
    found = [f"{notes[unit]:,} {unit}" for unit in ("TFLOP/s", "GB/s") if unit in notes][:1]
    if "TFLOP/s" in notes and "plan" in notes:
        found.append(f"`{re.split('[ ,]', str(notes['plan']))[0]}`")
    if "open_us" in notes:
        found.append(f"{time_text(float(notes['open_us']))} to open")
    if "import_us" in notes:
        found.append(f"{time_text(float(notes['import_us']))} to import")
    if "dry_over_launch" in notes:
        found.append(f"{float(notes['dry_over_launch']):.1f} launches on `dry`")
    if "extra_mib" in notes:
        found.append(f"{float(notes['extra_mib']):.0f} MiB beyond the tensors")
    if "least_at" in notes:
        found.append(f"{float(notes['least']):.2f} at least")
    elif "greatest" in notes:
        found.append(f"from {float(notes['least']):.2f} to {float(notes['greatest']):.2f}")
    if speed_up_text(runs[0]) != speed_up_text(runs[-1]):
        found.append(f"{speed_up_text(runs[0])} to {speed_up_text(runs[-1])} in {len(runs)} runs")
    return "; ".join(found)


def cells_of(runs: Runs) -> Cells:
    """A row of the table."""
    row = median_run(runs)
    times = time_text(row.kiln_us), row.peer or "", time_text(row.peer_us)
    return [row.workload.replace("*", r"\*"), *times, speed_up_text(row), remarks(runs)]


def table_text(table: Table) -> str:
    """In Markdown. Each part's title links to the section that has its method."""
    lines = []
    for title in PARTS:
        if title in table:
            anchor = title.lower().replace(",", "").replace(" ", "-")
            lines += [[f"**[{title}](#{anchor})**", *[""] * 5], *table[title]]
    return HEADING + "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def find_table(page: str) -> re.Match[str]:
    """Throws if the page has none."""
    found = re.search(re.escape(HEADING) + r"((?:\|.*\n)*)", page)
    if found is None:
        raise RuntimeError(f"the page has no table that starts with {HEADING.splitlines()[0]}")
    return found


def read_table(page: str) -> Table:
    """The reverse of `table_text`."""
    table: Table = {}
    rows: list[Cells] = []
    for line in find_table(page)[1].splitlines():
        if title := re.match(r"\| \*\*\[(.*)\]", line):
            rows = table[title[1]] = []
        else:
            rows.append([cell.strip() for cell in line.split("|")[1:-1]])
    return table


def with_parts(page: str, parts: Parts) -> str:
    """The page, with these parts of its table replaced. Throws if that would lose a row."""
    table = read_table(page)
    for title, rows in parts.items():
        old, table[title] = table.get(title, []), [cells_of(runs) for runs in rows]
        if lost := sorted({cells[0] for cells in old} - {cells[0] for cells in table[title]}):
            names = "; ".join(lost)
            raise RuntimeError(f"these results lack {names}; run those, or delete their rows")
    start, end = find_table(page).span()
    return page[:start] + table_text(table) + page[end:]
