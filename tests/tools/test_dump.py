"""kiln dump: every stage of a kernel, with no GPU."""

import os
import re
import shutil
from pathlib import Path

from command import DTYPES, LIBRARIES, CommandTest

GELU = "dump", "gelu", "f32:1024", "--emit"


class Dump(CommandTest):
    def test_each_stage_is_in_its_own_language(self):
        self.assertRegex(self.text(*GELU, "ir"), r"in<f32x4>(.|\n)*approx_exp2")
        self.assertIn("__global__", self.text(*GELU, "cuda"))
        self.assertIn(".target sm_90a", self.text(*GELU, "ptx"))
        self.assertEqual(self.succeed(*GELU, "cubin").stdout[:4], b"\x7fELF")
        self.assertRegex(self.text(*GELU, "stats"), r"^gelu: \d+ registers, 0 spill bytes")

    def test_sass_is_what_nvdisasm_makes_of_the_cubin(self):
        tool = self.folder / "nvdisasm"
        tool.write_text('#!/bin/sh\nexec /usr/bin/head -c 4 "$2"\n')
        tool.chmod(0o755)
        self.assertEqual(self.text(*GELU, "sass", env={"PATH": self.folder}), "\x7fELF")
        tool.write_text("#!/bin/sh\nexit 3\n")
        self.assert_refused("status 3", *GELU, "sass", env={"PATH": self.folder})
        if shutil.which("nvdisasm"):
            self.assertIn("MUFU.EX2", self.text(*GELU, "sass"))

    def test_a_file_or_json_holds_the_same_text(self):
        source = self.text(*GELU, "cuda")
        self.assertEqual(self.text(*GELU, "cuda", "-o", "gelu.cu"), "")
        self.assertEqual((self.folder / "gelu.cu").read_text(), source)
        self.assertEqual(self.json(*GELU, "cuda"), [{"name": "gelu", "text": source}])

    def test_sum_compiles_without_spills_for_every_dtype(self):
        for dtype in [*DTYPES, "bf16"]:
            with self.subTest(dtype):
                (stats,) = self.json("dump", "sum", f"{dtype}:1000003", "--emit", "stats")
                self.assertEqual(
                    list(stats),
                    [
                        "name",
                        "key",
                        "registers",
                        "spill_bytes",
                        "shared_bytes",
                        "local_bytes",
                        "origin",
                        "notes",
                        "roles",
                    ],
                )
                self.assertGreater(stats["registers"], 0)
                self.assertEqual(stats["spill_bytes"], 0)
                self.assertEqual(stats["local_bytes"], 0)

    def test_the_architecture_comes_from_arch_or_from_the_device(self):
        self.assertIn(".target sm_75", self.text(*GELU, "ptx", "--arch", "sm_75"))
        self.assertIn(".target sm_80", self.text(*GELU, "ptx", "--device", "sim:sm_80"))

    def test_an_architecture_newer_than_nvrtc_gets_ptx_for_the_nearest(self):
        self.assertRegex(self.text(*GELU, "ptx", "--arch", "sm_130"), r"\.target sm_12\d\n")
        self.assert_refused("no cubin", *GELU, "cubin", "--arch", "sm_130")

    def test_vector_and_dtype_reach_the_kernel(self):
        self.assertIn("in<f16x2>", self.text(*GELU, "ir", "--vector", 2, "--dtype", "f16"))

    def test_an_operand_larger_than_any_memory_needs_none(self):
        self.assertIn("__global__", self.text("dump", "sum", "f32:1000000000000", "--emit", "cuda"))

    def test_the_default_device_is_not_opened(self):
        self.assertEqual(self.notes(*GELU, "ir", env={"KILN_DEVICE": "cuda:99"}), "")

    def test_a_cubin_is_not_written_to_a_terminal(self):
        controller, terminal = os.openpty()
        self.addCleanup(os.close, controller)
        self.addCleanup(os.close, terminal)
        self.assert_refused("-o", *GELU, "cubin", stdout=terminal, status=2)
        self.succeed(*GELU, "cubin", "-o", "gelu.cubin", stdout=terminal)
        self.assertEqual((self.folder / "gelu.cubin").read_bytes()[:4], b"\x7fELF")

    def test_an_nvrtc_with_no_include_folder_compiles_narrow_floats(self):
        settings = (LIBRARIES.parent / "CMakeCache.txt").read_text()
        library = Path(re.search("(?m)^KILN_NVRTC_LIBRARY:.*=(.*)", settings)[1])
        for path in library, *library.parent.glob("libnvrtc-builtins.so.*.?"):
            shutil.copy(path, self.folder)
        env = {"KILN_NVRTC": self.folder / library.name}
        self.assertIn(".entry", self.text("dump", "gelu", "bf16:64", "--emit", "ptx", env=env))

    def test_without_nvrtc_only_the_compiled_stages_fail(self):
        env = {"KILN_NVRTC": "/missing"}
        for stage in "ir", "cuda":
            self.assertEqual(self.text(*GELU, stage, "--verbose", env=env), self.text(*GELU, stage))
        for stage in "ptx", "cubin", "stats":
            self.assert_refused("cannot load NVRTC.*KILN_NVRTC", *GELU, stage, "-o", "y", env=env)
        self.assertEqual(os.listdir(self.folder), [])
        notes = self.notes("run", "sum", "f32:8", "--device", "sim", "--verbose", env=env)
        self.assertIn("interpreted", notes)
