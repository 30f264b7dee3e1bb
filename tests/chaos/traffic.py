"""A seeded mix of everything that producers send."""

import json
import random
from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

TEAMS = ("orchard", "apiary", "млин")
_WORDS = ["apple", "pear", "frost", "cider", "honey", "hive", "ladder", "poda", "cosecha", "яблуко", "борошно", "вулик"]
EVERY_TEXT = " ".join(_WORDS)
"""A query: each paragraph ends in one of these."""
_SHARES = {"message": 40, "edit": 14, "doc": 10, "shrink": 5, "delete": 9, "duplicate": 8, "relabel": 5, "tie": 6}
_SHARES["untimed"] = 8
UNTIMED = "untimed-"
_BAD_SHARE = 3
_EVENTS_PER_FILE = 250


class Sent(NamedTuple):
    subject: str
    body: bytes


class Target(NamedTuple):
    team: str
    family: str
    name: str


class Removal(NamedTuple):
    """Once it is captured, no version of its target from before its time may answer the public."""

    place: int
    event_id: str
    target: Target
    time: datetime


class Traffic:
    def __init__(self, count, seed):
        self._random = random.Random(seed)
        # Chains of edits stay in the past. A later date would count as its capture, which differs between two homes.
        self._now = datetime.now(UTC).replace(microsecond=0) - timedelta(minutes=20)
        self._times = {}
        self._newest_at = {}
        self._outranked = set()
        self.events = []
        self.files = {}
        self.removals = []
        self.kinds = Counter()
        shares = _SHARES | {"bad": _BAD_SHARE}
        for kind in ["doc", "message", "bad", *self._random.choices(list(shares), list(shares.values()), k=count)]:
            if len(self.events) == count:
                break
            chosen = "file" if len(self.events) % _EVENTS_PER_FILE == 20 else kind
            self.kinds[chosen] += 1
            self.events.append(getattr(self, f"_{chosen}")())

    def _text(self, paragraphs=1, words=12):
        def paragraph():
            chosen = (f"{self._random.choice(_WORDS)}{self._random.randrange(50)}" for _ in range(words))
            return f"{' '.join(chosen)} #{self._random.choice(_WORDS)}"

        return "\n\n".join(paragraph() for _ in range(paragraphs))

    def _new(self, family):
        return Target(self._random.choice(TEAMS), family, f"{family}-{len(self.events)}")

    def _known(self, *families):
        """Mostly a recent one, whose earlier event may still be on its way through the pipeline."""
        known = [target for target in self._times if target.family in families]
        return self._random.choice(known[-30:] if self._random.random() < 0.6 else known)

    def _time(self, target):
        """Fresh or old, and usually, but not always, later than the document's last event."""
        if target in self._times and self._random.random() < 0.75:
            return self._times[target] + timedelta(seconds=self._random.randint(1, 30))
        old = self._random.random() < 0.3
        return self._now - timedelta(seconds=self._random.randint(86_400, 9_000_000) if old else len(self.events) % 600)

    def _event(self, target, verb, time=None, **payload):
        time = self._times[target] = time or self._time(target)
        user, event_type = f"user{self._random.randrange(8)}", f"{target.family}.{verb}"
        payload[f"{target.family}_id"] = target.name
        removes = (
            verb == "deleted" or payload.get("indexed") is False or payload.get("visibility", "public") != "public"
        )
        if removes:
            self.removals.append(Removal(len(self.events), f"e{len(self.events)}", target, time))
        if target.family == "message" and self._random.random() < 0.5:
            event_type, renamed = f"chat.{event_type}", {"text": "text_plain", "visibility": "mode"}
            payload = {renamed.get(name, name): value for name, value in payload.items()}
            body = {"type": event_type, "ts": time.timestamp(), "actor": {"id": user}, "meta": {"team_id": target.team}}
        else:
            body = {"event_type": event_type, "occurred_at": time.isoformat(), "user_id": user, "team_id": target.team}
        sent = Sent(event_type, json.dumps(body | {"event_id": f"e{len(self.events)}", "payload": payload}).encode())
        self._outranked.add(self._newest_at.get((target, time)))
        self._newest_at[target, time] = sent
        return sent

    def _rewrite(self, target, time=None, **labels):
        if target.family == "message":
            return self._event(target, "updated", time, text=self._text(), **labels)
        return self._event(target, "upsert", time, text=self._text(self._random.randint(2, 5), 150), **labels)

    def _message(self):
        channel = f"channel{self._random.randrange(4)}"
        return self._event(self._new("message"), "created", text=self._text(), channel_id=channel)

    def _doc(self):
        return self._rewrite(self._new("doc"), title=self._random.choice(_WORDS), tags=self._random.sample(_WORDS, 2))

    def _edit(self):
        return self._rewrite(self._known("message", "doc"))

    def _shrink(self):
        return self._event(self._known("doc"), "upsert", text=self._text(self._random.randint(0, 1)))

    def _delete(self):
        return self._event(self._known("message", "doc", "file"), "deleted")

    def _duplicate(self):
        """Never of one that has lost a tie: its place is that of the copy captured first, which a kill may change."""
        return self._random.choice([event for event in self.events[-200:] if event not in self._outranked])

    def _relabel(self):
        labels = [{"indexed": False}, *({"visibility": each} for each in ("public", "internal", "confidential"))]
        return self._rewrite(self._known("message", "doc"), **self._random.choice(labels))

    def _tie(self):
        target = self._known("message", "doc")
        if self._random.random() < 0.3:
            return self._event(target, "deleted", self._times[target])
        return self._rewrite(target, self._times[target])

    def _untimed(self):
        """With no id and no time, about a few documents and from a few texts, so that most equal an earlier one."""
        verb, payload = "deleted", {"message_id": f"{UNTIMED}{self._random.randrange(5)}"}
        if self._random.random() < 0.7:
            verb, label = "created", self._random.choice(["public", "internal"])
            payload |= {"text": self._random.choice(_WORDS[:2]), "visibility": label}
        body = {"event_type": f"message.{verb}", "team_id": TEAMS[0], "payload": payload}
        return Sent(body["event_type"], json.dumps(body).encode())

    def _file(self):
        target = self._new("file")
        key = f"{target.team}/uploads/{target.name}.md"
        self.files[key] = self._text(3, 150)
        return self._event(target, "uploaded", storage_key=key)

    def _bad(self):
        head = {"event_type": "message.created", "event_id": f"e{len(self.events)}"}
        payload = {"message_id": "never", "text": self._text()}
        bodies = [
            json.dumps(head)[:-1],
            json.dumps(head | {"payload": payload}),
            json.dumps(head | {"team_id": TEAMS[0], "payload": {"text": self._text()}}),
            json.dumps(head | {"team_id": TEAMS[0], "occurred_at": "at dawn", "payload": payload}),
        ]
        return Sent("message.created", self._random.choice(bodies).encode())
