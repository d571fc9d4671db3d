"""Holds the library's plans and generated code to the files in kernels/pins.

An unindented line of such a file is a call, as `kiln dump` takes it. Under it stands a line for
each target: a hash of the call's kernels, and its plan.
"""

import argparse
import hashlib
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

PINS = Path(__file__).resolve().parents[2] / "kernels/pins"
# The CPU's code is pinned as optimised IR, which needs neither the cpu module nor this machine.
STAGES = {"sm_80": "cuda", "sm_90a": "cuda", "cpu": "opt"}
REMEDY = """\
`tools/dev diff-kernels HEAD` shows how the kernels differ from the last commit's.
If the change is meant, `tools/dev pins` updates kernels/pins."""


class Dump(NamedTuple):
    plan: str
    code: str

    def pin(self):
        digest = hashlib.sha256(self.code.encode()).hexdigest()[:12] if self.code else "-"
        return f"{digest:12} {self.plan}"


def dump(options, call, target):
    """A call's plan and kernels. A call that is refused has no code."""
    process = subprocess.run(
        [
            *(options.command, "--load", options.library, "dump", *call.split()),
            *("--arch", target, "--emit", STAGES[target], "--json", "--verbose"),
        ],
        env={name: value for name, value in os.environ.items() if not name.startswith("KILN_")}
        | {"KILN_CACHE_DIR": ""},
        capture_output=True,
        text=True,
    )
    if process.returncode != 0:
        if "does not fit" not in process.stderr and options.action != "write":
            sys.exit(f"kiln dump {call} --arch {target} failed:\n{process.stderr}")
        return Dump("refused", "")
    kernels = json.loads(process.stdout)
    # Of a registered call's plan, the command knows only the vector size that it offered.
    plan = re.search("^kiln: plan: (?!vectors of)(.*)", process.stderr, re.M)
    return Dump(
        plan[1] if plan else ", ".join(kernel["name"] for kernel in kernels),
        "".join(kernel["text"] for kernel in kernels),
    )


def read(path):
    """Each call of a pin file, with its pin for each target."""
    calls, pins = {}, {}
    for line in filter(None, path.read_text().splitlines()):
        if line.startswith(" "):
            target, pin = line.split(maxsplit=1)
            pins[target] = pin
        else:
            pins = calls[line] = {}
    return calls


def dump_all(options, calls):
    """Each call's Dump for each target."""
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        found = pool.map(lambda call: {each: dump(options, call, each) for each in STAGES}, calls)
        dumps = dict(zip(calls, found, strict=True))
    for call, targets in dumps.items():
        if not any(each.code for each in targets.values()) and options.action != "write":
            sys.exit(f"kiln dump {call} is refused for every target")
    return dumps


def report_changes(path, pinned, dumps):
    """Prints each pin that differs, and gives their number."""
    changes = [
        f"{path.name}: {call}, for {target}\n  was {was}\n  is  {found.pin()}"
        for call, targets in dumps.items()
        for target, found in targets.items()
        if (was := pinned[call].get(target, "not pinned")) != found.pin()
    ]
    for change in changes:
        print(change)
    return len(changes)


def update(path, dumps):
    text = "".join(
        f"{call}\n" + "".join(f"  {target:6} {found.pin()}\n" for target, found in targets.items())
        for call, targets in dumps.items()
    )
    if text != path.read_text():
        path.write_text(text)


def write_kernels(folder, dumps):
    """One file for each call and target, for a diff to compare."""
    folder.mkdir(parents=True, exist_ok=True)
    for call, targets in dumps.items():
        name = re.sub(r"[^\w.,=]+", "_", call)
        for target, found in targets.items():
            (folder / f"{name}.{target}").write_text(f"plan: {found.plan}\n{found.code}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["check", "update", "write"])
    parser.add_argument("command", help="the kiln command")
    parser.add_argument("library", help="calls.cpp, built against the command's library")
    parser.add_argument("--folder", type=Path, help="where `write` puts the kernels")
    options = parser.parse_args()

    changed = total = 0
    for path in sorted(PINS.glob("*.txt")):
        pinned = read(path)
        dumps = dump_all(options, pinned)
        if options.action == "write":
            write_kernels(options.folder / path.stem, dumps)
            continue
        changed += report_changes(path, pinned, dumps)
        total += len(dumps) * len(STAGES)
        if options.action == "update":
            update(path, dumps)
    if options.action != "write":
        print(f"{changed} of {total} pins changed")
    if options.action == "check" and (changed or not total):
        sys.exit(REMEDY)


if __name__ == "__main__":
    main()
