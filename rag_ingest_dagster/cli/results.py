"""What the commands that bring something in report at their end."""

from typing import Any

from rag_ingest_dagster.capture.segments import Captured
from rag_ingest_dagster.capture.uploads import Copied
from rag_ingest_dagster.cli.output import counted, exit_unless, print_json, print_table, say, warn
from rag_ingest_dagster.domain.errors import IngestError
from rag_ingest_dagster.domain.events import Disposition
from rag_ingest_dagster.engine.worker import Worker
from rag_ingest_dagster.health.listing import problems_among

LISTED_PROBLEMS = 50
KEPT_PROBLEMS = 1000

_SUMMED = ("events", "duplicates", "dead_letters", "ignored", "erased", "skipped", "failed")

Result = dict[str, Any]


def files_result(worker: Worker, copied: Copied) -> Result:
    uncopied = [{"source_id": str(file), "status": "Failed", "reason": why} for file, why in copied.failures.items()]
    return result_of(worker, copied.captured, uncopied) | {"replaced": copied.replaced}


def result_of(worker: Worker, captured: Captured, problems: list[dict[str, Any]]) -> Result:
    """`problems` are those that the ledger cannot tell of."""
    journal = worker.services.ledger.journal
    problems = problems + problems_among(
        worker.services.ledger, captured.subjects | journal.documents_of(captured.hints)
    )
    hints = journal.with_disposition(Disposition.DEAD_LETTER, captured.hints)
    letters: list[tuple[int | None, int, str | None]]
    letters = [(event.raw.position, event.raw.receipt, event.reason) for event in captured.dead_letters]
    letters += [(None, row.receipt, row.reason) for row in hints]
    return {
        "events": captured.counts.total(),
        "duplicates": captured.counts["duplicate"],
        "dead_letters": captured.counts["dead-letter"] + len(hints),
        "chunks_written": worker.counts["milvus_index.chunks_written"],
        "chunks_embedded": worker.counts["chunk_embeddings.chunks_embedded"],
        "tokens_embedded": worker.counts["chunk_embeddings.tokens_embedded"],
        "files_extracted": worker.counts["normalized_chunks.files_extracted"],
        "ignored": captured.counts["ignored"],
        "erased": captured.counts["erased"],
        "skipped": sum(problem["status"] == "Skipped" for problem in problems),
        "failed": sum(problem["status"] == "Failed" for problem in problems),
        "problems": [
            *(
                {"source_id": None, "line": line, "id": str(receipt), "status": "Dead letter", "reason": reason}
                for line, receipt, reason in letters
            ),
            *sorted(problems, key=lambda problem: (problem["status"], problem["source_id"]))[:KEPT_PROBLEMS],
        ],
    }


def with_earlier(result: Result, earlier: Result) -> Result:
    """Adds the result of the waves before. The worker's counts cover those already."""
    # Thousands of photos without text must not crowd out one failure.
    problems = sorted(earlier.get("problems", []) + result["problems"], key=lambda each: each["status"])
    sums = {name: result[name] + earlier.get(name, 0) for name in _SUMMED}
    return result | sums | {"problems": problems[:KEPT_PROBLEMS]}


def conclude(result: Result, stopped: IngestError | None) -> None:
    """Prints the result, and exits 1 unless all went well."""
    print_json(result | ({"error": str(stopped)} if stopped else {}))
    say(f"{counted(result['events'], 'event')}: {tally(result)}.")
    embedded = f"{result['chunks_embedded']:,} ({counted(result['tokens_embedded'], 'token')})"
    say(f"Wrote {counted(result['chunks_written'], 'chunk')}; embedded {embedded}.")
    print_problems(result)
    if stopped:
        warn(f"rag-ingest: {stopped}. What was captured is kept; the next `ingest` or `dev` indexes it.")
    refused = result["dead_letters"] or any(each["status"] == "Dead letter" for each in result["problems"])
    exit_unless(not (stopped or refused or result["failed"]))


def tally(result: Result) -> str:
    notes = [counted(result["duplicates"], "duplicate"), counted(result["dead_letters"], "dead letter")]
    names = ("ignored", "refused", "erased", "skipped", "failed")
    return ", ".join(notes + [f"{result[name]:,} {name}" for name in names if result.get(name)])


def print_problems(result: Result) -> None:
    problems = result["problems"][:LISTED_PROBLEMS]
    print_table(None, [(_name(each), each["status"], each["reason"], each.get("note")) for each in problems])
    if len(problems) < result["dead_letters"] + result["skipped"] + result["failed"]:
        say("`rag-ingest dead-letters` and `rag-ingest documents` list the rest.")


def _name(problem: dict[str, Any]) -> str:
    return problem["source_id"] or (f"line {problem['line']}" if problem.get("line") else problem["id"])
