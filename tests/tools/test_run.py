"""kiln run: its results against NumPy's, its operands, and how it prints."""

import math

import numpy as np

from command import DTYPES, CommandTest


def gelu(x):
    x = x.astype(np.float64)
    return x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2


class Results(CommandTest):
    def test_sum_has_numpys_value_and_dtype_for_every_dtype(self):
        for name, dtype in DTYPES.items():
            with self.subTest(name):
                x = np.random.default_rng(1).integers(-2, 3, (7, 143)).astype(dtype)
                result = self.result("sum", self.save(x))
                self.assertEqual((result.dtype, result.shape), (x.sum().dtype, ()))
                self.assertEqual(result, x.sum())

    def test_gelu_is_within_rounding_for_every_float(self):
        for dtype in np.float16, np.float32, np.float64:
            with self.subTest(dtype):
                x = np.linspace(-4, 4, 3 * 67).reshape(3, 67).astype(dtype)
                result = self.result("gelu", self.save(x))
                self.assertEqual((result.dtype, result.shape), (x.dtype, x.shape))
                tolerance = 4 * np.finfo(dtype).eps
                np.testing.assert_allclose(result, gelu(x), rtol=tolerance, atol=tolerance)

    def test_every_listed_strategy_and_vector_size_gives_the_sum(self):
        x = self.save(np.arange(5003, dtype=np.int32))
        choices = [("--strategy", name) for name in self.text("list", "sum").splitlines()]
        for choice in [*choices, ("--strategy", "one-shot:1"), ("--vector", 1), ("--vector", 4)]:
            with self.subTest(choice):
                self.assertEqual(self.text("run", "sum", x, *choice), f"{5003 * 5002 // 2}\n")

    def test_every_listed_strategy_transposes_as_numpy_does(self):
        x = np.arange(36 * 3 * 70, dtype=np.int16).reshape(36, 3, 70)
        for strategy in self.text("list", "transpose").splitlines():
            with self.subTest(strategy):
                result = self.result("transpose", self.save(x), "--strategy", strategy)
                np.testing.assert_array_equal(result, x.T)

    def test_dtype_converts_as_a_cast_does(self):
        x = self.save(np.array([1.9, -2.9, 300, np.nan]))
        self.assertEqual(self.text("run", "sum", x, "--dtype", "i8"), f"{1 - 2 + 127}\n")

    def test_a_bf16_result_is_saved_as_f32(self):
        result = self.result("sum", self.save(np.array([257.0, 0])), "--dtype", "bf16")
        self.assertEqual((result.dtype, result), (np.float32, 256))

    def test_an_operation_refuses_a_dtype_that_it_cannot_take(self):
        self.assert_refused("i32", "run", "gelu", "i32:8")


class Specs(CommandTest):
    def test_a_spec_gives_the_same_varied_data_on_every_run(self):
        first = self.result("gelu", "f32:40x50")
        self.assertEqual((first.dtype, first.shape), (np.float32, (40, 50)))
        self.assertGreater(len(np.unique(first)), 1900)
        np.testing.assert_array_equal(self.result("gelu", "f32:40x50"), first)

    def test_no_element_of_a_large_spec_is_zero(self):
        for dtype in "f16", "bf16", "i8", "u64":
            with self.subTest(dtype):
                self.assertEqual(self.result("sum", f"{dtype}:300000", "--dtype", "bool"), 300000)

    def test_a_spec_may_have_no_axes_or_no_elements(self):
        self.assertEqual(self.result("gelu", "f32:").shape, ())
        self.assertEqual(self.result("gelu", "f32:3x0").shape, (3, 0))

    def test_a_file_may_have_a_colon_in_its_name(self):
        (self.folder / self.save(np.arange(4))).rename(self.folder / "f32:4")
        self.assertEqual(self.text("run", "sum", "f32:4"), "6\n")

    def test_a_malformed_or_impossible_spec_is_refused(self):
        for spec, cause in {
            "f33:4": "not a dtype",
            "index:4": "cannot hold",
            "f32:4x": "valid shape",
            "f32:-4": "valid shape",
            "f32:4,4": "valid shape",
            "f32:99999999999999999999": "valid shape",
            "f32:1x1x1x1x1x1x1x1x1": "at most 8 axes",
            "f32:4000000000x4000000000": "too large",
            "f32:1000000000000000": "cannot allocate",
        }.items():
            with self.subTest(spec):
                self.assert_refused(cause, "run", "sum", spec)


class Printing(CommandTest):
    def test_a_tensor_is_laid_out_and_abbreviated_as_numpy_does(self):
        for shape in (5,), (100,), (2, 3), (2, 2, 40), (1001,), (40, 50), (7, 2, 100), (0,):
            with self.subTest(shape):
                # From 10 up, gelu is the identity in f32.
                x = (np.arange(math.prod(shape)) + 10).reshape(shape)
                printed = self.text("run", "gelu", self.save(x), "--dtype", "f32")
                self.assertEqual(printed, f"{x}\n")

    def test_a_float_is_printed_with_its_shortest_digits(self):
        self.assertEqual(self.text("run", "sum", self.save(np.float32([0.1]))), "0.1\n")

    def test_json_has_the_dtype_the_shape_and_exact_values(self):
        x = np.float32([[10.1, 11], [12, 1e30]])
        expected = {"dtype": "f32", "shape": [2, 2], "values": x.tolist()}
        self.assertEqual(self.json("run", "gelu", self.save(x)), expected)
        expected = {"dtype": "u64", "shape": [], "values": 2**64 - 1}
        self.assertEqual(self.json("run", "sum", self.save(np.uint64([2**64 - 1]))), expected)

    def test_json_spells_nan_and_infinity_as_strings(self):
        for word in "NaN", "Infinity", "-Infinity":
            x = self.save(np.float32([1, float(word)]))
            self.assertEqual(self.json("run", "sum", x)["values"], word)

    def test_json_describes_a_saved_result(self):
        described = self.json("run", "gelu", "bf16:2x4", "-o", "y.npy")
        self.assertEqual(described, {"dtype": "bf16", "shape": [2, 4]})

    def test_verbose_adds_notes_and_leaves_the_result_alone(self):
        process = self.succeed("run", "sum", self.save(np.arange(5)), "--verbose")
        self.assertEqual(process.stdout, b"10\n")
        self.assertRegex(process.stderr.decode(), "device: .*\n.*plan: .*\n.*kernel: sum")

    def test_the_simulator_is_noted_only_when_it_was_not_named(self):
        no_gpu = {"CUDA_VISIBLE_DEVICES": "", "KILN_DEVICE": None}
        call = "run", "sum", "f32:4"
        no_gpu["LD_LIBRARY_PATH"] = self.library_alone()
        self.assertRegex(self.notes(*call, env=no_gpu), r"\A[^\n]*simulator[^\n]*\n\Z")
        self.assertEqual(self.notes(*call, "--device", "sim", env=no_gpu), "")
        self.assertEqual(self.notes(*call, env={"KILN_DEVICE": "sim"}), "")
