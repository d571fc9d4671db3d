"""kiln --load, with the example that registers a kernel."""

import shutil

import numpy as np

from command import LIBRARIES, CommandTest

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
