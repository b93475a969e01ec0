"""Reads the limits of this process's control groups, v1 or v2, and of their ancestors."""

import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from tensorbench.host.sysfs import read

_PROCESS = Path("/proc/self")


def cpu_quota() -> float | None:
    """Return how many cores' worth of time is allowed, or None if there is no limit."""
    shares = []
    for group in _groups("cpu"):
        v1 = read(group / "cpu.cfs_quota_us"), read(group / "cpu.cfs_period_us")
        quota, period = read(group / "cpu.max").split() or v1
        if quota.isdecimal():  # No limit is "max" or -1.
            shares.append(int(quota) / int(period))
    return min(shares, default=None)


def free_memory() -> Iterator[int]:
    """Yield the bytes free under each limit. Cached files count as free, since they give way."""
    for group in _groups("memory"):
        limit = read(group / "memory.max") or read(group / "memory.limit_in_bytes")
        if limit.isdecimal():
            used = re.search(r"^(?:anon|total_rss) (\d+)", read(group / "memory.stat"), re.M)
            yield max(0, int(limit) - int(used[1] if used else 0))


def _groups(controller: str) -> Iterator[Path]:
    """Yield the folder of our group, and of each ancestor up to the top of what is mounted."""
    lines = (line.split(":", 2) for line in read(_PROCESS / "cgroup").splitlines())
    paths = {name: PurePosixPath(path) for _, names, path in lines for name in names.split(",")}
    for mount in read(_PROCESS / "mountinfo").splitlines():
        fields = mount.split(" ")
        root, top = map(_unescaped, fields[3:5])
        kind, options = fields[fields.index("-") + 1], fields[-1].split(",")
        if kind == "cgroup2" or (kind == "cgroup" and controller in options):
            own = paths.get("" if kind == "cgroup2" else controller)
            # A container may have only a part of the hierarchy mounted, which is `root`.
            if own and own.is_relative_to(root) and ".." not in own.parts:
                below = own.relative_to(root)
                yield from (Path(top, folder) for folder in (below, *below.parents))


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), field)
