"""Uses an installed kiln-jit as a stranger would. from-pip runs it, beside a CMake project."""

import importlib.metadata
import re
import subprocess
import sys
import unittest
from pathlib import Path

import numpy as np

import kiln
import kiln.testing

PACKAGE = Path(kiln.__file__).parent


@kiln.kernel
def double(s, x: kiln.In, y: kiln.Out):
    i = s.absolute_pos()
    if i < x.len():
        y[i] = 2 * x[i]


def run(*command):
    """What a command prints, after checking that it succeeds."""
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


class Installed(unittest.TestCase):
    def setUp(self):
        self.x = np.arange(100, dtype="float32")
        self.y = np.zeros_like(self.x)
        self.launch = double[kiln.Grid.covering(self.x.size)]

    def test_it_is_the_environments_own(self):
        self.assertTrue(PACKAGE.is_relative_to(sys.prefix))
        self.assertEqual(kiln.__version__, importlib.metadata.version("kiln-jit"))

    def test_a_kernel_runs_on_the_cpu(self):
        with kiln.Device("cpu"):
            self.launch(self.x, self.y)
        np.testing.assert_array_equal(self.y, 2 * self.x)

    def test_an_operation_runs(self):
        sums = kiln.ops.sum(self.x.reshape(2, 50), axis=1)
        np.testing.assert_array_equal(sums, [1225, 3725])

    def test_the_environments_nvrtc_compiles_for_hopper(self):
        compiled = kiln.testing.compile(self.launch, self.x, self.y, target="sm_90a")
        self.assertIn(".target sm_90a", compiled.ptx())
        kiln.testing.assert_fits(compiled, registers=32)
        loaded = set(re.findall(r"/.*libnvrtc.*", Path("/proc/self/maps").read_text()))
        self.assertEqual(
            {Path(path).parent for path in loaded}, {PACKAGE.parent / "nvidia/cu13/lib"}
        )

    def test_the_command_runs_with_python_and_without(self):
        for command in "kiln", PACKAGE / "bin/kiln":
            self.assertEqual(run(command, "run", "any", "f32:99", "--device", "cpu"), "true\n")
            self.assertIn(".entry", run(command, "dump", "any", "f32:99", "--emit", "ptx"))

    def test_it_has_type_stubs(self):
        self.assertTrue((PACKAGE / "py.typed").exists())
        self.assertIn("class Device", (PACKAGE / "_native/__init__.pyi").read_text())
        self.assertIn("def exp", (PACKAGE / "_native/approx.pyi").read_text())
        self.assertIn("\nsoftmax: ", (PACKAGE / "ops.pyi").read_text())

    def test_it_has_one_copy_of_the_library(self):
        self.assertEqual(len(list(PACKAGE.rglob("libkiln.so*"))), 1)

    def test_cmake_finds_it(self):
        run("cmake", "-GNinja", "-S", ".", "-B", "build", f"-Dkiln_DIR={kiln.cmake_dir()}")
        run("cmake", "--build", "build")
        self.assertIn("y = 12 14 16 18 20 22 24 26", run("env", "KILN_DEVICE=sim", "build/demo"))
        self.assertIn("halved row sums: 3 7.5", run("build/from_c"))


if __name__ == "__main__":
    unittest.main()
