"""kiln opt, and run, dump and bench on a .kir file."""

import os

import numpy as np

from command import EXAMPLES, CommandTest

KERNEL = EXAMPLES / "scale_and_count.kir"
X = np.array([1, -2, 0.5, -0.25, 8], np.float32)


def kernel_text(*lines, fields=""):
    return "\n".join(["kir 1", f'kernel "k" {fields} {{', *lines, "}"]).encode()


def copy_text(dtype, fields=""):
    """y[i] = x[i], with no test of i. The load is on line 6."""
    return kernel_text(
        f"%x = parameter rank=1 : in<{dtype}>",
        f"%y = parameter rank=1 : out<{dtype}>",
        "%i = absolute_pos axis=all : index",
        f"%v = load %x, %i : {dtype}",
        "store %y, %i, %v",
        fields=fields,
    )


class Opt(CommandTest):
    def test_what_dump_prints_is_a_fixed_point(self):
        for operation, operand in ("gelu", "bf16:64x64"), ("sum", "f32:100003"), ("sum", "i8:7"):
            for stage in "ir", "opt":
                text = self.succeed("dump", operation, operand, "--emit", stage).stdout
                self.assertEqual(self.succeed("opt", "-", input=text).stdout, text)

    def test_no_pass_runs_unless_it_is_named(self):
        text = kernel_text("%unused = constant 1 : i32")
        self.assertIn("constant", self.text("opt", "-", input=text))
        self.assertNotIn("constant", self.text("opt", "--passes", "order,order", "-", input=text))
        self.assert_refused("faster.*order", "opt", KERNEL, "--passes", "order,faster", status=2)

    def test_a_file_can_be_rewritten_in_place(self):
        path = self.folder / "k.kir"
        path.write_bytes(b"\xef\xbb\xbf" + KERNEL.read_bytes().replace(b"\n", b"\r\n").rstrip())
        self.assertEqual(self.text("opt", path, "-o", path), "")
        self.assertEqual(path.read_text(), self.text("opt", KERNEL))
        self.assertEqual(
            self.json("opt", path), {"name": "scale_and_count", "text": path.read_text()}
        )

    def test_an_error_has_a_caret_and_leaves_the_output_alone(self):
        (self.folder / "bad.kir").write_bytes(kernel_text("  barier"))
        process = self.kiln("opt", "bad.kir", "-o", "out.kir")
        self.assertEqual(process.returncode, 1)
        self.assertEqual(
            process.stderr.decode(),
            "kiln: error: bad.kir:3:3: there is no operation 'barier'; did you mean 'barrier'?\n"
            "  barier\n  ^~~~~~\n",
        )
        self.assertEqual(os.listdir(self.folder), ["bad.kir"])

    def test_a_named_device_must_exist_and_be_able_to_run_the_kernel(self):
        text = kernel_text("cluster_barrier", fields="cluster=2")
        self.assertIn("cluster_barrier", self.text("opt", "-", "--device", "sim", input=text))
        self.assert_refused("no device.*tpu", "opt", "-", "--device", "tpu", input=text)
        self.assert_refused("sm_90", "opt", "-", "--device", "sim:sm_80", input=text)

    def test_a_missing_file_a_folder_and_an_endless_one_are_refused(self):
        self.assert_refused("cannot read none.kir: No such file", "opt", "none.kir")
        self.assert_refused("cannot read .: Is a directory", "opt", ".")
        self.assert_refused("larger than 16 MiB", "opt", "/dev/zero")


class Run(CommandTest):
    def call(self, factor=-2.5, x=X):
        return "run", KERNEL, factor, self.save(x), "f32:5", "u32:1"

    def test_each_output_is_saved_printed_or_listed(self):
        self.succeed(*self.call(), "-o", "y.npy", "-o", "negatives.npy")
        np.testing.assert_array_equal(np.load(self.folder / "y.npy"), X * -2.5)
        self.assertEqual(np.load(self.folder / "negatives.npy").tolist(), [2])
        self.assertRegex(self.text(*self.call()), r"^y:\n\[ *-2.5 +5 .*\]\nnegatives:\n\[2\]\n$")
        self.assertEqual(
            self.json(*self.call())[1],
            {"name": "negatives", "dtype": "u32", "shape": [1], "values": [2]},
        )

    def test_an_output_may_start_from_a_file_which_stays_as_it_was(self):
        start = self.save(np.array([40], np.uint32), "start.npy")
        self.assertEqual(self.json(*self.call()[:-1], start)[1]["values"], [42])
        self.assertEqual(np.load(self.folder / start).tolist(), [40])

    def test_the_outputs_are_saved_together_or_not_at_all(self):
        for second, cause in ("none/b.npy", "cannot write"), ("./a.npy", "its own -o"):
            self.assert_refused(cause, *self.call(), "-o", "a.npy", "-o", second)
        self.assert_refused("2 results and 1 -o", *self.call(), "-o", "a.npy", status=2)
        self.assertEqual(os.listdir(self.folder), ["input.npy"])

    def test_the_grid_covers_the_longest_tensor_unless_it_is_given(self):
        x = self.save(np.arange(1, 9, dtype=np.int32))
        text = copy_text("i32", "cube=2")
        self.assertEqual(self.result("-", x, "i32:8", input=text).tolist(), [*range(1, 9)])
        some = self.result("-", x, "i32:8", "--grid", "1x2", input=text)
        self.assertEqual(some.tolist(), [1, 2, 3, 4, 0, 0, 0, 0])

    def test_a_file_of_another_dtype_is_converted_if_its_values_fit(self):
        process = self.succeed(*self.call(2, X.astype(np.float64)))
        self.assertIn("converted from f64 to f32", process.stderr.decode())
        for values, cause in ([1, 300], "300 is out of range for u8"), ([1.5, 2], "cannot be u8"):
            call = "run", "-", self.save(np.array(values)), "u8:2"
            self.assert_refused(cause, *call, input=copy_text("u8", "cube=2"))

    def test_fp8_is_loaded_from_f32_and_saved_as_f32(self):
        x = self.save(np.array([0.3, -18, 448], np.float32))
        for dtype, wanted in ("e4m3", [0.3125, -18, 448]), ("e5m2", [0.3125, -16, 448]):
            result = self.result("-", x, f"{dtype}:3", input=copy_text(dtype, "cube=3"))
            self.assertEqual((result.dtype, result.tolist()), (np.float32, wanted))

    def test_a_dumped_kernel_gives_the_operations_result(self):
        x = self.save(np.linspace(-3, 3, 4096, dtype=np.float16).reshape(64, 64))
        self.succeed("dump", "gelu", x, "--emit", "ir", "-o", "gelu.kir")
        np.testing.assert_array_equal(
            self.result("gelu.kir", x, "f16:64x64"), self.result("gelu", x)
        )

    def test_a_fault_names_the_files_line(self):
        call = "run", "-", "f32:4", "f32:8", "--device", "sim"
        self.assert_refused("<stdin>:6: ", *call, input=copy_text("f32", "cube=8"))

    def test_verbose_notes_the_plan_of_a_call_that_faults(self):
        call = "run", "-", "f32:4", "f32:8", "--device", "sim", "--verbose"
        process = self.kiln(*call, input=copy_text("f32", "cube=8"))
        self.assertRegex(process.stderr.decode(), "plan: .*\n.*<stdin>:6: ")

    def test_operands_and_options_that_do_not_suit_the_file_are_named(self):
        for line, cause, status in (
            ("1 f32:5", r"takes 4 operands, not 2: factor \(f32\), x \(in<f32>\)", 2),
            ("1,5 f32:5 f32:5 u32:1", r'for factor \(f32\): "1,5" is not a value of f32', 1),
            ("1 f16:5 f32:5 u32:1", "for x .*start the spec with f32:", 1),
            ("1 2 f32:5 u32:1", "for x .*cannot read 2", 1),
            ("1 f32:5 f32:5 u32:1 --vector 4", "drop --dtype, --vector", 2),
            ("1 f32:5 f32:5 u32:1 --grid 4,4", "--grid takes", 2),
            ("1 f32:5 f32:5 u32:1 --grid 1x70000", "70000 cubes along y", 1),
        ):
            with self.subTest(line):
                self.assert_refused(cause, "run", KERNEL, *line.split(), status=status)
        self.assert_refused("own grid", "run", "sum", "f32:4", "--grid", 1, status=2)


class Simulator(CommandTest):
    def test_a_seed_chooses_the_schedule(self):
        tickets = kernel_text(
            "%y = parameter rank=1 : out<i32>",
            "%next = parameter rank=1 : out<i32>",
            "%cube = cube_pos axis=x : index",
            "%zero = constant 0 : i32",
            "%one = constant 1 : i32",
            "%ticket = atomic_add %next, %zero, %one : i32",
            "store %y, %cube, %ticket",
            fields="cube=1",
        )
        first, again, other = (
            self.json("run", "-", "i32:16", "i32:1", "--seed", seed, input=tickets)[0]["values"]
            for seed in (1, 1, 2)
        )
        self.assertEqual(sorted(first), [*range(16)])
        self.assertEqual(first, again)
        self.assertNotEqual(first, other)
        self.assert_refused(
            "simulator", "run", "sum", "f32:4", "--seed=1", "--device=cuda", status=2
        )

    def test_accesses_are_counted_by_line(self):
        columns = kernel_text(
            "%x = parameter rank=1 : in<f32>",
            "%tile = shared len=1024 : shared<f32>",
            "%unit = unit_pos axis=x : index",
            "%width = constant 32 : index",
            "%i = multiply %unit, %width : index",
            "%v = load %x, %i : f32",
            "store %tile, %i, %v",
            fields="cube=32",
        )
        notes = self.notes("run", "-", "f32:1024", "--grid=1", "--count-accesses", input=columns)
        self.assertEqual(
            notes.splitlines(),
            [
                "kiln: <stdin>:8: 1 of 1 global accesses are uncoalesced",
                "kiln: <stdin>:9: 1 shared accesses have 31 bank conflicts",
            ],
        )


class DumpAndBench(CommandTest):
    def test_a_dump_needs_no_operands_and_is_for_the_files_target(self):
        text = copy_text("f32x4", "target=sm_80")
        self.assertIn(".target sm_80", self.text("dump", "-", "--emit", "ptx", input=text))
        call = "dump", "-", "--emit", "ir"
        self.assertIn("target=sm_75", self.text(*call, "--arch", "sm_75", input=text))
        self.assertIn("index=i64", self.text(*call, "f32:8000000000", "f32:4", input=text))

    def test_a_typo_in_inline_ptx_is_traced_to_its_line(self):
        text = kernel_text("barrier", 'ptx "membra.gl;"')
        process = self.kiln("dump", "-", "--emit", "ptx", input=text)
        self.assertEqual(process.returncode, 1)
        self.assertRegex(
            process.stderr.decode(), r'(?s)NVRTC failed.*\n  <stdin>:4: "membra.gl;"\n$'
        )

    def test_a_bench_counts_each_tensor_once(self):
        report = self.json("bench", KERNEL, 2, "f32:256", "f32:256", "u32:1")
        self.assertEqual(report["bytes"], 2 * 1024 + 4)
        self.assertEqual(report["plan"], "2x1x1 cubes of 128 units")
