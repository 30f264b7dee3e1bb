"""Whether the settings ask for another build than the live generation has."""

from contextlib import suppress

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.domain.generations import Generation
from rag_ingest_dagster.indexing.storage import wanted_chunk_tokens
from rag_ingest_dagster.installation.services import Services


def configured_build(services: Services, live: Generation) -> tuple[str, int]:
    """The model and chunk size that the settings name. A setting left unset asks for no change."""
    settings, given = services.settings, services.settings.model_fields_set
    model = services.wanted_model if services.parts.embedder is not None or "embed_model" in given else live.model.name
    if model == live.model.name.removeprefix("openai:") and settings.embed_backend == "openai":
        model = live.model.name
    sized = "chunk_tokens" in given or isinstance(services.parts.chunk, int)
    return model, wanted_chunk_tokens(services.parts, settings) if sized else live.chunk_tokens


def reindex_notice(services: Services) -> str | None:
    """Changing a setting never mixes vectors: the live generation goes on as it was built."""
    if not (live := services.ledger.generations.live()):
        return None
    wanted = built = live.model.name, live.chunk_tokens
    # A user's embedder that is away cannot say what it is, and `status` is needed most then.
    with suppress(TransientError):
        wanted = configured_build(services, live)
    if wanted != built:
        return (
            f"the settings ask for {wanted[0]} with chunks of {wanted[1]} tokens, but the index has {live.model.name} "
            f"with {live.chunk_tokens}; run `rag-ingest reindex` to change over"
        )
    if live.outdated:
        answers = "meanwhile" if live.searchable else "once that is done"
        return (
            f"the index is upgrading, and answers {answers}; the sensors, `serve` or the next `ingest` build it again "
            "from the lake, unless a generation waits for `promote` or `discard`"
        )
    return None
