"""The commands that take a backup, and fill an empty installation from one."""

from dataclasses import asdict
from typing import Annotated

import typer

from rag_ingest_dagster.cli.maintaining import report_rebuild
from rag_ingest_dagster.cli.output import AsJson, counted, print_json, say
from rag_ingest_dagster.cli.session import opened, operator, running


def backup(
    destination: Annotated[
        str | None, typer.Argument(help="A folder or an s3:// URL. By default RAG_BACKUP_URL.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Write a consistent copy while everything runs. A second one to the same place copies only what is new."""
    from rag_ingest_dagster.upkeep.backup import back_up

    with opened() as services:
        done = back_up(services, destination, operator())
    if as_json:
        print_json(asdict(done))
    else:
        held = f"{counted(done.files, 'file')} of {counted(done.total_bytes, 'byte')}"
        say(f"The backup in {done.destination} holds {held}; {counted(done.bytes, 'byte')} were written.")


def restore(
    source: Annotated[str, typer.Argument(help="The folder or s3:// URL that `backup` wrote to.")],
    as_json: AsJson = False,
) -> None:
    """Fill an empty installation from a backup, and audit it."""
    from rag_ingest_dagster.upkeep import operations

    with opened(rebuilding=True) as services, running(services) as worker:
        events, left = operations.restore(worker, source)
    report_rebuild(events, worker.counts["milvus_index.chunks_written"], left, as_json)
