"""The far side of `isolation`: a process group that reads files, one at a time, for as long as its parent lives."""

import dataclasses
import os
import pickle
import re
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NoReturn

from rag_ingest_dagster.domain.errors import IngestError, SkipError
from rag_ingest_dagster.domain.media import SkipReason
from rag_ingest_dagster.domain.text import Extraction
from rag_ingest_dagster.logs import frames
from rag_ingest_dagster.text.embedded import without_base64
from rag_ingest_dagster.text.extraction.job import Job, out_of_memory
from rag_ingest_dagster.text.extraction.registry import UserReader

Read = Callable[[Path, Job], Any]

_WATCH_SECONDS = 0.1
# Stores and Parquet refuse NUL and lone surrogates; other controls and terminal colours hide words from a search.
_UNPRINTABLE = re.compile("\x1b\\[[0-9;]*[mK]|[\x00-\x08\x0e-\x1f\x7f\xad\ud800-\udfff\ufeff\ufffe\uffff]")


def supervise(connection: Connection, parent: int, scratch: str, inherited: Read | None = None) -> NoReturn:
    """Forks the worker and watches. A thread could not: a reader stuck in native code may hold the interpreter."""
    os.setsid()
    group = os.getpid()
    try:
        tempfile.tempdir = scratch
        worker = os.fork()
        if worker == 0:
            _serve(connection, inherited)
        else:
            connection.close()
            while os.getppid() == parent and os.waitpid(worker, os.WNOHANG) == (0, 0):
                time.sleep(_WATCH_SECONDS)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
        os.killpg(group, signal.SIGKILL)
        os._exit(1)


def _serve(connection: Connection, inherited: Read | None) -> None:
    # Libraries print warnings that quote the document, and the parent's output may be JSON.
    silence = os.open(os.devnull, os.O_RDWR)
    for stream in range(3):
        os.dup2(silence, stream)
    while True:
        search_path, pickled, path, limits = connection.recv()
        sys.path[:] = search_path
        try:
            reader = inherited or pickle.loads(pickled)
        except Exception:
            connection.send(("unsendable", None))
            continue
        connection.send(("started", None))
        job = Job(
            **limits,
            progress=lambda share: connection.send(("progress", share)),
            announce=lambda member: connection.send(("member", member)),
            keep=lambda done: connection.send(("keep", done)),
        )
        connection.send(attempt(reader, path, job))


def attempt(reader: Read, path: Path, job: Job) -> tuple[str, Any]:
    """Reads a file, and gives the outcome in a form that holds no foreign exception, whose message might quote it."""
    try:
        result = reader(path, job)
        return "done", _cleaned(result) if isinstance(result, Extraction) else result
    except IngestError as error:
        return "refused", error
    except MemoryError:
        return "refused", out_of_memory(job.max_memory_bytes)
    except Exception as error:
        kind = type(error).__name__
        if isinstance(reader, UserReader):
            cause = f"the registered extractor raised {kind}; mend it or the file, then retry"
        elif isinstance(error, ImportError):
            cause = f"the Python module {error.name} is missing; run `make install`, then retry"
        else:
            cause = f"corrupt file, or not of the type that its name says ({kind}); save it again and upload it"
        return "failed", (cause, frames(error))


def _cleaned(extraction: Extraction) -> Extraction:
    blocks = (
        dataclasses.replace(block, text=without_base64(_UNPRINTABLE.sub("", block.text))) for block in extraction.blocks
    )
    kept = tuple(block for block in blocks if block.text.strip())
    if not kept:
        raise SkipError(SkipReason.EMPTY_TEXT)
    title = " ".join(_UNPRINTABLE.sub("", extraction.title or "").split())
    return Extraction(kept, title or None, extraction.pages, extraction.links)


if __name__ == "__main__":
    supervise(Connection(int(sys.argv[1])), int(sys.argv[2]), sys.argv[3])
