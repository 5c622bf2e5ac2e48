"""What the operating system allows this process."""

import functools
import os
import sys
from collections.abc import Callable
from pathlib import Path

FORKED_WITHOUT_EXEC = 0x40


def _words(path: Path) -> list[bytes]:
    try:
        return path.read_bytes().split()
    except OSError:
        return []


def usable_cpus(allowed: int = 0) -> int:
    """How many of the `allowed` CPUs, or else of this thread's, the process may keep busy."""
    if not allowed:
        allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    return min(allowed, cpu_quota() or allowed)


@functools.cache
def cpu_quota(root: Path = Path("/")) -> int | None:
    """Whole CPUs that the tightest cgroup above this process grants, or None without a quota."""
    quotas = []
    for entry in _words(root / "proc/self/cgroup"):
        controllers, _, group = os.fsdecode(entry).partition(":")[2].partition(":")
        if controllers and "cpu" not in controllers.split(","):
            continue
        own = Path(group.lstrip("/"))
        for ancestor in (own, *own.parents):
            folder = root / "sys/fs/cgroup" / controllers / ancestor
            limit = _words(folder / "cpu.max") or (
                _words(folder / "cpu.cfs_quota_us") + _words(folder / "cpu.cfs_period_us")
            )
            if len(limit) == 2 and limit[0].isdigit():
                quotas.append(max(int(limit[0]) // int(limit[1]), 1))
    return min(quotas, default=None)


def last_level_cache() -> int:
    """Bytes of cache that a join can count on. A server's is larger, but has many tenants."""
    size = _words(Path("/sys/devices/system/cpu/cpu0/cache/index3/size"))
    return min(int(size[0].rstrip(b"K")) << 10, 32 << 20) if size else 8 << 20


def is_forked_child() -> bool:
    """Whether this process was forked and has not called exec. Only Linux can tell."""
    # The process's name comes first and may hold anything, so fields are counted from its end.
    fields = b" ".join(_words(Path("/proc/self/stat"))).rpartition(b")")[2].split()
    return len(fields) > 6 and bool(int(fields[6]) & FORKED_WITHOUT_EXEC)


def at_fork(*, before: Callable[[], None], after_in_child: Callable[[], None]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(before=before, after_in_child=after_in_child)
