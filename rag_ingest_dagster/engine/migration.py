"""When an index of an older recipe is built again. The work is a reindex with its own model and chunk size."""

from contextlib import suppress

from rag_ingest_dagster.domain.clock import HOUR, SECOND, now
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation, GenerationState
from rag_ingest_dagster.engine.tracking import latest, request
from rag_ingest_dagster.stores.ledger import Ledger

_ACTOR = "upgrade"
# After a try that did not succeed. A long one waits longer, so that trying takes a tenth of the time at most.
_LEAST_PAUSE, _PAUSE_PER_EFFORT, _LONGEST_PAUSE = 30 * SECOND, 10, HOUR


def awaits_its_operator(live: Generation, candidate: Generation) -> bool:
    """Whether a reindex that nobody asked for must leave this candidate alone. Readers may use one that is ready."""
    if candidate.state == GenerationState.READY:
        return candidate.searchable
    return not candidate.outdated and (candidate.model.name, candidate.chunk_tokens) != (
        live.model.name,
        live.chunk_tokens,
    )


def migration_due(ledger: Ledger) -> bool:
    if not ((live := ledger.generations.live()) and live.outdated):
        return False
    return not ((candidate := ledger.generations.candidate()) and awaits_its_operator(live, candidate))


def migration_needed(ledger: Ledger) -> bool:
    """Whether searches must wait for it."""
    return bool((live := ledger.generations.live()) and not live.searchable)


def request_migration(ledger: Ledger) -> None:
    """For whoever works the requests. It goes by the generations alone, so no kill can lose a migration."""
    if not migration_due(ledger):
        return
    if (last := latest(ledger, "reindex")) and last.ended_at and last.state != "succeeded":
        effort = last.ended_at - (last.taken_at or last.ended_at)
        if now() < last.ended_at + min(max(_PAUSE_PER_EFFORT * effort, _LEAST_PAUSE), _LONGEST_PAUSE):
            return
    # It is refused while another operation is under way, which may be this very one.
    with suppress(SetupError):
        request(ledger, "reindex", {"keep_build": True}, _ACTOR)
