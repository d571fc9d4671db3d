"""What the command shows of tuning."""

from command import CommandTest

BENCH = "bench", "gelu", "f32:65536"


class Tuning(CommandTest):
    def test_the_simulator_never_tunes(self):
        call = *BENCH[:2], "f32:64", "--device", "sim"
        self.assertNotIn("tuning", self.notes(*call, env={"KILN_AUTOTUNE": 1}))
        self.assertEqual(self.json(*call, env={"KILN_AUTOTUNE": 1})["tuning"], [])

    def test_a_switch_takes_only_0_or_1(self):
        for name in "KILN_AUTOTUNE", "KILN_DETERMINISTIC":
            self.assert_refused(f"{name} is .*set it to 1", *BENCH, env={name: "yes"})

    def test_on_a_gpu_bench_shows_progress_and_every_time_and_later_finds_the_winner(self):
        if "cuda:0" not in self.text("devices"):
            self.skipTest("only a GPU tunes")
        call = *BENCH, "--device", "cuda"
        notes = self.notes(*call, "--strategy", "autotune")
        self.assertRegex(notes, "(?s)tuning gelu.*compiling.*checking.*timing")
        report = self.json(*call)
        (tuning,) = report["tuning"]
        self.assertEqual(tuning["origin"], "stored")
        text = self.text(*call)
        for candidate in tuning["candidates"]:
            self.assertIn(candidate["name"], text)
            self.assertEqual(candidate["us"] is None, candidate["outcome"] == "skipped")
        self.assertEqual(report["plan"], self.json(*call, "--strategy", tuning["winner"])["plan"])
        self.assertEqual(self.json(*call, env={"KILN_DETERMINISTIC": 1})["tuning"], [])
