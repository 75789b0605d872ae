"""The tests of the pass. CMakeLists.txt gives the parameters.

%instrument FILE   runs the pass alone over IR, verifies the result and prints it
%cc, %cxx          clang with the plugin, printing IR
%arm               the same as %cc, for AArch64 and with no libc
%check             FileCheck, which also fails on any call of the runtime that no line expects
"""

# ruff: noqa: F821 (lit defines `config` and `lit_config`)

import os

import lit.formats

parameters = lit_config.params
plugin = parameters["plugin"]
clang_flags = f"-fpass-plugin={plugin} -fverify-intermediate-code -S -emit-llvm -o -"

config.name = f"pass-{parameters['major']}"
config.test_format = lit.formats.ShTest()
config.suffixes = [".ll", ".c", ".cpp"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = parameters["output"]
config.available_features.add(f"llvm-{parameters['major']}")
config.environment["PATH"] = os.pathsep.join([parameters["tools"], config.environment["PATH"]])
config.substitutions += [
    (
        "%instrument",
        f"opt -mtriple=x86_64-linux-gnu -load-pass-plugin={plugin} -passes=snapshot -S",
    ),
    ("%cc", f"clang {clang_flags}"),
    ("%arm", f"clang --target=aarch64-linux-gnu -ffreestanding {clang_flags}"),
    ("%cxx", f"clang++ {clang_flags}"),
    ("%check", "FileCheck --implicit-check-not='call {{.*}}@__snapshot_' %s"),
    ("%plugin", plugin),
]
