"""Commands that bring events and files in."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rag_ingest_dagster.cli.output import AsJson, counted, exit_unless, print_json, print_table, say, warn
from rag_ingest_dagster.cli.session import AnyTeam, opened, running
from rag_ingest_dagster.domain.errors import IngestError, SetupError

if TYPE_CHECKING:
    from rag_ingest_dagster.orchestration.runner import Runner
    from rag_ingest_dagster.pipeline.capture import Captured
    from rag_ingest_dagster.pipeline.services import Services

_LISTED_PROBLEMS = 50


def publish(
    file: Annotated[Path, typer.Argument(help="Events, one JSON object a line.")], as_json: AsJson = False
) -> None:
    """Publish a file's events to NATS."""
    from rag_ingest_dagster.sources import nats_publisher
    from rag_ingest_dagster.sources.event_files import read_event_file

    if not file.exists():
        raise SetupError(f"{file} does not exist")
    with opened() as services:
        published = nats_publisher.publish(services.nats, read_event_file(file))
    for line, reason in published.refused[:_LISTED_PROBLEMS]:
        warn(f"line {line} was not published: {reason}")
    if as_json:
        print_json({"published": published.count, "refused": len(published.refused)})
    else:
        say(f"Published {counted(published.count, 'event')}.")
    exit_unless(not published.refused)


def ingest(
    paths: Annotated[list[Path] | None, typer.Argument(help="Files or folders to copy into the bucket.")] = None,
    events: Annotated[Path | None, typer.Option(help="Events, one JSON object a line.")] = None,
    team: AnyTeam = None,
    visibility: Annotated[str | None, typer.Option(help="For the files. By default the bucket's.")] = None,
    as_json: AsJson = False,
) -> None:
    """Capture events or files, run the assets, and wait until they are searchable."""
    from rag_ingest_dagster.pipeline.batch import leased
    from rag_ingest_dagster.pipeline.capture import Captured, capture
    from rag_ingest_dagster.pipeline.uploads import copy_files, files_under
    from rag_ingest_dagster.sources.event_files import read_event_file

    if not paths and not events:
        raise SetupError("give files or folders with --team, or --events FILE.jsonl")
    if bool(paths) != bool(team) or (visibility and not paths):
        raise SetupError("files need --team; --team and --visibility do not apply to events, which name their own")
    files = files_under(paths or [])
    with opened() as services, running(services) as runner, leased(services, "ingest") as lease:
        captured, uncopied = copy_files(services, files, team, visibility, lease.id) if team else (Captured(), {})
        if events:
            capture(services, read_event_file(events), lease.id, captured)
        stopped = finish(runner, lease.id, captured)
        lease.failures.update({"ingest": stopped} if stopped else {})
        problems = [{"source_id": str(file), "status": "Failed", "reason": reason} for file, reason in uncopied.items()]
        result = _result(runner, captured, problems)
    print_json(result | ({"error": str(stopped)} if stopped else {})) if as_json else _print_result(result)
    if stopped:
        warn(f"rag-ingest: {stopped}. What was captured is kept; the next `ingest` or `dev` indexes it.")
    exit_unless(not (stopped or captured.dead_letters or result["dead_letters"] or result["failed"]))


def finish(runner: "Runner", lease: str, captured: "Captured") -> IngestError | None:
    """With no sensor to do it, older work that is still waiting is done as well."""
    from rag_ingest_dagster.pipeline.batch import live_targets
    from rag_ingest_dagster.pipeline.generations import live_generation, reindex_notice
    from rag_ingest_dagster.pipeline.health import sensors_running

    services = runner.services
    if services.ledger.work.partitions(live_targets(services)):
        _start_milvus_early(services)
        live_generation(services)
    if notice := reindex_notice(services):
        warn(f"Note: {notice}.")
    try:
        runner.finish(lease, captured.subjects, everything=not sensors_running(services))
    except IngestError as error:
        return error
    return None


def _start_milvus_early(services: "Services") -> None:
    """While Dagster is imported. If it fails, the step that needs it says so."""
    from rag_ingest_dagster.local.servers import ensure_milvus

    def start() -> None:
        with suppress(IngestError):
            ensure_milvus(services.settings)

    if not services.settings.milvus_uri and services.parts.store is None:
        threading.Thread(target=start, daemon=True).start()


def _result(runner: "Runner", captured: "Captured", problems: list[dict[str, Any]]) -> dict[str, Any]:
    from rag_ingest_dagster.pipeline.listing import problems_among

    journal = runner.services.ledger.journal
    problems += problems_among(runner.services, captured.subjects | journal.documents_of(captured.hints))
    hints = journal.dead_among(captured.hints)
    letters: list[tuple[int | None, int, str | None]]
    letters = [(event.raw.position, event.raw.receipt, event.reason) for event in captured.dead_letters]
    letters += [(None, row.receipt, row.reason) for row in hints]
    return {
        "events": captured.counts.total(),
        "duplicates": captured.counts["duplicate"],
        "dead_letters": captured.counts["dead-letter"] + len(hints),
        "chunks_written": runner.counts["milvus_index.chunks_written"],
        "chunks_embedded": runner.counts["chunk_embeddings.chunks_embedded"],
        "tokens_embedded": runner.counts["chunk_embeddings.tokens_embedded"],
        "files_extracted": runner.counts["normalized_chunks.files_extracted"],
        "ignored": captured.counts["ignored"],
        "erased": captured.counts["erased"],
        "skipped": sum(problem["status"] == "Skipped" for problem in problems),
        "failed": sum(problem["status"] == "Failed" for problem in problems),
        "problems": [
            *(
                {"source_id": None, "line": line, "id": str(receipt), "status": "Dead letter", "reason": reason}
                for line, receipt, reason in letters
            ),
            *sorted(problems, key=lambda problem: (problem["status"], problem["source_id"]))[:1000],
        ],
    }


def _print_result(result: dict[str, Any]) -> None:
    notes = [counted(result["duplicates"], "duplicate"), counted(result["dead_letters"], "dead letter")]
    notes += [f"{result[name]:,} {name}" for name in ("ignored", "erased", "skipped", "failed") if result[name]]
    say(f"{counted(result['events'], 'event')}: {', '.join(notes)}.")
    say(
        f"Wrote {counted(result['chunks_written'], 'chunk')}; embedded {result['chunks_embedded']:,} "
        f"({counted(result['tokens_embedded'], 'token')})."
    )
    if problems := result["problems"][:_LISTED_PROBLEMS]:
        names = [each["source_id"] or (f"line {each['line']}" if each["line"] else each["id"]) for each in problems]
        print_table(
            None,
            [
                (name, each["status"], each["reason"], each.get("note"))
                for name, each in zip(names, problems, strict=True)
            ],
        )
    if len(problems) < result["dead_letters"] + result["skipped"] + result["failed"]:
        say("`rag-ingest dead-letters` and `rag-ingest documents` list the rest.")


def scan(
    confirm_deletes: Annotated[bool, typer.Option("--confirm-deletes", help="Even if most files are gone.")] = False,
    as_json: AsJson = False,
) -> None:
    """Scan the whole bucket now, and index what has changed."""
    from rag_ingest_dagster.pipeline.scan import scan_bucket

    with opened() as services, running(services) as runner, runner.working("scan") as lease:
        found = scan_bucket(services, float("inf"), confirmed=confirm_deletes, lease=lease)
    counts = {name: found.counts[name] for name in ("objects", "changed", "vanished")}
    if as_json:
        print_json(counts | {"notice": found.notice})
    else:
        say(f"{counted(counts['objects'], 'object')}: {counts['changed']} new or changed, {counts['vanished']} gone.")
    if found.notice:
        warn(f"rag-ingest: {found.notice}")
    exit_unless(not found.notice)
