"""Operations made of pipeline steps and asset runs. The jobs and the command line both call these."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from rag_ingest_dagster.capture.again import read_new_fields
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation, GenerationState
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.engine.tracking import Tracker, forget, tracked
from rag_ingest_dagster.indexing.generations import choice
from rag_ingest_dagster.indexing.generations import swap as steps
from rag_ingest_dagster.indexing.generations.build import configured_build
from rag_ingest_dagster.indexing.generations.gate import Verdict, judge
from rag_ingest_dagster.indexing.generations.progress import AUDITING, CHECKING, SCORING, SWAPPING
from rag_ingest_dagster.indexing.storage import live_generation, prepare_storage
from rag_ingest_dagster.orchestration.runner import Runner
from rag_ingest_dagster.searching.evaluation import load_beir
from rag_ingest_dagster.stores.ledger.access_log import OperationName
from rag_ingest_dagster.stores.ledger.documents import serving, with_id
from rag_ingest_dagster.stores.ledger.versions import documents_in_span
from rag_ingest_dagster.upkeep.audit import Audit, audit, audit_vectors
from rag_ingest_dagster.upkeep.housekeeping import keep_house
from rag_ingest_dagster.upkeep.pruning import prune_vectors
from rag_ingest_dagster.upkeep.purge import UNFINISHED_ERASURE, finish_erasure
from rag_ingest_dagster.upkeep.rebuild import restore_ledger


@dataclass(frozen=True)
class Change:
    swapped: bool
    generation: str
    reason: str
    held: bool = False
    old_score: float | None = None
    new_score: float | None = None


def reindex(
    runner: Runner,
    *,
    model: str | None = None,
    chunk_tokens: int | None = None,
    gate: Path | None = None,
    team_id: str | None = None,
    force: bool = False,
    swap: bool = True,
    keep_build: bool = False,
) -> Change:
    """`keep_build` is the schedule's way: the live model and chunk size, whatever the settings say."""
    services, generations = runner.services, runner.services.ledger.generations
    if gate and not team_id:
        raise SetupError("a gate's labelled set needs the team whose documents it is about")
    if chunk_tokens is not None and not 16 <= chunk_tokens <= 8192:
        raise SetupError("the chunk size must be from 16 to 8192 tokens")
    labelled = load_beir(gate) if gate else None
    with steps.sole_reindex(services):
        live = live_generation(services)
        build = (live.model.name, live.chunk_tokens) if keep_build else configured_build(services, live)
        waiting = generations.candidate()
        if (
            keep_build
            and waiting
            and (waiting.state == GenerationState.READY or (waiting.model.name, waiting.chunk_tokens) != build)
        ):
            return Change(False, waiting.name, "left alone, since this generation waits for `promote` or `reindex`")
        model, chunk_tokens = model or build[0], chunk_tokens or build[1]
        options = {"gate": gate and str(gate.resolve()), "team_id": team_id, "force": force, "swap": swap}
        with _tracked(runner, "reindex", model=model, chunk_tokens=chunk_tokens, **options) as tracker:
            # Today's code may read more from the events, and a user's finder of names may have changed.
            if live.outdated or services.parts.entities:
                runner.on_progress("Reading the lake", 0, 0)
                with runner.working("reindex") as lease:
                    read_new_fields(services, lease)
            runner.on_progress("Loading the model", 0, 0)
            new = steps.begin(services, model, chunk_tokens)
            tracker.works_on(new.name)
            if damage := _fill_and_audit(runner, new):
                return _ended(tracker, _hold(runner, new, damage))
            runner.on_progress(SCORING, 0, 0)
            verdict = judge(services, live, new, labelled, team_id, partial(runner.on_progress, SCORING))
            return _ended(tracker, _act_on(runner, new, verdict, force=force, swap=swap))


def _act_on(runner: Runner, new: Generation, verdict: Verdict, *, force: bool, swap: bool) -> Change:
    scores = {"old_score": verdict.old, "new_score": verdict.new}
    if not verdict.passed and not force:
        held = _hold(runner, new, f"held back: {verdict.reason}", **scores)
        return _with_way_out(held)
    reason = verdict.reason if verdict.passed else f"forced: {verdict.reason}"
    runner.on_progress(SWAPPING, 0, 0)
    if swap:
        steps.swap(runner.services, new, reason)
    else:
        runner.services.ledger.generations.set_state(new.name, GenerationState.READY, reason)
        runner.fill(new.name, SWAPPING)
    return Change(swap, new.name, reason, False, **scores)


def _with_way_out(held: Change) -> Change:
    return replace(held, reason=f"{held.reason}; `rag-ingest promote --force` takes it all the same")


def promote(runner: Runner, *, force: bool = False, name: str | None = None) -> Change:
    with steps.sole_reindex(runner.services):
        new = choice.to_promote(runner.services.ledger, name)
        if new.state == GenerationState.HELD and not force:
            return _with_way_out(Change(False, new.name, str(new.note), held=True))
        with _tracked(runner, "promote", generation=new.name, force=force) as tracker:
            return _catch_up_and_swap(runner, tracker, new, "promoted")


def rollback(runner: Runner, name: str | None = None) -> Change:
    with steps.sole_reindex(runner.services):
        previous = choice.to_roll_back_to(runner.services.ledger, name)
        with _tracked(runner, "rollback", generation=previous.name) as tracker:
            return _catch_up_and_swap(runner, tracker, previous, "rolled back")


def discard(runner: Runner, name: str | None = None) -> str | None:
    """Gives the name of what it dropped. A reindex that stopped before it had a generation is only forgotten."""
    services, ledger = runner.services, runner.services.ledger
    with steps.sole_reindex(services):
        generation = choice.to_discard(ledger, name)
        with _tracked(runner, "discard", generation=generation and generation.name) as tracker:
            if not generation:
                forget(ledger, "reindex")
                tracker.end("succeeded", "the reindex is given up")
                return None
            tracker.works_on(generation.name)
            steps.drop(services, generation.name)
            tracker.end("succeeded", f"{generation.name} is dropped")
            return generation.name


@contextmanager
def _tracked(runner: Runner, name: OperationName, **options: Any) -> Iterator[Tracker]:
    shown = runner.on_progress
    with tracked(runner.services, name, runner.origin, **options) as tracker:

        def report(stage: str, done: int, total: int) -> None:
            tracker.report(stage, done, total)
            shown(stage, done, total)

        runner.on_progress = report
        try:
            yield tracker
        finally:
            runner.on_progress = shown


def _ended(tracker: Tracker, change: Change) -> Change:
    became = "" if change.held else "live: " if change.swapped else "ready: "
    tracker.end("held" if change.held else "succeeded", f"{change.generation} is {became}{change.reason}")
    return change


def _catch_up_and_swap(runner: Runner, tracker: Tracker, generation: Generation, reason: str) -> Change:
    tracker.works_on(generation.name)
    if damage := _fill_and_audit(runner, generation):
        return _ended(tracker, Change(False, generation.name, damage, held=True))
    runner.on_progress(SWAPPING, 0, 0)
    steps.swap(runner.services, generation, reason)
    return _ended(tracker, Change(True, generation.name, reason))


def _watched(runner: Runner, stage: str, stores: int = 1) -> Audit:
    """An empty report, which tells how far its audit of so many stores has come."""
    done, total = 0, stores * runner.services.ledger.documents.count(serving())

    def on_page(documents: int) -> None:
        nonlocal done
        done += documents
        runner.on_progress(stage, min(done, total), total)

    on_page(0)
    return Audit(on_page=on_page)


def _fill_and_audit(runner: Runner, generation: Generation) -> str | None:
    """Mends what a first audit finds, and says what a second one still does."""
    services = runner.services
    prepare_storage(services, generation)
    runner.fill(generation.name)
    with leased(services, "audit") as lease:
        if not audit_vectors(services, generation, _watched(runner, AUDITING), lease.id).total:
            return None
    runner.fill(generation.name, CHECKING)
    report = audit_vectors(services, generation, _watched(runner, CHECKING))
    return f"held back: its audit found {report.summary()}" if report.total else None


def _hold(runner: Runner, generation: Generation, reason: str, **scores: float | None) -> Change:
    runner.services.ledger.generations.set_state(generation.name, GenerationState.HELD, reason)
    return Change(False, generation.name, reason, True, **scores)


def repair(runner: Runner) -> tuple[Audit, Audit]:
    """What was found, and what is left."""
    with _tracked(runner, "repair") as tracker:
        found, left = _mend(runner)
        if left.total:
            tracker.end("failed", f"still {left.summary()} after the repair")
        else:
            tracker.end("succeeded", f"mended {found.summary()}" if found.total else "there was nothing to mend")
    return found, left


def _mend(runner: Runner) -> tuple[Audit, Audit]:
    services = runner.services
    stores = len(services.ledger.generations.maintained()) + 1
    with runner.working("repair") as lease:
        found = audit(services, lease, _watched(runner, AUDITING, stores))
    for generation in services.ledger.generations.maintained():
        # Also mends an alias that points elsewhere.
        prepare_storage(services, generation)
        services.vectors.finish(generation)
    return found, audit(services, None, _watched(runner, CHECKING, stores)) if found.total else found


def replay(runner: Runner, team_id: str | None, since: int | None, until: int | None) -> int:
    """Normalizes and writes again every document that has an event in the span. Gives their number."""
    with runner.working("replay") as lease:
        chosen = with_id(documents_in_span(team_id, since, until))
        runner.services.ledger.work.mark(FOLD, chosen, lease, forced=True, in_bulk=True)
    return runner.counts["normalized_chunks.documents"]


def rebuild(runner: Runner) -> tuple[int, Audit]:
    """Gives the number of events restored, and what a last audit found."""
    services = runner.services
    with steps.sole_reindex(services), leased(services, "rebuild") as lease:
        counts = restore_ledger(
            services, lease.id, lambda done, total: runner.on_progress("Reading the lake", done, total)
        )
        runner.finish(lease.id, everything=True)
        # Stores that outlived the ledger may hold what has since been deleted, and lost ones lack everything.
        _, left = _mend(runner)
        steps.drop_unknown_collections(services)
        if services.ledger.facts.get(UNFINISHED_ERASURE):
            finish_erasure(services)
        # A ledger from a backup may have cached vectors of text that has since been erased.
        prune_vectors(services, now())
        services.ledger.scrub()
    return counts["events"], left


def housekeeping(runner: Runner) -> Counter[str]:
    from rag_ingest_dagster.orchestration.history import prune_history

    counts, days = keep_house(runner.services), runner.services.settings.history_days
    counts["runs_pruned"] = prune_history(runner.instance, days) if days else 0
    return counts
