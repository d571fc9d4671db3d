"""Bundles, as the command builds, lists and uses them."""

import resource
from collections import Counter

import numpy as np

from command import EXAMPLES, ROOT, CommandTest, has_gpu

KIR = EXAMPLES / "scale_and_count.kir"
VERSION_1 = ROOT / "tests/tools/version_1.kbundle"
NO_NVRTC = {"KILN_NVRTC": "/missing"}


class Bundles(CommandTest):
    def build(self, *arguments, name="b.kbundle", **options):
        self.succeed("dump", *arguments, "--emit", "bundle", "-o", name, **options)
        return self.json("bundle", "info", name)

    def test_a_bundle_serves_its_call_and_new_sizes_without_nvrtc(self):
        self.build("gelu", "f32:1024", env={"KILN_BUNDLES": "b.kbundle"})
        strict = {**NO_NVRTC, "KILN_BUNDLES": f":b.kbundle:{VERSION_1}", "KILN_STRICT_BUNDLES": 1}
        for size, name in (2048, "gelu"), (3_000_000_001, "gelu_general"):
            (stats,) = self.json("dump", "gelu", f"f32:{size}", "--emit", "stats", env=strict)
            self.assertEqual((stats["name"], stats["origin"]), (name, "bundle"))

        x = self.save(np.array([-10, 0, 10], np.float32))
        flags = (
            "--bundle",
            "b.kbundle",
            "--strict-bundles",
            "--device",
            "cuda" if has_gpu() else "sim",
        )
        np.testing.assert_allclose(
            self.result("gelu", x, *flags, env=NO_NVRTC), [0, 0, 10], 0, 1e-6
        )
        self.assertIn("flat", self.json("bench", "gelu", x, *flags)["plan"])
        self.assert_refused('kernel "sum" for sm_.* is in no bundle', "run", "sum", x, *flags)

    def test_a_workload_file_is_read_as_editors_save_it(self):
        (self.folder / "my kernel.kir").write_bytes(KIR.read_bytes())
        lines = ["# The model", "gelu  f16:8\t--vector 2  # narrow", "", '"my kernel.kir"']
        (self.folder / "calls.txt").write_bytes("\r\n".join(lines).encode("utf-8-sig"))
        info = self.build("--workload", "calls.txt", "--arch", "sm_80, sm_90a")
        kernels = Counter((each["architecture"], each["name"]) for each in info["kernels"])
        for architecture in "sm_80", "sm_90a":
            self.assertGreaterEqual(kernels[architecture, "gelu"], 1)
            self.assertEqual(kernels[architecture, "scale_and_count"], 1)
            self.assertEqual(kernels[architecture, "gelu_general"], 4)

    def test_a_bad_workload_is_refused_with_its_line_and_leaves_no_file(self):
        call = "dump", "--workload", "calls.txt", "--emit", "bundle", "-o", "b.kbundle"
        self.assert_refused("cannot read calls.txt: No such file", *call)
        for text, cause in {
            b"\ngelu f32:4\nfrobnicate f32:4": "calls.txt:3: .*frobnicate",
            b"sum f32:4 --axis 2": "calls.txt:1: sum cannot take axis 2",
            b"sum f32:4 --arch sm_80": "calls.txt:1: .*--arch",
            b"# nothing\n": "has no call",
            "sum f32:4".encode("utf-16"): "not UTF-8",
        }.items():
            (self.folder / "calls.txt").write_bytes(text)
            self.assert_refused(cause, *call)
        self.assertFalse((self.folder / "b.kbundle").exists())

    def test_the_same_calls_give_the_same_bytes(self):
        call = "dump", KIR, "--emit", "bundle"
        first = self.succeed(*call, "--arch", "sm_80", "--arch", "sm_86").stdout
        self.assertEqual(self.succeed(*call, "--arch", "sm_86,sm_80").stdout, first)

    def test_a_bundle_of_version_1_opens_and_merges(self):
        info = self.json("bundle", "info", VERSION_1)
        self.assertEqual(info["version"], 1)
        self.assertEqual([each["name"] for each in info["kernels"]], ["scale_and_count"])
        (winner,) = info["winners"]
        self.assertEqual((winner["operation"], winner["architecture"]), ("whole sum", "sm_90a"))
        self.assertIn("1 kernel, 1 winner", self.text("bundle", "info", VERSION_1))

        merged = self.build(KIR, "--arch", "sm_75", "--merge", VERSION_1)
        self.assertEqual((merged["kernels"][1:], merged["winners"]), (info["kernels"], [winner]))
        self.assertEqual(merged["version"], 2)

    def test_a_bad_bundle_is_named_with_its_fault(self):
        (self.folder / "cut").write_bytes(VERSION_1.read_bytes()[:-1])
        self.assert_refused("bundle cut: it is cut short", "run", "sum", "f32:4", "--bundle", "cut")
        (self.folder / "changed").write_bytes(VERSION_1.read_bytes()[:-1] + b"?")
        self.assert_refused("checksum does not match", "run", "sum", "f32:4", "--bundle", "changed")
        self.assert_refused("No such file", "run", "sum", "f32:4", env={"KILN_BUNDLES": "absent"})
        self.assert_refused("not a Kiln bundle", "bundle", "info", KIR)

    def test_a_folder_with_no_tuning_results_is_refused(self):
        call = "dump", KIR, "--emit", "bundle", "--tuning"
        self.assert_refused("has no tuning result", *call, self.cache)
        self.assert_refused("no such folder", *call, "absent")

    def test_a_full_disk_leaves_the_old_bundle(self):
        old = self.build(KIR)
        call = "dump", KIR, "--arch", "sm_80", "--emit", "bundle", "-o", "b.kbundle"
        limit = resource.RLIMIT_FSIZE, (1000, 1000)
        self.assert_refused("cannot write", *call, preexec_fn=lambda: resource.setrlimit(*limit))
        self.assertEqual(self.json("bundle", "info", "b.kbundle"), old)
        self.assertEqual([path.name for path in self.folder.iterdir()], ["b.kbundle"])

    def test_options_for_another_job_are_bad_usage(self):
        for line, cause in {
            "dump --emit bundle": "OP is required",
            "dump sum f32:4 --emit bundle --json": "drop --json",
            "dump sum f32:4 --emit bundle --bundle a": "use --merge",
            "dump sum f32:4 --emit ptx --arch sm_80,sm_86": "for --emit bundle",
            "dump --workload a --emit cuda": "for --emit bundle",
            "bundle a": "info",
        }.items():
            self.assert_refused(cause, *line.split(), status=2)
