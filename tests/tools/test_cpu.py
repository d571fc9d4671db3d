"""The cpu device as the command shows it: its settings, its LLVM IR, and its module."""

import platform
import re
import subprocess
import unittest
from pathlib import Path

import numpy as np

from command import CPU_MODULES, CommandTest

NO_GPU = {"KILN_DEVICE": None, "CUDA_VISIBLE_DEVICES": ""}


def prefetches(llvm):
    """The kinds in a module: whether each is for writing, and its locality."""
    return set(re.findall(r"call void @llvm\.prefetch\S*\(ptr \S+, i32 (\d), i32 (\d)", llvm))


@unittest.skipUnless(CPU_MODULES, "this build has no cpu module")
class Cpu(CommandTest):
    def test_it_is_the_default_without_a_gpu(self):
        self.assertIn("device: cpu", self.notes("run", "sum", "f32:9", "--verbose", env=NO_GPU))

    def test_only_a_program_that_opens_it_loads_its_module(self):
        for device, is_loaded in [("sim", False), ("cpu", True)]:
            files = self.notes("run", "sum", "f32:9", "--device", device, env={"LD_DEBUG": "files"})
            self.assertEqual("libkiln_cpu" in files, is_loaded)

    def test_without_the_module_the_simulator_is_the_default(self):
        alone = NO_GPU | {"LD_LIBRARY_PATH": self.library_alone()}
        self.assertIn("device: sim", self.notes("run", "sum", "f32:9", "--verbose", env=alone))
        self.assertNotIn("cpu", self.text("devices", env=alone).split())
        self.assert_refused("KILN_BUILD_CPU", "run", "sum", "f32:9", "--device", "cpu", env=alone)

    def test_a_module_that_does_not_load_hides_no_other_device(self):
        folder = self.library_alone()
        (folder / CPU_MODULES[0].name).touch()
        broken = NO_GPU | {"LD_LIBRARY_PATH": folder}
        names = [device["name"] for device in self.json("devices", env=broken)]
        self.assertEqual(names, ["sim:sm_90a", "dry:sm_90a"])
        self.assertIn("cpu does not open", self.notes("devices", env=broken))
        self.assert_refused("install it again", "run", "sum", "f32:9", env=broken)

    def test_a_bad_setting_is_an_error_and_not_a_missing_device(self):
        for name in ("KILN_CPU_THREADS", "KILN_CACHE_LIMIT", "KILN_BUNDLES"):
            self.assert_refused("nonsense", "devices", env={name: "nonsense"})

    def test_what_is_not_counted_is_null_among_the_stats(self):
        (stats,) = self.json("dump", "gelu", "f32:9", "--device", "cpu", "--emit", "stats")
        names = "registers", "spill_bytes", "local_bytes", "shared_bytes"
        self.assertEqual([stats[name] for name in names], [None, None, None, 0])

    def test_the_module_shows_one_symbol(self):
        symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", CPU_MODULES[0]])
        self.assertEqual(symbols.split(), [b"kiln_cpu_make_jit"])

    def test_the_threads_can_be_set(self):
        run = ("run", "sum", "f32:9", "--device", "cpu")
        for text in ("5", " 5\r"):
            self.assertIn(
                "5 threads", self.notes(*run, "--verbose", env={"KILN_CPU_THREADS": text})
            )
        for text in ("0", "two", "1.5", "99999999999"):
            self.assert_refused("KILN_CPU_THREADS", *run, env={"KILN_CPU_THREADS": text})

    def test_a_large_product_agrees_with_numpy(self):
        a, b = np.random.default_rng(1).standard_normal((2, 523, 523), dtype=np.float32)
        for left, right in [(a, b), (a.T, b), (a, b.T)]:
            operands = self.save(left, "a.npy"), self.save(right, "b.npy")
            product = self.result("matmul", *operands, "--device", "cpu")
            np.testing.assert_allclose(product, left.astype(np.float64) @ right, atol=5e-4)

    @unittest.skipUnless(platform.machine() == "x86_64", "the features are x86's")
    def test_a_cpu_with_fewer_features_gets_its_own_code_and_the_same_results(self):
        x = np.random.default_rng(1).integers(-4, 5, (70, 70)).astype(np.float16)
        name = self.save(x)
        wide = np.random.default_rng(1).random((7, 33))
        keys = set()
        for left_out in ("", "avx512f", "AVX512F, avx"):
            env = {"KILN_CPU_WITHOUT": left_out, "KILN_DEVICE": "cpu"}
            np.testing.assert_array_equal(self.result("matmul", name, name, env=env), x @ x)
            found = self.result("argmax", self.save(wide, "wide.npy"), "--axis", 0, env=env)
            np.testing.assert_array_equal(found, wide.argmax(0))
            stats = self.json("dump", "gelu", name, "--device", "cpu", "--emit", "stats", env=env)
            keys.add(stats[0]["key"])
        self.assertEqual(len(keys), 3)
        for cause in ("avx3.*LLVM's names", "sse2.*needs", "ssse3.*needs", "sse4.1.*needs"):
            env = {"KILN_CPU_WITHOUT": cause.split(".*")[0]}
            self.assert_refused(cause, "run", "sum", name, "--device", "cpu", env=env)

    def test_dump_shows_llvm_ir_in_vectors_with_no_call_for_erf(self):
        text = self.text("dump", "gelu", "f32:4096", "--emit", "llvm")
        self.assertIn("define i32 @kiln_entry(", text)
        self.assertIn("fmul contract <32 x float>", text)
        self.assertNotRegex(text, r"call [^@\n]*@(?!llvm\.)")

    @unittest.skipUnless("avx" in Path("/proc/cpuinfo").read_text().split(), "masks need AVX")
    def test_only_a_gang_that_is_not_whole_reads_and_writes_under_a_mask(self):
        text = self.text("dump", "gelu", "f32:4099", "--emit", "llvm")
        for access in ("= load <32 x float>", "store <32 x float>", "masked.load", "masked.store"):
            self.assertIn(access, text)

    def test_a_loop_prefetches_to_l1_eight_accesses_ahead(self):
        for axis, gang_bytes in [(1, 32 * 16), (0, 8 * 16)]:
            text = self.text("dump", "sum", "f32:64x4096", "--axis", axis, "--emit", "llvm")
            self.assertRegex(text, rf"getelementptr i8, ptr %\d+, i64 {8 * gang_bytes}\n")
            self.assertIn(("0", "3"), prefetches(text))

    def test_a_tile_prefetches_only_to_l2_and_never_for_writing(self):
        text = self.text("dump", "transpose", "f32:512x512", "--emit", "llvm")
        self.assertEqual(prefetches(text), {("0", "2")})

    def test_a_matrix_by_a_vector_reads_whole_vectors_of_each_line(self):
        text = self.text("dump", "matmul", "f32:512x512", "f32:512", "--emit", "llvm")
        self.assertRegex(text, r"= load <(4|8|16) x float>")
        self.assertIn("matmul_dots", text)

    def test_a_sum_down_columns_has_an_equal_share_for_each_thread(self):
        run = ("run", "sum", "f32:16384x128", "--axis", 0, "--device", "cpu", "--verbose")
        for threads in (2, 4):
            notes = self.notes(*run, env={"KILN_CPU_THREADS": str(threads)})
            depth = int(re.search(r"depth=(\d+)", notes)[1])
            self.assertEqual(depth * 8 * threads, 16384)

    def test_a_stage_of_the_other_kind_of_device_is_refused(self):
        dump = ("dump", "gelu", "f32:9")
        self.assert_refused("no LLVM IR", *dump, "--emit", "llvm", "--arch", "sm_80")
        self.assert_refused("no PTX", *dump, "--emit", "ptx", "--device", "cpu")

    def test_the_dump_folder_gets_llvm_ir_and_the_object_file(self):
        self.succeed("run", "gelu", "f32:9", "--device", "cpu", env={"KILN_DUMP_DIR": "stages"})
        suffixes = {path.suffix for path in (self.folder / "stages").iterdir()}
        self.assertEqual(suffixes, {".kir", ".ll", ".o", ".stats", ".html"})

    def test_a_tuned_plan_is_stored_for_the_next_process(self):
        bench = ("bench", "sum", "f32:100000", "--device", "cpu")
        tuned = self.json(*bench, "--strategy", "autotune")
        self.assertTrue(tuned["tuning"])
        self.assertEqual(len(list(self.cache.glob("*.ktune"))), 1)
        self.assertEqual(self.json(*bench)["plan"], tuned["plan"])
