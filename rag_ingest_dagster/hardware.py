"""What this process may compute on."""

import math
import os
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path

# The driver's device file on Linux, and its counterpart under WSL.
_GPU_DEVICE_FILES = (Path("/dev/nvidiactl"), Path("/dev/dxg"))
_ASK_TORCH = "import sys, torch; sys.exit(not torch.cuda.is_available())"


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The cores that we may be scheduled on, within a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *(math.ceil(quota) for quota in _quotas(cgroups, membership))])


def _quotas(cgroups: Path, membership: Path) -> Iterator[float]:
    """The quota, in cores, of our control group and of each group above it."""
    for line in _read(membership).splitlines():
        _, controllers, group = line.split(":", 2)
        own = Path(group.lstrip("/"))
        for level in (own, *own.parents):
            folder = cgroups / controllers / level
            version_1 = f"{_read(folder / 'cpu.cfs_quota_us')} {_read(folder / 'cpu.cfs_period_us')}"
            limit = (_read(folder / "cpu.max") or version_1).split()
            if limit and limit[0].isdigit():
                yield int(limit[0]) / int(limit[1])


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""


@cache
def has_cuda() -> bool:
    """torch is asked only where a driver is present, and in a child: a process that has used CUDA cannot fork."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not any(map(Path.exists, _GPU_DEVICE_FILES)):
        return False
    return subprocess.run([sys.executable, "-c", _ASK_TORCH], capture_output=True, check=False).returncode == 0
