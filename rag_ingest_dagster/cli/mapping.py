"""Commands for mappings, which turn a user's own events into documents."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from rag_ingest_dagster.capture.streams import take_subjects
from rag_ingest_dagster.cli.feeding import finish
from rag_ingest_dagster.cli.output import counted, exit_unless, group, print_json, print_table, remark, say, tell, warn
from rag_ingest_dagster.cli.results import KEPT_PROBLEMS, LISTED_PROBLEMS, Result, result_of, tally
from rag_ingest_dagster.cli.session import opened, operator, running
from rag_ingest_dagster.domain.senders import BEYOND_REACH
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.health.mapping_trial import try_rules
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.sources.event_files import read_event_file
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.mappings.files import read_rules
from rag_ingest_dagster.sources.mappings.rules import Mappings
from rag_ingest_dagster.upkeep.remapping import apply_rules, remove_rules, take_up

MappingFile = Annotated[str, typer.Argument(help="A mapping file, or `work` for the built-in one.")]

_SHOWN_CHARACTERS = 100
_IN_THE_HEADING = ("line", "event_type", "outcome", "source_id", "doc_type", "deleted")


def try_(
    file: MappingFile,
    events: Annotated[Path, typer.Option(help="Sample events, one JSON object a line.")],
) -> None:
    """Show what each sample event would become. Nothing is stored."""
    trial = try_rules(read_rules(file), read_event_file(events), Limits.of(load_settings()))
    print_json(trial)
    for each in trial["events"]:
        becomes = f"{each['outcome']} {each.get('source_id', '')}".strip()
        say(f"line {each['line']}: {each['event_type'] or '?'} -> {becomes}")
        _print_fields(each)
    say(f"Together they make {counted(sum(not each['deleted'] for each in trial['documents']), 'document')}.")
    for each in trial["documents"]:
        say(f"{each['source_id']}{' is deleted' if each['deleted'] else ''}")
        _print_fields({} if each["deleted"] else each)
    remark(*(f"Note: {each}." for each in trial["warnings"]))
    exit_unless(not trial["dead_letters"])


def _print_fields(view: dict[str, Any]) -> None:
    for name, value in view.items():
        if name not in _IN_THE_HEADING and value is not None:
            text = value if isinstance(value, str) and value else json.dumps(value, ensure_ascii=False)
            long = name in ("title", "text") and len(text) > _SHOWN_CHARACTERS
            say(f"  {name}: {text[:_SHOWN_CHARACTERS] + '…' if long else text}")


def apply(file: MappingFile) -> None:
    """Add to the mappings in force, take up the events already captured, and wait until they are searchable."""
    given = Mappings(tuple(read_rules(file)))
    with opened() as services:
        apply_rules(services, given.rules, operator())
        warnings = take_subjects(
            services.nats, services.settings, [name for rule in given.rules for name in rule.subjects]
        )
        others = [rule for rule in services.mappings.in_force().rules if rule.doc_type in given.doc_types]
        if kept := [name for rule in others for name in rule.types if not given.rule_for(name)]:
            warnings.append(f"these types are not in {file}, and stay mapped as before: {', '.join(kept)}")
        _take_up(services, f"Mapped {', '.join(given.doc_types)}.", warnings)


def remove(doc_type: Annotated[str, typer.Argument(help="As `mapping show` lists it.")]) -> None:
    """Stop mapping a doc_type, and take its documents out of the indexes. Its events stay in the lake."""
    with opened() as services:
        remove_rules(services, doc_type, operator())
        _take_up(services, f"{doc_type} is no longer mapped.", [])


def _take_up(services: Services, done: str, warnings: list[str]) -> None:

    with running(services) as worker, leased(services.ledger, services.settings, "mapping") as lease:
        remapped = take_up(services, lease.id, lambda *counts: worker.on_progress("Reading the lake", *counts))
        captured = remapped.captured
        stopped = finish(worker, lease, captured)
    # They come from the lake and no file, so they go by their document and not by a line.
    letters = [
        {"source_id": each.key and each.key.source_id, "id": str(each.raw.receipt), "status": "Dead letter"}
        | {"reason": each.reason}
        for each in captured.dead_letters
    ]
    refusals = [
        {"source_id": each.key.source_id, "id": str(each.receipt), "status": "Refused", "reason": BEYOND_REACH}
        for each in remapped.beyond_reach[:KEPT_PROBLEMS]
    ]
    result: Result = result_of(worker, replace(captured, dead_letters=[]), [*letters, *refusals]) | {
        "doc_types": services.mappings.in_force().doc_types,
        "refused": len(remapped.beyond_reach),
        "removed": remapped.removed,
        "warnings": warnings,
    }
    print_json(result | ({"error": str(stopped)} if stopped else {}))
    say(f"{done} Read {counted(result['events'], 'captured event')} again: {tally(result)}.")
    removed = f" Removed {counted(remapped.removed, 'document')}." if remapped.removed else ""
    say(f"Wrote {counted(result['chunks_written'], 'chunk')}; embedded {result['chunks_embedded']:,}.{removed}")
    problems = result["problems"][:LISTED_PROBLEMS]
    print_table(None, [(each["source_id"] or each["id"], each["status"], each["reason"]) for each in problems])
    remark(*(f"Note: {each}." for each in warnings))
    if stopped:
        warn(f"rag-ingest: {stopped}. The change holds; the next `ingest` or `dev` indexes what is left.")
    exit_unless(not (stopped or result["dead_letters"] or result["refused"] or result["failed"]))


def show() -> None:
    """Print the mappings in force, as a mapping file."""
    with opened() as services:
        rules = services.mappings.in_force().to_json()
    none = "# No mapping is in force. `rag-ingest mapping apply work` maps tasks, follow-ups, meetings and proposals."
    text = yaml.safe_dump(rules, allow_unicode=True, sort_keys=False, width=10_000) if rules else none
    tell(rules, *text.splitlines())


mapping = group(try_, apply, show, remove, about="Turn events of your own types into documents.")
