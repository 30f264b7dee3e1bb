"""Creates generations, and makes their collections ready."""

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation, GenerationState, ModelInfo
from rag_ingest_dagster.pipeline.services import Services
from rag_ingest_dagster.stores.ledger.documents import serving

VECTORS_LOCK = "vectors"
LIVE_RECORD = "generation.json"
_LAST_NUMBER = "last_generation"
_OWN_STORE = "own_store"


def wanted_chunk_tokens(services: Services) -> int:
    return services.parts.chunk if isinstance(services.parts.chunk, int) else services.settings.chunk_tokens


def live_generation(services: Services) -> Generation:
    """The first call in an installation loads the model, and creates its first generation."""
    ledger, own_store = services.ledger, services.parts.store is not None
    if not (live := ledger.generations.live()):
        model = services.embedder_named(services.wanted_model).info
        with ledger.write():
            if not (live := ledger.generations.live()):
                live = add_generation(services, model, wanted_chunk_tokens(services), GenerationState.LIVE)
                ledger.facts.set(_OWN_STORE, own_store)
                record_live(services, live)
    if ledger.facts.get(_OWN_STORE, own_store) != own_store:
        raise SetupError("a store of your own needs a RAG_HOME of its own, where every process is given that store")
    return live


def add_generation(services: Services, model: ModelInfo, chunk_tokens: int, state: GenerationState) -> Generation:
    ledger = services.ledger
    with ledger.write():
        number = ledger.facts.get(_LAST_NUMBER, 0) + 1
        name = f"{services.settings.milvus_alias}_{services.installation_id[:8]}_g{number}"
        generation = Generation(name, model, chunk_tokens, state)
        ledger.facts.set(_LAST_NUMBER, number)
        ledger.generations.add(generation, number)
        ledger.work.mark(name, serving(), in_bulk=True)
    return generation


def skip_numbers(services: Services, taken: list[str]) -> None:
    """So that no new generation gets the name of one of these collections."""
    numbers = [int(number) for name in taken if (number := name.rpartition("_g")[2]).isdecimal()]
    services.ledger.facts.set(_LAST_NUMBER, max([services.ledger.facts.get(_LAST_NUMBER, 0), *numbers]))


def record_live(services: Services, live: Generation) -> None:
    """In the lake, so that a rebuild keeps the model."""
    services.lake.put(LIVE_RECORD, {"name": live.name, "model": vars(live.model), "chunk_tokens": live.chunk_tokens})


def prepare_storage(services: Services, generation: Generation) -> None:
    ledger, vectors = services.ledger, services.vectors
    with ledger.lock(VECTORS_LOCK):
        if not (current := ledger.generations.named(generation.name)):
            raise SetupError(f"the generation {generation.name} has been dropped")
        if not vectors.exists(current):
            # If the collection was lost, all that the ledger believes written has to be written again.
            ledger.work.mark(current.name, serving(), in_bulk=True, only_new=True)
        vectors.prepare(current)
        if current.state == GenerationState.LIVE:
            vectors.point_alias(current)


def configured_build(services: Services, live: Generation) -> tuple[str, int]:
    """The model and chunk size that the settings name. A setting left unset asks for no change."""
    settings, given = services.settings, services.settings.model_fields_set
    model = services.wanted_model if services.parts.embedder is not None or "embed_model" in given else live.model.name
    if model == live.model.name.removeprefix("openai:") and settings.embed_backend == "openai":
        model = live.model.name
    sized = "chunk_tokens" in given or isinstance(services.parts.chunk, int)
    return model, wanted_chunk_tokens(services) if sized else live.chunk_tokens


def reindex_notice(services: Services) -> str | None:
    """Changing a setting never mixes vectors: the live generation goes on as it was built."""
    live = services.ledger.generations.live()
    if not live or (wanted := configured_build(services, live)) == (live.model.name, live.chunk_tokens):
        return None
    return (
        f"the settings ask for {wanted[0]} with chunks of {wanted[1]} tokens, but the index has {live.model.name} "
        f"with {live.chunk_tokens}; run `rag-ingest reindex` to change over"
    )
