"""Reads the processor time and memory that Linux's control groups, as in a container, allow."""

import os
from collections.abc import Callable, Iterator


def cpu_quota(process: str = "/proc/self") -> int | None:
    """How many CPUs the tightest quota on a process is worth, rounded up. None if there is none."""
    return _tightest(_quota_in, "cpu", process)


def memory_limit(process: str = "/proc/self") -> int | None:
    """In bytes. None if there is none."""
    return _tightest(_memory_in, "memory", process)


def _tightest(limit_in: Callable[[str], int | None], controller: str, process: str) -> int | None:
    try:
        limits = [limit_in(folder) for folder in _group_folders(controller, process)]
    except (OSError, ValueError, ZeroDivisionError):
        return None
    return min(filter(None, limits), default=None)


def _group_folders(controller: str, process: str) -> Iterator[str]:
    """The process's own groups and their ancestors, whose quotas bind it too."""
    groups = {}
    for line in _read(process, "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            groups["cgroup2"] = path
        elif controller in controllers.split(","):
            groups["cgroup"] = path

    for line in _read(process, "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        kind, *_, options = source.split()
        if kind not in groups or (kind == "cgroup" and controller not in options.split(",")):
            continue
        root, folder = map(_unescape, mount.split()[3:5])
        yield folder
        # A container's mount shows only the groups from `root` down.
        names = os.path.relpath(groups[kind], root).split("/")
        for name in names if ".." not in names else ():
            folder = os.path.join(folder, name)
            yield folder


def _quota_in(folder: str) -> int | None:
    try:
        if os.path.exists(os.path.join(folder, "cpu.max")):
            quota, period = _read(folder, "cpu.max").split()
        else:
            quota, period = _read(folder, "cpu.cfs_quota_us"), _read(folder, "cpu.cfs_period_us")
    except OSError:
        return None
    return -(-int(quota) // int(period)) if quota.isdecimal() else None  # or it is "max" or -1


def _memory_in(folder: str) -> int | None:
    for name in ("memory.max", "memory.limit_in_bytes"):
        if os.path.exists(os.path.join(folder, name)):
            limit = _read(folder, name)
            return int(limit) if limit.isdecimal() else None  # or it is "max"
    return None


def _unescape(path: str) -> str:
    """The kernel writes a space or a backslash as a backslash and three octal digits."""
    first, *rest = path.split("\\")
    return first + "".join(chr(int(part[:3], 8)) + part[3:] for part in rest)


def _read(folder: str, name: str) -> str:
    with open(os.path.join(folder, name), "rb") as file:
        return os.fsdecode(file.read()).strip()
