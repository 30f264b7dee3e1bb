"""Which stored ids are those of the user whom an erasure names."""

import json
import re
from contextlib import suppress
from difflib import get_close_matches

from rag_ingest_dagster.capture.mappings import Editions
from rag_ingest_dagster.domain.erasure import user_subject
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.domain.events import Disposition, Event
from rag_ingest_dagster.domain.ids import sha256
from rag_ingest_dagster.domain.labels import listed
from rag_ingest_dagster.locks import LockName
from rag_ingest_dagster.searching.feedback import thumbs_of
from rag_ingest_dagster.sources.fields import Limits
from rag_ingest_dagster.sources.parsing import parse_event
from rag_ingest_dagster.stores.lake import Lake
from rag_ingest_dagster.stores.ledger import Ledger, people

_TELEGRAM_USER = re.compile(r"(user)?([1-9][0-9]{0,17})")
_TELEGRAM_MESSAGE = re.compile(r"-?[0-9]+:-?[0-9]+(:file)?")
_TELEGRAM_CHAT = re.compile(r"-?[0-9]+(:earlier)?")
# Telegram Desktop once wrote a user's number with this added.
_USER_SHIFT = 2**32
_SUGGESTED = 5


def ids_of_user(ledger: Ledger, lake: Lake, mappings: Editions, team_id: str, user_id: str) -> list[str]:
    """That id and, for a Telegram user, its other spellings. Raises if the team has never known any of them."""
    ids = [user_id]
    spellings = _telegram_spellings(user_id)
    places = {each: people.places_of(ledger.database, team_id, each) for each in spellings}
    known = [each for each in spellings if any(places[each])]
    if (ours := [each for each in known if _is_of_telegram(*places[each])]) and user_id not in set(known) - set(ours):
        # Also those that nobody has, since an older export may yet be imported.
        ids += [each for each in spellings if each != user_id and (each in ours or each not in known)]
    elif not _is_known(ledger, lake, mappings, team_id, user_id):
        raise SetupError(f"the team {team_id} has never had a user {user_id}; {_advice(ledger, team_id, user_id)}")
    return ids


def _telegram_spellings(user_id: str) -> list[str]:
    if not (found := _TELEGRAM_USER.fullmatch(user_id)):
        return []
    number = int(found[2])
    return [f"user{number}", str(number), *([str(number + _USER_SHIFT)] if number < _USER_SHIFT else [])]


def _is_of_telegram(source_ids: list[str], channel_ids: list[str]) -> bool:
    """Elsewhere `7` and `user7` may be two people."""
    if source_ids:
        return any(map(_TELEGRAM_MESSAGE.fullmatch, source_ids))
    return any(map(_TELEGRAM_CHAT.fullmatch, channel_ids))


def _is_known(ledger: Ledger, lake: Lake, mappings: Editions, team_id: str, user_id: str) -> bool:
    return bool(
        any(people.places_of(ledger.database, team_id, user_id))
        or people.has_trace(ledger.database, team_id, user_id, sha256(user_id))
        or ledger.erasures.markers([user_subject(team_id, user_id)])
        or any(each.user_id == user_id for each in thumbs_of(ledger, lake, team_id))
        or _is_in_the_lake(ledger, lake, mappings, team_id, user_id)
    )


def _is_in_the_lake(ledger: Ledger, lake: Lake, mappings: Editions, team_id: str, user_id: str) -> bool:
    """Somebody who only acted on another's behalf, or in an event that is not mapped yet, is named nowhere else."""
    journal, in_force = ledger.journal, mappings.in_force()
    # JSON may spell any other character as an escape.
    mention = max(re.findall(rb"[\w-]*", user_id.encode(errors="replace")), key=len)
    for partition in journal.partitions():
        with ledger.lock(LockName.CAPTURE):
            for segment in journal.segments(partition):
                raws = lake.read_segment(segment.path)[1]
                events = (parse_event(raw, Limits(), in_force) for raw in raws if mention in raw.body)
                if any(event.team_id in (team_id, None) and _may_name(event, user_id) for event in events):
                    return True
    return False


def _may_name(event: Event, user_id: str) -> bool:
    """A mapping to come may take its author from any field, though hardly from a name."""
    if user_id in event.people or event.disposition not in (Disposition.IGNORED, Disposition.DEAD_LETTER):
        return user_id in event.people
    fields: list[tuple[str, object]] = []
    with suppress(ValueError, RecursionError):
        json.loads(event.raw.body, object_pairs_hook=fields.extend, parse_int=str)
    return any(user_id in listed(value) for key, value in fields if "name" not in key.lower())


def _advice(ledger: Ledger, team_id: str, given: str) -> str:
    wanted, authors = given.casefold().lstrip("@"), people.authors(ledger.database, team_id)
    alike = [
        f"{user_id} ({name})" if name else user_id
        for user_id, name in authors
        if wanted in (name or "").casefold() or get_close_matches(wanted, [user_id.casefold(), (name or "").casefold()])
    ]
    if alike:
        return f"give the id, such as {', '.join(alike[:_SUGGESTED])}"
    return "give the id and not a name; `rag-ingest search --json` shows each match's user_id"
