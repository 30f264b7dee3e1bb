"""Which generation a promote, a rollback or a discard is about."""

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation, GenerationState
from rag_ingest_dagster.indexing.generations.progress import reindex_state
from rag_ingest_dagster.stores.ledger import Ledger


def to_promote(ledger: Ledger, name: str | None = None) -> Generation:
    if not (new := ledger.generations.candidate()):
        raise SetupError("no generation waits; build one with `rag-ingest reindex --no-swap`")
    if name not in (None, new.name):
        raise SetupError(f"the generation that waits is {new.name}")
    if new.state == GenerationState.BUILDING:
        state = reindex_state(ledger)
        raise SetupError(f"{new.name} is not finished; {(state and state.remedy) or 'wait for its reindex'}")
    return _readable(new)


def to_roll_back_to(ledger: Ledger, name: str | None = None) -> Generation:
    retired = [each for each in ledger.generations.retired() if name in (None, each.name)]
    if not retired:
        raise SetupError("no previous generation has this name" if name else "there is no previous generation")
    return _readable(retired[0])


def _readable(generation: Generation) -> Generation:
    if not generation.searchable:
        raise SetupError(f"{generation.name} has a recipe that this release cannot read; `rag-ingest discard` drops it")
    return generation


def to_discard(ledger: Ledger, name: str | None = None) -> Generation | None:
    """None for a reindex that stopped before it had a generation, and left only its record."""
    if not name and (state := reindex_state(ledger)) and state.needs_attention and not state.generation:
        return None
    generation = ledger.generations.named(name) if name else ledger.generations.candidate()
    if generation and generation.state == GenerationState.LIVE:
        raise SetupError(f"{generation.name} is live; promote or roll back to another first")
    if not generation and name:
        raise SetupError("no generation has this name; `rag-ingest status` lists them")
    if not generation and not reindex_state(ledger):
        raise SetupError("no generation waits; name a retired one to drop it")
    return generation
