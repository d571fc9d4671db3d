"""Runs the command that KILN_COMMAND names, in a scratch folder with a kernel cache of its own."""

import functools
import json
import os
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

import numpy as np

ROOT = Path(__file__).resolve().parents[2]
BUILT_COMMAND = ROOT / "build/bin/kiln"
COMMAND = os.path.abspath(os.environ.get("KILN_COMMAND", BUILT_COMMAND))
LIBRARIES = Path(COMMAND).parents[1] / "lib"
CPU_MODULES = list(LIBRARIES.glob("libkiln_cpu-*.so"))
EXAMPLES = ROOT / "docs/examples"

DTYPES = {
    "bool": np.bool_,
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "u8": np.uint8,
    "u16": np.uint16,
    "u32": np.uint32,
    "u64": np.uint64,
    "f16": np.float16,
    "f32": np.float32,
    "f64": np.float64,
}


@functools.cache
def has_gpu():
    return b"cuda:0" in subprocess.check_output([COMMAND, "devices"])


def device_for(strategy):
    """One that has the instructions of a product's strategy, whatever the default device is."""
    if strategy.startswith(("panels", "dots", "channels")):
        return "sim:cpu"
    return "cuda" if has_gpu() else "sim"


class CommandTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.cache = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def kiln(self, *arguments, env=None, **options):
        """The finished process. A variable whose value in `env` is None is unset."""
        variables = {**os.environ, "KILN_CACHE_DIR": self.cache, **(env or {})}
        return subprocess.run(
            [COMMAND, *map(str, arguments)],
            cwd=self.folder,
            env={name: str(value) for name, value in variables.items() if value is not None},
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def succeed(self, *arguments, **options):
        process = self.kiln(*arguments, **options)
        self.assertEqual(process.returncode, 0, process.stderr.decode())
        return process

    def text(self, *arguments, **options):
        return self.succeed(*arguments, **options).stdout.decode()

    def notes(self, *arguments, **options):
        return self.succeed(*arguments, **options).stderr.decode()

    def json(self, *arguments, **options):
        text = self.text(*arguments, "--json", **options)
        return json.loads(text, parse_constant=lambda word: self.fail(f"{word} is not JSON"))

    def result(self, *arguments, **options):
        """The array that `kiln run` saves."""
        self.assertEqual(self.text("run", *arguments, "-o", "result.npy", **options), "")
        return np.load(self.folder / "result.npy")

    def library_alone(self):
        """A folder that has the library, but not the cpu module."""
        folder = self.folder / "lib"
        folder.mkdir()
        shutil.copy(LIBRARIES / "libkiln.so.0", folder)
        return folder

    def save(self, array, name="input.npy"):
        np.save(self.folder / name, array)
        return name

    def assert_refused(self, cause, *arguments, status=1, **options):
        """The command prints no result, and ends with one error that matches `cause`."""
        process = self.kiln(*arguments, **options)
        errors = process.stderr.decode()
        self.assertEqual(process.returncode, status, errors)
        self.assertFalse(process.stdout)
        self.assertEqual(errors.count("kiln: error: "), 1, errors)
        self.assertRegex(errors.splitlines()[-1], f"^kiln: error: .*{cause}")
