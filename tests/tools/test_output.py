"""Where results go: a file is replaced whole or not at all, and a failed write is an error."""

import io
import os
import resource

import numpy as np

from command import CommandTest


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))


class Output(CommandTest):
    def test_a_saved_file_is_version_1_with_aligned_data(self):
        x = np.arange(10, 16, dtype=np.float32)
        self.succeed("run", "gelu", self.save(x), "-o", "y.npy")
        with open(self.folder / "y.npy", "rb") as file:
            self.assertEqual(np.lib.format.read_magic(file), (1, 0))
            self.assertEqual(np.lib.format.read_array_header_1_0(file), ((6,), False, x.dtype))
            self.assertEqual(file.tell() % 64, 0)
            self.assertEqual(file.read(), x.tobytes())

    def test_the_input_can_be_the_output(self):
        self.succeed("run", "sum", self.save(np.arange(5)), "-o", "input.npy")
        self.assertEqual(np.load(self.folder / "input.npy"), 10)

    def test_replacing_a_file_keeps_its_permissions_and_the_links_to_it(self):
        target = self.folder / "target.npy"
        target.touch(0o600)
        (self.folder / "link.npy").symlink_to("target.npy")
        self.succeed("run", "sum", self.save(np.arange(5)), "-o", "link.npy")
        self.assertEqual(np.load(target), 10)
        self.assertEqual(target.stat().st_mode & 0o777, 0o600)

    def test_standard_output_and_the_null_device_can_be_named(self):
        call = "run", "sum", self.save(np.arange(5)), "-o"
        for name in "-", "/dev/stdout":
            self.assertEqual(np.load(io.BytesIO(self.succeed(*call, name).stdout)), 10)
        self.assertEqual(self.text(*call, "/dev/null"), "")

    def test_standard_output_is_appended_to_when_it_is_a_file(self):
        log = self.folder / "log"
        log.write_bytes(b"before")
        with log.open("ab") as file:
            self.succeed("run", "sum", "f32:4", "-o", "/dev/stdout", stdout=file)
        self.assertEqual(log.read_bytes()[:12], b"before\x93NUMPY")

    def test_a_failure_leaves_no_file_and_keeps_an_existing_one(self):
        (self.folder / "old").write_text("precious")
        for name in "old", "new":
            self.assert_refused("i32", "run", "gelu", "i32:4", "-o", name)
            call = "run", "gelu", "f32:4096", "--device", "sim", "-o", name
            self.assert_refused("File too large", *call, preexec_fn=limit_file_size)
        self.assertEqual(os.listdir(self.folder), ["old"])
        self.assertEqual((self.folder / "old").read_text(), "precious")

    def test_a_path_that_cannot_be_written_is_named(self):
        for path, cause in {
            "missing/y.npy": "No such file",
            ".": "Is a directory",
            "/dev/full": "No space",
        }.items():
            self.assert_refused(f"cannot write {path}: {cause}", "run", "sum", "f32:4", "-o", path)

    def test_a_failed_write_to_standard_output_is_an_error(self):
        with open("/dev/full", "wb") as full:
            for call in "run sum f32:4", "dump sum f32:4 --emit ir", "list", "--help":
                self.assert_refused("standard output", *call.split(), stdout=full)
