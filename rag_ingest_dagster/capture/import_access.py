"""Who may read an export's conversations, given what the team already knows of them.

No export says when it was made. What lets somebody in counts from the earliest time that it can have been made, and
what shuts somebody out until the latest.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from rag_ingest_dagster.capture.absent import last_missed, versions_of
from rag_ingest_dagster.domain.channels import some_names, time_of
from rag_ingest_dagster.domain.clock import DAY, FOREVER, SECOND
from rag_ingest_dagster.domain.erasure import channel_subject, user_subject
from rag_ingest_dagster.domain.ids import fingerprint
from rag_ingest_dagster.domain.users import RESTRICTIONS
from rag_ingest_dagster.domain.versions import Version
from rag_ingest_dagster.sources.exports import events
from rag_ingest_dagster.sources.exports.events import Body
from rag_ingest_dagster.sources.exports.records import Conversation, Export, Message, User
from rag_ingest_dagster.stores.ledger import Ledger
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.facts import Fact
from rag_ingest_dagster.stores.ledger.imported import Stated, stated_channels

_DOUBTFUL = (
    "Taken as private: {}. Telegram also calls a private forum's topic, and a channel's direct messages, a public "
    "group. If anybody may read these, import the export again with --public."
)
_KEPT_PRIVATE = (
    "The export calls these public, but they stay private, since an import opens no channel: {}. To open one, send a "
    "channel.updated event with private: false."
)
_NOT_ADDED = (
    "The team has newer word of these, so the export adds no member to them: {}. If it holds old dates but was made "
    "later, give --exported-at."
)


@dataclass
class Access:
    bodies: list[Body] = field(default_factory=list)
    """The events that describe the users, the channels and their members."""
    private: dict[str, bool] = field(default_factory=dict)
    """Of each channel that is taken."""
    refused: set[str] = field(default_factory=set)
    """Direct chats that may be another account's."""
    notes: list[str] = field(default_factory=list)
    facts: dict[Fact[int | None], int | None] = field(default_factory=dict)
    """To set once the events are captured. An import that lacks them only narrows more."""


class AccessPlanner:
    def __init__(self, ledger: Ledger, export: Export, team_id: str, *, public: bool) -> None:
        self._ledger, self._export, self._team_id, self._public = ledger, export, team_id, public
        self._conversations = sorted(export.conversations, key=lambda each: each.as_of)
        ids = {each.id for each in self._conversations}
        self._stated = stated_channels(ledger.database, team_id, ids)
        self._members = ledger.channels.members_of(team_id, ids)
        self._access = Access()
        self._noted: dict[str, set[str]] = {_DOUBTFUL: set(), _KEPT_PRIVATE: set(), _NOT_ADDED: set()}
        lists = [(each.id, each.private, each.as_of, sorted(each.joined)) for each in self._conversations]
        lists += [(each.id, True, each.as_of, []) for each in export.users if _is_restricted(each)]
        self._import_fact = Fact[int | None](f"imported:{fingerprint(team_id, lists)}")
        subjects = {channel_subject(team_id, name): name for name in ids if self._stated[name].private is None}
        for subject, marker in ledger.erasures.markers(subjects).items():
            if marker.visibility:
                self._stated[subjects[subject]] = Stated(private=True)

    def plan(self) -> Access:
        access = self._access
        access.refused, access.facts[self._import_fact] = self._of_other_accounts(), 1
        access.bodies += user_events(self._ledger, self._team_id, self._export.users, self._may_follow)
        guests = {each.id for each in self._export.users if each.facts.get("guest")}
        for conversation in (each for each in self._conversations if each.id not in access.refused):
            stated = self._stated[conversation.id]
            described = self._described(conversation, stated)
            access.bodies.append(events.description(self._team_id, described))
            access.bodies += self._membership(conversation, stated, None if described.private else guests)
            access.private[conversation.id] = described.private
            at = max(described.as_of, stated.at)
            self._stated[conversation.id] = Stated(described.name or stated.name, described.private, at)
        for note, ids in self._noted.items():
            access.notes += [note.format(some_names(sorted(ids)))] if ids else []
        return access

    def _described(self, conversation: Conversation, stated: Stated) -> Conversation:
        """As its event will describe it."""
        facts, doubt = self._access.facts, Fact[int | None](f"doubted:{fingerprint(self._team_id, conversation.id)}")
        if conversation.doubtful and stated.name not in (None, conversation.name):
            # It may be a topic's title.
            conversation = replace(conversation, name=None)
        if conversation.private:
            facts[doubt] = None
            if stated.private is False and self._may_follow(conversation, stated.at):
                return replace(conversation, as_of=max(conversation.as_of, stated.at))
            return conversation
        if stated.private is False or (stated.private is None and (self._public or not conversation.doubtful)):
            return conversation
        # Only what was closed by a doubt alone may be opened by the user's word.
        only_doubted = stated.private is None or facts.get(doubt, self._ledger.facts.get(doubt)) == stated.at
        if only_doubted and self._public:
            return replace(conversation, as_of=max(conversation.as_of, stated.at + 1))
        if only_doubted:
            facts[doubt] = max(conversation.as_of, stated.at)
        self._noted[_DOUBTFUL if only_doubted else _KEPT_PRIVATE].add(conversation.id)
        return replace(conversation, private=True)

    def _membership(self, conversation: Conversation, stated: Stated, only: set[str] | None) -> Iterator[Body]:
        """Of an open channel only the guests matter."""
        joined, left, known = (
            {user_id: time for user_id, time in each.items() if only is None or user_id in only}
            for each in (conversation.joined, conversation.left, self._members[conversation.id])
        )
        if conversation.lists_everyone:
            for user_id, since in known.items():
                if user_id not in joined and self._may_follow(conversation, since):
                    left[user_id] = max(conversation.as_of, since)
            # A newer export has left these out, but could not remove those of whom it had never heard.
            if stated.at > conversation.as_of:
                if joined.keys() - known.keys() and self._may_follow(conversation, stated.at):
                    self._noted[_NOT_ADDED].add(conversation.id)
                joined = {}
        yield from events.membership("channel.member.added", self._team_id, conversation.id, joined)
        yield from events.membership("channel.member.removed", self._team_id, conversation.id, left)

    def _may_follow(self, listed: Conversation | User, time: int) -> bool:
        """Whether the export may have been made after that time."""
        if time <= listed.as_of:
            return True
        return time <= (listed.made_by or FOREVER) and time < self._outdated_at

    @cached_property
    def _outdated_at(self) -> int:
        """The first change that the export does not show. One that was imported before has had its say."""
        if self._ledger.facts.get(self._import_fact):
            return 0
        changes = (
            version.occurred_at
            for message, versions in self._known_messages()
            if last_missed(versions) is None
            for version in versions
            if version.effect != "create" and version.occurred_at > (message.edited_at or message.sent_at)
        )
        return min(changes, default=FOREVER)

    def _known_messages(self, channel_ids: set[str] | None = None) -> Iterator[tuple[Message, list[Version]]]:
        """Reads the export through once more."""
        messages = (each for each in self._export.entries() if isinstance(each, Message))
        for batch in batched(each for each in messages if channel_ids is None or each.channel_id in channel_ids):
            known = versions_of(self._ledger, self._team_id, (each.id for each in batch))
            yield from ((each, known[each.id]) for each in batch if each.id in known)

    def _of_other_accounts(self) -> set[str]:
        """A direct chat has the other person's id alone. Where no owner shows, a shared message is proof."""
        refused, unproven, ownerless = set[str](), set[str](), set[str]()
        people = {name: set(members) for name, members in self._members.items()}
        for chat in (each for each in self._conversations if each.other_person):
            theirs, ours = (set(each).difference(chat.other_person) for each in (people[chat.id], chat.joined))
            if theirs and ours and theirs.isdisjoint(ours):
                refused.add(chat.id)
            elif self._members[chat.id] and not (theirs and ours):
                (unproven if theirs or ours else ownerless).add(chat.id)
            people[chat.id] |= ours
        for message, (first, *_) in self._known_messages(unproven | ownerless) if unproven or ownerless else ():
            if first.effect == "create" and _is_same_moment(first.occurred_at, message.sent_at):
                unproven.discard(message.channel_id)
            elif first.effect == "create":
                refused.add(message.channel_id)
        return refused | unproven


def _is_restricted(user: User) -> bool:
    return any(user.facts.get(fact) is narrow for fact, narrow in RESTRICTIONS.items())


def _is_same_moment(one: int, other: int) -> bool:
    """An older export has only local times, so they may differ by a zone's offset."""
    return abs(one - other) <= DAY and (one - other) % (15 * 60 * SECOND) == 0


def user_events(
    ledger: Ledger, team_id: str, users: Sequence[User], may_follow: Callable[[User, int], bool]
) -> Iterator[events.Body]:
    """`may_follow` says whether the export may have been made after a time."""
    known = ledger.users.statements(team_id, {each.id for each in users})
    erased = ledger.erasures.markers([user_subject(team_id, each.id) for each in users])
    for user in users:
        narrowing = {fact: value for fact, value in user.facts.items() if value is RESTRICTIONS.get(fact)}
        # Every later export still lists an erased user, and must not bring back who they are.
        if facts := narrowing if user_subject(team_id, user.id) in erased else user.facts:
            yield events.of_user(team_id, replace(user, facts=facts))
        for fact, value in narrowing.items():
            standing = known[user.id].get(fact)
            since = time_of(standing.rank) if standing and standing.value != value else user.as_of
            if since > user.as_of and may_follow(user, since):
                yield events.of_user(team_id, replace(user, as_of=since, facts={fact: value}))
