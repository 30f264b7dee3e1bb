"""How much room the local disks have. Every reader looks for itself, since a full disk cannot take a record."""

import errno
import os
import tempfile
from contextlib import suppress
from pathlib import Path

from rag_ingest_dagster.domain.health import Finding, State
from rag_ingest_dagster.settings import MIB, Settings, revealed

DISK = "disk"

# The write-ahead log alone may need this much before its next checkpoint.
_FULL_BYTES = 32 * MIB
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def _folders(settings: Settings) -> list[Path]:
    ledger, lake = revealed(settings.ledger_url) or "", settings.lake_url or ""
    folders = [settings.home, *(settings.home / name for name in ("ledger", "lake", "milvus", "graph", "nats"))]
    folders += [Path(ledger.partition(":///")[2]).parent] if ledger.startswith("sqlite") else []
    folders += [Path(lake.removeprefix("file://")).expanduser()] if lake and not lake.startswith("s3://") else []
    by_device: dict[int, Path] = {}
    for folder in folders:
        with suppress(OSError):
            by_device.setdefault(folder.stat().st_dev, folder)
    return list(by_device.values())


def _free_bytes(folder: Path) -> int:
    """A quota, or a lack of inodes, shows only when something is written."""
    try:
        with tempfile.TemporaryFile(dir=folder, prefix=".", buffering=0) as file:
            file.write(bytes(4096))
    except OSError as error:
        if error.errno in _NO_ROOM:
            return 0
    usage = os.statvfs(folder)
    return usage.f_bavail * usage.f_frsize


def disk_finding(settings: Settings) -> Finding:
    if not (folders := _folders(settings)):
        return Finding(DISK, State.FAILED, f"{settings.home} is gone", "put it back, or check RAG_HOME")
    free, folder = min((_free_bytes(folder), folder) for folder in folders)
    if free < _FULL_BYTES:
        summary = f"the disk of {folder} is full, so events are refused or wait in NATS"
        return Finding(DISK, State.FAILED, summary, "make room, and all goes on by itself", free)
    left = f"{free / 1024 / MIB:,.1f} GiB" if free >= 1024 * MIB else f"{free // MIB} MiB"
    if free < settings.alert_disk_bytes:
        remedy = "make room before it is full; `rag-ingest housekeeping` frees what nothing uses"
        return Finding(DISK, State.WARNING, f"the disk of {folder} has only {left} free", remedy, free)
    return Finding(DISK, State.OK, f"{left} free", value=free)
