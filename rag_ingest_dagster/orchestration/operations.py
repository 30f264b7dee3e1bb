"""Operations made of pipeline steps and asset runs. The jobs and the command line both call these."""

from dataclasses import dataclass
from pathlib import Path

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.generations import Generation, GenerationState
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.orchestration.runner import Runner
from rag_ingest_dagster.pipeline import reindex as steps
from rag_ingest_dagster.pipeline.audit import Audit, audit, audit_vectors
from rag_ingest_dagster.pipeline.batch import leased
from rag_ingest_dagster.pipeline.erase import UNFINISHED_ERASURE, finish_erasure
from rag_ingest_dagster.pipeline.gate import judge
from rag_ingest_dagster.pipeline.generations import configured_build, live_generation, prepare_storage
from rag_ingest_dagster.pipeline.pruning import prune_vectors
from rag_ingest_dagster.pipeline.rebuild import restore_ledger
from rag_ingest_dagster.retrieval.evaluation import load_beir
from rag_ingest_dagster.stores.ledger.documents import with_id
from rag_ingest_dagster.stores.ledger.versions import documents_in_span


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
        new = steps.begin(services, model or build[0], chunk_tokens or build[1])
        if damage := _fill_and_audit(runner, new):
            return _hold(runner, new, damage)
        runner.on_progress("Scoring", 0, 1)
        verdict = judge(services, live, new, labelled, team_id)
        scores = {"old_score": verdict.old, "new_score": verdict.new}
        if not verdict.passed and not force:
            reason = f"held back: {verdict.reason}; `rag-ingest promote --force` takes it all the same"
            return _hold(runner, new, reason, **scores)
        reason = verdict.reason if verdict.passed else f"forced: {verdict.reason}"
        if swap:
            steps.swap(services, new, reason)
        else:
            generations.set_state(new.name, GenerationState.READY, reason)
            runner.fill(new.name)
        return Change(swap, new.name, reason, False, **scores)


def promote(runner: Runner, *, force: bool = False) -> Change:
    with steps.sole_reindex(runner.services):
        new = runner.services.ledger.generations.candidate()
        if not new:
            raise SetupError("no generation waits; build one with `rag-ingest reindex --no-swap`")
        if new.state == GenerationState.BUILDING:
            raise SetupError(f"{new.name} is not finished; go on with `rag-ingest reindex --model {new.model.name}`")
        if new.state == GenerationState.HELD and not force:
            return Change(False, new.name, str(new.note), held=True)
        return _catch_up_and_swap(runner, new, "promoted")


def rollback(runner: Runner, name: str | None = None) -> Change:
    with steps.sole_reindex(runner.services):
        retired = [each for each in runner.services.ledger.generations.retired() if name in (None, each.name)]
        if not retired:
            raise SetupError(f"{name} is no previous generation" if name else "there is no previous generation")
        return _catch_up_and_swap(runner, retired[0], "rolled back")


def _catch_up_and_swap(runner: Runner, generation: Generation, reason: str) -> Change:
    if damage := _fill_and_audit(runner, generation):
        return Change(False, generation.name, damage, held=True)
    steps.swap(runner.services, generation, reason)
    return Change(True, generation.name, reason)


def _fill_and_audit(runner: Runner, generation: Generation) -> str | None:
    """Mends what a first audit finds, and says what a second one still does."""
    services = runner.services
    prepare_storage(services, generation)
    runner.fill(generation.name)
    runner.on_progress("Auditing", 0, 1)
    with leased(services, "audit") as lease:
        if not audit_vectors(services, generation, Audit(), lease.id).total:
            return None
    runner.fill(generation.name)
    report = audit_vectors(services, generation, Audit())
    return f"held back: its audit found {report.summary()}" if report.total else None


def _hold(runner: Runner, generation: Generation, reason: str, **scores: float | None) -> Change:
    runner.services.ledger.generations.set_state(generation.name, GenerationState.HELD, reason)
    return Change(False, generation.name, reason, True, **scores)


def repair(runner: Runner) -> tuple[Audit, Audit]:
    """What was found, and what is left."""
    services = runner.services
    with runner.working("repair") as lease:
        found = audit(services, lease)
    for generation in services.ledger.generations.maintained():
        # Also mends an alias that points elsewhere.
        prepare_storage(services, generation)
        services.vectors.finish(generation)
    return found, audit(services) if found.total else found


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
        _, left = repair(runner)
        steps.drop_unknown_collections(services)
        if services.ledger.facts.get(UNFINISHED_ERASURE):
            finish_erasure(services)
        # A ledger from a backup may have cached vectors of text that has since been erased.
        prune_vectors(services, now())
        services.ledger.scrub()
    return counts["events"], left
