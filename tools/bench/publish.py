"""Rewrites the table of docs/performance.md and its chart, from the results of some runs."""

import argparse
import sys
from pathlib import Path

from chart import write_chart
from programs import ROOT
from table import read_parts, with_table


def main() -> None:
    """Changes nothing unless the results are whole."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="files that tools/bench wrote")
    parts = read_parts(parser.parse_args().results)
    page = ROOT / "docs/performance.md"
    text = with_table(page.read_text("utf-8"), parts)
    write_chart(parts, page.with_name("speed-ups.svg"))
    page.write_text(text, "utf-8")


try:
    main()
except (OSError, RuntimeError) as error:
    sys.exit(f"tools/bench/publish.py: {error}")
