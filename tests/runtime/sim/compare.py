"""Runs the faulty kernels on the simulator, and on a GPU under each tool of compute-sanitizer.

Prints a Markdown table of who reported what. A cell is "line" if the report has the simulator's
lines, "yes" if it has not, "crash" or "hang" if the run ended so with no report, and "-" if it was
silent. Kernels that a GPU may never finish are not run there.
"""

import argparse
import os
import re
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TOOLS = {
    "memcheck": ["--report-api-errors", "no", "--padding", "128"],
    "racecheck": ["--force-blocking-launches"],
    "initcheck": [],
    "synccheck": [],
}
SILENT = "-"
LINE = re.compile(r"\w+\.cpp:\d+")
SUMMARY = re.compile(r"(?:ERROR|RACECHECK) SUMMARY: (\d+)")
# What each tool's reports begin with. The summary alone also counts failed driver calls.
REPORT = re.compile(r"^=+ (Invalid |Uninitialized |Barrier error|Cluster |.*Race reported)", re.M)


def run(command, timeout, **variables):
    """The exit status and the output. After the timeout, the status is None."""
    with subprocess.Popen(
        command,
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            output = process.communicate(timeout=timeout)[0]
        except subprocess.TimeoutExpired:
            # The checker's child holds the GPU, so the whole group must go.
            os.killpg(process.pid, signal.SIGKILL)
            return None, process.communicate()[0]
        return process.returncode, output


class Comparison:
    def __init__(self, options, cache):
        self.options = options
        self.program = options.binaries / "kiln_run_faulty"
        self.variables = {"KILN_DEVICE": "cuda", "KILN_LINE_INFO": "1", "KILN_CACHE_DIR": cache}
        self.lines = {}

    def simulate(self, name):
        status, output = run([self.program, name], self.options.timeout, KILN_DEVICE="sim")
        self.lines[name] = set(LINE.findall(output))
        return "line" if status == 1 and self.lines[name] else SILENT

    def check(self, tool, names, flags):
        """What one tool makes of one process that runs these kernels."""
        command = [self.options.sanitizer, "--tool", tool, *TOOLS[tool], self.program]
        timeout = self.options.timeout + len(names)
        status, output = run([*command, *flags, *names], timeout, **self.variables)
        if self.options.logs:
            stem = "".join([tool, *flags, "-", names[0], "-and-more" * (len(names) > 1)])
            (self.options.logs / f"{stem}.txt").write_text(output, "utf-8")
        if REPORT.search(output):
            lines = set(LINE.findall(output))
            return "line" if all(self.lines[name] <= lines for name in names) else "yes"
        if status is None:
            return "hang"
        if status != 0:
            return "crash"
        return SILENT if SUMMARY.findall(output) == ["0"] else "yes"

    def check_all(self, batches):
        """The cell for each (tool, name, flags). Only a batch that is not silent is split."""
        cells = {}
        with ThreadPoolExecutor(self.options.jobs) as pool:

            def start(tool, names, flags):
                return tool, names, flags, pool.submit(self.check, tool, names, flags)

            pending = [start(tool, names, flags) for names, flags in batches for tool in TOOLS]
            while pending:
                tool, names, flags, future = pending.pop(0)
                if future.result() == SILENT or len(names) == 1:
                    cells |= {(tool, name, flags): future.result() for name in names}
                else:
                    pending += [start(tool, [name], flags) for name in names]
        return cells


def print_table(rows):
    for row in [rows[0], ["---"] * len(rows[0]), *rows[1:]]:
        print("|", " | ".join(row), "|")


def compare(comparison):
    listed = subprocess.run([comparison.program], check=True, capture_output=True, text=True)
    kernels = [line.split("\t") for line in listed.stdout.splitlines()]
    simulated = {name: comparison.simulate(name) for name, _, _ in kernels}
    first = kernels[0][0]
    if (found := comparison.check("memcheck", [first], ("--mended",))) != SILENT:
        sys.exit(f"memcheck gives '{found}' for the mended {first}; see why with --logs FOLDER")

    kinds = {kind: [] for _, kind, _ in kernels}
    for name, kind, _ in kernels:
        kinds[kind].append(name)
    ending = {name for name, _, fate in kernels if fate == "ends"}
    faulty = [[name for name in names if name in ending] for names in kinds.values()]
    mended = [list(simulated)[start::3] for start in range(3)]
    cells = comparison.check_all(
        [(names, ()) for names in faulty if names] + [(names, ("--mended",)) for names in mended]
    )

    found = {name: [cells.get((tool, name, ()), "not run") for tool in TOOLS] for name in simulated}
    rows = [["Kernel", "Fault", "Simulator", *TOOLS, "Not silent on the twin"]]
    for name, kind, _ in kernels:
        noisy = [tool for tool in TOOLS if cells[tool, name, ("--mended",)] != SILENT]
        rows.append([name, kind, simulated[name], *found[name], ", ".join(noisy) or SILENT])
    print_table(rows)
    print()
    rows = [["Fault", "Kernels", "Simulator", "Run on the GPU", "compute-sanitizer"]]
    for kind, names in [*kinds.items(), ("all", list(simulated))]:
        counts = [
            len(names),
            sum(simulated[name] != SILENT for name in names),
            sum(name in ending for name in names),
            sum(not {"line", "yes"}.isdisjoint(found[name]) for name in names),
        ]
        rows.append([kind, *map(str, counts)])
    print_table(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binaries", type=Path, help="the folder that holds kiln_run_faulty")
    parser.add_argument("--sanitizer", default="compute-sanitizer", help="its path, if not on PATH")
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument("--timeout", type=float, default=15, help="seconds for one kernel")
    parser.add_argument("--logs", type=Path, help="a folder for each run's output")
    options = parser.parse_args()
    if options.logs:
        options.logs.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as cache:
        try:
            compare(Comparison(options, cache))
        except FileNotFoundError as error:
            sys.exit(f"cannot run {error.filename}; see --help for where it is sought")


if __name__ == "__main__":
    main()
