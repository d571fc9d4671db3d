"""kiln --load, with the examples that register a kernel and an operation."""

import shutil
import unittest

import numpy as np

from command import CPU_MODULES, LIBRARIES, CommandTest

LIBRARY = LIBRARIES / "libregistering.so"


class Load(CommandTest):
    def test_the_kernel_is_expanded_at_any_dtype_and_vector_size(self):
        shutil.copy(LIBRARY, self.folder / "libmine.so")
        dump = "--load", "libmine.so", "dump", "mykernel"
        self.assertIn("f16x8*", self.text(*dump, "f16:4096", "--vector", 8, "--emit", "cuda"))
        self.assertIn("in<bf16x2>", self.text(*dump, "bf16:4096", "--vector", 2, "--emit", "ir"))
        self.assertIn("in<f64x2>", self.text(*dump, "f64:4096", "--emit", "ir"))
        self.assert_refused("vector", *dump, "f32:6", "--vector", 4, "--emit", "ir")

    def test_it_is_listed_run_and_timed(self):
        x = np.array([-1, 0.5, 3, -2], np.float32)
        result = self.result("mykernel", self.save(x), "--load", LIBRARY)
        np.testing.assert_array_equal(result, np.maximum(x, 0) ** 2)
        load = "--load", LIBRARY, "--load", LIBRARY
        self.assertRegex(self.text(*load, "list"), r"\nmykernel +max\(x, 0\) squared\n")
        self.assertEqual(self.json(*load, "bench", "mykernel", "f32:64")["bytes"], 512)

    def test_fp8_operands_are_converted_and_results_are_saved_as_f32(self):
        x = self.save(np.array([-1, 1.2, 3, 100], np.float32))
        for dtype, wanted in ("e4m3", [0, 1.5, 9, 448]), ("e5m2", [0, 1.5, 8, 8192]):
            result = self.result("mykernel", x, "--dtype", dtype, "--load", LIBRARY)
            self.assertEqual((result.dtype, result.tolist()), (np.float32, wanted))
            report = self.json("run", "mykernel", f"{dtype}:4", "--load", LIBRARY)
            self.assertEqual(report["dtype"], dtype)

    def test_a_library_that_cannot_serve_is_named(self):
        self.assert_refused("cannot load ./none.so: .*No such file", "--load", "none.so", "list")
        self.assert_refused("cannot load .*input.npy", "--load", self.save(np.ones(99)), "list")
        self.assert_refused("no operation.*mykernel", "run", "mykernel", "f32:4", status=2)


class OwnOperation(CommandTest):
    """The example of an operation gets all that Kiln's own have."""

    load = "--load", LIBRARIES / "libcount_above.so"

    def count(self, x, *options):
        return self.result("count_above", self.save(x), *self.load, *options)

    def test_its_option_is_a_flag_and_each_strategy_is_right(self):
        x = np.random.default_rng(1).normal(size=(90, 101)).astype(np.float32)
        self.assertEqual(self.count(x), (x > 0).sum())
        for strategy in "one_cube", "split", "general", "autotune":
            counted = self.count(np.asfortranarray(x), "--threshold", -0.5, "--strategy", strategy)
            self.assertEqual(counted, (x > -0.5).sum())
        self.assertRegex(self.text(*self.load, "list"), r"\ncount_above .*\[--threshold\]\n")
        self.assertIn("What an element must exceed", self.text(*self.load, "run", "--help"))

    def test_bad_options_are_named_with_the_choices(self):
        run = *self.load, "run", "count_above", "f32:4"
        self.assert_refused("takes no --axis; it takes --threshold", *run, "--axis", 0, status=2)
        self.assert_refused("takes no --limit; it takes --threshold", *run, "--limit=3", status=2)
        self.assert_refused("--threshold takes a number", *run, "--threshold", "high", status=2)
        self.assert_refused("one of one_cube, split", *run, "--strategy", "fast")
        self.assert_refused("takes floats", *self.load, "run", "count_above", "i32:4")

    @unittest.skipUnless(CPU_MODULES, "there is no cpu module")
    def test_its_strategies_are_tuned(self):
        bench = "bench", "count_above", "f32:100000", "--strategy", "autotune", "--device", "cpu"
        (report,) = self.json(*self.load, *bench)["tuning"]
        outcomes = {trial["name"]: trial["outcome"] for trial in report["candidates"]}
        self.assertEqual(list(outcomes), ["heuristic", "one_cube", "split"])
        self.assertIn(outcomes["one_cube"], ("timed", "dropped"))
        self.assertEqual(outcomes["split"], "duplicate")

    def test_a_bundle_of_one_size_serves_others(self):
        dump = "dump", "count_above", "f32:100", "--emit", "bundle", "-o", "own.kbundle"
        self.succeed(*self.load, *dump)
        x = np.arange(10_000, dtype=np.float32).reshape(100, 100)
        strict = "--device", "sim", "--bundle", "own.kbundle", "--strict-bundles"
        self.assertEqual(self.count(x, "--threshold", 99.5, *strict), 9900)
