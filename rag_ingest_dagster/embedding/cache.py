"""The per-user cache of prepared models. A child process fills it, so that torch never enters ours."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Literal

from rag_ingest_dagster.domain.durability import sync_to_disk
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.embedding.manifest import Manifest
from rag_ingest_dagster.locks import file_lock
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.settings import TELEMETRY_OFF

RECIPE = 5
"""Raise it with any change to what a folder holds."""
_FIRST_RELEASE_RECIPE = 4

FAILURE = "failure.json"
Form = Literal["int8", "original", "tokenizer", "reranker", "speech"]


def prepared_folder(cache_dir: Path, model: str, form: Form) -> Path:
    """The folder appears whole or not at all. Of several processes that need it, one makes it and the others wait."""
    source, fingerprint = _locate(model)
    label = re.sub(r"[^A-Za-z0-9.]+", "-", Path(source).name)[:80]
    folder = cache_dir / "models" / f"{label}-{fingerprint}-{form}-r{RECIPE}"
    if not folder.is_dir():
        try:
            with file_lock(Path(f"{folder}.lock")):
                if not folder.is_dir():
                    _prepare_or_inherit(source, form, folder)
        except OSError as error:
            raise SetupError(f"cannot write to {cache_dir} ({error.strerror}); check RAG_CACHE_DIR") from error
    return folder


def _prepare_or_inherit(source: str, form: Form, folder: Path) -> None:
    """An index may rest on what the first release prepared, so an upgrade needs no hub and takes no other weights."""
    earlier = folder.with_name(f"{folder.name.removesuffix(str(RECIPE))}{_FIRST_RELEASE_RECIPE}")
    # A link whose target was deleted.
    folder.unlink(missing_ok=True)
    if not earlier.is_dir():
        _prepare(source, form, folder)
        return
    # Only the graphs have changed since.
    if form == "int8":
        with suppress(TransientError, SetupError):
            _prepare(source, form, folder, Manifest.read(earlier).identity)
            return
        log("model.keeps_earlier_graph", model=source, note=f"delete {folder} to try for the faster one again")
    folder.symlink_to(earlier.name)


def _locate(model: str) -> tuple[str, str]:
    """A model in a folder is known by its files too, so that one retrained in place is prepared again."""
    path = Path(os.path.expanduser(model))  # noqa: PTH111 - Path.expanduser raises on an unknown user
    files = []
    if os.path.isdir(path):  # noqa: PTH112 - Path.is_dir raises on a name that is too long
        model = str(path.resolve())
        for file in sorted(path.rglob("[!.]*")):
            if file.is_file() and ".git" not in file.parts and file.suffix != ".md":
                files.append((str(file.relative_to(path)), file.stat().st_size, file.stat().st_mtime_ns))
    return model, hashlib.sha256(json.dumps([model, files]).encode()).hexdigest()[:12]


def _prepare(source: str, form: Form, folder: Path, identity: str | None = None) -> None:
    from tempfile import TemporaryDirectory

    log("model.preparing", model=source, form=form, note="done once; it may download the model and take a minute")
    started = time.monotonic()
    for abandoned in folder.parent.glob(f"{folder.name}.partial-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    # Each attempt has a draft of its own, since the child of a killed process may still be writing to an older one.
    with TemporaryDirectory(prefix=f"{folder.name}.partial-", dir=folder.parent) as scratch:
        draft = Path(scratch) / "model"
        draft.mkdir()
        child = subprocess.run(
            [sys.executable, "-m", "rag_ingest_dagster.embedding.export", source, form, str(draft)],
            env={**os.environ, **TELEMETRY_OFF},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        if (draft / FAILURE).exists():
            failure = json.loads((draft / FAILURE).read_bytes())
            raise (TransientError if failure["transient"] else SetupError)(failure["message"])
        if child.returncode < 0:
            raise TransientError(f"preparing {source} was ended by signal {-child.returncode}; is memory short?")
        if child.returncode:
            cause = child.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise SetupError(f"cannot prepare the model {source}: {cause}")
        if identity and Manifest.read(draft).identity != identity:
            raise SetupError(f"the weights of {source} have changed")
        for file in draft.rglob("*"):
            sync_to_disk(file)
        draft.rename(folder)
    log("model.prepared", model=source, form=form, seconds=round(time.monotonic() - started, 1))
