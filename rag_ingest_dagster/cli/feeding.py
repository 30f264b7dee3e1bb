"""Commands that bring events and files in."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from rag_ingest_dagster.capture import syncing
from rag_ingest_dagster.capture.files import capture_file
from rag_ingest_dagster.capture.scan import scan_bucket
from rag_ingest_dagster.capture.segments import Captured
from rag_ingest_dagster.capture.uploads import Copied, copy_files, files_under
from rag_ingest_dagster.cli.output import counted, exit_unless, print_json, say, tell, warn
from rag_ingest_dagster.cli.results import LISTED_PROBLEMS, conclude, files_result, print_problems
from rag_ingest_dagster.cli.session import AnyTeam, Team, opened, running
from rag_ingest_dagster.domain.channels import some_names
from rag_ingest_dagster.domain.errors import IngestError, SetupError
from rag_ingest_dagster.engine.batch import live_targets
from rag_ingest_dagster.engine.hosts import ticking
from rag_ingest_dagster.engine.leases import Lease, leased
from rag_ingest_dagster.engine.migration import migration_due
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.indexing.generations.build import reindex_notice
from rag_ingest_dagster.indexing.storage import live_generation
from rag_ingest_dagster.installation.parts import Parts
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local.servers import ensure_milvus
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.sources.event_files import read_event_file

Visibility = Annotated[str | None, typer.Option(help="For the files. By default the bucket's.")]
ConfirmDeletes = Annotated[bool, typer.Option("--confirm-deletes", help="Even if most files are gone.")]


def publish(file: Annotated[Path, typer.Argument(help="Events, as JSON lines or a JSON array.")]) -> None:
    """Publish a file's events to NATS."""
    from rag_ingest_dagster.sources import nats_publisher

    if not file.exists():
        raise SetupError(f"{file} does not exist")
    with opened() as services:
        published = nats_publisher.publish(services.nats, read_event_file(file))
    for line, reason in published.refused[:LISTED_PROBLEMS]:
        warn(f"line {line} was not published: {reason}")
    result = {"published": published.count, "refused": len(published.refused)}
    tell(result, f"Published {counted(published.count, 'event')}.")
    exit_unless(not published.refused)


def ingest(
    paths: Annotated[list[Path] | None, typer.Argument(help="Files or folders to copy into the bucket.")] = None,
    events: Annotated[Path | None, typer.Option(help="Events, as JSON lines or a JSON array.")] = None,
    team: AnyTeam = None,
    visibility: Visibility = None,
    prefix: Annotated[str | None, typer.Option(help="A folder name to put before each file's source id.")] = None,
) -> None:
    """Capture events or files, index them, and wait until they are searchable."""
    if not paths and not events:
        raise SetupError("give files or folders with --team, or --events FILE.jsonl")
    if paths and not team:
        raise SetupError("files need --team; give a file of events as --events FILE.jsonl")
    if not paths and (team or visibility or prefix):
        raise SetupError("--team, --visibility and --prefix do not apply to events, which name their own")
    files = files_under(paths or [], prefix)
    with (
        opened() as services,
        running(services) as worker,
        leased(services.ledger, services.settings, "ingest") as lease,
    ):
        copied = copy_files(services, files, team, visibility, lease.id) if team else Copied()
        if events:
            capture_file(services, events, lease.id, copied.captured)
        stopped = finish(worker, lease, copied.captured)
        result = files_result(worker, copied)
    if copied.replaced:
        warn(
            f"Replaced {counted(len(copied.replaced), 'document')} of the same name: {some_names(copied.replaced)}. "
            "To keep two folders apart, give each its own --prefix."
        )
    conclude(result, stopped)


def sync(
    folder: Annotated[Path, typer.Argument(help="The folder, such as a repository's docs.")],
    team: Team,
    prefix: Annotated[str | None, typer.Option(help="Begins each source id. By default the folder's name.")] = None,
    visibility: Visibility = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would change.")] = False,
    confirm_deletes: ConfirmDeletes = False,
) -> None:
    """Make the documents under a prefix equal to a folder, deletes included. It honours .gitignore."""
    with opened() as services:
        plan = syncing.plan_sync(services.ledger, services.buckets, services.settings, folder, team, prefix)
        if plan.links:
            warn(f"Passed over {counted(len(plan.links), 'link')} to what is not synced: {some_names(plan.links)}.")
        refusal = None if confirm_deletes else plan.refusal
        if refusal and not dry_run:
            raise IngestError(refusal)
        with running(services) as worker, leased(services.ledger, services.settings, "sync") as lease:
            copied = syncing.carry_out(services, plan, visibility, None if dry_run else lease.id)
            stopped = None if dry_run else finish(worker, lease, copied.captured)
            result = files_result(worker, copied)
    changes = {"add": copied.added, "replace": copied.replaced, "remove": sorted(plan.surplus)}
    result |= {"added": len(copied.added), "removed": len(plan.surplus)}
    if dry_run:
        result |= {f"would_{verb}": names for verb, names in changes.items()} | {"notice": refusal}
        if refusal:
            warn(f"Without --dry-run this would be refused: {refusal}.")
        for verb, names in changes.items():
            for name in names:
                say(f"Would {verb} {name}")
    added, replaced, removed = map(len, changes.values())
    counts = f"{added:,} new, {replaced:,} changed, {removed:,} gone, {result['duplicates']:,} unchanged"
    say(f"{plan.prefix}: {counts}.{' Nothing was changed.' if dry_run else ''}")
    if dry_run:
        print_json(result)
        print_problems(result)
        exit_unless(not result["failed"])
    else:
        conclude(result, stopped)


def finish(worker: Worker, lease: Lease, captured: Captured, *, quietly: bool = False) -> IngestError | None:
    """With no sensor to do it, older work that is still waiting is done as well, and so is an upgrade of the index."""
    services = worker.services
    if services.ledger.work.partitions(live_targets(services.ledger)):
        _start_milvus_early(services.parts, services.settings)
        live_generation(services)
    try:
        worker.finish(lease.id, captured.subjects, everything=not ticking(services.ledger))
    except IngestError as error:
        lease.failures["finish"] = error
        return error
    if migration_due(services.ledger) and not ticking(services.ledger):
        _upgrade(services)
    # The notice asks a user's embedder what it is, which a removal must not need.
    if not quietly and worker.counts["chunk_embeddings.chunks_embedded"] and (notice := reindex_notice(services)):
        warn(f"Note: {notice}.")
    return None


def _upgrade(services: Services) -> None:
    """With a worker of its own, since neither its counts nor its failure are those of the command's input."""
    from rag_ingest_dagster.upkeep.migration import migrate

    try:
        with running(services) as worker:
            migrate(worker, wait=False)
    except IngestError as error:
        warn(f"Note: the index is not upgraded yet, and that will be tried again: {error}")


def _start_milvus_early(parts: Parts, settings: Settings) -> None:
    """While the model loads. If it fails, the step that needs it says so."""

    def start() -> None:
        with suppress(IngestError):
            ensure_milvus(settings)

    if not settings.milvus_uri and parts.store is None:
        threading.Thread(target=start, daemon=True).start()


def scan(confirm_deletes: ConfirmDeletes = False) -> None:
    """Scan the whole bucket now, and index what has changed."""
    with opened() as services, running(services) as worker, worker.working("scan") as lease:
        found = scan_bucket(services, float("inf"), confirmed=confirm_deletes, lease=lease)
    counts = {name: found.counts[name] for name in ("objects", "changed", "vanished")}
    said = f"{counted(counts['objects'], 'object')}: {counts['changed']} new or changed, {counts['vanished']} gone."
    tell(counts | {"notice": found.notice}, said)
    if found.notice:
        warn(f"rag-ingest: {found.notice}")
    exit_unless(not found.notice)
