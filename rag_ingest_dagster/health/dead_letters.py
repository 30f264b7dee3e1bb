"""Dead letters as people see and name them. A Failed document is listed among them."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from rag_ingest_dagster.capture.reading import read_back
from rag_ingest_dagster.domain.causes import as_text, cause_of, fault_in
from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.events import Disposition
from rag_ingest_dagster.engine.outcomes import status_targets
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.dead_letters import EVENT, Letter
from rag_ingest_dagster.stores.ledger.documents import has_work, with_outcome

_EXCERPT_CHARACTERS = 10_000


class UnknownLetterError(SetupError):
    pass


class AmbiguousLetterError(SetupError):
    pass


def describe_letter(letter: Letter) -> dict[str, Any]:
    shown = {name: value for name, value in letter._asdict().items() if name not in ("receipt", "document")}
    return shown | {"cause": cause_of(letter.reason), "captured_at": to_iso(letter.receipt)}


def count_causes(ledger: Ledger, *, dismissed: bool = False) -> list[dict[str, Any]]:
    """The commonest first."""
    counts = Counter[str]()
    for reason, count in sorted(ledger.dead_letters.reasons(dismissed=dismissed).items()):
        counts[cause_of(reason)] += count
    return [{"cause": cause, "count": count} for cause, count in counts.most_common()]


def newest_letters(
    ledger: Ledger, cause: str | None = None, *, dismissed: bool = False, limit: int | None = None, offset: int = 0
) -> list[Letter]:
    reasons = None
    if cause is not None:
        reasons = [reason for reason in ledger.dead_letters.reasons(dismissed=dismissed) if cause_of(reason) == cause]
    return ledger.dead_letters.newest(reasons=reasons, dismissed=dismissed, limit=limit, offset=offset)


def count_refused_again(ledger: Ledger, retried: Sequence[Letter]) -> int:
    fates = ledger.journal.dispositions([each.receipt for each in retried if not each.document])
    return sum(fate == Disposition.DEAD_LETTER for fate in fates.values())


def outcomes(ledger: Ledger, retried: Sequence[str]) -> tuple[int, list[str]]:
    """Of these documents, how many have failed again, and which still wait."""
    with ledger.snapshot():
        busy = has_work(status_targets(ledger.generations.live()))
        failed = ledger.documents.ids_among(retried, with_outcome(Status.FAILED), ~busy)
        return len(failed), ledger.documents.ids_among(retried, busy)


def find_letter(ledger: Ledger, name: str, team_id: str | None = None, kind: str | None = None) -> Letter:
    """Dismissed or not."""
    named = ledger.dead_letters.named(name)
    found = [each for each in named if team_id in (None, each.team_id) and kind in (None, each.kind)]
    if not found:
        raise UnknownLetterError("there is no dead letter with this id")
    if len(found) == 1:
        return found[0]
    choices = ", ".join(f"{each.kind} {each.id} of team {each.team_id}" for each in found[:5])
    raise AmbiguousLetterError(f"{len(found)} dead letters answer to this id ({choices}); name the team and the kind")


def read_bytes(ledger: Ledger, lake: Lake, letter: Letter, actor: str) -> bytes:
    """Of the event, or of a Failed document's newest one. They may be of any visibility, so the reading is logged."""
    if not (raw := next(read_back(lake, ledger.journal, [letter.receipt]), None)):
        raise UnknownLetterError("its event has been erased")
    ledger.access_log.add(actor, "dead-letters.read", receipt=str(letter.receipt), team_id=letter.team_id)
    return raw.body


def excerpt(letter: Letter, body: bytes) -> dict[str, Any]:
    """The text before, at and after the fault. Where there is no such place, all of it is `after`."""
    text, place = as_text(body), fault_in(body, letter.reason) if letter.kind == EVENT else None
    start, end = place or (0, 0)
    first, end = max(start - _EXCERPT_CHARACTERS, 0), min(end, start + _EXCERPT_CHARACTERS)
    last = min(end + _EXCERPT_CHARACTERS, len(text))
    return {
        "size": len(body),
        "line": text.count("\n", 0, start) + 1 if place else None,
        "column": start - text.rfind("\n", 0, start) if place else None,
        "before": text[first:start],
        "fault": text[start:end],
        "after": text[end:last],
        "left_out_before": first,
        "left_out_after": len(text) - last,
    }
