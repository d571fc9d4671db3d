"""Checks and times Kiln beside its peers, prints a table of speed-ups, and writes JSON."""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import programs
from rows import HEADING, Row, format_row


def sum_rows(build: Path) -> Iterator[Row]:
    """Imports PyTorch only for the groups that need it."""
    import sums

    return sums.sum_rows(build)


GROUPS: dict[str, Callable[[Path], Iterator[Row]]] = {
    "launch": programs.launch_rows,
    "compile": programs.compile_rows,
    "checks": programs.check_rows,
    "no-gpu": programs.no_gpu_rows,
    "sum": sum_rows,
}


def main() -> None:
    """Runs the groups that the command line names."""
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=GROUPS,
        default=list(GROUPS),
        metavar="GROUP",
        help=f"some of: {', '.join(GROUPS)}; all but no-gpu need a GPU",
    )
    parser.add_argument(
        "--build", type=Path, default=programs.ROOT / "build", help="the build folder"
    )
    parser.add_argument("--json", type=Path, help="where to write; bench.json in the build folder")
    arguments = parser.parse_args()
    build = arguments.build.resolve()

    devices = subprocess.run(
        [build / "bin/kiln", "devices", "--json"], check=True, stdout=subprocess.PIPE
    ).stdout
    print(HEADING)
    rows = []
    for group in arguments.only:
        for row in GROUPS[group](build):
            print(format_row(row), flush=True)
            rows.append(asdict(row) | {"speed_up": row.speed_up})
    report = {"version": 1, "devices": json.loads(devices), "rows": rows}
    (arguments.json or build / "bench.json").write_text(json.dumps(report, indent=2) + "\n")


try:
    main()
except (ImportError, OSError, RuntimeError, subprocess.CalledProcessError) as error:
    sys.exit(f"tools/bench: {error}")
