"""The last release, to run beside today's code: its package from git's history, in this same environment."""

import compileall
import io
import os
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from benchmarks.bench import NoDataError
from benchmarks.homes import REPOSITORY
from benchmarks.peers.environments import OFFLINE
from benchmarks.timing import timed
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.locks import file_lock
from rag_ingest_dagster.settings import load_settings

T = TypeVar("T")

TODAY, COMMIT = "Today", "6110dc2"
_PACKAGE = "rag_ingest_dagster"
_PREPARE_MODEL = f"""
import {_PACKAGE}
from {_PACKAGE}.embedding.loading import load_embedder
from {_PACKAGE}.settings import load_settings
load_embedder(load_settings()).info
print({_PACKAGE}.__file__)
"""


def variables() -> dict[str, str]:
    """With these, `python -P` runs the last release, as does a `fresh_home`. Its model is on disk by then."""
    folder = load_settings().cache_dir / "releases" / COMMIT
    with file_lock(folder.with_suffix(".lock")):
        if not folder.exists():
            _unpack(folder)
    chosen = {"PYTHONPATH": os.pathsep.join([str(folder), str(REPOSITORY)])}
    # Today's code downloads the model, so that both releases run the same revision of it.
    load_embedder(load_settings())
    imported = timed([sys.executable, "-P", "-c", _PREPARE_MODEL], chosen | OFFLINE).output.splitlines()[-1]
    if not Path(imported).is_relative_to(folder):
        raise RuntimeError(f"Python imports {imported}, and not the last release in {folder}")
    return chosen


def in_turns(rounds: int, measure: Callable[[dict[str, str]], T]) -> dict[str, list[T]]:
    """Each release's figures, from its variables. The two take turns at going first."""
    contenders = [(TODAY, {}), (COMMIT, variables())]
    figures: dict[str, list[T]] = {name: [] for name, _ in contenders}
    for number in range(rounds):
        for name, chosen in contenders[:: -1 if number % 2 else 1]:
            figures[name].append(measure(chosen))
    return figures


def _unpack(folder: Path) -> None:
    try:
        archive = subprocess.run(
            ["git", "-C", REPOSITORY, "archive", COMMIT, _PACKAGE], capture_output=True, check=True
        )
    except (FileNotFoundError, subprocess.CalledProcessError):
        raise NoDataError(
            f"it needs git and commit {COMMIT}; clone the repository, or run `git fetch --unshallow` in a shallow clone"
        ) from None
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        draft = Path(scratch, COMMIT)
        with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
            # Python has the filter from 3.11.4 on, and Debian 12 has 3.11.2.
            files.extraction_filter = getattr(tarfile, "data_filter", None)
            files.extractall(draft)
        draft.rename(folder)
    # Otherwise its first run would be charged with compiling.
    compileall.compile_dir(folder, quiet=1)
