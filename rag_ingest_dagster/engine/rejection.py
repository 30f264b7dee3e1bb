"""Finds the one bad input in a batch, and takes it out of the way of the rest."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from rag_ingest_dagster.domain.documents import Document
from rag_ingest_dagster.domain.errors import SetupError, TerminalError
from rag_ingest_dagster.domain.generations import Generation, GenerationState
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.engine.batch import Batch

T = TypeVar("T")


def halving(items: Sequence[T], attempt: Callable[[Sequence[T]], None]) -> Iterator[tuple[T, TerminalError]]:
    """Attempts all the items, and yields those that are refused even alone."""
    try:
        attempt(items)
        return
    except TerminalError as error:
        if len(items) == 1:
            yield items[0], error
            return
    middle = len(items) // 2
    yield from halving(items[:middle], attempt)
    yield from halving(items[middle:], attempt)


def reject(batch: Batch, document: Document, error: TerminalError, generation: Generation | None = None) -> None:
    """Fails the serving version, so that the next fold falls back on the one before it."""
    ledger = batch.services.ledger
    if generation and generation.state != GenerationState.LIVE:
        # What is wrong with another model or chunk size must not cost the live index a document, nor hold it up.
        reason = f"held back: it cannot take the document {document.key.discreet_id}: {error}"
        if batch.generation:
            raise SetupError(f"{generation.name} is {reason}")
        with ledger.write():
            if (current := ledger.generations.named(generation.name)) and current.state == GenerationState.READY:
                ledger.generations.set_state(generation.name, GenerationState.HELD, reason)
        return
    with ledger.write():
        ledger.versions.reject(document.key.id, document.digest, str(error))
        ledger.work.mark_each(FOLD, [document.key.id], batch.lease.id)
    batch.failed[document.key] = str(error)
