"""The steps of a change of generation. Filling one is a worker's work."""

from collections.abc import Iterator
from contextlib import contextmanager

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation, GenerationState
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.plans import last_marks
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.storage import add_generation, prepare_storage, record_live, wanted_recipe
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.outbox import Outcome
from rag_ingest_dagster.stores.vectors.protocol import VectorStore


class ReindexRunningError(SetupError):
    pass


@contextmanager
def sole_reindex(ledger: Ledger) -> Iterator[None]:
    with ledger.lock(LockName.REINDEX, wait=False) as lock:
        if not lock:
            raise ReindexRunningError("another reindex, promote or rollback is running; wait for it to end")
        yield


def begin(services: Services, model_name: str, chunk_tokens: int) -> Generation:
    """Goes on with an interrupted or held generation of the same build, and replaces any other candidate."""
    generations, model = services.ledger.generations, services.embedder_named(model_name).info
    if candidate := generations.candidate():
        if (candidate.model, candidate.chunk_tokens, candidate.recipe) == (
            model,
            chunk_tokens,
            wanted_recipe(services.parts),
        ):
            return candidate
        drop(services.ledger, services.vectors, candidate.name)
    return add_generation(
        services.ledger, services.parts, services.settings, model, chunk_tokens, GenerationState.BUILDING
    )


def swap(worker: Worker, new: Generation, note: str | None = None) -> None:
    services, ledger = worker.services, worker.services.ledger
    with ledger.lock(LockName.VECTORS) as lock:
        assert lock
        prepare_storage(services.ledger, services.vectors, new)
        # Nothing reaches the old generation while the lock is held, so after this the new one is behind it in nothing.
        with leased(services.ledger, services.settings, "swap", worker.run_id) as lease:
            worker.work_off(last_marks(ledger, new.name, lease.id))
        lock.check()
        with ledger.write():
            old = ledger.generations.live()
            assert old
            ledger.generations.set_state(old.name, GenerationState.RETIRED)
            ledger.generations.set_state(new.name, GenerationState.LIVE, note)
            if (waiting := ledger.generations.candidate()) and waiting.note:
                ledger.generations.set_state(waiting.name, waiting.state, _outdated_note(waiting, new))
            body = {"generation": new.name, "previous": old.name, "model": new.model.name}
            ledger.outbox.add([Outcome("rag.index.swapped", body)])
            services.vectors.point_alias(new)
            record_live(services.lake, new)
    log("index_swapped", generation=new.name, previous=old.name)
    _drop_surplus(ledger, services.vectors, new)


def _outdated_note(waiting: Generation, live: Generation) -> str:
    """Its note has compared it with the generation that was live then."""
    judged = "held back" if waiting.state == GenerationState.HELD else "judged"
    return f"{judged} before {live.name} became live; the same reindex compares the two"


def _drop_surplus(ledger: Ledger, vectors: VectorStore, live: Generation) -> None:
    """Keeps the previous generation, and the last one of the model before, however many reindexes ago that was."""
    retired = ledger.generations.retired()
    other_model = [generation for generation in retired if generation.model.identity != live.model.identity]
    for generation in retired:
        if generation not in (*retired[:1], *other_model[:1]) or not generation.searchable:
            drop(ledger, vectors, generation.name)


def drop(ledger: Ledger, vectors: VectorStore, name: str) -> None:
    with ledger.lock(LockName.VECTORS):
        # The ledger goes first: a collection that it does not know is never rolled back to, and housekeeping drops it.
        with ledger.write():
            ledger.generations.remove(name)
            ledger.work.drop(name)
            ledger.passages.forget(None, [name])
        drop_unknown_collections(ledger, vectors)


def drop_unknown_collections(ledger: Ledger, vectors: VectorStore) -> int:
    with ledger.lock(LockName.VECTORS):
        known = {generation.name for generation in ledger.generations.all()}
        unknown = [name for name in vectors.collections() if name not in known] if known else []
        for name in unknown:
            vectors.drop(name)
            log("generation_dropped", generation=name)
    return len(unknown)
