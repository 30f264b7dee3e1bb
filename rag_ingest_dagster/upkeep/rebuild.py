"""Builds a new ledger from the lake, beside the old one, and puts it in that one's place in one transaction."""

import shutil
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from rag_ingest_dagster.capture import mappings
from rag_ingest_dagster.capture.defaults import restore_defaults, settle_defaults
from rag_ingest_dagster.capture.pairing import POSITION, RESTORING, changing_segments, list_files
from rag_ingest_dagster.capture.register import register
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.capture.understanding import understand
from rag_ingest_dagster.capture.upgrading import finish_upgrade
from rag_ingest_dagster.domain.erasure import Marker
from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.domain.generations import Generation, GenerationState, ModelInfo, Recipe
from rag_ingest_dagster.indexing.steps.normalize.files import scratch_folder
from rag_ingest_dagster.indexing.storage import LIVE_RECORD, skip_numbers
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.catalogue import DamagedFileError
from rag_ingest_dagster.stores.lake import Lake, Segment, erasure_path, is_draft, is_listed, is_segment
from rag_ingest_dagster.stores.ledger import REBUILDING, Ledger
from rag_ingest_dagster.stores.ledger.access_log import PYTHON
from rag_ingest_dagster.stores.ledger.versions import LOSSES
from rag_ingest_dagster.upkeep import losses
from rag_ingest_dagster.upkeep.dead_letters import restore_dismissals
from rag_ingest_dagster.upkeep.lake_check import check_lake, described, known_files
from rag_ingest_dagster.upkeep.purge import UNFINISHED_ERASURE
from rag_ingest_dagster.upkeep.restore import delete_strays, note_restored_etags

Progress = Callable[[int, int], None]

_ATTEMPTS = 3
# Capture waits while the last segments are read, so they are to be few.
_LAST_SEGMENTS = 20
_MOST_PASSES = 10


def restore_ledger(
    services: Services,
    lease: str | None,
    progress: Progress,
    *,
    accept_loss: bool = False,
    reopen: bool = False,
    actor: str = PYTHON,
) -> int:
    """Gives the number of events. It starts from nothing, since a ledger from a backup may know erased text, merged
    segments and an old model.

    `accept_loss` goes on without lost files, and closes what they may have narrowed. `reopen` ends that.
    """
    ledger, lake = services.ledger, services.lake
    if ledger.facts.get(RESTORING):
        raise SetupError("a restore was cut short; run `rag-ingest restore` again")
    for _ in range(_ATTEMPTS):
        # Keeps segments from being merged or rewritten.
        with ledger.lock(LockName.ERASE):
            if (lost := check_lake(ledger, lake)) and not accept_loss:
                raise SetupError(
                    f"the lake is not whole, so nothing was changed: {described(lost)}. Put back what is lost, or "
                    "`restore` a backup; `rebuild --accept-loss` goes on, and closes what may have been narrowed"
                )
            with _beside(services.settings) as new:
                build = _Build(ledger, lake, services.with_ledger(new), lost)
                build.read(lease, progress)
                with ledger.lock(LockName.CAPTURE):
                    if build.catch_up():
                        build.swap(reopen, actor)
                        break
    else:
        raise TransientError("erasures or mappings kept changing, so nothing was rebuilt; run it again")
    finish_upgrade(services)
    # With a segment lost they may be needed again.
    if not ledger.facts.get(LOSSES):
        delete_strays(ledger, lake.objects, "readings")
    return build.events


@contextmanager
def _beside(settings: Settings) -> Iterator[Ledger]:
    """The installation with an empty ledger of its own, where an erasure finds it should this process be killed."""
    folder = scratch_folder(settings) / "rebuild"
    shutil.rmtree(folder, ignore_errors=True)
    try:
        with closing(Ledger(f"sqlite:///{folder / 'ledger.db'}")) as ledger:
            yield ledger
    finally:
        shutil.rmtree(folder, ignore_errors=True)


class _Build:
    def __init__(self, old: Ledger, lake: Lake, new: Services, lost: Collection[str]) -> None:
        self.events = 0
        self._old, self._new, self._lake, self._lost = old, new, lake, lost
        self._read: set[str] = set()
        self._rules = self._rules_in_lake()
        self._facts = old.facts.all_stored()

    def _sound(self, folder: str) -> list[str]:
        return [path for path in self._lake.paths(folder) if not is_draft(path) and path not in self._lost]

    def _rules_in_lake(self) -> list[str]:
        """The files that say how events are read. Markers that call for no work change nothing that is stored."""
        return [*(path for path in self._sound("erasures") if path > erasure_path(1)), *self._sound(mappings.FOLDER)]

    def _take_markers(self) -> None:
        for path in self._sound("erasures"):
            self._new.ledger.erasures.add({subject: Marker(*each) for subject, each in self._lake.get(path).items()})

    def read(self, lease: str | None, progress: Progress) -> None:
        ledger = self._new.ledger
        with ledger.write():
            ledger.facts.put_stored(self._facts)
            ledger.facts.set(mappings.IN_FORCE, mappings.newest_among(self._sound(mappings.FOLDER)))
            ledger.facts.set(mappings.UNSETTLED, None)
            self._take_markers()
            restore_defaults(self._lake, ledger)
            if live := self._lake.get(LIVE_RECORD):
                # If its collection is still there, it goes on answering while it is written again.
                build = live["name"], ModelInfo(**live["model"]), live["chunk_tokens"], GenerationState.LIVE
                ledger.generations.add(Generation(*build, recipe=Recipe.from_json(live.get("recipe"))), 0)
                skip_numbers(ledger, [live["name"]])
        self._read_new_segments(lease, progress)
        for _ in range(_MOST_PASSES):
            # With no lease, so that any worker takes what is fresh.
            if self._read_new_segments(None, progress) <= _LAST_SEGMENTS:
                break

    def _read_new_segments(self, lease: str | None, progress: Progress) -> int:
        services, listed = self._new, known_files(self._old, self._lake)[0]
        # Of two copies of an event, the listed one is the later.
        waiting = sorted(set(self._sound("segments")) - self._read, key=lambda path: (_first(path), path not in listed))
        total = len(self._read) + len(waiting)
        for path in waiting:
            progress(len(self._read), total)
            segment, raws = self._lake.read_segment(path, listed.get(path))
            known = self._new.ledger.journal.dispositions(raw.receipt for raw in raws)
            if unknown := [raw for raw in raws if raw.receipt not in known]:
                with services.ledger.write():
                    self.events += _enter(services, segment, unknown, lease)
            self._read.add(path)
        return len(waiting)

    def catch_up(self) -> bool:
        """Under the capture's lock. False if what has been read would now be read otherwise."""
        if self._rules_in_lake() != self._rules:
            return False
        self._read_new_segments(None, lambda *_: None)
        return True

    def swap(self, reopen: bool, actor: str) -> None:
        old, new, lake = self._old, self._new.ledger, self._lake
        closed = [] if reopen else losses.accepted_losses(lake)
        closed += losses.losses_of(old, self._lost, known_files(old, lake)[0])
        with new.write():
            self._take_markers()
            restore_dismissals(new, lake)
            note_restored_etags(new, lake)
            restore_defaults(lake, new)
            settle_defaults(lake, new, self._new.settings)
            losses.close(lake, new, closed)
        facts = new.facts.all_stored()
        changed = {name: facts.get(name) for name in {*facts, *self._facts} if facts.get(name) != self._facts.get(name)}
        changed |= {name: facts.get(name) for name in (mappings.IN_FORCE.name, mappings.UNSETTLED.name)}
        with old.lock(LockName.VECTORS), old.lock(LockName.GRAPH):
            old.tokens.read_lake()
            old.connections.read_lake()
            # Before the swap, so that no later rebuild can open what this one has closed.
            losses.record_losses(old, lake, closed, self._lost, actor)
            old.replace_with(new, changed | {REBUILDING.name: False, POSITION.name: lake.catalogue.position})
        _forget_lost(old, lake, self._lost)


def _first(segment_path: str) -> str:
    return segment_path.rpartition("/")[2].partition("-")[0]


def _forget_lost(ledger: Ledger, lake: Lake, lost: Collection[str]) -> None:
    """What is left of a damaged file goes too, since no erasure could reach the text in it."""
    for path in lost:
        # A token's record has just been written again, and the catalogue is about to be.
        if is_segment(path) or (is_listed(path) and lake.fault(path)):
            lake.delete(path)
    if lost:
        list_files(lake, ledger)


def _enter(stores: CaptureStores, segment: Segment, raws: Sequence[RawEvent], lease: str | None) -> int:
    """Gives how many of the events are not erased."""
    ledger, events = stores.ledger, understand(stores, raws)
    register(stores, segment, events, raws[0].receipt, lease)
    if [event.raw.body for event in events] != [raw.body for raw in raws]:
        ledger.facts.set(UNFINISHED_ERASURE, True)
    return len(events)


def adopt_segments(stores: CaptureStores) -> int:
    """Finishes what writers left who died between the lake, the ledger and the catalogue. Gives how many were new."""
    ledger, lake, adopted = stores.ledger, stores.lake, 0
    # Keeps out a rebuild, which counts on the segments that it has seen.
    with ledger.lock(LockName.ERASE):
        with ledger.lock(LockName.CAPTURE):
            known, listed = ledger.journal.all_segments(), {}
            with suppress(DamagedFileError):
                listed = lake.catalogue.files()
            if unlisted := {each.path: each.checksum for each in known if each.path not in listed}:
                lake.catalogue.record(unlisted)
        for path in sorted(set(lake.paths("segments")) - {each.path for each in known}, key=_first):
            with ledger.lock(LockName.CAPTURE):
                if not ledger.journal.segment(path) and lake.has(path):
                    adopted += _adopt(stores, path)
    return adopted


def _adopt(stores: CaptureStores, path: str) -> bool:
    ledger, lake = stores.ledger, stores.lake
    segment, raws = (None, []) if is_draft(path) else lake.read_segment(path)
    holding = ledger.journal.segments_holding(raw.receipt for raw in raws)
    known = set[int]().union(*holding.values())
    if any(lake.fault(other.path, other.checksum) for other in holding):
        raise SetupError("the ledger is older than the lake; run `rag-ingest rebuild`")
    # Compaction, cut short, leaves a second copy of events.
    if not segment or not (unknown := [raw for raw in raws if raw.receipt not in known]):
        lake.delete(path)
        return False
    with changing_segments(ledger, lake, segment):
        _enter(stores, segment, unknown, None)
    return True
