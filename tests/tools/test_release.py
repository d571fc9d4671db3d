"""What release 0.1.0 stored still opens. Its command wrote the files, from commit 5ccb910."""

import numpy as np

from command import ROOT, CommandTest

STORED = ROOT / "tests/tools/release_0.1"
KIR = STORED / "scale_and_count.kir"
BUNDLE = STORED / "model.kbundle"


class FirstRelease(CommandTest):
    def test_its_ir_runs(self):
        x = np.array([-1, 2, -3], np.float32)
        call = "run", KIR, 2.5, self.save(x), "f32:3", self.save(np.zeros(1, np.uint32), "0.npy")
        self.succeed(*call, "-o", "y.npy", "-o", "negatives.npy")
        np.testing.assert_array_equal(np.load(self.folder / "y.npy"), 2.5 * x)
        np.testing.assert_array_equal(np.load(self.folder / "negatives.npy"), [2])

    def test_its_bundle_and_its_tuning_result_are_read(self):
        stored = self.json("bundle", "info", BUNDLE)
        self.assertEqual([each["name"] for each in stored["kernels"]], ["scale_and_count"])
        self.assertEqual([each["operation"] for each in stored["winners"]], ["whole sum"])
        (result,) = STORED.glob("*.ktune")
        (self.cache / result.name).write_bytes(result.read_bytes())
        self.succeed("dump", KIR, "--tuning", self.cache, "--emit", "bundle", "-o", "new")
        self.assertEqual(self.json("bundle", "info", "new")["winners"], stored["winners"])

    def test_a_strict_miss_names_the_bundles_release_and_how_to_rebuild_it(self):
        call = "run", "sum", "f32:4", "--device", "sim", "--strict-bundles", "--bundle"
        remedy = ".*`kiln dump --emit bundle`"
        cause = r"model.kbundle was built by another release, Kiln 0\.1\.0"
        self.assert_refused(cause + remedy, *call, BUNDLE)
        self.succeed("dump", KIR, "--emit", "bundle", "-o", "new")
        self.assert_refused("no kernel of that name" + remedy, *call, "new")
        self.succeed("dump", KIR, "--merge", BUNDLE, "--emit", "bundle", "-o", "mixed")
        self.assert_refused("no kernel of that name" + remedy, *call, "mixed")
