"""Commands that check, rebuild and clean the indexes, and that back an installation up."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from rag_ingest_dagster.cli.output import counted, exit_unless, print_json, print_table, say, tell, warn
from rag_ingest_dagster.cli.session import AnyTeam, opened, operator, running, with_index
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.health import State
from rag_ingest_dagster.health.safekeeping import lake_finding
from rag_ingest_dagster.indexing.steps.normalize.admission import Admission
from rag_ingest_dagster.upkeep import audit as auditing
from rag_ingest_dagster.upkeep import operations
from rag_ingest_dagster.upkeep.audit import Audit
from rag_ingest_dagster.upkeep.backup import back_up
from rag_ingest_dagster.upkeep.operations import Change

Force = Annotated[bool, typer.Option("--force", help="Swap even if retrieval got worse.")]


def audit(repair: Annotated[bool, typer.Option("--repair", help="Mend what differs.")] = False) -> None:
    """Check the lake's files, and compare Milvus and the graph with the ledger, by content."""
    with with_index() as services, running(services) as worker:
        worker.on_progress("Auditing", 0, 0)
        if repair:
            found, left = operations.repair(worker)
        else:
            found = left = auditing.audit(services.ledger, services.lake, services.vectors, services.graph)
    repaired, findings = max(found.total - left.total, 0), [finding.to_json() for finding in found.findings]
    counts = {fault: found.counts[fault] for fault in auditing.FAULTS}
    print_json(counts | {"repaired": repaired, "left": left.total, "findings": findings})
    if findings:
        print_table(["Store", "Fault", "Team", "Kind", "Source id", "Detail"], map(dict.values, findings))
        lost = sum(each["store"] == "lake" for each in findings)
        advice = "; --repair mends the indexes" if lost < found.total else ""
        say(found.summary() + (f"; {repaired} repaired, {left.total} left." if repair else f"{advice}."))
        if lost:
            say("No repair mends the lake: put its lost files back, or restore a backup.")
    else:
        say("Milvus and the graph match the ledger.")
    exit_unless(not left.total)


def _report(change: Change) -> None:
    became = "live: " if change.swapped else "" if change.held else "ready and kept current: "
    advice = "" if change.swapped or change.held else " `rag-ingest promote` gives it the alias."
    tell(asdict(change), f"{change.generation} is {became}{change.reason}.{advice}")
    exit_unless(not change.held)


def reindex(
    model: Annotated[str | None, typer.Option(help="By default RAG_EMBED_MODEL if set, else the live one.")] = None,
    chunk_tokens: Annotated[int | None, typer.Option(help="By default RAG_CHUNK_TOKENS if set, else as now.")] = None,
    gate: Annotated[Path | None, typer.Option(help="A labelled set, or `feedback`, in place of probe queries.")] = None,
    team: AnyTeam = None,
    force: Force = False,
    no_swap: Annotated[bool, typer.Option("--no-swap", help="Leave the alias for `promote` to move.")] = False,
) -> None:
    """Build a new generation from the lake, check it, and give it the alias."""
    if bool(gate) != bool(team):
        raise SetupError("--gate and --team go together: a reindex covers all teams, and the labelled set is about one")
    with opened() as services, running(services) as worker:
        waiting = services.ledger.generations.candidate()
        change = operations.reindex(
            worker, model=model, chunk_tokens=chunk_tokens, gate=gate, team_id=team, force=force, swap=not no_swap
        )
    if waiting and waiting.name != change.generation:
        warn(f"Dropped {waiting.name} ({waiting.model.name}), which was {waiting.state}.")
    _report(change)


def promote(force: Force = False) -> None:
    """Give the alias to the generation that `reindex` left ready, or held back."""
    with opened() as services, running(services) as worker:
        change = operations.promote(worker, force=force)
    _report(change)


def rollback(
    to: Annotated[str | None, typer.Option(help="A retired generation that `status` lists.")] = None,
) -> None:
    """Catch the previous generation up, and give it the alias back."""
    with opened() as services, running(services) as worker:
        change = operations.rollback(worker, to)
    _report(change)


def discard(
    generation: Annotated[str | None, typer.Argument(help="By default the one that a reindex left.")] = None,
) -> None:
    """Drop a generation that is unfinished, held back, ready or retired."""
    with opened() as services, running(services) as worker:
        dropped = operations.discard(worker, generation)
    said = f"Dropped {dropped}." if dropped else "The last reindex is given up; it had built nothing."
    tell({"discarded": dropped}, said)


def rebuild(
    accept_loss: Annotated[
        bool, typer.Option("--accept-loss", help="Go on without lost files, and close what they may have narrowed.")
    ] = False,
    reopen: Annotated[bool, typer.Option("--reopen", help="Open what an earlier --accept-loss has closed.")] = False,
) -> None:
    """Check the lake, and make the ledger, Milvus and the graph again from it."""
    with opened(rebuilding=True) as services, running(services) as worker:
        events, left = operations.rebuild(worker, accept_loss=accept_loss, reopen=reopen)
        if (lake := lake_finding(services.ledger)).state == State.WARNING:
            warn(f"Note: {lake.summary}; {lake.remedy}.")
    _report_rebuild(events, worker.counts["milvus_index.chunks_written"], left)


def _report_rebuild(events: int, chunks: int, left: Audit) -> None:
    said = f"Restored {counted(events, 'event')} and wrote {counted(chunks, 'chunk')}. The audit: {left.summary()}."
    tell({"events": events, "chunks_written": chunks, "left": left.total}, said)
    exit_unless(not left.total)


def housekeeping() -> None:
    """Apply the retention rules, compact partitions, and prune the caches and old runs, as the daily schedule does."""
    from rag_ingest_dagster.orchestration import history
    from rag_ingest_dagster.orchestration.instance import open_instance

    with opened() as services, running(services), open_instance(services.settings) as instance:
        counts = history.housekeeping(services, instance)
    print_json(counts)
    print_table(None, [(name.replace("_", " "), n) for name, n in counts.items()])


def backup(
    destination: Annotated[
        str | None, typer.Argument(help="A folder or an s3:// URL. By default RAG_BACKUP_URL.")
    ] = None,
) -> None:
    """Write a consistent copy while everything runs. A second one to the same place copies only what is new."""
    with opened() as services:
        done = back_up(services, destination, operator())
    held = f"{counted(done.files, 'file')} of {counted(done.total_bytes, 'byte')}"
    said = f"The backup in {done.destination} holds {held}; {counted(done.bytes, 'byte')} were written."
    tell(asdict(done), said)


def restore(
    source: Annotated[str, typer.Argument(help="The folder or s3:// URL that `backup` wrote to.")],
) -> None:
    """Fill an empty installation from a backup, and audit it."""
    with opened(rebuilding=True) as services, running(services) as worker:
        events, left = operations.restore(worker, source)
    _report_rebuild(events, worker.counts["milvus_index.chunks_written"], left)


def read_skipped() -> None:
    """Read the files that were skipped, or lacked OCR, and can be read now."""
    with opened() as services, running(services) as worker, worker.working("read-skipped") as lease:
        files = Admission(services).mark_readable_now(services.ledger, lease)
    ends = {end: worker.counts[f"normalized_chunks.documents_{end}"] for end in ("indexed", "skipped", "failed")}
    said = f"Read {counted(files, 'file')}: " + ", ".join(f"{count:,} {end}" for end, count in ends.items()) + "."
    tell({"files": files, **ends}, said if files else "No skipped file has become readable.")
