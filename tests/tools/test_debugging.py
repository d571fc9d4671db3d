"""KILN_LOG, KILN_DUMP_DIR and line information."""

import os
import re

from command import EXAMPLES, LIBRARIES, CommandTest

GELU = "dump", "gelu", "f32:1024", "--emit"
MINE = "--load", LIBRARIES / "libregistering.so", "dump", "mykernel", "f32:1024", "--emit"


class Log(CommandTest):
    def log(self):
        return self.notes(*GELU, "stats", env={"KILN_LOG": 1})

    def test_each_compile_is_logged_with_its_time_and_its_cause(self):
        expanded, compiled = self.log().splitlines()
        self.assertRegex(expanded, 'expanded "gelu" for dry:sm_90a.* ms .*the first variant')
        self.assertRegex(compiled, r'compiled "gelu" for sm_90a in [\d.]+ ms.*has no entry')
        self.assertRegex(self.log(), r'loaded "gelu" for sm_90a from disk in [\d.]+ ms')
        next(self.cache.iterdir()).write_bytes(b"")
        self.assertRegex(self.log(), "compiled .*its entry is damaged")

    def test_it_is_silent_unless_switched_on(self):
        for value in None, "", 0:
            self.assertEqual(self.notes(*GELU, "stats", env={"KILN_LOG": value}), "")


class DumpFolder(CommandTest):
    def stages(self, **variables):
        env = {"KILN_DUMP_DIR": "new/dumps", **variables}
        notes = self.notes("run", "gelu", "f32:1024", "--device", "sim", env=env)
        paths = (self.folder / "new/dumps").iterdir()
        return notes, {path.name.split(".", 1)[1]: path.read_bytes() for path in paths}

    def test_it_gets_every_stage_even_from_the_simulator(self):
        notes, files = self.stages()
        self.assertEqual(notes, "")
        self.assertRegex(files.pop("stats").decode(), r"\nregisters [1-9]\d*\nspill_bytes 0\n")
        stages = {"kir": "ir", "opt.kir": "opt", "cu": "cuda"}
        self.assertEqual(set(files), {*stages, "ptx", "cubin", "html"})
        for extension, contents in files.items():
            self.assertEqual(contents, self.succeed(*GELU, stages.get(extension, extension)).stdout)

    def test_a_stage_that_cannot_be_made_or_written_only_warns(self):
        notes, files = self.stages(KILN_NVRTC="/missing")
        self.assertRegex(notes, "^kiln: warning: KILN_DUMP_DIR.*cannot load NVRTC.*\n$")
        self.assertEqual(set(files), {"kir", "opt.kir", "cu"})
        self.assertIn(
            "cannot be written", self.notes(*GELU, "ir", env={"KILN_DUMP_DIR": "/dev/null"})
        )

    def test_a_switch_takes_only_1_0_or_nothing(self):
        for name in "KILN_LOG", "KILN_LINE_INFO":
            self.assert_refused(f'{name} is "false"; set it to 1', *GELU, "ir", env={name: "false"})
            for off in "0", "":
                self.assertEqual(self.notes(*GELU, "ir", env={name: off}), "")

    def test_a_kernels_name_cannot_leave_the_folder_or_replace_another_variant(self):
        for cube in 32, 64:
            text = f'kir 1\nkernel "../a/b" cube={cube} {{}}'.encode()
            self.succeed("dump", "-", "--emit", "ir", input=text, env={"KILN_DUMP_DIR": "dumps"})
        self.assertEqual(os.listdir(self.folder), ["dumps"])
        self.assertEqual(len([*self.folder.glob("dumps/kiln_a_b-*.cubin")]), 2)


class LineInformation(CommandTest):
    def line_of(self, ptx, instruction):
        """The file and line that the PTX gives for the first such instruction."""
        before = ptx[: ptx.index(instruction)]
        place = re.findall(r"\.loc\s.*", before)[-1].split("inlined_at")[-1]
        file, line = re.findall(r"\d+", place)[:2]
        return re.search(rf'\.file\s+{file} "(.*?)"', ptx)[1], int(line)

    def test_an_access_points_at_its_cpp_line(self):
        source = EXAMPLES / "registering.cpp"
        lines = source.read_text().splitlines()
        ptx = self.text(*MINE, "ptx", "--line-info")
        for instruction, code in ("ld.global.nc", "x[i]"), ("st.global.v4", "y[i] ="):
            file, line = self.line_of(ptx, instruction)
            self.assertTrue(source.samefile(file))
            self.assertIn(code, lines[line - 1])
        self.assertEqual(self.text(*MINE, "ptx", env={"KILN_LINE_INFO": 1}), ptx)
        self.assertIn(b".debug_line", self.succeed(*MINE, "cubin", "--line-info").stdout)

    def test_without_it_a_kernel_that_moves_keeps_its_source_and_key(self):
        text = (EXAMPLES / "scale_and_count.kir").read_bytes()
        for options, count in ([], 1), (["--line-info"], 2):
            keys = {
                self.json("dump", "-", "--emit", "stats", *options, input=moved)[0]["key"]
                for moved in (text, b"\n" + text)
            }
            self.assertEqual(len(keys), count)

    def test_any_path_compiles(self):
        for name in "größe 1.kir", 'a"b\\c\n#error.kir', os.fsdecode(b"gr\xf6\xdfe.kir"), "??/.kir":
            with self.subTest(name):
                path = self.folder / name
                path.parent.mkdir(exist_ok=True)
                path.write_bytes((EXAMPLES / "scale_and_count.kir").read_bytes())
                ptx = self.succeed("dump", path, "--emit", "ptx", "--line-info").stdout
                self.assertEqual(self.line_of(ptx.decode("latin-1"), "ld.global.nc")[1], 14)
