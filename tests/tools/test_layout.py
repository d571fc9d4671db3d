"""Includes point one way between modules and folders, and public headers need only each other."""

import graphlib
import re
import unittest
from collections import defaultdict
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# What each module may include, besides itself.
NEEDS = {
    "ir": set(),
    "codegen": {"ir"},
    "runtime": {"ir", "codegen"},
    "frontend": {"ir", "runtime"},
    "kernels": {"ir", "runtime", "frontend"},
}

# A folder of runtime/src includes only those before it.
RUNTIME_FOLDERS = [
    "support",
    "memory",
    "store",
    "compile",
    "inspect",
    "device",
    "backends",
    "tune",
    "bundle",
    "testing",
]


def includes(*patterns):
    """Each (file, included name) among the matching C++ files."""
    return [
        (path.relative_to(ROOT), name)
        for pattern in patterns
        for path in ROOT.glob(f"{pattern}/**/*.[ch]*")
        if path.suffix in (".c", ".h", ".cpp", ".hpp")
        for name in re.findall(r'^\s*#\s*include\s*[<"](.+?)[>"]', path.read_text("utf-8"), re.M)
    ]


def module_of(name):
    """The module that holds an included file, if one does."""
    if name in ("kiln/kiln.hpp", "kiln/kiln.h", "kiln/tensor_cores.hpp"):
        return "kernels"
    folder = name.removeprefix("kiln/").split("/")[0]
    return folder if folder in NEEDS else None


def folder_includes(module):
    """For each folder of a module's src/, src/ itself included, the others that it includes."""
    graph = defaultdict(set)
    for path, name in includes(f"{module}/src"):
        if name.startswith(f"{module}/src/") and Path(name).parent != path.parent:
            graph[path.parent].add(Path(name).parent)
    return graph


def shared_types(path):
    """The full name of each type that a file defines outside an anonymous namespace."""
    definition = re.compile(r"(?:struct|class|enum class) (?:KILN_API )?(\w+) [^;]*\{")
    scopes = []
    for line in path.read_text("utf-8").splitlines():
        if opened := re.match(r"namespace ?([\w:]*) \{", line):
            scopes.append(opened[1])
        elif line.startswith("} // namespace"):
            scopes.pop()
        elif all(scopes) and (defined := definition.match(line)):
            yield "::".join([*scopes, defined[1]])


class Layout(unittest.TestCase):
    def assert_all(self, found, is_allowed):
        self.assertTrue(found)
        self.assertEqual([f"{path}: {name}" for path, name in found if not is_allowed(name)], [])

    def test_a_module_includes_only_those_below_it(self):
        for module, needs in NEEDS.items():
            allowed = {None, module, *needs}
            self.assert_all(includes(module), lambda name, among=allowed: module_of(name) in among)

    def test_the_folders_of_a_module_form_no_cycle(self):
        self.assertIn(Path("ir/src/ops"), folder_includes("ir")[Path("ir/src/passes")])
        for module in NEEDS:
            with self.subTest(module):
                graphlib.TopologicalSorter(folder_includes(module)).prepare()

    def test_a_folder_of_the_runtime_includes_only_those_before_it(self):
        for folder, needs in folder_includes("runtime").items():
            allowed = RUNTIME_FOLDERS[: RUNTIME_FOLDERS.index(folder.parts[2]) + 1]
            with self.subTest(str(folder)):
                self.assertEqual([need for need in needs if need.parts[2] not in allowed], [])

    def test_no_include_climbs_out_of_its_folder(self):
        self.assert_all(includes(*NEEDS, "tools", "docs"), lambda name: ".." not in name)

    def test_public_headers_include_only_the_standard_library_and_each_other(self):
        public = {"/".join(path.parts[-3:]) for path in ROOT.glob("*/include/kiln/*/*.hpp")}
        public.add("kiln/kiln.hpp")
        outside = r"[a-z_]+|std[a-z]+\.h|dlpack/dlpack\.h"
        found = includes("*/include")
        self.assert_all(found, lambda name: name in public or re.fullmatch(outside, name))
        with_dlpack = {path.name for path, name in found if "dlpack" in name}
        self.assertEqual(with_dlpack, {"dlpack.hpp", "kiln.h"})

    def test_the_library_includes_no_private_header_of_another_module(self):
        """So a user's operation can do all that Kiln's own do."""
        exempt = {"serving", "wrapped_tensors.cpp"}  # The second is the C API's boundary.
        found = [pair for pair in includes("kernels") if exempt.isdisjoint(pair[0].parts)]
        self.assert_all(found, lambda name: "/src/" not in name or name.startswith("kernels/"))

    def test_tools_and_examples_include_no_private_header(self):
        self.assert_all(includes("tools", "docs"), lambda name: "src/" not in name)

    def test_no_two_files_define_one_type(self):
        """The linker would silently give both the inline functions of one."""
        files = defaultdict(set)
        for module in NEEDS:
            for path in ROOT.glob(f"{module}/**/*.[ch]pp"):
                for name in shared_types(path):
                    files[name].add(path.name)
        self.assertIn("kiln::detail::Function", files)
        self.assertEqual({name: found for name, found in files.items() if len(found) > 1}, {})
