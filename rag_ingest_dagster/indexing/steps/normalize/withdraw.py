"""Takes away what deletes and narrower labels rule out. It reads no text, and so needs no extractor and no model."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from rag_ingest_dagster.capture.reading import EventReader
from rag_ingest_dagster.domain.fold import as_stated
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.domain.visibility import narrower
from rag_ingest_dagster.domain.work import FOLD, GRAPH, WITHDRAW
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.engine.faults import without_text
from rag_ingest_dagster.engine.leases import RUN, leased
from rag_ingest_dagster.engine.writing import Turn, write_pages
from rag_ingest_dagster.indexing.steps.graph import index_graph
from rag_ingest_dagster.indexing.steps.index import index_vectors
from rag_ingest_dagster.indexing.steps.normalize.fold import Folder
from rag_ingest_dagster.indexing.storage import rows_to_rewrite
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.ledger.documents import serving
from rag_ingest_dagster.stores.ledger.standing import as_it_stands
from rag_ingest_dagster.stores.ledger.work import Task


def withdraw(batch: Batch) -> Counter[str]:
    """Counts the documents looked at."""
    ledger, count = batch.services.ledger, 0
    for page in ledger.work.pages(batch.lease.id, WITHDRAW, max_bytes=float("inf")):
        # A lease of its own, so that the writes hold these documents alone, and what they leave is not this batch's.
        with leased(ledger, batch.services.settings, RUN, batch.run_id) as lease:
            own = Batch(batch.services, lease, run_id=batch.run_id)
            ids = [task.document for task in page]
            _restrict(own, ids)
            _fold_the_gone(own, ids)
            for step in (_write_vectors, index_graph):
                try:
                    step(own)
                except Exception as error:
                    # One store that is away does not keep the text in the other.
                    lease.failures[step.__name__] = without_text(error)
        for failure in lease.failures.values():
            raise failure
        ledger.work.finish(WITHDRAW, page)
        count += len(page)
    if count:
        ledger.channels.end_relabelling()
    return +Counter(documents_withdrawn=count)


def _restrict(own: Batch, ids: Sequence[str]) -> None:
    """Narrows the states ahead of the fold, which may have a long file to read first."""
    ledger, lease = own.services.ledger, own.lease.id
    with ledger.write():
        records, histories = ledger.documents.get(ids), ledger.versions.histories(ids)
        gone, narrowed = [], {}
        for name, record in records.items():
            newest = as_stated(histories[name])
            if newest.deleted or not newest.labels.indexed:
                gone.append(name)
            elif record.state and (state := as_it_stands(record.state, histories[name])) != record.state:
                visibility = state.visibility if state else narrower(record.state.visibility, newest.labels.visibility)
                channel_id = (state or newest.labels).channel_id
                narrowed[name] = replace(record, state=state, visibility=visibility, channel_id=channel_id)
        ledger.work.mark_each(FOLD, gone, lease)
        if narrowed:
            ledger.documents.save(list(narrowed.values()))
            # A fold that is under way began from the wider state.
            ledger.work.doubt(FOLD, list(narrowed))
        # The fold may have come first, and then its marks wait for an embedder.
        marked = {(row.document, row.target) for row in ledger.work.of_documents(ids)}
        maintained = [GRAPH, *(generation.name for generation in own.generations())]
        for target in (GRAPH, *(generation.name for generation in ledger.generations.all())):
            behind = [name for name in records if name in narrowed or (name, target) in marked]
            ledger.work.mark_each(target, behind, lease if target in maintained else None)


def _fold_the_gone(own: Batch, ids: Sequence[str]) -> None:
    ledger = own.services.ledger
    folder = Folder(own, Counter(), EventReader(own.services.lake, ledger.journal))
    for page in ledger.work.pages(own.lease.id, FOLD):
        folder.fold_page(page)
    with ledger.write():
        gone = ledger.documents.ids_among(ids, ~serving())
        ledger.passages.forget(gone, [generation.name for generation in own.generations()])


def _write_vectors(own: Batch) -> None:
    index_vectors(own)
    for generation in own.generations():
        write_pages(own, generation.name, LockName.VECTORS, partial(_restrict_rows, own, generation))


def _restrict_rows(own: Batch, generation: Generation, tasks: Sequence[Task], _turn: int) -> Turn:
    """For documents whose new text has no vectors yet. They stay marked, and their old rows are all that can be had."""
    ledger, vectors = own.services.ledger, own.services.vectors
    keys = {record.key for record in ledger.documents.get(task.document for task in tasks).values()}
    for rows in rows_to_rewrite(vectors, generation, list(keys)):
        # A row whose ids were altered is the audit's to find.
        ours = {row.chunk.chunk_id: row for row in rows if row.chunk.key in keys}
        standing = ledger.standing.of([row.chunk for row in ours.values()])
        if dead := ours.keys() - {chunk.chunk_id for chunk in standing}:
            vectors.delete(generation, list(dead))
        if narrowed := [chunk for chunk in standing if chunk != ours[chunk.chunk_id].chunk]:
            vectors.upsert(generation, narrowed, np.array([ours[chunk.chunk_id].vector for chunk in narrowed]))
    return Turn()
