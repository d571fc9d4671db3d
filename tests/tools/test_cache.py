"""The disk cache, as separate processes see it."""

import json
from concurrent.futures import ThreadPoolExecutor, wait

from command import CommandTest


class Cache(CommandTest):
    def stats(self, *arguments, **options):
        (stats,) = self.json("dump", *arguments, "--emit", "stats", **options)
        return stats

    def test_the_second_process_loads_what_the_first_compiled(self):
        first = self.stats("gelu", "f32:64")
        self.assertEqual(first["origin"], "compiled")
        self.assertEqual(self.stats("gelu", "f32:64"), {**first, "origin": "disk"})

    def test_entries_are_keyed_by_dtype_and_vector_size_but_not_by_length(self):
        for length, origin in (1024, "compiled"), (4104, "disk"):
            for dtype, lanes in ("f16", 4), ("bf16", 4), ("f16", 8):
                stats = self.stats("gelu", f"{dtype}:{length}", "--vector", lanes)
                self.assertEqual(stats["origin"], origin)
            self.assertEqual(len(list(self.cache.iterdir())), 3)

    def test_each_architecture_has_its_own_entry(self):
        keys = {self.stats("gelu", "f32:64", "--arch", arch)["key"] for arch in ("sm_80", "sm_86")}
        self.assertEqual(len(keys), 2)

    def test_the_folders_that_are_made_are_for_their_owner_alone(self):
        settings = {"KILN_CACHE_DIR": None, "XDG_CACHE_HOME": None, "HOME": self.folder}
        self.stats("gelu", "f32:64", env=settings, umask=0o002)
        for folder in ".cache", ".cache/kiln":
            self.assertEqual((self.folder / folder).stat().st_mode & 0o777, 0o700)

    def test_a_damaged_entry_is_rebuilt(self):
        first = self.stats("gelu", "f32:64")
        entry = self.cache / f"{first['key']}.kbin"
        whole = entry.read_bytes()
        half = len(whole) // 2
        flipped = whole[:half] + bytes([whole[half] ^ 1]) + whole[half + 1 :]
        for damaged in b"", whole[:half], flipped:
            entry.write_bytes(damaged)
            self.assertEqual(self.stats("gelu", "f32:64"), first)
            self.assertEqual(self.stats("gelu", "f32:64")["origin"], "disk")

    def test_16_processes_share_a_fresh_cache_while_entries_are_deleted(self):
        cache = self.cache / "fresh"
        call = "dump", "gelu", "f32:64", "--emit", "stats", "--json"
        with ThreadPoolExecutor(16) as pool:
            runs = [pool.submit(self.kiln, *call, env={"KILN_CACHE_DIR": cache}) for _ in range(16)]
            while wait(runs, timeout=0.002).not_done:
                for entry in cache.glob("*"):
                    entry.unlink(missing_ok=True)
        expected = self.stats("gelu", "f32:64")
        for process in (run.result() for run in runs):
            self.assertEqual((process.returncode, process.stderr), (0, b""))
            (stats,) = json.loads(process.stdout)
            self.assertEqual({**stats, "origin": "compiled"}, expected)

    def test_the_default_folder_is_the_xdg_one(self):
        for base, folder in (self.cache, "kiln"), (None, ".cache/kiln"):
            env = {"KILN_CACHE_DIR": None, "XDG_CACHE_HOME": base, "HOME": self.cache}
            key = self.stats("gelu", "f32:64", env=env)["key"]
            self.assertTrue((self.cache / folder / f"{key}.kbin").is_file())

    def test_a_folder_may_start_at_home(self):
        self.stats("gelu", "f32:64", env={"KILN_CACHE_DIR": "~/mine", "HOME": self.cache})
        self.assertEqual(len(list((self.cache / "mine").glob("*.kbin"))), 1)

    def test_an_unusable_folder_gives_one_warning_and_the_work_goes_on(self):
        file = self.folder / "file"
        file.write_text("precious")
        # Permissions would not stop root, but nobody can write in /proc or under a file.
        for folder in "/proc/kiln", file / "cache", file, None:
            with self.subTest(folder):
                env = {"KILN_CACHE_DIR": folder, "XDG_CACHE_HOME": None, "HOME": None}
                process = self.succeed(
                    "dump", "gelu", "f32:64", "--emit", "stats", "--json", env=env
                )
                self.assertEqual(json.loads(process.stdout)[0]["origin"], "compiled")
                self.assertRegex(process.stderr, rb"\Akiln: warning: .*KILN_CACHE_DIR.*\n\Z")
        self.assertEqual(file.read_text(), "precious")

    def test_info_counts_kilns_files_and_clear_removes_only_those(self):
        self.stats("gelu", "f32:64")
        size = sum(entry.stat().st_size for entry in self.cache.iterdir())
        (self.cache / "notes.kbin").write_text("precious")
        info = {"folder": str(self.cache), "kernels": 1, "tuning_results": 0, "bytes": size}
        limited = self.json("cache", "info", env={"KILN_CACHE_LIMIT": "500M"})
        self.assertEqual(limited, {**info, "limit_bytes": 500 << 20})
        self.assertRegex(self.text("cache", "info"), r"1 kernel and 0 .* KiB of 1\.0 GiB\n")
        self.assertEqual(self.json("cache", "clear"), {**info, "limit_bytes": 1 << 30})
        self.assertEqual([entry.name for entry in self.cache.iterdir()], ["notes.kbin"])

    def test_info_and_clear_take_a_missing_folder_and_refuse_a_file(self):
        (self.folder / "file").write_text("precious")
        for action in "info", "clear":
            self.assertEqual(self.json("cache", action, env={"KILN_CACHE_DIR": "new"})["bytes"], 0)
            self.assert_refused("Not a directory", "cache", action, env={"KILN_CACHE_DIR": "file"})
        self.assertEqual([entry.name for entry in self.folder.iterdir()], ["file"])
        self.assert_refused("info", "cache", "purge", status=2)

    def test_a_limit_that_is_no_size_is_refused(self):
        env = {"KILN_CACHE_LIMIT": "lots"}
        self.assert_refused('KILN_CACHE_LIMIT is "lots"', "run", "gelu", "f32:4", env=env)

    def test_processes_that_evict_each_others_entries_all_succeed(self):
        env = {"KILN_CACHE_LIMIT": "24 kB"}

        def compile_for(lanes):
            return self.stats("gelu", "f32:64", "--vector", lanes, env=env)["key"]

        with ThreadPoolExecutor(8) as pool:
            self.assertEqual(len(set(pool.map(compile_for, [1, 2, 4, 8] * 2))), 4)
        info = self.json("cache", "info")
        self.assertLessEqual(info["bytes"], 24_000)
        self.assertIn(info["kernels"], (1, 2, 3))
