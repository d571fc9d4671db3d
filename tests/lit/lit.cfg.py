"""How lit runs the RUN lines of the files in this folder.

%kiln           the command
%examples       the folder of the programs of docs/examples
%gcc, %clang    that compiler, making a library for --load
%{each-arch} X  runs X once for each architecture, with $arch set to its name
"""

# lit defines `config` before it runs this file.
# ruff: noqa: F821

import os
import shlex

import lit.formats

config.name = "Kiln"
config.test_format = lit.formats.ShTest(execute_external=True)
config.suffixes = [".kir", ".cpp", ".test"]
config.test_source_root = os.path.dirname(__file__)
config.environment["PATH"] = os.pathsep.join([config.llvm_tools, config.environment["PATH"]])
config.environment["KILN_CACHE_DIR"] = config.kiln_cache

config.substitutions += [
    ("%kiln", shlex.quote(config.kiln_command)),
    ("%examples", shlex.quote(config.kiln_examples)),
    ("%{each-arch}(.*)", r"for arch in sm_75 sm_80 sm_90a sm_100; do \1 || exit; done"),
]

includes = [f"-I{folder}" for folder in config.kiln_includes]
for name, compiler in config.compilers.items():
    if not compiler.endswith("-NOTFOUND"):
        config.available_features.add(name)
        flags = ["-std=c++20", "-shared", "-fPIC", *includes, "-Wl,--no-as-needed"]
        config.substitutions.append(
            (f"%{name}", shlex.join([compiler, *flags, config.kiln_library]))
        )
