"""kiln dump --emit html: the page as text, and in a browser."""

import html
import json
import re
import shutil
import subprocess
import unittest

from command import LIBRARIES, CommandTest

CHROMIUM = shutil.which("chromium")
MINE = "--load", LIBRARIES / "libregistering.so", "dump", "mykernel", "f16:1024", "--emit"
HOSTILE = "</title></div><script>document.title = 1</script><img src=x>&amp;'"

# Points at the lines that hold each text, and leaves what lit up, pane by pane, in the page.
POINTER = """<script>
const lines = [...document.querySelectorAll("[data-s]")];
const lit = TEXTS.map((text) => {
  const line = lines.find((line) => line.textContent.includes(text));
  line.dispatchEvent(new MouseEvent("mouseover", { bubbles: true }));
  return [...document.querySelectorAll("section")].map((pane) =>
    [...pane.querySelectorAll(".lit")].map((line) => line.textContent).join("\\n"));
});
const name = document.querySelector("h1").textContent;
document.body.textContent = JSON.stringify({ lit, name, title: document.title });
</script>"""


class Page(CommandTest):
    def hostile_page(self):
        path = self.folder / "<b onclick='x'>\"&.kir"
        body = f'parameter "{HOSTILE}" rank=0 : f32\nprint "{HOSTILE}"'
        path.write_text(f'kir 1\nkernel "{HOSTILE}" {{\n{body}\n}}')
        return self.text("dump", path, "--emit", "html")

    def browse(self, page, *texts):
        path = self.folder / "page.html"
        path.write_text(page + POINTER.replace("TEXTS", json.dumps(texts)))
        # The sandbox cannot start as root, and the page is the test's own.
        options = "--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"
        command = CHROMIUM, *options, f"--user-data-dir={self.folder}/profile", path.as_uri()
        document = subprocess.run(command, capture_output=True, check=True, text=True).stdout
        return json.loads(html.unescape(re.search("<body>(.*)</body>", document, re.S)[1]))

    def test_the_statistics_are_on_top_and_nothing_is_fetched(self):
        page = self.text("dump", "sum", "f32:100000", "--emit", "html")
        (stats,) = self.json("dump", "sum", "f32:100000", "--emit", "stats")
        for name in "registers", "spill_bytes", "shared_bytes", "local_bytes":
            self.assertIn(f"<b>{stats[name]}</b> {name.replace('_', ' ')}", page.split("<main>")[0])
        self.assertEqual(re.findall("<h2>(.*?)</h2>", page), ["Source", "IR", "CUDA", "PTX"])
        self.assertNotRegex(page, r"\b(src|href)=|url\(|@import")

    def test_names_and_paths_add_no_markup(self):
        tags = set(re.findall(r"<(\w+)", self.text(*MINE, "html")))
        page = self.hostile_page()
        self.assertLessEqual(set(re.findall(r"<(\w+)", page)), tags)
        self.assertEqual((page.count("<script"), page.count("<b onclick")), (1, 0))

    def test_source_that_cannot_be_read_is_named(self):
        page = self.text("dump", "-", "--emit", "html", input=b'kir 1\nkernel "k" {\nbarrier\n}')
        self.assertIn("&lt;stdin&gt; (the file cannot be read)", page)

    @unittest.skipUnless(CHROMIUM, "there is no chromium")
    def test_pointing_at_a_line_lights_its_counterparts(self):
        shown = self.browse(
            self.text(*MINE, "html"), "maximum(x[i], 0)", "ld.global.nc", "= multiply"
        )
        from_source, from_ptx, from_ir = shown["lit"]
        self.assertRegex(from_source[1], r"(?s)load.*max")
        self.assertRegex(from_source[3], r"(?s)ld\.global.*max\.")
        self.assertEqual(from_ptx[0].strip(), "Float positive = maximum(x[i], 0);")
        self.assertRegex(from_ptx[1], r"^ *%\d+ = load [^\n]*$")
        self.assertIn("positive * positive", from_ir[0])
        self.assertIn("mul.", from_ir[3])
        self.assertNotIn("max.", from_ir[3])

    @unittest.skipUnless(CHROMIUM, "there is no chromium")
    def test_a_browser_shows_a_hostile_name_as_text(self):
        shown = self.browse(self.hostile_page())
        self.assertEqual((shown["name"], shown["title"]), (HOSTILE, HOSTILE))
