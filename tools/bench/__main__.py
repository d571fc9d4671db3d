"""Checks and times Kiln beside its peers, prints a table of speed-ups, and writes JSON."""

import argparse
import importlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path

import bundles
import cpu
import menus
import programs
import resnet
from rows import HEADING, Row, format_row
from settings import PEERS, Settings

Group = Callable[[Settings], Iterator[Row]]


def of_program(rows: Callable[[Path], Iterator[Row]]) -> Group:
    """A group that a C++ program times whole."""
    return lambda settings: (row for row in rows(settings.build) if settings.wants(row.workload))


def with_package(group: Group) -> Group:
    """A group that imports the build's `kiln`, in this process or in those that it starts."""

    def rows(settings: Settings) -> Iterator[Row]:
        folder = settings.build / "python"
        if not (folder / "kiln").is_dir():
            raise RuntimeError(f"{folder} has no kiln; build with -DKILN_BUILD_PYTHON=ON")
        if sys.path[0] != str(folder):
            sys.path.insert(0, str(folder))
            paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
            os.environ["PYTHONPATH"] = os.pathsep.join(paths)
        return group(settings)

    return rows


def of_module(name: str, function: str = "rows") -> Group:
    """A group that needs PyTorch, which is imported only if the group runs."""
    return with_package(lambda settings: getattr(importlib.import_module(name), function)(settings))


GROUPS = {
    "launch": of_program(programs.launch_rows),
    "calls": of_program(programs.call_rows),
    "compile": of_program(programs.compile_rows),
    "checks": of_program(programs.check_rows),
    "batch": of_program(programs.batch_rows),
    "no-gpu": of_program(programs.no_gpu_rows),
    "cpu": cpu.rows,
    "cpu-models": with_package(cpu.model_rows),
    "bundle": bundles.rows,
    "menus": menus.rows,
    "sum": of_module("sums"),
    "axis": of_module("axis"),
    "rows": of_module("row_operations"),
    "fused": of_module("fused"),
    "matmul": of_module("matmul"),
    "matmul-compile": of_program(programs.matmul_compile_rows),
    "tiles": of_module("tiles"),
    "conv": of_module("conv"),
    "attention": of_module("attention"),
    "attention-drawn": of_module("attention", "drawn_rows"),
    "selection": of_module("selection"),
    "selection-drawn": of_module("selection", "drawn_rows"),
    "models": of_module("gpu_models"),
    "models-tuned": of_module("gpu_models", "tuned_rows"),
    "resnet50": resnet.rows,
    "heuristic": of_module("heuristic"),
    "python": of_module("python_calls"),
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
        help=f"some of: {', '.join(GROUPS)}; "
        "all but no-gpu, cpu, cpu-models and matmul-compile need a GPU",
    )
    parser.add_argument(
        "--match",
        type=re.compile,
        default=re.compile(""),
        metavar="REGEX",
        help="only the workloads in whose name it is found",
    )
    parser.add_argument(
        "--peers",
        nargs="*",
        choices=PEERS,
        default=PEERS,
        metavar="PEER",
        help=f"some or none of: {', '.join(PEERS)}",
    )
    parser.add_argument(
        "--build", type=Path, default=programs.ROOT / "build", help="the build folder"
    )
    parser.add_argument(
        "--cache", type=Path, help="a folder that keeps the tuned plans for a later run"
    )
    parser.add_argument(
        "--baseline",
        type=Path,
        help="a folder with bin/kiln_bench_menus, built against another version of Kiln",
    )
    parser.add_argument("--seed", type=int, default=1, help="for the groups that draw their sizes")
    parser.add_argument("--json", type=Path, help="where to write; bench.json in the build folder")
    arguments = parser.parse_args()
    build = arguments.build.resolve()
    peers = frozenset(arguments.peers)
    settings = Settings(
        build, arguments.cache, arguments.match, peers, arguments.baseline, arguments.seed
    )

    devices = subprocess.run(
        [build / "bin/kiln", "devices", "--json"], check=True, stdout=subprocess.PIPE
    ).stdout
    print(HEADING)
    rows = []
    try:
        for group in arguments.only:
            for row in GROUPS[group](settings):
                print(format_row(row), flush=True)
                rows.append({"group": group} | asdict(row) | {"speed_up": row.speed_up})
    finally:  # A failure keeps what was measured before it.
        report = {"version": 1, "devices": json.loads(devices), "rows": rows}
        (arguments.json or build / "bench.json").write_text(json.dumps(report, indent=2) + "\n")


try:
    main()
except (ImportError, OSError, RuntimeError, subprocess.CalledProcessError) as error:
    sys.exit(f"tools/bench: {error}")
