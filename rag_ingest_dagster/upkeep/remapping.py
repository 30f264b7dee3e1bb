"""Changes the mappings, and reads the captured events that a change bears on again, as a rebuild would."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from rag_ingest_dagster.capture.mappings import IN_FORCE, UNSETTLED, Editions
from rag_ingest_dagster.capture.register import register
from rag_ingest_dagster.capture.segments import Captured
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.capture.understanding import understand, without_erased
from rag_ingest_dagster.domain.clock import FOREVER, now
from rag_ingest_dagster.domain.erasure import Marker, event_subject
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.events import Disposition, Event, content_digest
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.domain.work import FOLD, WITHDRAW
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.mappings.files import MAX_TYPES
from rag_ingest_dagster.sources.mappings.rules import Mappings, Rule
from rag_ingest_dagster.stores.lake import Lake, Segment, erasure_path
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.access_log import PYTHON, Action
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import serving, with_id
from rag_ingest_dagster.stores.ledger.retyping import Retyping, documents_with_events
from rag_ingest_dagster.upkeep.purge import UNFINISHED_ERASURE, finish_erasure

Progress = Callable[[int, int], None]

# Fresh events wait for as long as these take.
_EVENTS_UNDER_ONE_LOCK = 500


@dataclass
class Remapped:
    captured: Captured = field(default_factory=Captured)
    """The events that were read again."""
    removed: int = 0
    """How many documents that answered have no event left."""
    beyond_reach: list[Version] = field(default_factory=list)
    """What does not count, since the token that posted it did not reach its document."""


def apply_rules(services: Services, rules: Sequence[Rule], actor: str = PYTHON) -> None:
    """Each takes the place of what was mapped for its types. Call `take_up` next."""

    def with_them(old: Mappings) -> list[Rule]:
        for rule in rules:
            for name in rule.types:
                if (known := old.rule_for(name)) and known.doc_type != rule.doc_type:
                    advice = f"run `rag-ingest mapping remove {known.doc_type}` first"
                    raise SetupError(f"{name} is already mapped, to {known.doc_type} and not {rule.doc_type}; {advice}")
        types = [name for rule in rules for name in rule.types]
        kept = [each for rule in old.rules if (each := rule.without(types))]
        if len(types) + sum(len(rule.types) for rule in kept) > MAX_TYPES:
            raise SetupError(f"with those in force, this is over the limit of {MAX_TYPES} mapped types")
        return [*kept, *rules]

    _change(services, with_them, actor, "mapping.applied", Mappings(tuple(rules)).doc_types)


def remove_rules(services: Services, doc_type: str, actor: str = PYTHON) -> None:
    """Its events stay in the lake, as ignored. Call `take_up` next."""

    def without_it(old: Mappings) -> list[Rule]:
        # After a removal that was cut short, the same command has to get as far as `take_up`.
        if doc_type not in old.doc_types and not services.mappings.unsettled():
            raise SetupError(
                f"no mapping has the doc_type {doc_type}; mapped are: {', '.join(old.doc_types) or 'none'}"
            )
        return [rule for rule in old.rules if rule.doc_type != doc_type]

    _change(services, without_it, actor, "mapping.removed", [doc_type])


def _change(
    services: Services, rules_after: Callable[[Mappings], list[Rule]], actor: str, action: Action, doc_types: list[str]
) -> None:
    ledger = services.ledger
    with ledger.lock(LockName.ERASE):
        # An erasure finds a document's events by the mappings, so it has to end under those that it began with.
        if ledger.facts.get(UNFINISHED_ERASURE):
            finish_erasure(services)
        with ledger.lock(LockName.CAPTURE):
            _put_in_force(ledger, services.mappings, old := services.mappings.newest())
            new = Mappings(tuple(rules_after(old)))
            if new.differing_types(old) or set(new.subjects) != set(old.subjects):
                added = services.mappings.add(new.rules)
                with ledger.write():
                    _put_in_force(ledger, services.mappings, added)
                    ledger.access_log.add(actor, action, doc_types=doc_types, edition=added.edition)


def _put_in_force(ledger: Ledger, mappings: Editions, new: Mappings) -> None:
    """Under the capture's lock. So each event is either read with these, or among those that `take_up` finds."""
    old = mappings.in_force()
    if new.edition > old.edition:
        with ledger.write():
            ledger.facts.set(UNSETTLED, sorted({*mappings.unsettled(), *new.differing_types(old)}))
            ledger.facts.set(IN_FORCE, new.edition)


def take_up(services: Services, lease: str | None = None, progress: Progress = lambda *_: None) -> Remapped:
    """Reads again the events whose mapping has changed, while capture goes on. If cut short, it is simply repeated."""
    ledger, remapped = services.ledger, Remapped()
    retyping, served = Retyping(ledger.database), set[str]()
    # No segment is merged or purged under this lock, and no other change of the mappings is made.
    with ledger.lock(LockName.ERASE):
        with ledger.lock(LockName.CAPTURE):
            _put_in_force(ledger, services.mappings, services.mappings.newest())
        if not (types := services.mappings.unsettled()):
            return remapped
        paths = retyping.segments(types)
        for done, path in enumerate(paths):
            progress(done, len(paths))
            for receipts in batched(retyping.receipts(path, types), _EVENTS_UNDER_ONE_LOCK):
                with ledger.lock(LockName.CAPTURE):
                    if segment := ledger.journal.segment(path):
                        served |= _read_again(services, segment, receipts, lease, remapped.captured)
        with ledger.write():
            # What was folded meanwhile, from some of its events, was kept narrow.
            ledger.work.mark(FOLD, with_id(documents_with_events(types)), lease, in_bulk=True)
            ledger.facts.set(UNSETTLED, None)
        remapped.removed = len(served) - len(retyping.with_versions(served))
        if remapped.captured.counts["erased"]:
            finish_erasure(services)
    for batch in batched(sorted(remapped.captured.subjects)):
        histories = ledger.versions.histories(batch).values()
        remapped.beyond_reach += [
            each for history in histories for each in history.beyond_reach if each.event_type in types
        ]
    return remapped


def _read_again(
    stores: CaptureStores, segment: Segment, receipts: Sequence[int], lease: str | None, captured: Captured
) -> set[str]:
    """Gives the documents that these events were versions of, and that answer."""
    ledger, retyping = stores.ledger, Retyping(stores.ledger.database)
    stated = ledger.journal.with_disposition(Disposition.VERSION, receipts)
    raws = stores.lake.read_events(segment, set(receipts))
    events = understand(stores, raws)
    events = _without_late_erased(ledger, stores.lake, stores.mappings, events, {row.receipt for row in stated})
    before = {row.document for row in stated}
    with ledger.write():
        retyping.forget_versions(stated)
        if erased := len(raws) - len(events):
            ledger.facts.set(UNFINISHED_ERASURE, True)
            captured.counts["erased"] += erased
        captured.add(register(stores, segment, events, now(), lease))
        ledger.work.mark_each(FOLD, before, lease)
        for batch in batched(before):
            ledger.work.mark(WITHDRAW, with_id(batch) & serving(), lease)
        for batch in batched(before.union(event.key.id for event in events if event.key)):
            ledger.versions.pardon(batch)
    captured.subjects |= before
    return set(ledger.documents.ids_among(before, serving()))


def _without_late_erased(
    ledger: Ledger, lake: Lake, mappings: Editions, events: list[Event], stated: set[int]
) -> list[Event]:
    """An erasure by channel or time missed an ignored event whose team, channel or time only a mapping finds."""
    new = [event for event in events if event.versions and event.raw.receipt not in stated]
    if not new or not ledger.erasures.any():
        return events
    as_if_fresh = [changed(event, raw=changed(event.raw, admitted=False)) for event in new]
    kept = {event.raw.receipt for event in without_erased(ledger, lake, mappings, as_if_fresh, Limits())}
    gone = {event.raw.receipt: event for event in new if event.raw.receipt not in kept}
    if markers := {event_subject(content_digest(event.digest)): Marker(FOREVER) for event in gone.values()}:
        lake.put(erasure_path(now()), markers)
        ledger.erasures.add(markers)
    return [event for event in events if event.raw.receipt not in gone]
