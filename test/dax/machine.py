"""A QEMU machine whose memory is a file. A part of it is persistent memory, with ext4 on DAX."""

import re
import shutil
import subprocess
from pathlib import Path

from support.disk import MIB

# In MiB. The firmware takes the top of the memory.
MEMORY, PMEM_START, PMEM_SIZE = 768, 512, 128
MODULES = [
    "libnvdimm",
    "nd_e820",
    "nd_btt",
    "nd_pmem",
    "crc32c_generic",
    "jbd2",
    "mbcache",
    "crc16",
    "ext4",
]

# The kernel's errors go where the job's do. Its check of the timer fails on a busy host.
KERNEL_OPTIONS = "console=ttyS1 quiet panic=-1 no_timer_check nokaslr mitigations=off"

INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys
exec </dev/ttyS0 >/dev/ttyS0 2>/dev/ttyS1
stty raw -echo
for module in {modules}; do insmod /modules/$module.ko; done
for try in $(seq 600); do [ -e /dev/pmem0 ] || sleep 0.1; done
mount -t ext4 -o dax /dev/pmem0 /pmem && cd /pmem && sh -e /job
stty raw </dev/ttyS1  # Waits until the output is sent.
stty raw
poweroff -f
"""


class Machine:
    def __init__(self, folder, kernel, programs):
        """`kernel` is an unpacked Debian linux-image. `programs` maps names in /bin to files."""
        self.folder = folder
        self.vmlinuz = next(kernel.glob("boot/vmlinuz-*"))
        self.root = folder / "root"
        for name in ("bin", "dev", "modules", "pmem", "proc", "sys"):
            (self.root / name).mkdir(parents=True)
        for module in MODULES:
            shutil.copy(next(kernel.rglob(f"{module}.ko")), self.root / "modules")
        shutil.copy("/bin/busybox", self.root / "bin")
        for name, program in programs.items():
            self._install(name, program)
        (self.root / "init").write_text(INIT.format(modules=" ".join(MODULES)))
        (self.root / "init").chmod(0o755)

        with (folder / "ram").open("wb") as ram:
            ram.truncate(MEMORY * MIB)
        place = ["-E", f"offset={PMEM_START * MIB}", folder / "ram", f"{PMEM_SIZE}M"]
        subprocess.run(["mkfs.ext4", "-q", "-b4096", *place], check=True)

    def _install(self, name, program):
        shutil.copy(program, self.root / "bin" / name)
        for library in re.findall(r"/\S+", subprocess.check_output(["ldd", program], text=True)):
            copy = self.root / Path(library).relative_to("/")
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(library, copy)

    def command(self, job):
        """The command that boots the machine and runs the shell script `job` on the DAX folder.

        The job's standard streams are the command's. Killing the command kills the machine.
        """
        (self.root / "job").write_text(job)
        pack = "find . | cpio --quiet -o -H newc >../initramfs"
        subprocess.run(pack, shell=True, cwd=self.root, check=True)
        size = f"{MEMORY}M"
        return [
            *["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", size],
            *["-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"],
            *["-machine", "pc,memory-backend=ram", "-object"],
            f"memory-backend-file,id=ram,size={size},mem-path={self.folder}/ram,share=on",
            *["-kernel", self.vmlinuz, "-initrd", self.folder / "initramfs"],
            *["-append", f"{KERNEL_OPTIONS} memmap={PMEM_SIZE}M!{PMEM_START}M"],
            *["-serial", "stdio", "-chardev", "file,id=errors,path=/dev/stderr,append=on"],
            *["-serial", "chardev:errors"],
        ]
