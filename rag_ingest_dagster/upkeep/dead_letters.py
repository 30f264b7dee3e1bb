"""Retries and dismisses dead letters. Dismissals are kept in the lake too, so that a rebuild finds them."""

from collections.abc import Sequence

from rag_ingest_dagster.capture.again import register_again
from rag_ingest_dagster.capture.stores import CaptureStores
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.work import FOLD
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.access_log import Action
from rag_ingest_dagster.stores.ledger.dead_letters import Letter

_FOLDER = "dismissals"


def dismiss(ledger: Ledger, lake: Lake, letters: Sequence[Letter], actor: str) -> int:
    """Gives how many had not been dismissed before. Their events stay in the lake, for an erasure to find."""
    if chosen := [letter for letter in letters if not letter.dismissed]:
        _record(ledger, lake, chosen, dismissed=True)
        _log(ledger, actor, chosen, "dead-letters.dismissed")
    return len(chosen)


def retry(stores: CaptureStores, letters: Sequence[Letter], actor: str, lease: str | None = None) -> None:
    """Reads events again with today's code and limits, and marks documents to be tried anew. It ends a dismissal."""
    ledger = stores.ledger
    if dismissed := [letter for letter in letters if letter.dismissed]:
        _record(ledger, stores.lake, dismissed, dismissed=False)
    if letters:
        _log(ledger, actor, letters, "dead-letters.retried")
    held = ledger.journal.segments_holding(letter.receipt for letter in letters if not letter.document)
    for segment in sorted(held, key=lambda segment: segment.path):
        register_again(stores, segment, lease, only=held[segment])
    ledger.work.mark_each(FOLD, (letter.document for letter in letters if letter.document), lease, forced=True)


def _record(ledger: Ledger, lake: Lake, letters: Sequence[Letter], *, dismissed: bool) -> None:
    keys = [[letter.receipt, letter.document] for letter in letters]
    with ledger.lock(LockName.CAPTURE):
        lake.put(f"{_FOLDER}/{now()}.json.gz", {"dismissed": dismissed, "letters": keys})
        ledger.dead_letters.set_dismissed(keys, dismissed)


def _log(ledger: Ledger, actor: str, letters: Sequence[Letter], action: Action) -> None:
    receipt = str(letters[0].receipt) if len(letters) == 1 else None
    ledger.access_log.add(actor, action, count=len(letters), receipt=receipt)


def restore_dismissals(ledger: Ledger, lake: Lake) -> None:
    for record in lake.records(_FOLDER):
        ledger.dead_letters.set_dismissed(record["letters"], record["dismissed"])
