"""Operations that a worker carries out in several stages. The jobs, the API and the commands all call these."""

import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from rag_ingest_dagster.capture.again import read_new_fields
from rag_ingest_dagster.capture.originals import UPLOADS
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation, GenerationState
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.migration import awaits_its_operator, request_migration
from rag_ingest_dagster.engine.tracking import RequestTakenError, Tracker, failure_of, forget, next_requests
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.generations import choice
from rag_ingest_dagster.indexing.generations import swap as steps
from rag_ingest_dagster.indexing.generations.build import configured_build
from rag_ingest_dagster.indexing.generations.gate import Verdict, judge
from rag_ingest_dagster.indexing.generations.progress import AUDITING, CHECKING, SCORING, SWAPPING
from rag_ingest_dagster.indexing.storage import live_generation, prepare_storage
from rag_ingest_dagster.logs import log
from rag_ingest_dagster.searching.feedback import FEEDBACK, labelled_set, remove_erased_thumbs
from rag_ingest_dagster.stores.backups import BackupPlace
from rag_ingest_dagster.stores.ledger.documents import serving, with_id
from rag_ingest_dagster.stores.ledger.versions import documents_in_span
from rag_ingest_dagster.upkeep.audit import Audit, audit, audit_graph, audit_lake, audit_vectors
from rag_ingest_dagster.upkeep.pruning import prune_texts, prune_vectors
from rag_ingest_dagster.upkeep.purge import UNFINISHED_ERASURE, finish_erasure
from rag_ingest_dagster.upkeep.rebuild import restore_ledger
from rag_ingest_dagster.upkeep.restore import delete_strays, restore_files


@dataclass(frozen=True)
class Change:
    swapped: bool
    generation: str
    reason: str
    held: bool = False
    old_score: float | None = None
    new_score: float | None = None


def reindex(
    worker: Worker,
    *,
    model: str | None = None,
    chunk_tokens: int | None = None,
    gate: Path | str | None = None,
    team_id: str | None = None,
    force: bool = False,
    swap: bool = True,
    keep_build: bool = False,
) -> Change:
    """`keep_build` is the schedule's way: the live model and chunk size, whatever the settings say."""
    services, generations = worker.services, worker.services.ledger.generations
    if gate and not team_id:
        raise SetupError("a gate's labelled set needs the team whose documents it is about")
    if chunk_tokens is not None and not 16 <= chunk_tokens <= 8192:
        raise SetupError("the chunk size must be from 16 to 8192 tokens")
    labelled = labelled_set(services.ledger, services.lake, gate, team_id) if gate and team_id else None
    with steps.sole_reindex(services.ledger):
        live = live_generation(services)
        build = (live.model.name, live.chunk_tokens) if keep_build else configured_build(services, live)
        waiting = generations.candidate()
        if keep_build and waiting and awaits_its_operator(live, waiting):
            return Change(False, waiting.name, "left alone, since this generation waits for `promote` or `reindex`")
        model, chunk_tokens = model or build[0], chunk_tokens or build[1]
        named = labelled and (str(labelled.folder.resolve()) if labelled.folder else FEEDBACK)
        options = {"gate": named, "team_id": team_id, "force": force, "swap": swap}
        with worker.operation("reindex", model=model, chunk_tokens=chunk_tokens, **options) as tracker:
            # Today's code may read more from the events, and a user's finder of names may have changed.
            if live.outdated or services.parts.entities:
                worker.on_progress("Reading the lake", 0, 0)
                with worker.working("reindex") as lease:
                    read_new_fields(services, lease)
            worker.on_progress("Loading the model", 0, 0)
            new = steps.begin(services, model, chunk_tokens)
            tracker.works_on(new.name)
            if damage := _fill_and_audit(worker, new):
                return _ended(tracker, _hold(worker, new, damage))
            worker.on_progress(SCORING, 0, 0)
            verdict = judge(services, live, new, labelled, team_id, partial(worker.on_progress, SCORING))
            return _ended(tracker, _act_on(worker, new, verdict, force=force, swap=swap))


def _act_on(worker: Worker, new: Generation, verdict: Verdict, *, force: bool, swap: bool) -> Change:
    scores = {"old_score": verdict.old, "new_score": verdict.new}
    if not verdict.passed and not force:
        return _with_way_out(_hold(worker, new, f"held back: {verdict.reason}", **scores))
    reason = verdict.reason if verdict.passed else f"forced: {verdict.reason}"
    worker.on_progress(SWAPPING, 0, 0)
    if swap:
        steps.swap(worker, new, reason)
    else:
        worker.services.ledger.generations.set_state(new.name, GenerationState.READY, reason)
        worker.fill(new.name, SWAPPING)
    return Change(swap, new.name, reason, False, **scores)


def _with_way_out(held: Change) -> Change:
    return replace(held, reason=f"{held.reason}; `rag-ingest promote --force` takes it all the same")


def promote(worker: Worker, *, force: bool = False, generation: str | None = None) -> Change:
    with steps.sole_reindex(worker.services.ledger):
        new = choice.to_promote(worker.services.ledger, generation)
        if new.state == GenerationState.HELD and not force:
            return _with_way_out(Change(False, new.name, str(new.note), held=True))
        with worker.operation("promote", generation=new.name, force=force) as tracker:
            return _catch_up_and_swap(worker, tracker, new, "promoted")


def rollback(worker: Worker, generation: str | None = None) -> Change:
    with steps.sole_reindex(worker.services.ledger):
        previous = choice.to_roll_back_to(worker.services.ledger, generation)
        with worker.operation("rollback", generation=previous.name) as tracker:
            return _catch_up_and_swap(worker, tracker, previous, "rolled back")


def discard(worker: Worker, generation: str | None = None) -> str | None:
    """Gives the name of what it dropped. A reindex that stopped before it had a generation is only forgotten."""
    services, ledger = worker.services, worker.services.ledger
    with steps.sole_reindex(services.ledger):
        chosen = choice.to_discard(ledger, generation)
        with worker.operation("discard", generation=chosen and chosen.name) as tracker:
            if not chosen:
                forget(ledger, "reindex")
                tracker.end("succeeded", "the reindex is given up")
                return None
            tracker.works_on(chosen.name)
            steps.drop(services.ledger, services.vectors, chosen.name)
            tracker.end("succeeded", f"{chosen.name} is dropped")
            return chosen.name


def _ended(tracker: Tracker, change: Change) -> Change:
    became = "" if change.held else "live: " if change.swapped else "ready: "
    tracker.end("held" if change.held else "succeeded", f"{change.generation} is {became}{change.reason}")
    return change


def _catch_up_and_swap(worker: Worker, tracker: Tracker, generation: Generation, reason: str) -> Change:
    tracker.works_on(generation.name)
    if damage := _fill_and_audit(worker, generation):
        return _ended(tracker, Change(False, generation.name, damage, held=True))
    worker.on_progress(SWAPPING, 0, 0)
    steps.swap(worker, generation, reason)
    return _ended(tracker, Change(True, generation.name, reason))


def _watched(worker: Worker, stage: str, stores: int = 1, repair_lease: str | None = None) -> Audit:
    """An empty report, which tells how far its audit of so many stores has come."""
    done, total = 0, stores * worker.services.ledger.documents.count(serving())

    def on_page(documents: int) -> None:
        nonlocal done
        done += documents
        worker.on_progress(stage, min(done, total), total)

    on_page(0)
    return Audit(repair_lease, on_page=on_page)


def _fill_and_audit(worker: Worker, generation: Generation) -> str | None:
    """Mends what a first audit finds, and says what a second one still does."""
    services = worker.services
    prepare_storage(services.ledger, services.vectors, generation)
    worker.fill(generation.name)
    with leased(services.ledger, services.settings, "audit") as lease:
        if not audit_vectors(
            services.ledger, services.vectors, generation, _watched(worker, AUDITING, 1, lease.id)
        ).total:
            return None
    worker.fill(generation.name, CHECKING)
    report = audit_vectors(services.ledger, services.vectors, generation, _watched(worker, CHECKING))
    return f"held back: its audit found {report.summary()}" if report.total else None


def _hold(worker: Worker, generation: Generation, reason: str, **scores: float | None) -> Change:
    worker.services.ledger.generations.set_state(generation.name, GenerationState.HELD, reason)
    return Change(False, generation.name, reason, True, **scores)


def compare(worker: Worker) -> str | None:
    """Audits both stores, and mends nothing. Says what differs."""
    services, generations = worker.services, worker.services.ledger.generations.maintained()
    with worker.operation("audit") as tracker:
        ledger, rows = services.ledger, _watched(worker, AUDITING, len(generations) + 1)
        for generation in generations:
            audit_vectors(ledger, services.vectors, generation, rows)
        reports = {"the lake": audit_lake(ledger, services.lake, Audit()), "Milvus": rows}
        reports["the graph"] = audit_graph(ledger, services.graph, Audit(on_page=rows.on_page))
        found = "; ".join(f"{store}: {report.summary()}" for store, report in reports.items() if report.total)
        tracker.end("failed" if found else "succeeded", found or "Milvus and the graph match the ledger")
    return found or None


def repair(worker: Worker) -> tuple[Audit, Audit]:
    """What was found, and what is left."""
    with worker.operation("repair") as tracker:
        found, left = _mend(worker)
        if left.total:
            tracker.end("failed", f"still {left.summary()} after the repair")
        else:
            tracker.end("succeeded", f"mended {found.summary()}" if found.total else "there was nothing to mend")
    return found, left


def _mend(worker: Worker) -> tuple[Audit, Audit]:
    services, ledger = worker.services, worker.services.ledger
    stores = len(ledger.generations.maintained()) + 1
    look = partial(audit, ledger, services.lake, services.vectors, services.graph)
    with worker.working("repair") as lease:
        found = look(_watched(worker, AUDITING, stores, lease))
    for generation in ledger.generations.maintained():
        # Also mends an alias that points elsewhere.
        prepare_storage(ledger, services.vectors, generation)
        services.vectors.finish(generation)
    return found, look(_watched(worker, CHECKING, stores)) if found.total else found


def replay(worker: Worker, team_id: str | None, since: int | None = None, until: int | None = None) -> int:
    """Normalizes and writes again every document that has an event in the span. Gives their number."""
    with worker.working("replay") as lease:
        chosen = with_id(documents_in_span(team_id, since, until))
        worker.services.ledger.work.mark(FOLD, chosen, lease, forced=True, in_bulk=True)
    return worker.counts["normalized_chunks.documents"]


def rebuild(worker: Worker, *, accept_loss: bool = False, reopen: bool = False) -> tuple[int, Audit]:
    """Gives the number of events restored, and what a last audit found."""
    services = worker.services
    with steps.sole_reindex(services.ledger), leased(services.ledger, services.settings, "rebuild") as lease:
        progress = partial(worker.on_progress, "Reading the lake")
        events = restore_ledger(
            services, lease.id, progress, accept_loss=accept_loss, reopen=reopen, actor=worker.actor
        )
        worker.finish(lease.id, everything=True)
        # Stores that outlived the ledger may hold what has since been deleted, and lost ones lack everything.
        _, left = _mend(worker)
        steps.drop_unknown_collections(services.ledger, services.vectors)
        if services.ledger.facts.get(UNFINISHED_ERASURE):
            finish_erasure(services)
        remove_erased_thumbs(services.ledger, services.lake)
        # A ledger from a backup may have cached vectors of text that has since been erased.
        prune_vectors(services.ledger, now())
        services.ledger.scrub()
    return events, left


def restore(worker: Worker, source: str) -> tuple[int, Audit]:
    """Fills an empty installation from a backup. Gives what `rebuild` does."""
    services = worker.services
    place, progress = BackupPlace(source, services.settings), partial(worker.on_progress, "Copying the backup")
    restore_files(services.ledger, services.lake, services.buckets, place, worker.actor, progress)
    events, left = rebuild(worker)
    delete_strays(services.ledger, services.buckets.default, UPLOADS)
    prune_texts(services.ledger, services.lake)
    return events, left


_REQUESTED: dict[str, Callable[..., object]] = {
    **{each.__name__: each for each in (reindex, promote, rollback, discard, repair, replay)},
    "audit": compare,
}


def perform_requests(worker: Worker) -> None:
    """Carries out the requested operations and replays that wait. How each ended is in its record."""
    request_migration(worker.services.ledger)
    while waiting := next_requests(worker.services.ledger):
        asked = waiting[0]
        try:
            with suppress(RequestTakenError), worker.operation(asked.name, asked.id):
                _REQUESTED[asked.name](worker, **asked.options)
        except Exception as error:
            log("operation_failed", logging.ERROR, error=error, operation=asked.name, reason=failure_of(error))
            return
