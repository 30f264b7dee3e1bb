"""A mapping, and the set of those that hold together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.sources.mappings.expressions import Expression

EXPRESSIONS = (
    *("id", "title", "text", "tags", "url", "metadata", "team_id", "time", "visibility"),
    *("channel_id", "project_id", "user_id", "author_name", "thread_id", "reply_to"),
)
FLAGS = ("partial", "delete")
FIELDS = ("types", "doc_type", *EXPRESSIONS, *FLAGS)
_CREATIONS = (".created", ".opened")


class Rule:
    """One entry of a mapping file, made from values that have been checked."""

    def __init__(self, values: Mapping[str, Any]) -> None:
        self.values = {name: values[name] for name in FIELDS if values.get(name)}
        self.subjects: list[str] = values["types"]
        """Its types as they were written, since NATS minds the letter case and we do not."""
        self.types = [each.lower() for each in self.subjects]
        self.doc_type: str = values["doc_type"]
        self.partial, self.delete = (bool(values.get(name)) for name in FLAGS)
        self.expressions = {
            name: Expression(name, values[name]) for name in EXPRESSIONS if isinstance(values.get(name), str)
        }
        keyed = values["metadata"] if isinstance(values.get("metadata"), dict) else {}
        self.metadata = {key: Expression(f"metadata.{key}", source) for key, source in keyed.items()}

    @property
    def meaning(self) -> dict[str, Any]:
        """Equal for two rules that make the same of an event."""
        return self.values | {"types": None}

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.meaning)[:16]

    def without(self, types: Iterable[str]) -> "Rule | None":
        taken = set(types)
        left = [each for each in self.subjects if each.lower() not in taken]
        return Rule(self.values | {"types": left}) if left else None


@dataclass(frozen=True)
class Mappings:
    rules: tuple[Rule, ...] = ()
    edition: int = 0
    """Their number in the lake, by which a version finds the rule that it was read with."""
    upgraded_at: int = 0
    """What was captured before then has long been public, and waits for no creation."""
    made_at: int = 0
    """0 for an edition from before format 3."""

    @cached_property
    def _by_type(self) -> dict[str, Rule]:
        return {name: rule for rule in self.rules for name in rule.types}

    def rule_for(self, event_type: str | None) -> Rule | None:
        return self._by_type.get(event_type or "")

    def awaits_creation(self, event_type: str | None) -> bool:
        """Whether it only changes what another type creates, as `task.updated` does if `task.created` is mapped."""
        return event_type in self._awaiting

    @cached_property
    def _awaiting(self) -> set[str]:
        created = {
            (rule.doc_type, f"{name.rpartition('.')[0]}.")
            for name, rule in self._by_type.items()
            if name.endswith(_CREATIONS)
        }
        return {
            name
            for name, rule in self._by_type.items()
            if rule.partial and not name.endswith((*_CREATIONS, ".upserted"))
            if any(rule.doc_type == doc_type and name.startswith(family) for doc_type, family in created)
        }

    @property
    def types(self) -> list[str]:
        return [name for rule in self.rules for name in rule.types]

    @property
    def doc_types(self) -> list[str]:
        return list(dict.fromkeys(rule.doc_type for rule in self.rules))

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(name for rule in self.rules for name in (*rule.subjects, *rule.types)))

    def differing_types(self, other: "Mappings") -> set[str]:
        """Those whose events the two read differently."""

        def meaning(mappings: Mappings, name: str) -> object:
            return (rule := mappings.rule_for(name)) and (rule.meaning, mappings.awaits_creation(name))

        return {name for name in (*self.types, *other.types) if meaning(self, name) != meaning(other, name)}

    def to_json(self) -> list[dict[str, Any]]:
        """Also a mapping file."""
        return [rule.values for rule in self.rules]


NO_MAPPINGS = Mappings()
