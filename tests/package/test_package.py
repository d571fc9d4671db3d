"""Unpacks the CPack archive far from the build, and uses it as a stranger would."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["KILN_BUILD"])
VERSION = os.environ["KILN_VERSION"]
CC, CXX = os.environ["CC"], os.environ["CXX"]

PRINTS = {"demo": "y = 12 14 16 18 20 22 24 26", "from_c": "halved row sums: 3 7.5"}


def run(*command, **variables):
    """What a command prints, after checking that it succeeds."""
    env = {**os.environ, "KILN_DEVICE": "sim", "LD_LIBRARY_PATH": "", **variables}
    done = subprocess.run(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode != 0:
        raise AssertionError(f"{command} failed:\n{done.stdout.decode()}")
    return done.stdout.decode()


class Package(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.folder = Path(cls.enterClassContext(tempfile.TemporaryDirectory()))
        run("cpack", "--config", BUILD / "CPackConfig.cmake", "-B", cls.folder / "packed")
        (archive,) = cls.folder.glob(f"packed/kiln-{VERSION}-linux-*.tar.gz")
        cls.prefix = cls.folder / "moved here"
        cls.prefix.mkdir()
        run("tar", "-xf", archive, "-C", cls.prefix, "--strip-components=1")
        shutil.rmtree(archive.parent)
        (cls.library,) = cls.prefix.rglob("libkiln.so")
        cls.source = shutil.copytree(ROOT / "tests/package/consumer", cls.folder / "consumer")
        for name in "demo.cpp", "from_c.c":
            shutil.copy(ROOT / "docs/examples" / name, cls.source)

    def configure(self, *options):
        build = Path(tempfile.mkdtemp(dir=self.folder))
        run(
            "cmake",
            "-GNinja",
            self.source,
            "-B",
            build,
            f"-DCMAKE_PREFIX_PATH={self.prefix}",
            *options,
        )
        return build

    def pkg_config(self, *options):
        path = self.library.parent / "pkgconfig"
        return shlex.split(run("pkg-config", *options, "kiln", PKG_CONFIG_PATH=path))

    def test_cmake_finds_it(self):
        build = self.configure(f"-DWANTED_VERSION={VERSION}")
        run("cmake", "--build", build)
        for program, text in PRINTS.items():
            self.assertIn(text, run(build / program))

    def test_a_project_in_c_alone_finds_it(self):
        build = self.configure("-DLANGUAGES=C")
        run("cmake", "--build", build)
        self.assertIn(PRINTS["from_c"], run(build / "from_c"))

    def test_a_later_version_is_not_found(self):
        with self.assertRaisesRegex(AssertionError, f"version: {VERSION}"):
            self.configure("-DLANGUAGES=C", "-DWANTED_VERSION=0.999")

    def test_pkg_config_finds_it(self):
        self.assertEqual(self.pkg_config("--modversion"), [VERSION])
        flags = self.pkg_config("--cflags", "--libs")
        strict = "-Wall", "-Wextra", "-pedantic-errors", "-Werror"
        for compiler, standard, file in (CXX, "c++20", "demo.cpp"), (CC, "c99", "from_c.c"):
            program = self.folder / Path(file).stem
            run(compiler, f"-std={standard}", *strict, self.source / file, "-o", program, *flags)
            self.assertIn(PRINTS[program.name], run(program, LD_LIBRARY_PATH=self.library.parent))

    def test_the_command_loads_the_library_beside_it(self):
        command = self.prefix / "bin/kiln"
        self.assertIn("softmax", run(command, "list"))
        self.assertRegex(run("ldd", command), rf"libkiln\.so\.\d+ => {self.prefix}")

    @unittest.skipUnless(
        list((BUILD / "lib").glob("libkiln_cpu-*")), "this build has no cpu module"
    )
    def test_the_library_loads_the_cpu_module_beside_it(self):
        call = self.prefix / "bin/kiln", "run", "any", "f32:99"
        self.assertEqual(run(*call, KILN_DEVICE="cpu", KILN_CACHE_DIR=self.folder).strip(), "true")

    def test_cmake_install_gives_the_same_files(self):
        def files(prefix):
            return sorted(path.relative_to(prefix) for path in prefix.rglob("*"))

        run("cmake", "--install", BUILD, "--prefix", self.folder / "installed")
        self.assertEqual(files(self.folder / "installed"), files(self.prefix))

    def test_no_text_file_names_the_checkout_or_the_build(self):
        texts = [path for end in ("cmake", "pc") for path in self.prefix.rglob(f"*.{end}")]
        self.assertGreaterEqual(len(texts), 3)
        for path in texts:
            self.assertNotRegex(path.read_text(), f"{re.escape(str(ROOT))}|{re.escape(str(BUILD))}")

    def test_the_headers_need_no_llvm_fmt_or_cuda(self):
        headers = sorted(self.prefix.glob("include/kiln/**/*.h*"))
        self.assertEqual(len(headers), len(list(ROOT.glob("*/include/kiln/**/*.h*"))))
        everything = self.folder / "everything.cpp"
        everything.write_text("".join(f'#include "{header}"\n' for header in headers))
        included = run(CXX, "-std=c++20", "-M", everything, *self.pkg_config("--cflags"))
        self.assertIn("dlpack.h", included)
        self.assertNotRegex(included, r"/(llvm|fmt)/|/(cuda|nvrtc|nvtx)[\w/]*\.h")

    def test_only_the_c_and_c_plus_plus_libraries_are_needed_at_run_time(self):
        for binary in self.library, self.prefix / "bin/kiln":
            needed = set(re.findall(r"NEEDED.*\[(.+?)\.so", run("readelf", "--dynamic", binary)))
            self.assertIn("libc", needed)
            system = "lib(c|m|dl|pthread|gcc_s|stdc\\+\\+|kiln)|ld-linux.*"
            self.assertEqual([name for name in needed if not re.fullmatch(system, name)], [])

    def exported(self, *options):
        """The names under each symbol version."""
        lines = run("nm", "--dynamic", "--defined-only", "-j", *options, self.library).splitlines()
        versions = defaultdict(set)
        for name, _, version in (line.partition("@@") for line in lines):
            if version or not name.startswith("KILN_"):  # A version has a symbol of its own.
                versions[version].add(name)
        return versions

    def test_only_kilns_own_symbols_are_exported(self):
        versions = self.exported("--demangle")
        of_this_release = "KILN_CXX_" + VERSION.rpartition(".")[0]
        self.assertEqual(set(versions), {"KILN_C", of_this_release})
        names = versions[of_this_release]
        self.assertIn("kiln::Device::open()", names)
        self.assertNotRegex("\n".join(names), r"llvm::|LLVM|fmt::")
        self.assertEqual([name for name in names if "kiln" not in name], [])

    def test_the_c_header_declares_exactly_the_exported_c_functions(self):
        header = (self.prefix / "include/kiln/kiln.h").read_text()
        self.assertEqual(self.exported()["KILN_C"], set(re.findall(r"\b(kiln_\w+)\(", header)))


if __name__ == "__main__":
    unittest.main()
