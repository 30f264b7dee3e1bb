"""Keeps the machine's other users out of a home: by its mode, and by a secret that the embedded servers ask for."""

import os
import secrets
import stat
from pathlib import Path

from rag_ingest_dagster.locks import file_lock

USER = "rag"

_FOLDERS = ("bucket", "dagster", "graph", "lake", "ledger", "logs", "milvus", "nats", "run", "scratch")
_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def make_private(home: Path) -> None:
    """Creates the home, or closes one that exists to all but its owner."""
    home.mkdir(parents=True, exist_ok=True, mode=0o700)
    if not _close(home):
        # A mounted volume may be root's, and open to all. What we put in it is ours to close.
        for name in _FOLDERS:
            (home / name).mkdir(exist_ok=True, mode=0o700)
            _close(home / name)


def _close(path: Path) -> bool:
    try:
        if (mode := stat.S_IMODE(path.stat().st_mode)) & _OTHERS:
            path.chmod(mode & ~_OTHERS)
    except PermissionError:
        return False
    return True


def write_private(path: Path, text: str) -> None:
    """Replaces the file at once, with one that only its owner has ever been able to read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{secrets.token_hex(4)}.tmp")
    with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(text)
    draft.replace(path)


def secret_file(home: Path) -> Path:
    """The file with the home's secret, which is made at first use."""
    path = home / "run" / "secret"
    with file_lock(path.with_suffix(".lock")):
        # A power cut can leave a new file empty.
        if not (path.exists() and path.stat().st_size):
            write_private(path, secrets.token_hex(24))
    _close(path)
    return path
