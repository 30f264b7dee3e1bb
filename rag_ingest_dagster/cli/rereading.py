"""The command that takes up files which have become readable."""

from rag_ingest_dagster.cli.output import AsJson, counted, print_json, say
from rag_ingest_dagster.cli.session import opened, running


def read_skipped(as_json: AsJson = False) -> None:
    """Read the files that were skipped, or lacked OCR, and can be read now."""
    from rag_ingest_dagster.indexing.steps.normalize.admission import mark_readable_now

    with opened() as services, running(services) as worker, worker.working("read-skipped") as lease:
        files = mark_readable_now(services.ledger, services.extractor, services.parts, services.settings, lease)
    ends = {end: worker.counts[f"normalized_chunks.documents_{end}"] for end in ("indexed", "skipped", "failed")}
    if as_json:
        print_json({"files": files, **ends})
    elif files:
        say(f"Read {counted(files, 'file')}: " + ", ".join(f"{count:,} {end}" for end, count in ends.items()) + ".")
    else:
        say("No skipped file has become readable.")
