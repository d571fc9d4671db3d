"""The benchmarks' results become the manual's table, and its chart shows the same figures."""

import json
import re
import sys
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from command import ROOT

sys.path.append(str(ROOT / "tools/bench"))
import table

OLD_SUMS = (
    "| **[Whole-tensor sum](#whole-tensor-sum)** |  |  |  |  |  |\n| geometric mean | old |\n"
)
PAGE = f"Before.\n\n{table.HEADING}{OLD_SUMS}\nAfter.\n"


def row(group, workload, kiln_us, peer_us=None, peer="peer", **notes):
    peer = peer if peer_us else None
    return {
        "group": group,
        "workload": workload,
        "kiln_us": kiln_us,
        "peer": peer,
        "peer_us": peer_us,
        "notes": notes,
    }


EVERY_GROUP = [row(group, "geometric mean", 1) for part in table.PARTS.values() for group in part]


def page_of(*runs):
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.json") for number in range(len(runs))]
        for path, rows in zip(paths, runs, strict=True):
            path.write_text(json.dumps({"version": 1, "rows": rows}))
        return table.with_parts(PAGE, table.read_parts(paths))


class Results(unittest.TestCase):
    def test_the_table_replaces_the_old_one_and_nothing_else(self):
        page = page_of([*EVERY_GROUP, row("sum", "a*b", 999.6, 2_500_000, **{"GB/s": 3000})])
        self.assertIn("| a\\*b | 1.00 ms | peer | 2.50 s | 2501.00 | 3,000 GB/s |\n", page)
        self.assertRegex(page, r"\ABefore.\n\n(\|.*\n)+\nAfter.\n\Z")
        self.assertNotIn("old", page)

    def test_a_row_is_the_run_with_the_median_speed_up(self):
        times = (10, 30, "eager"), (40, 20, "compiled"), (200, 300, "eager")
        page = page_of(EVERY_GROUP, *([row("axis", "x", *each)] for each in times))
        self.assertIn("| x | 200 µs | eager | 300 µs | 1.50 | 0.50 to 3.00 in 3 runs |\n", page)

    def test_the_least_loss_shows_as_a_loss(self):
        self.assertIn("| 0.999 |", page_of([*EVERY_GROUP, row("sum", "x", 100, 99.99)]))

    def test_a_part_with_no_results_stays_as_it_was(self):
        page = page_of([row("tiles", "x", 1)])
        self.assertIn(f"{OLD_SUMS}| **[Tiles](#tiles)** |", page)

    def test_results_that_lack_a_group_of_their_part_are_refused(self):
        with self.assertRaisesRegex(RuntimeError, "run --only rows fused$"):
            page_of([row("axis", "x", 1)])

    def test_results_that_lack_a_row_of_the_old_table_are_refused(self):
        with self.assertRaisesRegex(RuntimeError, "lack geometric mean; run those"):
            page_of([each | {"workload": "geometric mean of 2"} for each in EVERY_GROUP])

    def test_a_run_that_only_tuned_is_refused(self):
        with self.assertRaisesRegex(RuntimeError, "1.json has no peer for x"):
            page_of(EVERY_GROUP, [row("sum", "x", 1, tuning_s=0.5)])

    def test_the_manuals_chart_has_each_speed_up_of_its_table(self):
        page = (ROOT / "docs/performance.md").read_text("utf-8").replace("\\*", "*")
        first_table = re.search(r"(?m)(^\|.*\n)+", page)[0]
        rows = re.findall(r"(?m)^\| (.*) \| .* \| (.*) \| .* \| ([\d.]+) \| .*\|$", first_table)
        chart = ElementTree.parse(ROOT / "docs/speed-ups.svg")
        texts = [text.text for text in chart.findall(".//{*}text")]
        bars = [(text, texts[i + 1]) for i, text in enumerate(texts) if ", over " in text]
        self.assertTrue(rows)
        self.assertEqual(bars, [(f"{work}, over {peer}", ratio) for work, peer, ratio in rows])
