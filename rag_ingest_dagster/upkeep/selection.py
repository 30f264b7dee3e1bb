"""Which documents an erasure or a retention rule takes. It only reads, so a dry run is the same code."""

from dataclasses import dataclass, field, replace
from typing import Any

from rag_ingest_dagster.capture.mappings import Editions
from rag_ingest_dagster.domain.clock import to_iso
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.fold import History, as_stated, timeline
from rag_ingest_dagster.domain.ids import KINDS, DocumentKey
from rag_ingest_dagster.domain.labels import Labels
from rag_ingest_dagster.domain.records import changed
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import Record, file_dated_before, of_team, outside_channels, with_id
from rag_ingest_dagster.stores.ledger.versions import documents_in_span, documents_of_channels
from rag_ingest_dagster.upkeep.people import ids_of_user


@dataclass(frozen=True)
class Selection:
    """All that are given must hold."""

    team_id: str
    user_id: str | None = None
    source_id: str | None = None
    channel_id: str | None = None
    before: int | None = None
    """Compared with a document's `sent_at`."""
    created_only: bool = False
    except_channels: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        # Taken for none, an empty id would erase more.
        if not all(
            each is None or each.strip() for each in (self.team_id, self.user_id, self.source_id, self.channel_id)
        ):
            raise SetupError("--team, --user, --channel and --source-id must not be empty")
        if self.user_id is not None and self.source_id is not None:
            raise SetupError("give --user or --source-id, not both")
        if self.created_only and self.user_id is None:
            raise SetupError("--created-only needs --user")

    @property
    def is_scoped(self) -> bool:
        return self.channel_id is not None or self.before is not None

    @property
    def is_whole_team(self) -> bool:
        return self.user_id is None and self.source_id is None and not self.is_scoped


@dataclass
class Choice:
    """Each is a set of documents' ids."""

    chosen: set[str] = field(default_factory=set)
    only_edited: set[str] = field(default_factory=set)
    """Those that the user edited, and another wrote."""

    @property
    def spared(self) -> set[str]:
        return self.only_edited - self.chosen


def for_each_part(ledger: Ledger, selection: Selection) -> list[Selection]:
    if selection.channel_id is None:
        return [selection]
    names = ledger.channels.with_parts(selection.team_id, selection.channel_id)
    return [replace(selection, channel_id=each) for each in names]


def for_each_id(ledger: Ledger, lake: Lake, mappings: Editions, selection: Selection) -> list[Selection]:
    """One for each id that its user has, and each part of its channel. Raises for a user whom the team never knew."""
    if selection.user_id is None:
        return for_each_part(ledger, selection)
    return [
        replace(part, user_id=each)
        for each in ids_of_user(ledger, lake, mappings, selection.team_id, selection.user_id)
        for part in for_each_part(ledger, selection)
    ]


def choose(ledger: Ledger, selection: Selection) -> Choice:
    choice = Choice()
    candidates = _candidates(ledger, selection)
    if selection.user_id is None and not selection.is_scoped:
        choice.chosen, candidates = candidates, set()
    for batch in batched(candidates):
        records, histories = ledger.documents.get(batch), ledger.versions.histories(batch)
        for name, record in records.items():
            history = histories[name]
            # Events that were beyond their token's reach make no document, but their words are in the lake.
            history = history if history.versions else changed(history, versions=history.beyond_reach)
            if _is_in_scope(selection, record, history, labels := as_stated(history).labels):
                creator = (record.key.kind == "message" and labels.user_id) or _creator(history)
                if selection.user_id not in (None, creator):
                    choice.only_edited.add(name)
                if not (selection.created_only and name in choice.only_edited):
                    choice.chosen.add(name)
    files = {version.key.id for version in ledger.versions.attached_to(choice.chosen)}
    choice.chosen |= files | _following(ledger, ledger.versions.files_named_by(choice.chosen))
    return choice


def _candidates(ledger: Ledger, selection: Selection) -> set[str]:
    team_id = selection.team_id
    conditions: list[Any] = [of_team(team_id)]
    if selection.channel_id is not None:
        conditions.append(with_id(documents_of_channels(team_id, [selection.channel_id])))
    if selection.before is not None:
        older = with_id(documents_in_span(team_id, None, selection.before - 1))
        conditions += [older | file_dated_before(selection.before), outside_channels(selection.except_channels)]
    if selection.source_id is not None:
        named = {DocumentKey(team_id, kind, selection.source_id).id for kind in KINDS}
        return set(ledger.documents.ids_among(named, *conditions)) if selection.is_scoped else named
    if selection.user_id is not None:
        return set(ledger.documents.ids_among(ledger.erasures.authored_by(team_id, selection.user_id), *conditions))
    return set(ledger.documents.ids(*conditions))


def _is_in_scope(selection: Selection, record: Record, history: History, labels: Labels) -> bool:
    # While its newest version has failed, an older one answers, perhaps in another channel.
    places = {labels.channel_id, *([record.state.channel_id] if record.state and record.reason else [])}
    if selection.channel_id not in (None, *places) or labels.channel_id in selection.except_channels:
        return False
    return selection.before is None or ((time := _sent_at(record, history)) is not None and time < selection.before)


def _sent_at(record: Record, history: History) -> int | None:
    """A deleted document has one too, since its words are still in the lake."""
    stated = [each for each in history.versions if each.via != "scan"]
    times = [each.shown_at for each in (*timeline(history), *stated) if each.effect != "delete"]
    return min([*times, *([record.state.sent_at] if record.state else [])], default=None)


def _creator(history: History) -> str | None:
    upserts = sorted((each for each in history.versions if each.effect != "delete"), key=lambda each: each.order)
    # A scan's finding has no author, and a message's first edit may have overtaken it.
    creations = [each for each in upserts if each.effect == "create" and each.via != "scan"]
    return next((each.user_id for each in creations or upserts), None)


def _following(ledger: Ledger, file_ids: set[str]) -> set[str]:
    """Of files attached by id, those that only their message keeps within its private channel."""
    return {
        name
        for batch in batched(file_ids)
        for name, history in ledger.versions.histories(batch).items()
        if history.versions and not any(version.channel_id for version in history.versions)
        if history.channel(as_stated(history).labels.channel_id).restricts
    }


def choose_for_all_ids(ledger: Ledger, lake: Lake, mappings: Editions, selection: Selection) -> Choice:
    parts = [choose(ledger, each) for each in for_each_id(ledger, lake, mappings, selection)]
    return Choice(set().union(*(each.chosen for each in parts)), set().union(*(each.only_edited for each in parts)))


def describe_choice(ledger: Ledger, choice: Choice) -> dict[str, Any]:
    def described(ids: set[str]) -> list[dict[str, Any]]:
        records = (record for record in ledger.documents.get(ids).values() if record.listed)
        return [
            {
                "source_id": record.key.source_id,
                "kind": record.key.kind,
                "channel_id": record.channel_id,
                "sent_at": record.state and to_iso(record.state.sent_at),
                "only_edited": record.key.id in choice.only_edited,
            }
            for record in sorted(records, key=lambda record: record.key)
        ]

    chosen = described(choice.chosen)
    return {"documents": len(chosen), "would_erase": chosen, "would_spare": described(choice.spared)}
