"""Restores the ledger from the lake."""

from collections import Counter
from collections.abc import Callable

from rag_ingest_dagster.capture.register import register
from rag_ingest_dagster.capture.segments import partition_with_room, understand
from rag_ingest_dagster.domain.erasure import Marker
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation, GenerationState, ModelInfo, Recipe
from rag_ingest_dagster.indexing.storage import LIVE_RECORD, skip_numbers
from rag_ingest_dagster.installation.defaults import restore_defaults, settle_defaults
from rag_ingest_dagster.installation.mappings import IN_FORCE, UNSETTLED
from rag_ingest_dagster.installation.pairing import POSITION, changing_segments, list_files
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.installation.upgrade import finish_upgrade
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.stores.lake import is_draft
from rag_ingest_dagster.stores.ledger import REBUILDING
from rag_ingest_dagster.upkeep.dead_letters import restore_dismissals
from rag_ingest_dagster.upkeep.purge import UNFINISHED_ERASURE


def restore_ledger(services: Services, lease: str, progress: Callable[[int, int], None]) -> Counter[str]:
    """Starts from nothing, since a ledger from a backup may know erased text, merged segments and an old model."""
    ledger, lake = services.ledger, services.lake
    with ledger.lock(LockName.ERASE), ledger.lock(LockName.CAPTURE), ledger.lock(LockName.VECTORS):
        with ledger.write():
            ledger.facts.set(REBUILDING, True)
            ledger.forget_what_the_lake_holds()
            # A ledger that names a later edition than the lake has stops the rebuild here.
            ledger.facts.set(IN_FORCE, max(services.mappings.in_force().edition, services.mappings.newest().edition))
            ledger.facts.set(UNSETTLED, None)
            ledger.facts.set(POSITION, lake.catalogue.position)
            for path in lake.paths("erasures"):
                if not is_draft(path):
                    ledger.erasures.add({subject: Marker(*marker) for subject, marker in lake.get(path).items()})
            restore_dismissals(services)
            restore_defaults(lake, ledger)
            if live := lake.get(LIVE_RECORD):
                # If its collection is still there, it goes on answering while it is written again.
                build = live["name"], ModelInfo(**live["model"]), live["chunk_tokens"], GenerationState.LIVE
                ledger.generations.add(Generation(*build, recipe=Recipe.from_json(live.get("recipe"))), 0)
                skip_numbers(services, [live["name"]])
        counts = adopt_segments(services, lease, progress)
        list_files(lake, ledger)
        settle_defaults(lake, ledger, services.settings)
        ledger.facts.set(REBUILDING, False)
    finish_upgrade(services)
    return counts


def adopt_segments(
    services: Services, lease: str | None = None, progress: Callable[[int, int], None] = lambda *_: None
) -> Counter[str]:
    """Registers the segments that the ledger does not know, such as one whose writer died just after writing it."""
    ledger, lake, counts = services.ledger, services.lake, Counter(segments=0, events=0)
    paths = sorted(lake.paths("segments"), key=lambda path: path.rpartition("/")[2])
    for done, path in enumerate(paths):
        progress(done, len(paths))
        with ledger.lock(LockName.CAPTURE):
            if ledger.journal.segment(path) or not lake.has(path):
                continue
            if is_draft(path):
                lake.delete(path)
                continue
            segment, raws = lake.read_segment(path)
            known = ledger.journal.segments_holding(raw.receipt for raw in raws)
            if not all(lake.has(other.path) for other in set(known.values())):
                raise SetupError("the ledger is older than the lake; run `rag-ingest rebuild`")
            # Compaction, cut short, leaves a second copy of events.
            if not (unknown := [raw for raw in raws if raw.receipt not in known]):
                lake.delete(path)
                continue
            events = understand(services, unknown, Limits.of(services.settings))
            with changing_segments(ledger, lake, segment):
                register(services, segment, events, partition_with_room(services, "media", raws[0].receipt)[0], lease)
                if [event.raw.body for event in events] != [raw.body for raw in unknown]:
                    ledger.facts.set(UNFINISHED_ERASURE, True)
            counts.update(segments=1, events=len(events))
    return counts
