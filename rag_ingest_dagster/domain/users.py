"""Who a user is, given the events about them. Each fact goes to its latest statement, as a channel's does."""

import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from rag_ingest_dagster.domain.channels import Change

NAMES = ("name", "full_name", "email")
RESTRICTIONS = {"guest": True, "active": False}
"""The facts that decide access, each with the value that narrows it."""

_ACCENTS = re.compile("[\u0300-\u036f]")


class Person(NamedTuple):
    user_id: str
    name: str | None
    full_name: str | None = None

    @property
    def names(self) -> list[str]:
        return [each for each in (self.name, self.full_name) if each]


@dataclass(frozen=True)
class UserChange(Change):
    team_id: str
    user_id: str
    occurred_at: int
    place: tuple[int, int, int] | None
    ahead: int | None
    facts: Mapping[str, Any]

    @property
    def takes_away(self) -> bool:
        return any(map(self.narrows, self.facts))

    def narrows(self, fact: str) -> bool:
        return self.facts[fact] is RESTRICTIONS.get(fact)


def name_words(name: str) -> list[str]:
    """Without case, accents and signs, so that `@Ada.Lovell` is `ada lovell`."""
    return re.findall(r"[^\W_]+", _ACCENTS.sub("", unicodedata.normalize("NFKD", name.casefold())))
