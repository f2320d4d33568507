"""Runs Python on an emulated CPU with AVX-512, and exits with its status.

python tools/emulate_avx512.py [--package DIR] <python arguments>

DIR holds a built `nnvm/`; the default is the nnvm that this Python imports. The guest, a Linux
under Bochs, gets this Python, PACKAGES, the tests, the examples, the files that the arguments name
and the variables NNVM_*. It has no network and no input, and what it writes to files is lost.

The host must be Debian 12. The first run builds Bochs, without the debugger that slows Debian's
binary, and with BOCHS_REPAIRS.
"""

import fcntl
import importlib.resources
import importlib.util
import os
import re
import shlex
import shutil
import signal
import struct
import subprocess
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from importlib.resources.abc import Traversable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
WORK = ROOT / "build" / "avx512"
BOCHS = WORK / "bochs"
KERNEL = WORK / "kernel"
DISK = WORK / "disk"  # The guest mounts it at the same path, so what is compiled here holds there.
PYTHON = DISK / "bin" / "python"
LIBRARY = DISK / sys.platlibdir / f"python{sysconfig.get_python_version()}"
SITE = LIBRARY / "site-packages"

PACKAGES = ["numpy", "threadpoolctl", "pytest", "hypothesis", "mpmath", "scipy"]
UNUSED_LIBRARY = re.compile(r"site-packages|test|idlelib|tkinter|lib2to3|ensurepip|config-.*")
DEBIAN_PACKAGES = {
    "busybox": "busybox-static",
    "dpkg-source": "dpkg-dev",
    "g++": "g++",
    "lz4": "lz4",
    "make": "make",
    "mke2fs": "e2fsprogs",
}
BOCHS_OPTIONS = """--with-nogui --enable-x86-64 --enable-avx --enable-evex --enable-vmx=2
--enable-pci --enable-all-optimizations --disable-docbook --disable-readline --disable-cdrom
--disable-plugins"""
BOCHS_REPAIRS = [
    # Memory is mapped block by block on first use, which scrambles an image of several blocks.
    ("memory/misc_mem.cc", "s/^  if (0) {$/  if (1) {/"),
    # vgetmantpd keeps the leading bit of a subnormal number, which spills into the exponent.
    ("cpu/fpu/softfloat.cc", "/aSig &= BX_CONST64(0xF\\{16\\})/ s/0xFFF/0x/"),
    # vcvtps2ph rounds ties away from zero.
    ("cpu/fpu/softfloat-round-pack.cc", "s/(roundBits ^ 0x10)/(roundBits ^ 0x8)/"),
    # For a subnormal result it also takes the bits that it keeps for lost ones.
    ("cpu/fpu/softfloat-macros.h", "s/(a<<((-count) & 15))/(Bit16u)&/"),
    # vpsrlq and vpsravq take a count of 64 for 0.
    ("cpu/simd_int.h", "/void xmm_psravq/,/^}/ s/> 64/> 63/; s/shift_64 > 64/shift_64 > 63/"),
    # vpmovzxbd, vpmovzxbq and their signed forms fault on bytes that the mask leaves out.
    *(
        (
            "cpu/load.cc",
            f"/::LOAD_{part}_Vector/,/getVL/ {{ /getVL/a "
            'if (strstr(i->getIaOpcodeName(), "XB") && strstr(i->getIaOpcodeName(), "Kmask")) {'
            " avx_masked_load8(i, eaddr, &BX_READ_AVX_REG(BX_VECTOR_TMP_REGISTER),"
            f" BX_READ_OPMASK(i->opmask()) & ((1 << {lanes} * len) - 1));"
            " BX_CPU_CALL_METHOD(i->execute2(), (i)); return; }\n}",
        )
        for part, lanes in [("Quarter", 4), ("Eighth", 2)]
    ),
]
MODULES = ["libnvdimm", "nd_btt", "nd_pmem", "nd_e820"]  # make a range of memory a disk

# Bochs loads everything straight into memory, so the guest neither reads nor unpacks anything.
MB = 2**20
START_INFO, KERNEL_START, INITRAMFS_START, MEMORY_END = 0x8000, 16 * MB, 128 * MB, 2048 * MB
INSTRUCTIONS_PER_SECOND = 100_000_000  # of the guest's clocks
KERNEL_OPTIONS = [
    "console=ttyS0,115200 quiet panic=-1 reboot=triple acpi=off nolapic idle=halt",
    f"tsc_early_khz={INSTRUCTIONS_PER_SECOND // 1000} tsc=reliable",
    # Bochs misreports the size of the compact XSAVE area, and lacks the registers APERF and MPERF.
    "clearcpuid=xsaves,xsavec,aperfmperf",
    # The rest skips slow steps of the boot.
    "mitigations=off cryptomgr.notests init_on_alloc=0 audit=0",
    "initcall_blacklist=trace_eval_init,tracer_init_tracefs,ftrace_check_for_weak_functions,"
    "slab_sysfs_init,cubictcp_register,kfunc_init,bpf_rstat_kfunc_init,bpf_key_sig_kfuncs_init,"
    "bpf_prog_test_run_init,bpf_tcp_ca_kfunc_init",
]
# In place of a BIOS: enters protected mode and jumps to the kernel's PVH entry point.
FIRMWARE = """
.code16
start:  lgdtl %cs:table
        mov $1, %eax
        mov %eax, %cr0
        ljmpl $8, $0xf0000 + flat - start
.code32
flat:   mov $16, %eax
        mov %eax, %ds
        mov %eax, %es
        mov %eax, %ss
        mov ${start_info}, %ebx
        mov ${entry}, %eax
        jmp *%eax
gdt:    .quad 0, 0x00cf9b000000ffff, 0x00cf93000000ffff
table:  .word 23
        .long 0xf0000 + gdt - start
.code16
.org 0xfff0
        ljmp $0xf000, $0
.org 0x10000
"""
INIT = """#!/bin/busybox sh
export PATH=/bin
busybox mkdir -p /dev /proc /sys /tmp {disk}
busybox mount -t devtmpfs none /dev
busybox mount -t proc none /proc
busybox mount -t sysfs none /sys
for module in {modules}; do busybox insmod /$module.ko; done
for _ in $(busybox seq 500); do [ -e /dev/pmem0 ] || busybox usleep 10000; done
busybox mount -t ext4 -o dax,noatime /dev/pmem0 {disk} || exit
busybox ln -s {disk}/shared /lib64
busybox stty -F /dev/ttyS1 115200 raw
cd {folder} || exit
busybox env {command} </dev/null >/dev/ttyS1 2>&1
echo $? >/dev/ttyS2
busybox stty -F /dev/ttyS1 raw  # which waits for the output to drain
busybox reboot -nf
"""
BOCHSRC = f"""
cpu: model=corei7_skylake_x, ips={INSTRUCTIONS_PER_SECOND}, reset_on_triple_fault=0
memory: guest={MEMORY_END // MB}, host={MEMORY_END // MB}
romimage: file=kernel/firmware
vgaromimage: file=kernel/no-video
optramimage1: file=start-info, address={START_INFO:#x}
optramimage2: file=kernel/image, address={KERNEL_START:#x}
optramimage3: file=initramfs, address={INITRAMFS_START:#x}
optramimage4: file=disk.img, address={{disk_start:#x}}
com1: enabled=1, mode=file, dev=kernel.log
com2: enabled=1, mode=file, dev=/dev/fd/{{output}}
com3: enabled=1, mode=file, dev=status
clock: sync=none, time0=utc
speaker: enabled=0
display_library: nogui
error: action=ignore
panic: action=fatal
"""


def run(*command: str | Path, folder: Path = WORK) -> str:
    """The output of a command that must succeed."""
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    if process.returncode:
        sys.exit(f"{command[0]} failed:\n{process.stdout[-2000:]}{process.stderr[-2000:]}")
    return process.stdout


def empty_folder(path: Path) -> Path:
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir()
    return path


def build_bochs() -> None:
    print("Building Bochs, which takes minutes.", file=sys.stderr)
    folder = empty_folder(WORK / "download")
    # With lists of its own, as the system's seldom have the sources.
    line = "deb-src $(REPO_URI) $(RELEASE) main"
    sources = run("apt-get", "indextargets", "--format", line, "Label: Debian", "Component: main")
    if not sources:
        sys.exit("apt knows no Debian archive; run apt-get update")
    (folder / "sources.list").write_text("\n".join(set(sources.splitlines())))
    apt = ["apt-get", f"-oDir::Etc::sourcelist={folder}/sources.list", "-oDir::Etc::sourceparts=-"]
    apt += [f"-oDir::State::lists={empty_folder(folder / 'lists')}", f"-oDir::Cache={folder}"]
    run(*apt, "update")
    run(*apt, "source", "bochs", folder=folder)
    source = next(folder.glob("bochs-*/"))
    for file, script in BOCHS_REPAIRS:
        run("sed", "-i", script, file, folder=source)
    flags = ["CXXFLAGS=-O2 -fno-stack-protector -fno-pie", "LDFLAGS=-no-pie"]
    run("sh", "configure", *BOCHS_OPTIONS.split(), *flags, folder=source)
    run("make", f"-j{os.cpu_count()}", "bochs", folder=source)
    (source / "bochs").rename(BOCHS)
    shutil.rmtree(folder)


def fetch_kernel() -> None:
    """Unpacks Debian's kernel, and makes the firmware that starts it."""
    folder, result = empty_folder(WORK / "download"), empty_folder(WORK / "download" / "result")
    name = run("apt-cache", "depends", "linux-image-cloud-amd64").split("Depends:")[1].split()[0]
    run("apt-get", "download", name, folder=folder)
    run("dpkg-deb", "--extract", next(folder.glob("*.deb")), folder)
    for module in MODULES:  # without their types, which the kernel takes long to check
        run("objcopy", "-R.BTF", next(folder.rglob(f"{module}.ko")), result / f"{module}.ko")

    packed = next(folder.glob("boot/vmlinuz-*")).read_bytes()
    offset, length = struct.unpack_from("<II", packed, 0x248)
    payload = packed[(packed[0x1F1] + 1) * 512 + offset :][: length - 4]
    elf = subprocess.check_output(["lz4", "-dc"], input=payload)
    headers, count = struct.unpack_from("<Q16xH", elf, 32)
    with (result / "image").open("wb") as image:
        for index in range(count):
            kind, offset, address, size = struct.unpack_from("<I4xQ8xQQ", elf, headers + 56 * index)
            if kind == 1:  # PT_LOAD
                image.seek(address - KERNEL_START)
                image.write(elf[offset : offset + size])

    note = struct.pack("<III4s", 4, 8, 18, b"Xen")  # XEN_ELFNOTE_PHYS32_ENTRY
    (entry,) = struct.unpack_from("<I", elf, elf.index(note) + len(note))
    (folder / "firmware.s").write_text(FIRMWARE.format(start_info=START_INFO, entry=entry))
    run("as", "--32", "firmware.s", folder=folder)
    run("objcopy", "-Obinary", "-j.text", "a.out", result / "firmware", folder=folder)
    (result / "no-video").write_bytes(bytes(512))
    result.rename(KERNEL)
    shutil.rmtree(folder)


def tree(source: Traversable, target: Path) -> Iterator[tuple[Path, Path]]:
    """Where each file goes, and where it is. The source may be an editable package."""
    if source.is_file():
        yield target, Path(str(source))
    elif source.is_dir() and source.name != "__pycache__":
        for child in source.iterdir():
            yield from tree(child, target / child.name)


def python_files() -> dict[Path, Path]:
    """The interpreter, its library, and those of PACKAGES that are installed, with theirs."""
    files = {PYTHON: Path(sys.executable).resolve()}
    for path in Path(sysconfig.get_path("stdlib")).iterdir():
        if not UNUSED_LIBRARY.fullmatch(path.name):
            files.update(tree(path, LIBRARY / path.name))
    names = list(PACKAGES)
    for name in names:
        with suppress(metadata.PackageNotFoundError):
            package = metadata.distribution(name)
            needs = [re.split(r"[^\w.-]", x)[0] for x in package.requires or [] if "extra" not in x]
            names += [need for need in needs if need not in names]
            for file in package.files or []:
                if not {"..", "tests", "__pycache__"} & set(file.parts):
                    files[SITE / file] = Path(str(file.locate()))
    return files


def shared_libraries(files: dict[Path, Path]) -> dict[Path, Path]:
    """What `files` link to, other than each other."""
    binaries = [path for place, path in files.items() if place == PYTHON or ".so" in path.suffixes]
    listing = subprocess.run(["ldd", *binaries], capture_output=True, text=True).stdout
    paths = {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}
    packed = {path.name for path in files.values()}
    return {DISK / "shared" / path.name: path for path in paths if path.name not in packed}


def mirrored(path: str | Path) -> Path:
    """Where the guest has a file of the user's."""
    return DISK / "host" / os.path.abspath(path).lstrip("/")


def update_disk(files: dict[Path, Path]) -> None:
    """Copies and compiles what has changed since the last run, and deletes what has gone."""
    changed = {
        place: path
        for place, path in files.items()
        if not place.exists() or place.stat().st_mtime_ns != path.stat().st_mtime_ns
    }
    for place, path in (changed | shared_libraries(changed)).items():
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, place)
        for stale in place.parent.glob(f"__pycache__/{place.stem}.*"):
            stale.unlink()
    for place in DISK.rglob("*"):
        is_wanted = place in files or place.parent.name in ("shared", "__pycache__")
        if not is_wanted and place.is_file():
            place.unlink()
    sources = [f"{place}\n" for place in changed if place.suffix == ".py"]
    command = [sys.executable, "-m", "compileall", "-qq", "-i", "-"]
    subprocess.run(command, input="".join(sources), text=True)


def write_initramfs(init: str) -> int:
    """Returns its size."""
    folder = empty_folder(WORK / "initramfs.d")
    shutil.copy(shutil.which("busybox") or "", empty_folder(folder / "bin"))
    for module in KERNEL.glob("*.ko"):
        shutil.copy(module, folder)
    (folder / "init").write_text(init)
    (folder / "init").chmod(0o755)
    run("sh", "-c", "busybox find . | busybox cpio -o -H newc >../initramfs", folder=folder)
    return (WORK / "initramfs").stat().st_size


def write_start_info(initramfs_size: int, disk_start: int) -> None:
    """The PVH protocol's hvm_start_info, then the module, the memory map and the command line."""
    ram, persistent = 1, 12
    ranges = [(0, 0x9F000, ram), (MB, disk_start, ram), (disk_start, MEMORY_END, persistent)]
    module, memory_map, options = START_INFO + 56, START_INFO + 88, START_INFO + 160
    data = struct.pack("<4I4QI4x", 0x336EC578, 1, 0, 1, module, options, 0, memory_map, len(ranges))
    data += struct.pack("<QQ16x", INITRAMFS_START, initramfs_size)
    data += b"".join(struct.pack("<QQI4x", start, end - start, kind) for start, end, kind in ranges)
    (WORK / "start-info").write_bytes(data + " ".join(KERNEL_OPTIONS).encode() + b"\0")


def pack(package: Traversable, arguments: list[str]) -> int:
    """Writes what Bochs loads, and returns the address of the disk."""
    files = python_files() | dict(tree(package, SITE / "nnvm"))
    named = [Path(argument.split("::")[0]) for argument in arguments]
    own = [ROOT / "tests", ROOT / "examples", ROOT / "pyproject.toml"]
    for path in [*own, *filter(os.path.isfile, named)]:
        files.update(tree(path, mirrored(path)))
    update_disk(files)
    folder = mirrored(".")
    folder.mkdir(parents=True, exist_ok=True)

    command = [str(PYTHON)]
    for argument, path in zip(arguments, named, strict=True):
        is_packed = path.is_absolute() and os.path.exists(mirrored(path))
        command.append(f"{mirrored('/')}{argument}" if is_packed else argument)
    variables = {name: value for name, value in os.environ.items() if name.startswith("NNVM_")}
    variables |= {
        "LD_LIBRARY_PATH": str(DISK / "shared"),
        "PYTHONHOME": str(DISK),
        "PYTHONPATH": str(SITE),
        "PYTHONUNBUFFERED": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "TERM": "dumb",
    }
    if arguments[:2] == ["-m", "pytest"]:  # It rewrites the assertions here, and caches the result.
        collect = [*command, "--collect-only"]
        subprocess.run(collect, cwd=folder, env=variables, capture_output=True)

    size = (int(run("du", "-sm", DISK).split()[0]) // 16 + 4) * 16 * MB
    (WORK / "disk.img").unlink(missing_ok=True)
    options = ["-qt", "ext4", "-b4096", "-m0", "-O^has_journal,^metadata_csum", "-d", str(DISK)]
    run("mke2fs", *options, "disk.img", f"{size // MB}M")
    init = INIT.format(
        disk=shlex.quote(str(DISK)),
        modules=" ".join(MODULES),
        folder=shlex.quote(str(folder)),
        command=shlex.join([*map("=".join, variables.items()), *command]),
    )
    write_start_info(write_initramfs(init), MEMORY_END - size)
    return MEMORY_END - size


def boot(disk_start: int) -> int:
    """Streams the guest's output, and returns its status."""
    status = WORK / "status"
    status.write_text("")
    reader, writer = os.pipe()
    (WORK / "bochsrc").write_text(BOCHSRC.format(disk_start=disk_start, output=writer))
    with (WORK / "bochs.log").open("w") as log:
        bochs = subprocess.Popen(
            [BOCHS, "-q"],
            cwd=WORK,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[writer],
        )
    os.close(writer)
    try:
        while output := os.read(reader, 4096):
            sys.stdout.buffer.write(output)
            sys.stdout.flush()
    finally:
        bochs.kill()
        bochs.wait()
    if not status.read_text():
        sys.exit(f"the guest stopped early; see kernel.log and bochs.log in {WORK}")
    return int(status.read_text())


def main(arguments: list[str]) -> int:
    package: Traversable | None = None
    if arguments[:1] == ["--package"]:
        package, arguments = Path(*arguments[1:2], "nnvm").absolute(), arguments[2:]
    if not arguments or arguments[0] in ("-h", "--help"):
        print(__doc__, file=sys.stderr)
        return 2
    if package is None and importlib.util.find_spec("nnvm"):
        package = importlib.resources.files("nnvm")
    if package is None or not any(path.suffix == ".so" for path, _ in tree(package, SITE)):
        sys.exit("no built nnvm found; use the Python of .venv, or give --package DIR")
    os.environ["PATH"] += os.pathsep + "/sbin"
    if missing := [name for program, name in DEBIAN_PACKAGES.items() if not shutil.which(program)]:
        sys.exit(f"programs are missing; run apt-get install {' '.join(missing)}")
    if subprocess.run(["ldd", shutil.which("busybox") or ""], capture_output=True).returncode == 0:
        sys.exit("busybox must be static; run apt-get install busybox-static")

    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that Bochs ends
    WORK.mkdir(parents=True, exist_ok=True)
    with (WORK / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # Runs share the folder, so they take turns.
        if not BOCHS.exists():
            build_bochs()
        if not KERNEL.exists():
            fetch_kernel()
        return boot(pack(package, arguments))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
