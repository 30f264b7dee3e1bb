"""Creates generations, and makes their collections ready."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation, GenerationState, ModelInfo, Recipe
from rag_ingest_dagster.domain.ids import DocumentKey
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import serving
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.stores.vectors.protocol import StoredChunk, VectorStore
from rag_ingest_dagster.text.extraction.versions import digest, part_version

LIVE_RECORD = "generation.json"
_LAST_NUMBER = Fact[int]("last_generation", 0)
_OWN_STORE = Fact[bool | None]("own_store")
_PREPARED_SECONDS = 60
_ROWS_PER_READ = 1000


def wanted_chunk_tokens(parts: Parts, settings: Settings) -> int:
    return parts.chunk if isinstance(parts.chunk, int) else settings.chunk_tokens


def chunker_version(parts: Parts) -> str | None:
    """Changes with our chunker's source. A user's function has none, since it may depend on anything."""
    if callable(parts.chunk):
        return None
    return digest(*map(part_version, ("chunking", "pieces", "splitting", "markdown", "embedded", "headers")))


def wanted_recipe(parts: Parts) -> Recipe:
    return Recipe(chunker=chunker_version(parts))


def live_generation(services: Services) -> Generation:
    """The first call in an installation loads the model, and creates its first generation."""
    ledger, own_store = services.ledger, services.parts.store is not None
    if not (live := ledger.generations.live()):
        model = services.embedder_named(services.wanted_model).info
        with ledger.write():
            if not (live := ledger.generations.live()):
                live = add_generation(
                    ledger,
                    services.parts,
                    services.settings,
                    model,
                    wanted_chunk_tokens(services.parts, services.settings),
                    GenerationState.LIVE,
                )
                ledger.facts.set(_OWN_STORE, own_store)
                record_live(services.lake, live)
    if ledger.facts.get(_OWN_STORE) not in (None, own_store):
        raise SetupError("a store of your own needs a RAG_HOME of its own, where every process is given that store")
    return live


def add_generation(
    ledger: Ledger, parts: Parts, settings: Settings, model: ModelInfo, chunk_tokens: int, state: GenerationState
) -> Generation:
    with ledger.write():
        number = ledger.facts.get(_LAST_NUMBER) + 1
        name = f"{settings.milvus_alias}_{ledger.installation_id[:8]}_g{number}"
        generation = Generation(name, model, chunk_tokens, state, recipe=wanted_recipe(parts))
        ledger.facts.set(_LAST_NUMBER, number)
        ledger.generations.add(generation, number)
        ledger.work.mark(name, serving(), in_bulk=True)
    return generation


def skip_numbers(ledger: Ledger, taken: list[str]) -> None:
    """So that no new generation gets the name of one of these collections."""
    numbers = [int(number) for name in taken if (number := name.rpartition("_g")[2]).isdecimal()]
    ledger.facts.set(_LAST_NUMBER, max([ledger.facts.get(_LAST_NUMBER), *numbers]))


def record_live(lake: Lake, live: Generation) -> None:
    """In the lake, so that a rebuild keeps the model and the recipe."""
    lake.put(LIVE_RECORD, {name: value for name, value in asdict(live).items() if name not in ("state", "note")})


def rows_to_rewrite(
    vectors: VectorStore, generation: Generation, keys: Sequence[DocumentKey]
) -> Iterator[list[StoredChunk]]:
    """The documents' rows, in pages, for a writer who holds their lock. Each read is for many, as it waits on a server.

    Rows are asked for by their places, until a document's run out. An interrupted write may have left some beyond a
    gap, and those are deleted, so that none escapes the rewrite.
    """
    places = range(2)
    while keys:
        longer, ended = list[DocumentKey](), dict[DocumentKey, int]()
        for some in batched(keys, _ROWS_PER_READ // len(places)):
            rows = vectors.fetch(generation, [key.chunk_id(place) for key in some for place in places])
            found = {row.chunk.chunk_id for row in rows}
            longer += [key for key in some if key.chunk_id(places[-1]) in found]
            ended |= {key: places.stop for key in some if key.chunk_id(places[-1]) not in found}
            yield from [rows] if rows else []
        if ended:
            vectors.trim(generation, ended)
        keys, places = longer, range(places.stop, places.stop + min(8 * len(places), _ROWS_PER_READ))


def prepare_storage(ledger: Ledger, vectors: VectorStore, generation: Generation) -> None:
    with ledger.lock(LockName.VECTORS):
        if not (current := ledger.generations.named(generation.name)):
            raise SetupError(f"the generation {generation.name} has been dropped")
        if not vectors.exists(current):
            # If the collection was lost, all that the ledger believes written has to be written again.
            ledger.work.mark(current.name, serving(), in_bulk=True, only_new=True)
        vectors.prepare(current)
        if current.state == GenerationState.LIVE:
            vectors.point_alias(current)


def ensure_storage(
    ledger: Ledger, vectors: VectorStore, prepared_until: dict[str, float], generation: Generation
) -> None:
    """Before a write. Preparing takes the whole store's lock, so a process does it only now and then."""
    fresh = time.monotonic() < prepared_until.get(generation.name, 0)
    if not (fresh and vectors.exists(generation)):
        prepare_storage(ledger, vectors, generation)
        prepared_until[generation.name] = time.monotonic() + _PREPARED_SECONDS
