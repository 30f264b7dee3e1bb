"""Whether each index matches the ledger, as far as the audits and the standing proof have seen."""

from collections import Counter
from typing import Any

from rag_ingest_dagster.domain.clock import SECOND, now, to_iso
from rag_ingest_dagster.domain.health import Finding, State, spoken
from rag_ingest_dagster.domain.work import GRAPH
from rag_ingest_dagster.health.probes import part_finding
from rag_ingest_dagster.settings import Settings
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.health import Proof
from rag_ingest_dagster.upkeep.lake_check import LAKE

STORES = ("milvus", "graph")

_TITLES = {"milvus": "Milvus", "graph": "the graph"}
_UNITS = {"milvus": "chunks", "graph": "documents"}
_LEAST_TRUSTED_SECONDS = 300
_LOOK = "run `rag-ingest audit`; while `dev`, the deployment or `serve` runs, samples are taken by themselves"


def proof_of(ledger: Ledger, store: str) -> Proof:
    if store == "graph":
        return ledger.health.proof(GRAPH)
    live = ledger.generations.live()
    return ledger.health.proof(live.name) if live else Proof()


def faults_of(ledger: Ledger, store: str) -> Counter[str]:
    faults = Counter(missing=0, stale=0, orphaned=0)
    for target in [GRAPH] if store == "graph" else [each.name for each in ledger.generations.maintained()]:
        faults.update(ledger.health.faults(target))
    return faults


def last_whole_audit(ledger: Ledger) -> int:
    """The time since which the lake and both indexes have each had one, whoever ran it. 0 if one has had none."""
    proofs = [ledger.health.proof(LAKE), *(proof_of(ledger, store) for store in STORES)]
    return min(each.audited_at or 0 for each in proofs)


def _unproven(settings: Settings, name: str, proof: Proof) -> Finding | None:
    if not (at := proof.looked_at):
        return Finding(name, State.UNKNOWN, "it has not been looked at yet", _LOOK, at=None)
    if (age := (now() - at) / SECOND) > max(3 * settings.proof_seconds, _LEAST_TRUSTED_SECONDS):
        return Finding(name, State.UNKNOWN, f"it was last looked at {spoken(age)} ago", _LOOK, at=at)
    return None


def index_finding(ledger: Ledger, settings: Settings, store: str) -> Finding:
    """Damage stays a failure however old it is. A clean look counts only while it is recent."""
    name = f"{store}_matches_ledger"
    if not ledger.generations.live():
        return Finding(name, State.OK, "nothing has been indexed yet", value=0)
    proof, faults = proof_of(ledger, store), faults_of(ledger, store)
    if faults.total():
        counts = ", ".join(f"{count:,} {fault}" for fault, count in faults.items())
        summary = f"{_UNITS[store]} in {_TITLES[store]} differ from the ledger: {counts} so far"
        remedy = "run `rag-ingest audit --repair`, or Repair on the Activity page"
        return Finding(name, State.FAILED, summary, remedy, faults.total(), proof.looked_at)
    if proof.obstacle:
        return Finding(name, State.UNKNOWN, f"it cannot be looked at: {proof.obstacle}", at=proof.looked_at)
    matches = Finding(name, State.OK, "no difference has been found", value=0, at=proof.looked_at)
    return _unproven(settings, name, proof) or matches


def embedded_graph_finding(ledger: Ledger, settings: Settings) -> Finding:
    """One process at a time can open it, so the proof's visit stands for a probe."""
    proof = proof_of(ledger, "graph")
    if proof.obstacle:
        return part_finding("graph", proof.obstacle)
    return _unproven(settings, "graph", proof) or Finding("graph", State.OK, "it answers", at=proof.looked_at)


def proof_report(ledger: Ledger, settings: Settings) -> dict[str, Any]:
    def about(store: str) -> dict[str, Any]:
        proof = proof_of(ledger, store)
        times = {name: getattr(proof, name) for name in ("began_at", "sampled_at", "passed_at", "audited_at")}
        counts = {"verified": proof.verified, "documents": max(proof.documents, proof.verified)}
        counts["faults"] = faults_of(ledger, store).total()
        return counts | {name: time and to_iso(time) for name, time in times.items()}

    budget = {"seconds": settings.proof_seconds, "chunks": settings.proof_chunks}
    return budget | {store: about(store) for store in STORES}
