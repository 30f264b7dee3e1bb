"""The mappings of an installation.

Each change is a new edition in the lake, and none is ever rewritten. The ledger names the one in force, and a version
names the one that it was read with. So every process reads an event as its capture did.
"""

import re
from collections.abc import Callable, Iterable

from rag_ingest_dagster.domain.clock import now
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.sources.mappings.rules import NO_MAPPINGS, Mappings, Rule
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.facts import Fact

FOLDER = "mappings"
IN_FORCE = Fact[int]("mappings", 0)
UNSETTLED = Fact[list[str]]("mappings_unsettled", [])
"""The fact that lists the event types whose captured events have yet to be read with the mappings in force."""

_EDITION = re.compile(rf"{FOLDER}/(\d+)\.json")


def edition_path(edition: int) -> str:
    return f"{FOLDER}/{edition:06d}.json"


def newest_among(paths: Iterable[str]) -> int:
    return max((int(each[1]) for each in map(_EDITION.fullmatch, paths) if each), default=0)


class Editions:
    def __init__(self, lake: Lake, ledger: Callable[[], Ledger]) -> None:
        self._lake, self._ledger = lake, ledger
        self._read = {0: NO_MAPPINGS}

    def in_force(self) -> Mappings:
        """They change only under the capture's lock."""
        return self.edition(self._ledger().facts.get(IN_FORCE))

    def all(self) -> list[Mappings]:
        """Every edition that has been in force."""
        return [self.edition(number + 1) for number in range(self.in_force().edition)]

    def unsettled(self) -> list[str]:
        return self._ledger().facts.get(UNSETTLED)

    def newest(self) -> Mappings:
        """By the lake alone. They are ahead of those in force only after a change was cut short."""
        return self.edition(newest_among(self._lake.paths(FOLDER)))

    def edition(self, number: int) -> Mappings:
        if number not in self._read:
            try:
                stored = self._lake.get(edition_path(number))
                rules = tuple(map(Rule, stored["rules"]))
            except (ValueError, TypeError, KeyError, AttributeError):
                # Going on without them would ignore events and empty documents, in silence.
                raise SetupError(
                    f"the mappings cannot be read: {edition_path(number)} in the lake is missing or damaged; "
                    "restore it from a backup"
                ) from None
            self._read[number] = Mappings(rules, number, self._lake.upgraded_at or 0, stored.get("made_at", 0))
        return self._read[number]

    def add(self, rules: Iterable[Rule]) -> Mappings:
        """Under the capture's lock."""
        number = max(self.newest().edition, self.in_force().edition) + 1
        self._lake.put(edition_path(number), {"rules": Mappings(tuple(rules)).to_json(), "made_at": now()})
        return self.edition(number)
