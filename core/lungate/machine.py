"""How much of this machine is ours, and how to use its memory well."""

import ctypes
import math
import os
import sys
import tempfile
from pathlib import Path
from typing import BinaryIO

ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}  # for processes that work side by side


def cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The processors that this process may use: its affinity, capped by its container's quota."""
    allowed = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, then v1
        if (cgroup / files[0]).exists():
            quota, period = " ".join((cgroup / file).read_text() for file in files).split()
            if quota not in ("max", "-1"):
                return max(1, min(allowed, math.ceil(int(quota) / int(period))))
    return allowed


def keep_freed_memory(up_to: int = 256 * 2**20) -> None:
    """Have glibc reuse film-sized buffers. By default it maps each afresh, and the page faults outcost the copy."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        trim_threshold, mmap_threshold, arena_max = -1, -3, -8
        mallopt(mmap_threshold, 32 * 2**20)  # glibc's maximum
        mallopt(trim_threshold, up_to)
        mallopt(arena_max, 1)  # else each thread keeps freed buffers of its own


def memory_file() -> BinaryIO:
    """A file with no name, to share with a child process. On Linux it never touches the disk.

    It is not in /dev/shm, which containers cap at 64 MB.
    """
    if sys.platform != "linux":
        return tempfile.TemporaryFile()
    # Portable builds of Python, such as uv's, lack os.memfd_create.
    close_on_exec = 1
    handle = ctypes.CDLL(None, use_errno=True).memfd_create(b"lungate", close_on_exec)
    if handle < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return os.fdopen(handle, "r+b")
