"""What a token may read and write."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import get_args

from rag_ingest_dagster.domain.channels import ChannelChange
from rag_ingest_dagster.domain.clock import CLOCK_SKEW, FOREVER, SECOND
from rag_ingest_dagster.domain.documents import Status
from rag_ingest_dagster.domain.events import Event, Notification, Upload
from rag_ingest_dagster.domain.fold import History, as_stated
from rag_ingest_dagster.domain.ids import DocumentKey, Kind
from rag_ingest_dagster.domain.labels import Labels
from rag_ingest_dagster.domain.media import MediaRef, scanned_key, stays_inside
from rag_ingest_dagster.domain.readers import Reader
from rag_ingest_dagster.domain.versions import Sender, Version
from rag_ingest_dagster.domain.visibility import CHANNEL_MEMBERS, PUBLIC, clean_visibility
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.stores.ledger.database import batched
from rag_ingest_dagster.stores.ledger.documents import Record, with_id
from rag_ingest_dagster.stores.ledger.reach import Reach
from rag_ingest_dagster.stores.ledger.standing import Text
from rag_ingest_dagster.stores.ledger.tokens import Token
from rag_ingest_dagster.stores.ledger.versions import documents_of_channels
from rag_ingest_dagster.web.errors import Refusal
from rag_ingest_dagster.web.signin.visitors import Visitor

_NEEDS_MEMBERS = (
    f"channel_id: a private channel, or one that is not described yet, needs a token with {CHANNEL_MEMBERS}"
)


@dataclass(frozen=True)
class Access:
    services: Services
    token: Token
    user_id: str | None = None
    """`as_user`, or the user that the token is bound to."""
    named: tuple[str, ...] = ()
    """The visibilities that were named with `as_user`, or in an agent's address."""
    outsider: bool = False
    """Private channels are closed to it, though its token reaches them."""
    visitor: Visitor | None = None
    """The person for whom the token stands, if they came through the provider."""

    @property
    def actor(self) -> str:
        return f"admin:{self.visitor.account.email}" if self.visitor and self.token.admin else f"token:{self.token.id}"

    @property
    def own_team(self) -> str | None:
        """The one that it need not name. None is chosen for a person, since any team can claim their address."""
        return None if self.visitor and len(self.visitor.users) > 1 else self.token.team_id

    @property
    def reads_everything(self) -> bool:
        return self.token.admin and self.user_id is None

    @property
    def may_join(self) -> bool:
        """Whether a user's private channels open to it. Else naming a member would give it more than it was issued."""
        return self.token.user_id is not None or self.sees(CHANNEL_MEMBERS)

    def for_user(self, user_id: str | None) -> "Access":
        if user_id is not None and self.user_id not in (None, user_id):
            if self.token.user_id is not None:
                raise Refusal(403, "as_user: this token is for another user", "as_user")
            raise Refusal(422, "as_user is given twice, with different values", "as_user")
        return replace(self, user_id=user_id or self.user_id)

    def reach(self, team_id: str) -> Reach | None:
        """What it may read of that team now. None is everything."""
        if self.reads_everything:
            return None
        asks_for_another = self.user_id != self.token.user_id
        visibilities = self.named or ((PUBLIC,) if asks_for_another else self.token.visibilities)
        given = tuple(
            each for each in visibilities if self.sees(each) and not (self.outsider and each == CHANNEL_MEMBERS)
        )
        return self.services.ledger.reach(Reader(team_id, given, self.user_id, self.may_join, self.outsider))

    def sees(self, *visibilities: str | None) -> bool:
        return self.token.admin or all(each is None or each in self.token.visibilities for each in visibilities)

    def team(self, named: str | None) -> str:
        """A team's token need not name its team."""
        own = self.token.team_id
        if own is not None and named not in (None, own):
            raise Refusal(403, "team_id: this token is for another team", "team_id")
        if own and self.visitor and not (named or self.own_team):
            raise Refusal(422, f"team_id: name one of your teams: {', '.join(self.visitor.users)}", "team_id")
        if not (team_id := own or named):
            raise Refusal(422, "team_id: an admin token must name the team", "team_id")
        return team_id

    def require_admin(self, purpose: str = "this") -> None:
        if not self.token.admin:
            raise Refusal(403, f"{purpose} needs an admin token")

    def require_visibilities(self, visibilities: Iterable[str | None], field: str = "visibility") -> None:
        if not self.sees(*visibilities):
            raise Refusal(403, f"{field}: this token must name one of {', '.join(self.token.visibilities)}", field)

    def visible(self, document_ids: Iterable[str]) -> dict[str, Record]:
        """Those of the documents that exist and that this token may know of. One that is taken away has no state."""
        ledger, ids = self.services.ledger, list(document_ids)
        with ledger.snapshot():
            records, hidden = ledger.standing.records(ledger.documents.get(ids).values()), self._hidden(ids)
        return {record.key.id: record for record in records if record.listed and record.key.id not in hidden}

    def readable(self, team_id: str, found: Sequence[Text]) -> list[Text]:
        """Of a team's rows or states, those that may be given to it now."""
        return reach.readable(found) if (reach := self.reach(team_id)) else self.services.ledger.standing.of(found)

    def document(self, source_id: str, team_id: str | None, kind: Kind | None) -> Record:
        """A hidden document gets the same answer as one that does not exist."""
        team = self.team(team_id)
        kinds = [kind] if kind else get_args(Kind)
        found = list(self.visible(DocumentKey(team, each, source_id).id for each in kinds).values())
        found = [record for record in found if record.outcome != Status.DELETED] or found
        if not found:
            raise Refusal(404, "id: there is no such document", "id")
        if len(found) > 1:
            choices = " or ".join(sorted(record.key.kind for record in found))
            raise Refusal(409, f"kind: several documents have this id; name the kind, {choices}", "kind")
        return found[0]

    def check_event(self, event: Event) -> None:
        """For an event whose claims on objects have been settled."""
        if self.token.admin:
            return
        if isinstance(event.hint, Notification):
            self.require_admin("a bucket notification")
        if event.team_id is None:
            raise Refusal(403, "team_id: an event that names no team needs an admin token", "team_id")
        team_id = self.team(event.team_id)
        if (event.ahead or 0) > CLOCK_SKEW and not event.takes_away:
            raise Refusal(
                403,
                f"occurred_at: a team's token may date an event at most {CLOCK_SKEW // SECOND} s ahead",
                "occurred_at",
            )
        if isinstance(event.hint, Upload):
            self._check_announcement(event.hint, team_id, event.occurred_at)
        for version in event.versions:
            self._check_version(version)
        if event.change:
            self._check_change(event.change)
        if event.user_change and not self.sees(PUBLIC, CHANNEL_MEMBERS):
            raise Refusal(403, f"this event needs a token that reaches {PUBLIC} and {CHANNEL_MEMBERS}")

    def as_sender(self, event: Event, checked_by: str | None) -> Sender:
        """What the lake keeps of this token, to hold the event to its reach whenever it is read."""
        team_id, channel_id, closed = self.team(None), event.channel_id, []
        if channel_id and not self.sees(CHANNEL_MEMBERS):
            closed = [channel_id] if self.services.ledger.channels.one(team_id, channel_id).private else []
        visibilities = list(self.token.visibilities)
        sender = Sender(team_id=team_id, visibilities=visibilities, closed_channels=closed, checked_by=checked_by)
        return sender | {"actor": self.actor} if event.change else sender

    def _check_change(self, change: ChannelChange) -> None:
        """It may change only a channel that it reads already, so it can open nothing to itself."""
        ledger = self.services.ledger
        channel = ledger.channels.one(change.team_id, change.channel_id)
        theirs = with_id(documents_of_channels(change.team_id, [change.channel_id]))
        # A new channel hides nothing yet, though it is private until it is described.
        private = channel.private and (channel.described or bool(ledger.documents.some_ids(theirs)))
        # A member added to an open channel would stay one when it is made private.
        needed = [PUBLIC, *([CHANNEL_MEMBERS] if private or change.effect == "join" else [])]
        if not self.sees(*needed):
            raise Refusal(403, f"this event needs a token that reaches {' and '.join(needed)}")
        if change.effect == "delete" and any(map(self._hidden, batched(ledger.documents.ids(theirs)))):
            raise Refusal(403, "this token may not delete a channel whose documents it does not all reach")

    def check_upload(self, key: DocumentKey, visibility: str | None, channel_id: str | None = None) -> str | None:
        """Gives the visibility to upload with. A team's token lists only documents whose visibility is on record."""
        if self.token.admin:
            return visibility
        version = replace(_would_be(key, visibility, FOREVER), channel_id=channel_id)
        self._check_version(version)
        # Without what its channel makes of it, which would then outlast the channel's being private.
        labels = self._stated(replace(self._history_after(version), channels={}))
        return labels.visibility if labels else None

    def visibility_after_upload(self, key: DocumentKey, visibility: str | None, channel_id: str | None) -> str:
        labels = self._stated(self._history_after(replace(_would_be(key, visibility, FOREVER), channel_id=channel_id)))
        assert labels
        return labels.visibility

    def _check_announcement(self, upload: Upload, team_id: str, time: int) -> None:
        if self.services.parts.resolve:
            self.require_admin("an upload.complete, whose document only your resolver knows,")
        for name in ("tenant_ref", "tenant-ref", "team-id"):
            self.team(str(upload.payload.get(name) or team_id))
        source_id, disk, key = (str(upload.payload[name]) for name in ("id", "disk", "key"))
        media = MediaRef(source_id, self.services.buckets.canonical(disk), key, None)
        version = _would_be(DocumentKey(team_id, "media", source_id), upload.labels["visibility"], time, media)
        self._check_version(replace(version, channel_id=upload.labels["channel_id"]))

    def _check_version(self, version: Version) -> None:
        self.require_visibilities([version.visibility])
        if self._hidden([version.key.id]):
            raise Refusal(403, "this token may not write to a document with this id")
        if version.media:
            self._check_object(version, version.media)
        # An attached file takes its message's labels, and a delete leaves nothing to label.
        if version.via == "event" and version.effect != "delete":
            labels = self._stated(self._history_after(version))
            if labels and labels.visibility == CHANNEL_MEMBERS and not self.sees(CHANNEL_MEMBERS):
                raise Refusal(403, _NEEDS_MEMBERS, "channel_id")
            self.require_visibilities([labels.visibility] if labels else [])

    def _history_after(self, version: Version) -> History:
        ledger = self.services.ledger
        history = ledger.versions.histories([version.key.id])[version.key.id]
        named = {version.channel_id or "": ledger.channels.one(version.key.team_id, version.channel_id)}
        channels = {name: each for name, each in {**history.channels, **named}.items() if each.restricts}
        return replace(
            history, versions=[*history.versions, version], channels=channels, defaults=ledger.channels.defaults
        )

    def _check_object(self, version: Version, media: MediaRef) -> None:
        """Naming an object reads it, and takes it from the document that a scan made of it."""
        team_id, buckets = version.key.team_id, self.services.buckets
        # One rule that looks at no other team, so that a refusal tells nothing of them.
        if not stays_inside(media.key) or scanned_key(media.key).team_id != team_id:
            raise Refusal(403, "storage_key: a team's token may name only objects in its team's folder", "storage_key")
        holders = {each.key for each in self.services.ledger.versions.of_objects([version.object_id or ""])}
        info = buckets.disk(media.disk).head(media.key)
        labels = [
            clean_visibility(info.metadata.get("visibility", "")) or None if info else None,
            None if holders else self.services.ledger.channels.defaults.bucket_visibility,
        ]
        foreign = version.refusal or any(key.team_id != team_id for key in holders)
        if foreign or self._hidden([key.id for key in holders]) or not self.sees(*labels):
            raise Refusal(403, "storage_key: this token may not name this object", "storage_key")

    def _hidden(self, document_ids: Sequence[str]) -> set[str]:
        """By the label that a document has now, and by the one that events still in the backlog will give it."""
        if self.reads_everything:
            return set()
        ledger = self.services.ledger
        with ledger.snapshot():
            records, histories = ledger.documents.get(document_ids), ledger.versions.histories(document_ids)
            teams = {record.key.team_id for record in records.values()}
            reaches = {team: self.reach(team) for team in teams if self.token.team_id in (None, team)}
            return {
                name
                for name, record in records.items()
                if not (reach := reaches.get(record.key.team_id))
                or (record.state and not reach.knows_of(record.state))
                or ((stated := self._stated(histories[name])) and not reach.reads(stated.visibility, stated.channel_id))
            }

    def _stated(self, history: History) -> Labels | None:
        """None for a document of which only unlabelled deletes are known: it has nothing to hide."""
        if all(version.effect == "delete" and not version.visibility for version in history.versions):
            return None
        # Without this, a scanned file whose object is claimed would have no version left to give its label.
        history = replace(history, claimed_objects=frozenset())
        return as_stated(history).labels


def _would_be(key: DocumentKey, visibility: str | None, time: int, media: MediaRef | None = None) -> Version:
    return Version(
        key=key,
        digest="",
        receipt=0,
        event_type="",
        effect="create",
        occurred_at=time,
        arrived_at=FOREVER,
        position=0,
        visibility=visibility,
        media=media,
    )
