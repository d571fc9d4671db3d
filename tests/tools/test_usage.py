"""kiln bench, list and devices, and the exit status for bad usage and absent devices."""

from command import LIBRARIES, CommandTest, has_gpu


class Bench(CommandTest):
    def test_the_rate_is_the_bytes_read_and_written_over_the_time(self):
        for operation, size in ("sum", 4 * 4096 + 4), ("gelu", 2 * 4 * 4096):
            report = self.json("bench", operation, "f32:4096")
            self.assertEqual(report["bytes"], size)
            self.assertAlmostEqual(report["gb_per_s"], size / report["us"] / 1000)

    def test_the_text_has_the_time_the_rate_and_the_plan(self):
        text = self.text("bench", "sum", "f32:4096", "--strategy", "one-shot:8")
        self.assertRegex(text, r"^[\d.]+ us, \S+ GB/s on .*\nplan: one-shot:8")

    def test_an_empty_operand_can_be_timed(self):
        self.assertEqual(self.json("bench", "gelu", "f32:0")["gb_per_s"], 0)

    def test_the_simulators_time_is_marked_as_such(self):
        self.assertIn("simulator's time", self.notes("bench", "sum", "f32:8", "--device", "sim"))


class Lists(CommandTest):
    def test_the_operations_are_listed_in_order(self):
        names = [line.split()[0] for line in self.text("list").splitlines()]
        self.assertLessEqual({"gelu", "sum"}, set(names))
        self.assertEqual(names, sorted(names))
        self.assertEqual([operation["name"] for operation in self.json("list")], names)

    def test_strategies_are_listed_one_a_line(self):
        strategies = self.text("list", "sum").splitlines()
        self.assertEqual(strategies[:4], ["autotune", "heuristic", "general", "one-shot"])
        self.assertEqual(self.json("list", "sum"), strategies)

    def test_every_listed_device_can_be_named(self):
        names = [line.split()[0] for line in self.text("devices").splitlines()]
        self.assertEqual(names[-2:], ["sim:sm_90a", "dry:sm_90a"])
        for name, device in zip(names, self.json("devices"), strict=True):
            self.assertEqual(self.json("devices", "--device", name), [device])

    def test_a_gpu_that_cannot_be_used_is_passed_over_with_the_reason(self):
        for model, reason in ("old_gpus", "is sm_70"), ("old_driver", "is for CUDA 12.8"):
            settings = {
                "LD_LIBRARY_PATH": LIBRARIES / "stand_in",
                "KILN_TEST_MODEL": model,
                "KILN_DEVICE": None,
            }
            listing = self.succeed("devices", env=settings)
            self.assertNotIn(b"cuda", listing.stdout)
            self.assertIn(reason, listing.stderr.decode())
            self.assertIn(reason, self.notes("run", "sum", "f32:4", env=settings))

    def test_the_list_says_why_it_has_no_gpu(self):
        if has_gpu():
            self.skipTest("this machine has a GPU")
        self.assertIn("cuda does not open: cannot use a GPU (", self.notes("devices"))


class Status(CommandTest):
    def test_a_listing_takes_a_kernels_choices_and_says_that_they_change_nothing(self):
        for call in (["list", "sum"], ["devices"]):
            process = self.kiln(*call, "--vector", 4)
            self.assertEqual((process.returncode, process.stdout.decode()), (0, self.text(*call)))
            self.assertIn(b"change nothing", process.stderr)

    def test_help_and_version_go_to_standard_output(self):
        self.assertIn("bench", self.text("--help"))
        self.assertIn("--emit", self.text("dump", "--help"))
        self.assertRegex(self.text("--version"), r"^kiln \d+\.\d+")

    def test_bad_usage_gives_2(self):
        for line, cause in {
            "": "subcommand",
            "frobnicate": "frobnicate",
            "run": "OP",
            "run total f32:4": "no operation.*sum",
            "list total": "no operation",
            "run sum": "takes 1 operand, not 0",
            "run sum f32:4 f32:4": "takes 1 operand, not 2",
            "run sum f32:4 --fast": "--fast",
            "run sum f32:4 --dtype float": "not a dtype",
            "run sum f32:4 --vector 0": "--vector",
            "run sum f32:4 --vector many": "--vector",
            "run sum f32:4 --seed -1": "--seed takes a whole number from 0",
            "opt k.kir --vector 4": "fixes its",
            "opt k.kir --strategy best": "fixes its",
            "opt": "FILE",
            "dump sum f32:4": "--emit",
            "dump sum f32:4 --emit ir -o a -o b": "only run",
            "dump sum f32:4 --emit elf": "elf",
            "dump sum f32:4 --emit ir --arch sm_52": "sm_75",
            "dump sum f32:4 --emit ir --arch sm_80 --device sim": "excludes",
            "dump sum f32:4 --emit cubin --json": "--json",
        }.items():
            with self.subTest(line):
                self.assert_refused(cause, *line.split(), status=2)

    def test_a_choice_or_a_device_that_cannot_serve_gives_1(self):
        for line, cause in {
            "run sum f32:4 --strategy best": "one-shot",
            "run sum f32:4 --strategy one-shot:0": "0",
            "run sum f32:4 --device tpu": "no device.*tpu",
            "list --device tpu": "no device.*tpu",
            "run sum f32:4 --device cuda:99": "(cuda|CUDA|GPU)",
            "run sum f32:4 --device dry": "runs nothing",
            "bench sum f32:4 --device dry": "runs nothing",
        }.items():
            with self.subTest(line):
                self.assert_refused(cause, *line.split())

    def test_naming_the_gpu_without_one_is_an_error(self):
        call = "run", "sum", "f32:4", "--device", "cuda"
        self.assert_refused("(driver|GPU)", *call, env={"CUDA_VISIBLE_DEVICES": ""})
