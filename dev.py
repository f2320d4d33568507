"""Sets up a virtual environment on first use, then runs a task in it.

python dev.py demo [arguments]             fit a million points, beside plain NumPy
python dev.py test [pytest arguments]      run the tests
python dev.py lint                         run the linters and check types, stubs and imports
python dev.py sanitize [pytest arguments]  run the core's tests with AddressSanitizer and UBSan
python dev.py wheel [pytest arguments]     install as a user does, from scratch, and run the tests
"""

import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

if sys.version_info < (3, 11):  # noqa: UP036 - any Python may be given this script
    sys.exit("nnvm needs Python 3.11 or newer")

import tomllib

ROOT = Path(__file__).resolve().parent
PROJECT = (ROOT / "pyproject.toml").read_text(encoding="utf-8")

SANITIZER_OPTIONS = [
    "-Db_sanitize=address,undefined",
    "-Db_lundef=false",
    "-Doptimization=0",  # which builds five times as fast as 1
    "-Dc_args=-g1 -fno-sanitize-recover=all",
]
SANITIZED_TESTS = [
    "tests/_core",
    "tests/ops/network",
    "tests/ops/test_matrix_products.py",
    "tests/test_random_programs.py",
    "tests/transforms/test_loops_and_branches.py",
    "tests/frontend/test_sparse_matrix.py",
    "tests/stress/test_threads_and_forks.py",
]
C_TOOLS = ["cc", "ar", "as", "ld"]


class Environment:
    """A virtual environment. With `is_alone`, its programs find no others on the PATH."""

    def __init__(self, folder: Path, is_alone: bool = False) -> None:
        self.folder = folder
        self.other_paths = [] if is_alone else os.get_exec_path()
        self.bin = folder / ("Scripts" if os.name == "nt" else "bin")

    @property
    def site_packages(self) -> Path:
        return next(self.folder.rglob("site-packages"))

    def run(self, program: str, *arguments: str, **variables: str) -> int:
        """Runs a program of the environment, and returns its exit status."""
        variables["PATH"] = os.pathsep.join([str(self.bin), *self.other_paths])
        command = [str(self.bin / program), *arguments]
        return subprocess.call(command, cwd=ROOT, env=os.environ | variables)

    def install(self, *arguments: str) -> None:
        options = ["--quiet", "--disable-pip-version-check", "--no-build-isolation"]
        if self.run("python", "-m", "pip", "install", *options, *arguments):
            sys.exit(f"setting up {self.folder} failed; see the messages above")

    def create(self) -> None:
        if not any(self.bin.glob("pip*")):
            venv.create(self.folder, with_pip=True, symlinks=os.name != "nt")
        # Rebuilds need the build tools, so they go here and not in pip's temporary environment.
        self.install("ninja", *tomllib.loads(PROJECT)["build-system"]["requires"])
        # Each Python tells Meson where the tools are, as the environment may not be on the PATH.
        tools = {"CYTHON": str(self.bin / "cython"), "NINJA": str(self.bin / "ninja")}
        hook = self.site_packages / "nnvm-build-tools.pth"
        hook.write_text(f"import os; os.environ.update({tools!a})\n", encoding="ascii")


def set_up(extra: str) -> Environment:
    """Installs nnvm with an extra. It is editable: importing it rebuilds whatever has changed."""
    environment = Environment(ROOT / ".venv")
    stamp = environment.folder / f"{extra}.stamp"
    if not stamp.exists() or stamp.read_text(encoding="utf-8") != PROJECT:
        print(f"Installing nnvm[{extra}] in .venv. The first build takes minutes.", flush=True)
        environment.create()
        environment.install("--editable", f".[{extra}]")
        stamp.write_text(PROJECT, encoding="utf-8")
    return environment


def check_imports(environment: Environment) -> int:
    """Without `site`, as the hook of the editable installation hides the package's folder."""
    arguments = ["-S", str(environment.bin / "lint-imports"), "--no-cache"]
    return environment.run("python", *arguments, PYTHONPATH=str(environment.site_packages))


def lint(environment: Environment) -> int:
    cython_files = []
    for pattern in ("*.pyx", "*.pxd", "*.pxi"):
        cython_files += [str(path.relative_to(ROOT)) for path in (ROOT / "nnvm").rglob(pattern)]
    statuses = [
        environment.run("ruff", "check"),
        environment.run("ruff", "format", "--check"),
        environment.run("cython-lint", *sorted(cython_files)),
        environment.run("mypy", "--strict"),
        environment.run("stubtest", "nnvm._core", "--allowlist", "tools/stubtest_allowlist.txt"),
        check_imports(environment),
    ]
    return int(any(statuses))


def sanitize(*arguments: str) -> int:
    """Builds apart from .venv, and only what has changed since the last time."""
    folder = ROOT / "build" / "sanitize"
    environment = Environment(folder / "venv")
    print("Building nnvm with sanitizers. The first build takes minutes.", flush=True)
    environment.create()
    settings = [f"-Csetup-args={option}" for option in SANITIZER_OPTIONS]
    environment.install(f"-Cbuild-dir={folder / 'meson'}", *settings, ".[sanitize]")
    # Python itself is not instrumented, so the run-time library must be loaded ahead of it. That
    # finds C++'s exceptions, which SciPy throws, only if their library is there from the start.
    compiler = os.environ.get("CC", "cc").split()
    libraries = [
        subprocess.check_output([*compiler, f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so.6")
    ]
    return environment.run(
        "pytest",
        "--capture=sys",  # or a report would go down with the process
        *(arguments or SANITIZED_TESTS),
        LD_PRELOAD=" ".join(libraries),
        ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1:malloc_context_size=0",
        UBSAN_OPTIONS="print_stacktrace=1",
        PYTHONMALLOC="malloc",
        NNVM_TEST_PROGRAMS=os.environ.get("NNVM_TEST_PROGRAMS", "15"),
    )


def test_wheel(*arguments: str) -> int:
    """With this Python, the newest releases of all packages, and no other Python's tools.

    Those could bring in an older Cython or NumPy, and so hide a fault of the build.
    """
    with tempfile.TemporaryDirectory() as folder:
        environment = Environment(Path(folder), is_alone=True)
        venv.create(folder, with_pip=True, symlinks=True)
        for name in C_TOOLS:
            (environment.bin / name).symlink_to(shutil.which(name) or sys.exit(f"{name} is needed"))
        print("Building a wheel of nnvm, which takes minutes.", flush=True)
        return (
            environment.run("python", "-m", "pip", "install", "--quiet", ".[test]")
            or environment.run("python", "-P", "-c", "import nnvm; nnvm.show_config()")
            or environment.run("pytest", *arguments)
        )


def main(task: str = "", *arguments: str) -> int:
    if task == "demo":
        return set_up("examples").run("python", "examples/fit_a_million_points.py", *arguments)
    if task == "test":
        return set_up("test").run("pytest", *arguments)
    if task == "lint" and not arguments:
        return lint(set_up("lint"))
    if task == "sanitize":
        return sanitize(*arguments)
    if task == "wheel":
        return test_wheel(*arguments)
    print(__doc__, file=sys.stderr)
    return 2


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
