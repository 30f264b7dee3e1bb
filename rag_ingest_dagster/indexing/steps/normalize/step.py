"""The second step: from events and files to each document's state and passages."""

from collections import Counter

from rag_ingest_dagster.capture.reading import EventReader
from rag_ingest_dagster.domain.documents import Stage
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.engine.batch import Batch
from rag_ingest_dagster.indexing.steps.normalize.cut import Cutter
from rag_ingest_dagster.indexing.steps.normalize.fold import Folder
from rag_ingest_dagster.indexing.steps.normalize.recordings import queues_served
from rag_ingest_dagster.indexing.storage import ensure_storage


def normalize(batch: Batch) -> Counter[str]:
    work, lease = batch.services.ledger.work, batch.lease.id
    counts = Counter(documents=0, chunks=0)
    events = EventReader(batch.services.lake, batch.services.ledger.journal)
    batch.take_again(FOLD, forced=True)
    if any(partition.startswith("media.") for partition in batch.partitions):
        # Extraction can take an hour, which would be a poor time to learn that there is nowhere to write.
        batch.show(Stage.PREPARING)
        for generation in batch.generations():
            ensure_storage(batch.services.ledger, batch.services.vectors, batch.services.prepared_until, generation)
    batch.show(Stage.EXTRACTING)
    for queue in queues_served(batch):
        folder = Folder(batch, counts, events, queue)
        for page in work.pages(lease, FOLD):
            folder.fold_page(page)
        if counts["documents"]:
            break
    for generation in batch.generations():
        cutter = Cutter(batch, generation, counts, events)
        for page in work.pages(lease, generation.name):
            cutter.cut_page(page)
            if batch.generation:
                batch.show(Stage.CHUNKING, 1, [task.document for task in page])
    return counts
