"""The record of health: the last findings, and what has been seen to differ between the indexes and the ledger."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy import case, delete, func, select

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.health import Finding, State
from rag_ingest_dagster.stores.ledger.facts import Fact, PartWithFacts
from rag_ingest_dagster.stores.ledger.schema import damage

STRAYS = "#strays"
"""In place of a document: what a whole audit found that belongs to none."""
ROW_COUNT = "#rows"
"""In place of a document: by how much a collection's size is off."""

_FAULTS = ("missing", "stale", "orphaned")
_FINDINGS = Fact[list[Finding]](
    "health",
    [],
    lambda stored: [Finding(**each | {"state": State(each["state"])}) for each in stored],
    lambda found: list(map(vars, found)),
)
_PROOF = Fact["Proof"]("proof:", {}, lambda stored: Proof(**stored), vars)


@dataclass(frozen=True)
class Proof:
    """How far one index has been verified. A pass goes through all documents in the order of their ids."""

    sampled_at: int | None = None
    audited_at: int | None = None
    obstacle: str | None = None
    """Why the last try at a sample failed."""
    cursor: str = ""
    verified: int = 0
    documents: int = 0
    began_at: int | None = None
    passed_at: int | None = None
    """When the last whole pass ended."""

    @property
    def looked_at(self) -> int | None:
        return max(filter(None, [self.sampled_at, self.audited_at]), default=None)


class Health(PartWithFacts):
    def findings(self) -> dict[str, Finding]:
        return {each.name: each for each in self._facts.get(_FINDINGS)}

    def record(self, findings: Iterable[Finding]) -> None:
        self._facts.put(_FINDINGS, list(findings))

    def proof(self, target: str) -> Proof:
        return self._facts.get(_PROOF.of(target))

    def note_proof(self, target: str, **changes: Any) -> None:
        with self._db.write():
            self._facts.put(_PROOF.of(target), replace(self.proof(target), **changes))

    def note_damage(self, target: str, looked_at: Collection[str], found: Mapping[str, Mapping[Any, int]]) -> None:
        """`found` counts each document's faults. The others that were looked at are clean."""
        seen = {"target": target, "seen_at": now()}
        rows = [seen | {"document": name} | {each: found[name].get(each, 0) for each in _FAULTS} for name in found]
        self._db.upsert(damage, rows)
        if mended := self.damaged_among(target, [name for name in looked_at if name not in found]):
            self._db.change(delete(damage).where(damage.c.target == target, damage.c.document.in_(mended)))

    def note_audit(self, target: str, started_at: int, strays: int) -> None:
        """After a look at the whole index: what that did not see again is gone."""
        with self._db.write():
            self._db.change(delete(damage).where(damage.c.target == target, damage.c.seen_at < started_at))
            self.note_damage(target, [], {STRAYS: {"orphaned": strays}} if strays else {})
            self.note_proof(target, audited_at=now(), obstacle=None)

    def damaged_among(self, target: str, names: Collection[str]) -> list[str]:
        query = select(damage.c.document).where(damage.c.target == target, damage.c.document.in_(names))
        return self._db.values(query) if names else []

    def longest_unseen(self, target: str, limit: int) -> list[str]:
        """Damaged documents."""
        chosen = damage.c.target == target, damage.c.document.not_in([STRAYS, ROW_COUNT])
        return self._db.values(select(damage.c.document).where(*chosen).order_by(damage.c.seen_at).limit(limit))

    def faults(self, target: str) -> Counter[str]:
        """The documents, the strays and the size may each tell of the same rows, so the largest count is given."""
        way = case((damage.c.document.in_([STRAYS, ROW_COUNT]), damage.c.document), else_="").label("way")
        rows = select(way, *(damage.c[each] for each in _FAULTS)).where(damage.c.target == target).subquery()
        sums = self._db.rows(select(*(func.sum(rows.c[each]) for each in _FAULTS)).group_by(rows.c.way))
        return Counter({name: int(max((row[at] for row in sums), default=0)) for at, name in enumerate(_FAULTS)})

    def keep_only(self, targets: Collection[str]) -> None:
        """Forgets the generations that have been dropped."""
        for gone in self._facts.under(_PROOF).keys() - set(targets):
            with self._db.write():
                self._db.change(delete(damage).where(damage.c.target == gone))
                self._facts.put(_PROOF.of(gone), None)
