"""What a profiler is told through NVTX."""

from command import LIBRARIES, CommandTest


class Ranges(CommandTest):
    def ranges(self, *arguments):
        profiler = {"NVTX_INJECTION64_PATH": LIBRARIES / "libkiln_test_profiler.so"}
        lines = self.notes(*arguments, env=profiler).splitlines()
        return [line.removeprefix("kiln: ") for line in lines]

    def test_an_operation_encloses_its_kernels(self):
        ranges = self.ranges("run", "transpose", "f32:64x64", "--device", "sim")
        self.assertEqual(ranges, ["upload", "transpose", "  copy_tiles", "download"])

    def test_each_family_names_its_operations(self):
        for name in "sum", "argmax", "softmax", "cumsum", "gelu":
            ranges = self.ranges("run", name, "f32:64", "--device", "sim")
            self.assertEqual(ranges[1], name)
            self.assertRegex(ranges[2], f"^  {name}")

    def test_a_compile_is_named_and_a_cache_hit_is_not(self):
        dump = "dump", "gelu", "f32:64", "--emit", "ptx"
        self.assertIn("compile gelu", self.ranges(*dump))
        self.assertNotIn("compile gelu", self.ranges(*dump))
