"""The parts that every event has, wherever its envelope keeps them."""

from functools import reduce
from typing import Any

from rag_ingest_dagster.domain.conversations import SYSTEM
from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.records import cached
from rag_ingest_dagster.domain.visibility import CONFIDENTIAL, clean_visibility, narrower
from rag_ingest_dagster.sources.details import Details
from rag_ingest_dagster.sources.fields import Fields, Limits, wrong_type


def places_in(body: dict[str, Any]) -> list[dict[str, Any]]:
    """Where an event may keep a field. Erasure must look wherever reading does."""
    return [place for place in (body.get("payload"), body, body.get("meta")) if isinstance(place, dict)]


class Envelope:
    """Each part is read when it is asked for, so that an event with one bad part can still name its owner."""

    def __init__(self, body: dict[str, Any], limits: Limits) -> None:
        self.top = Fields(body, limits)
        self._places = places_in(body)

    @cached
    def payload(self) -> Fields:
        return self.top.section("payload")

    def anywhere(self, name: str) -> list[str]:
        return [value for place in self._places if name in place and (value := self.top.as_id(name, place[name]))]

    def first(self, name: str) -> str | None:
        return next(iter(self.anywhere(name)), None)

    def team_id(self) -> str | None:
        teams = set(self.anywhere("team_id") + self.anywhere("owner_team_id"))
        if len(teams) > 1:
            raise TerminalError("team_id is given twice, with different values")
        return next(iter(teams), None)

    def time(self) -> int | None:
        time = self.top.time("occurred_at")
        return self.top.time("ts") if time is None else time

    def author(self, kind: str) -> str | None:
        """`kind` is `user` or `agent`."""
        named = self.anywhere(f"author_{kind}_id") + self.anywhere(f"{kind}_id")
        actor = self.top.values.get("actor")
        if not named and isinstance(actor, dict) and str(actor.get("kind") or "user").lower() == kind:
            return self.top.as_id("actor.id", actor.get("id"))
        return next(iter(named), None)

    def actor_id(self) -> str | None:
        actor = self.top.values.get("actor")
        return self.top.as_id("actor.id", actor.get("id")) if isinstance(actor, dict) else None

    def visibility(self) -> str | None:
        """The narrowest of those named, so that a label in an unusual place still holds."""
        payload = self.payload.values
        named = [payload.get("visibility")]
        places = (self.top.values, self.top.values.get("meta"))
        named += [
            each["visibility"] for each in places if isinstance(each, dict) and isinstance(each.get("visibility"), str)
        ]
        # In the first envelope `mode` is an unknown field, but `confidential` can mean nothing else.
        if self._is_second() or clean_visibility(str(payload.get("mode"))) == CONFIDENTIAL:
            named.append(payload.get("mode"))
        labels = []
        for value in (each for each in named if each is not None):
            if not isinstance(value, str):
                raise wrong_type("visibility", value, "a string")
            labels.append(self.top.as_id("visibility", clean_visibility(value)))
        return reduce(narrower, given) if (given := [label for label in labels if label]) else None

    def _is_second(self) -> bool:
        """One that mixes the two counts as the second, where `mode` can only narrow access."""
        top = self.top.values
        return "type" in top or ("meta" in top and str(top.get("event_type", "chat.")).startswith("chat."))

    @cached
    def details(self) -> Details:
        return Details(self.payload, self.acting_author)

    @property
    def acting_author(self) -> dict[str, Any]:
        """The actor, unless that is not the author."""
        actor = self.top.values.get("actor")
        if not isinstance(actor, dict):
            actor = {}
        elif (
            "id" in actor
            and (authors := {self.author("user"), self.author("agent")} - {None})
            and str(actor["id"]) not in authors
        ):
            # Someone else, such as a moderator or an importer. Still, what the system says of a user is a notice.
            actor = {"kind": SYSTEM} if str(actor.get("kind")).lower() == SYSTEM else {}
        return actor

    def labels(self) -> dict[str, Any]:
        return {
            "visibility": self.visibility(),
            "indexed": self.payload.flag("indexed"),
            "channel_id": self.first("channel_id"),
            "project_id": self.first("project_id"),
            "user_id": self.author("user"),
            "agent_id": self.author("agent"),
            **self.details.values,
        }
