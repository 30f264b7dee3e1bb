"""One of the API's further processes. It reads its settings from standard input, and ends when that is closed."""

import gc
import os
import pickle
import signal
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from contextvars import ContextVar
from multiprocessing.connection import Connection, Listener
from typing import Any, NamedTuple

from rag_ingest_dagster.domain.deadlines import Errand, on_errand
from rag_ingest_dagster.domain.errors import IngestError, TransientError
from rag_ingest_dagster.domain.generations import ModelInfo
from rag_ingest_dagster.domain.ids import DEFAULT_TEAM
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.embedding.protocol import Vectors
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.searching.guarded import search

_BACKLOG = 1024
_OBJECTS_BETWEEN_COLLECTIONS = 50_000
_ASKER: ContextVar[Connection] = ContextVar("asker")


class Embedding(NamedTuple):
    """Asks the API's first process for the vectors of queries."""

    model: ModelInfo
    texts: Sequence[str]


class _AskersEmbedder(NamedTuple):
    info: ModelInfo

    def embed_queries(self, texts: Sequence[str]) -> Vectors:
        (asker := _ASKER.get()).send(Embedding(self.info, texts))
        if isinstance(answer := asker.recv(), IngestError):
            raise answer
        return answer


class _WithoutModels(Services):
    def embedder(self, model: ModelInfo) -> Any:
        return _AskersEmbedder(model)


def _answer(services: Services, asker: Connection) -> None:
    """After any error but an outage it hangs up, and the asker meets that error itself."""
    _ASKER.set(asker)
    with asker, suppress(Exception):
        query, where, options = asker.recv()
        try:
            with on_errand(Errand(services.settings.api_wait_seconds)):
                asker.send(search(services, query, where, **options))
        except TransientError as error:
            asker.send(error)


def _end_with_the_api() -> None:
    sys.stdin.buffer.read()
    os._exit(0)


def collect_seldom() -> None:
    """Each collection stops every request, and would mostly go over imported modules and searches under way."""
    gc.freeze()
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def main() -> None:
    # Ctrl-C is for the API, which still has searches to finish.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    services = _WithoutModels(pickle.load(sys.stdin.buffer))
    threading.Thread(target=_end_with_the_api, daemon=True).start()
    with suppress(IngestError):
        search(services, "warm templado теплий", SearchFilter(DEFAULT_TEAM), mode="keyword")
    collect_seldom()
    with Listener(sys.argv[1], backlog=_BACKLOG) as listener:
        while True:
            threading.Thread(target=_answer, args=(services, listener.accept()), daemon=True).start()
