"""Looks whether the lake still holds every file that it, or the ledger, knows of."""

from collections import Counter
from collections.abc import Iterable, Mapping

from rag_ingest_dagster.capture.mappings import IN_FORCE, edition_path
from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.settings import MIB
from rag_ingest_dagster.stores.catalogue import DamagedFileError, Files
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import REBUILDING, Ledger

LAKE = "lake"
"""Its name in the record of damage, where a file's path stands for a document."""

_SAMPLE_FILES = 100
_SAMPLE_BYTES = 32 * MIB
_SAMPLE_NEWEST = 10
_MOST_PAGES = 50

Faults = dict[str, str]
"""By path, `missing` or `damaged`."""


def known_files(ledger: Ledger, lake: Lake) -> tuple[Files, Faults]:
    """Also gives the part of the catalogue that is itself lost."""
    files: Files = {}
    faults: Faults = {}
    try:
        # An older lake has no catalogue until it has a ledger.
        files = {} if lake.upgrading else lake.catalogue.files()
    except DamagedFileError as error:
        faults[error.path] = lake.fault(error.path) or "damaged"
    if not ledger.facts.get(REBUILDING):
        files |= {segment.path: segment.checksum for segment in ledger.journal.all_segments()}
    if edition := ledger.facts.get(IN_FORCE):
        files[edition_path(edition)] = ""
    return files, faults


def check_lake(ledger: Ledger, lake: Lake) -> Faults:
    """Reads every file but the texts of files, and puts what it finds in the record of health."""
    started_at = now()
    files, faults = known_files(ledger, lake)
    files = dict.fromkeys(lake.listable(), "") | files
    for path, checksum in files.items():
        if fault := lake.fault(path, checksum):
            faults[path] = fault
    faults = _confirmed(ledger, lake, faults)
    _note(ledger, [], faults)
    ledger.health.note_audit(LAKE, started_at, 0)
    return faults


def _confirmed(ledger: Ledger, lake: Lake, faults: Faults) -> Faults:
    """A merge or an erasure may have replaced a segment since it was listed."""
    if not faults:
        return {}
    with ledger.lock(LockName.CAPTURE):
        files, lost = known_files(ledger, lake)
        return lost | {path: fault for path, fault in faults.items() if path in files or fault == "damaged"}


def _note(ledger: Ledger, looked_at: Iterable[str], faults: Mapping[str, str]) -> None:
    counted = {path: Counter(["missing" if fault == "missing" else "stale"]) for path, fault in faults.items()}
    ledger.health.note_damage(LAKE, list(looked_at), counted)


def sample_lake(ledger: Ledger, lake: Lake) -> None:
    """Reads the files that are known to be lost, the newest segments, and the next in the order of their paths."""
    # Else a day's small segments would make the list ever longer to read.
    lake.catalogue.fold(_MOST_PAGES)
    files, faults = known_files(ledger, lake)
    cursor = ledger.health.proof(LAKE).cursor
    following = sorted(path for path in files if path > cursor)
    newest = sorted(files, key=lambda path: (path.startswith("segments/"), path.rpartition("/")[2]))[-_SAMPLE_NEWEST:]
    passed, size = [], 0
    for path in following[:_SAMPLE_FILES]:
        passed.append(path)
        if (segment := ledger.journal.segment(path)) and (size := size + segment.size) > _SAMPLE_BYTES:
            break
    looked_at = {*ledger.health.longest_unseen(LAKE, _SAMPLE_NEWEST), *newest, *passed}
    faults |= {path: fault for path in looked_at if (fault := lake.fault(path, files.get(path, "")))}
    _note(ledger, looked_at, _confirmed(ledger, lake, faults))
    ledger.health.note_proof(LAKE, sampled_at=now(), obstacle=None, cursor="" if passed == following else passed[-1])


def described(faults: Mapping[str, str], most: int = 10) -> str:
    named = [f"{path} is {fault}" for path, fault in sorted(faults.items())]
    return ", ".join(named[:most]) + (f", and {len(named) - most:,} more" if len(named) > most else "")
