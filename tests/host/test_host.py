"""The limits, the cores and the processor, as read from files like those of Linux."""

import platform

import pytest

from tensorbench.host import cgroups, processor, resources


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{text}\n")


def test_idle_cpus_of_distinct_cores_come_first(monkeypatch):
    siblings = {"cpu0": "0-1", "cpu1": "0-1", "cpu2": "2-3", "cpu3": "2-3"}
    monkeypatch.setattr(resources, "read", lambda path: siblings[path.parts[-3]])
    assert resources.best_cpus_first({0: 0.9, 1: 0.0, 2: 0.0, 3: 0.0}) == [1, 2, 3, 0]


V2 = "30 25 0:26 / {top} rw,nosuid shared:4 - cgroup2 cgroup2 rw,nsdelegate"
V1 = (
    "31 25 0:27 {root} {top}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
    "32 25 0:28 {root} {top}/memory rw master:9 - cgroup cgroup rw,memory\n"
    "33 25 0:29 / {top}/unified rw - cgroup2 cgroup2 rw"
)
LAYOUTS = {
    "a container on v2": ("0::/", V2, {
        "cpu.max": "150000 100000", "memory.max": 5000, "memory.stat": "anon 1000\nfile 3000",
    }),
    "a Slurm job on v2": ("0::/slurm/job_7/step_0", V2, {
        "slurm/cpu.max": "400000 100000", "slurm/memory.max": 9000,
        "slurm/memory.stat": "anon_thp 7\nanon 5000",
        "slurm/job_7/cpu.max": "75000 50000", "slurm/job_7/memory.max": 6000,
        "slurm/job_7/step_0/cpu.max": "max 100000", "slurm/job_7/step_0/memory.max": "max",
        "slurm/job_8/cpu.max": "1000 100000", "slurm/job_8/memory.max": 1,
    }),
    "a job on v1": ("4:memory:/job/step\n2:cpu,cpuacct:/job\n0::/", V1.replace("{root}", "/"), {
        "cpu,cpuacct/cpu.cfs_quota_us": -1, "cpu,cpuacct/cpu.cfs_period_us": 100000,
        "cpu,cpuacct/job/cpu.cfs_quota_us": 150000, "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
        "memory/job/memory.limit_in_bytes": 5000,
        "memory/job/memory.stat": "rss 0\ntotal_rss_huge 2\ntotal_rss 1000",
        "memory/job/step/memory.limit_in_bytes": 9223372036854771712,
    }),
    "a container on v1": ("4:memory:/c/a:b\n2:cpu,cpuacct:/c/a:b", V1.replace("{root}", "/c/a:b"), {
        "cpu,cpuacct/cpu.cfs_quota_us": 150000, "cpu,cpuacct/cpu.cfs_period_us": 100000,
        "memory/memory.limit_in_bytes": 4000,
    }),
}  # fmt: skip


@pytest.mark.parametrize(("own", "mounts", "files"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_tightest_limit_of_a_control_group_counts(monkeypatch, tmp_path, own, mounts, files):
    write(tmp_path / "c group", files)
    write(tmp_path, {"cgroup": own, "mountinfo": mounts.format(top=rf"{tmp_path}/c\040group")})
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    assert (cgroups.cpu_quota(), resources.free_memory()) == (1.5, 4000)


def test_without_control_groups_there_is_no_limit(monkeypatch, tmp_path):
    monkeypatch.setattr(cgroups, "_PROCESS", tmp_path)
    assert (cgroups.cpu_quota(), list(cgroups.free_memory())) == (None, [])


ARM = "model name\t: ARMv8 Processor rev 1 (v8l)\nCPU implementer\t: 0x41\nCPU part\t: 0xd4f"
NUMBERS = "aarch64 (implementer 0x41, part 0xd4f)"


@pytest.mark.parametrize(
    ("system", "cpuinfo", "printed", "name"),
    [
        ("Linux", "model\t\t: 2\nmodel name\t: AMD EPYC\n" * 2, "", "AMD EPYC"),
        ("Linux", ARM, "BIOS Model name:  Grace\nModel name:  Neoverse-V2", "Neoverse-V2"),
        ("Linux", ARM, "Model name: Cortex-A55\nModel name: Cortex-A76", "Cortex-A55 + Cortex-A76"),
        ("Linux", ARM, "Model name:   -", NUMBERS),
        ("Linux", ARM, "", NUMBERS),
        ("Darwin", "", "Apple M2 Pro", "Apple M2 Pro"),
    ],
)
def test_a_processors_name(monkeypatch, tmp_path, system, cpuinfo, printed, name):
    write(tmp_path, {"cpuinfo": cpuinfo})
    monkeypatch.setattr(processor, "_CPUINFO", tmp_path / "cpuinfo")
    monkeypatch.setattr(processor, "_output", lambda *command: printed)
    monkeypatch.setattr(platform, "system", lambda: system)
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert processor.name() == name


def test_caches(monkeypatch, tmp_path):
    told = {"type": "Unified", "level": 3, "size": "32768K", "shared_cpu_map": "0001,0000000f"}
    write(tmp_path / "cpu2/cache/index0", told)
    write(tmp_path / "cpu2/cache/index1", {"type": "Data", "level": 1})  # As on some Arm boards.
    monkeypatch.setattr(processor, "_CPUS", tmp_path)
    assert processor.caches(2) == [{"type": "Unified", "level": 3, "size": 2**25, "num_sharing": 5}]
