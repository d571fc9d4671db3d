"""The manual's links lead somewhere, and its lessons quote code that the tests run."""

import re
import unittest

from command import EXAMPLES, ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def unindented(code):
    return "\n".join(line.strip() for line in code.splitlines())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


class Manual(unittest.TestCase):
    def test_the_tutorial_and_the_reference_quote_the_examples(self):
        code = "\n".join(unindented(path.read_text()) for path in EXAMPLES.glob("*.[ch]pp"))
        names = "tutorial", "language", "tuning", "elementwise", "reductions", "bundles"
        for name in (*names, "embedding", "batch", "hopper-matmul", "operations", "tiles"):
            snippets = re.findall(r"(?s)```cpp\n(.*?)```", (ROOT / f"docs/{name}.md").read_text())
            self.assertTrue(snippets)
            self.assertEqual([text for text in snippets if unindented(text) not in code], [])

    def test_every_link_within_the_project_has_its_file_and_its_heading(self):
        for page in PAGES:
            prose = re.sub(r"(?s)```.*?```|`[^`]*`", "", page.read_text())
            for path, anchor in re.findall(r"\]\(([^):#]*)(?:#([^)]*))?\)", prose):
                with self.subTest(page=page.name, path=path, anchor=anchor):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        self.assertIn(anchor, anchors(target))
