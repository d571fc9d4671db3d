"""Rewrites the parts of the table in docs/performance.md that some runs have, and its chart."""

import argparse
import sys
from pathlib import Path

from chart import write_chart
from programs import ROOT
from table import read_parts, read_table, with_parts


def main() -> None:
    """Changes nothing unless each of those parts is whole."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, nargs="+", help="files that tools/bench wrote")
    parts = read_parts(parser.parse_args().results)
    page = ROOT / "docs/performance.md"
    text = with_parts(page.read_text("utf-8"), parts)
    write_chart(read_table(text), page.with_name("speed-ups.svg"))
    page.write_text(text, "utf-8")


try:
    main()
except (OSError, RuntimeError) as error:
    sys.exit(f"tools/bench/publish.py: {error}")
