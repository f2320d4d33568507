"""CPU quotas, read from files laid out as Linux's documentation of control groups describes."""

import os

import pytest

from nnvm._api import config
from nnvm._support.cgroups import cpu_quota, memory_limit

VERSION_2 = "30 23 0:26 {root} {folder} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
VERSION_1 = "35 25 0:30 {root} {folder} rw,nosuid - cgroup cgroup rw,cpu,cpuacct"


@pytest.fixture
def quota_of(tmp_path):
    def quota_of(groups, mount, files, root="/"):
        folder = tmp_path / "control groups"
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text + "\n")
        mount = mount.format(root=root, folder=str(folder).replace(" ", r"\040"))
        (tmp_path / "mountinfo").write_text(f"22 1 8:1 / / rw - ext4 /dev/sda1 rw\n{mount}\n")
        (tmp_path / "cgroup").write_text(groups + "\n")
        return cpu_quota(str(tmp_path))

    return quota_of


@pytest.mark.parametrize(
    ("text", "expected"),
    [("max 100000", None), ("200000 100000", 2), ("250000 100000", 3), ("1000 100000", 1)],
)
def test_quota_is_rounded_up(quota_of, text, expected):
    assert quota_of("0::/", VERSION_2, {"cpu.max": text}) == expected


def test_tightest_ancestor_binds_and_a_sibling_does_not(quota_of):
    files = {"a/cpu.max": "300 100", "a/b/cpu.max": "500 100", "a/c/cpu.max": "100 100"}
    assert quota_of("0::/a/b", VERSION_2, files) == 3


@pytest.mark.parametrize(("quota", "expected"), [("400000", 4), ("-1", None)])
def test_version_1_in_a_container(quota_of, quota, expected):
    groups = "5:cpuset:/other\n4:cpu,cpuacct:/docker/abc\n0::/"
    files = {"cpu.cfs_quota_us": quota, "cpu.cfs_period_us": "100000"}
    assert quota_of(groups, VERSION_1, files, root="/docker/abc") == expected


@pytest.mark.parametrize("text", ["", "many", "100 0", "1 2 3", "100 x"])
def test_unreadable_quota_is_none(quota_of, text):
    assert quota_of("0::/", VERSION_2, {"cpu.max": text}) is None


def test_system_without_control_groups_has_no_quota(tmp_path):
    assert cpu_quota(str(tmp_path)) is None


@pytest.mark.parametrize(
    ("quota", "variable", "expected"), [(None, "", 8), (3, "", 3), (20, "", 8), (3, "5", 5)]
)
def test_quota_caps_only_the_default_thread_count(monkeypatch, quota, variable, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(8), raising=False)
    monkeypatch.setattr(config, "cpu_quota", lambda: quota)
    monkeypatch.delenv("NNVM_NUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", variable)
    assert config._default_thread_count() == expected


@pytest.mark.parametrize(
    ("groups", "mount", "name", "text", "expected"),
    [
        ("0::/", VERSION_2, "memory.max", "max", None),
        ("0::/", VERSION_2, "memory.max", "2147483648", 2**31),
        (
            "4:memory:/",
            VERSION_1.replace("cpu,cpuacct", "memory"),
            "memory.limit_in_bytes",
            "99",
            99,
        ),
    ],
)
def test_memory_limit(quota_of, tmp_path, groups, mount, name, text, expected):
    assert quota_of(groups, mount, {name: text}) is None
    assert memory_limit(str(tmp_path)) == expected
