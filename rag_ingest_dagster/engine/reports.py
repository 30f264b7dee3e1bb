"""What a worker did in each partition, for the assets to show. A worker outside Dagster leaves it in the ledger."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import islice

from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact

_UNSHOWN = Fact["Report"]("unshown:", {}, lambda stored: Report(**stored), vars)


@dataclass
class Report:
    """It names documents by their hashes, so an erasure has nothing to take out of it."""

    counts: dict[str, Counter[str]] = field(default_factory=dict)
    """By asset."""
    sample: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    """Each with its reason."""

    def add(self, other: "Report") -> "Report":
        for asset, numbers in other.counts.items():
            self.counts.setdefault(asset, Counter()).update(numbers)
        self.sample, self.failed = self.sample or other.sample, self.failed | other.failed
        return self


def leave_reports(ledger: Ledger, reports: Mapping[str, Report]) -> None:
    """Adds to what waits for each partition, so they take little room if Dagster never runs."""
    with ledger.write():
        for partition, report in reports.items():
            waiting = ledger.facts.get(_UNSHOWN.of(partition))
            ledger.facts.put(_UNSHOWN.of(partition), Report().add(waiting).add(report))


def take_reports(ledger: Ledger, most: int) -> dict[str, Report]:
    if not ledger.facts.under(_UNSHOWN):
        return {}
    with ledger.write():
        reports = dict(islice(sorted(ledger.facts.under(_UNSHOWN).items()), most))
        for partition in reports:
            ledger.facts.remove(_UNSHOWN.of(partition))
    return reports
