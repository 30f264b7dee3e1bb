"""Whether the lake is whole, and the backup recent."""

from rag_ingest_dagster.domain.clock import SECOND, now
from rag_ingest_dagster.domain.health import Finding, State, spoken
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.ledger import REBUILDING, Ledger
from rag_ingest_dagster.stores.ledger.versions import LOSSES
from rag_ingest_dagster.stores.locations import location_of
from rag_ingest_dagster.upkeep.backup import PLACES
from rag_ingest_dagster.upkeep.lake_check import LAKE


def lake_finding(ledger: Ledger) -> Finding:
    name, proof = "lake_is_whole", ledger.health.proof(LAKE)
    if lost := ledger.health.faults(LAKE).total():
        summary = f"the lake has lost {lost:,} of its files, such as {ledger.health.longest_unseen(LAKE, 1)[0]}"
        remedy = "put them back, or restore a backup; `rag-ingest audit` names them all"
        return Finding(name, State.FAILED, summary, remedy, lost, proof.looked_at)
    if ledger.facts.get(REBUILDING):
        return Finding(name, State.FAILED, "the ledger is older than the lake", "run `rag-ingest rebuild`")
    if ledger.facts.get(LOSSES):
        summary = "documents are closed, since a rebuild went on without a lost file"
        remedy = "put it back and rebuild; or send its deletes and labels again, and run `rag-ingest rebuild --reopen`"
        return Finding(name, State.WARNING, summary, remedy, 0, proof.looked_at)
    if proof.obstacle:
        return Finding(name, State.UNKNOWN, f"it cannot be looked at: {proof.obstacle}", at=proof.looked_at)
    return Finding(name, State.OK, "no lost file has been found", value=0, at=proof.looked_at)


def backup_finding(ledger: Ledger, settings: Settings) -> Finding:
    """With a destination set it is that one's age that counts, and else the newest backup's."""
    places = {place: fact for place, fact in ledger.facts.under(PLACES).items() if fact["taken_at"]}
    own = settings.backup_url and location_of(settings.backup_url)
    times = [fact["taken_at"] for place, fact in places.items() if place == (own or place)]
    remedy = "run `rag-ingest backup`, and see why the job `backup` does not" if own else "set RAG_BACKUP_URL"
    if not times and not own:
        return Finding("backup", State.OK, "none is asked for; RAG_BACKUP_URL schedules one")
    if not times:
        return Finding("backup", State.WARNING, "none has been taken yet", remedy)
    age = round((now() - max(times)) / SECOND, 3)
    summary = f"the last was taken {spoken(age)} ago"
    if age > settings.alert_backup_seconds:
        return Finding("backup", State.FAILED if own else State.WARNING, summary, remedy, age)
    for place, fact in places.items():
        if fact.get("obstacle"):
            summary = f"erasures cannot reach the backup in {place}: {fact['obstacle']}"
            return Finding("backup", State.WARNING, summary, "mend that, and run `rag-ingest housekeeping`", age)
        if fact.get("holds_erased"):
            summary = f"the backup in {place} holds text that has since been erased"
            return Finding("backup", State.WARNING, summary, "back up there again, or delete it", age)
    return Finding("backup", State.OK, summary, value=age)
