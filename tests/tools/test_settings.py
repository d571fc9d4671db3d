"""docs/settings.md has every setting that the sources have, and no other."""

import re
import unittest

from command import ROOT

PAGE = (ROOT / "docs/settings.md").read_text()


def listed(heading):
    """The first column of the table under a heading."""
    section = PAGE.split(f"## {heading}\n")[1].split("\n## ")[0]
    return set(re.findall(r"(?m)^\| `(.+?)`", section))


def found(pattern, *files):
    texts = [path.read_text() for name in files for path in ROOT.glob(name)]
    return {name for text in texts for name in re.findall(pattern, text)}


def fields(struct):
    (body,) = found(rf"(?s)\nstruct {struct} \{{(.*?)\n\}};", "*/include/**/*.hpp")
    return set(re.findall(r"(?m)^  (?!//|friend).* (\w+)(?:\{\}| = .*);", body))


class Settings(unittest.TestCase):
    def test_every_variable_that_is_read(self):
        read = found(r'"(KILN_\w+)"', "*/src/**/*.[ch]pp", "tools/cli/*.cpp")
        self.assertEqual(listed("Environment"), read)

    def test_every_field_of_the_options(self):
        nested = {f"simulator.{name}" for name in fields("SimulatorOptions")}
        self.assertEqual(listed("DeviceOptions"), fields("DeviceOptions") - {"simulator"} | nested)
        self.assertEqual(listed("KernelOptions"), fields("KernelOptions"))
        self.assertEqual(listed("KernelConfig"), fields("KernelConfig"))

    def test_every_option_of_the_build(self):
        files = "CMakeLists.txt", "tools/cmake/*.cmake", "tests/*/CMakeLists.txt"
        options = found(r"option\((\w+)", *files) | found(r"find_\w+\((KILN_\w+)", *files[:2])
        self.assertEqual(listed("CMake"), options | {"LLVM_DIR"})
