"""Programs for AArch64, and the commands that run them under qemu-user."""

from support.build import BUILD, SOURCE, compile_program
from support.process import run

CROSS = BUILD / "aarch64-linux-gnu"
SYSROOT = BUILD / "aarch64-libraries"
PAGE_SIZES = [4096, 16384, 65536]

# An Armv8.0, which has neither SVE nor `dc cvap`.
OLD = "cortex-a72"


def with_sve(bits):
    return f"max,pauth=off,sve-default-vector-length={bits // 8}"


def build_snapshot():
    options = ["-DSNAPSHOT_TESTS=ON", "-DSNAPSHOT_WERROR=ON", "-DCMAKE_BUILD_TYPE=Test"]
    targets = ["snapshot-wrappers-stub", "snapshot-pool", "snapshot-command", "unit-tests"]
    script = SOURCE / "scripts/build-aarch64"
    run(script, *options, "snapshot-wrappers", *targets, env={"BUILD_DIR": BUILD}, timeout=2400)


def cross_compile(source, *flags, plain=False):
    target = ["--target=aarch64-linux-gnu", f"--sysroot={SYSROOT}"]
    return compile_program(source, *target, *flags, plain=plain)


def emulated(program, *, page_size=4096, processor=OLD, preloaded=False):
    """The words that run `program`. Its arguments may follow."""
    preload = ["-E", f"LD_PRELOAD={CROSS}/lib/libsnapshot-wrappers.so"] if preloaded else []
    return ["qemu-aarch64", "-L", SYSROOT, "-cpu", processor, "-p", page_size, *preload, program]


def command(*arguments, page_size=4096, **options):
    """Runs AArch64's `snapshot`."""
    return run(*emulated(CROSS / "bin/snapshot", page_size=page_size), *arguments, **options)
