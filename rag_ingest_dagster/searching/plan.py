"""Reads a query as a person typed it: which words are filters, which name a time, and which are left to search for."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime

from rag_ingest_dagster.domain.clock import to_datetime, to_micros
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.searching.dates import Period, periods_in
from rag_ingest_dagster.searching.query import QUOTED, Query
from rag_ingest_dagster.stores.ledger.directory import Directory
from rag_ingest_dagster.text.stop_words import is_stop_word

_NAME = r"""(?P<name>"[^"]+"|[^\s"]*[^\s".,;:!?)])"""
_MARKS = {
    "channel_id": re.compile(
        rf"(?<![^\s(¿])(?:(?P<sure>(?:in|en|[ву]): ?#)|in:|(?:(?:in|on|from|en|de|[вуз]) )?#(?=\d*[^\W\d])){_NAME}",
        re.I,
    ),
    "user_id": re.compile(rf"(?<![^\s(¿])(?:(?P<sure>(?:from|de|від): ?@)|from:){_NAME}", re.I),
}
"""Without `sure`, these are plain words unless they name something."""
_MAY_MARK = re.compile(r"#|\bin:", re.I)
_UNKNOWN = {
    "channel_id": "No channel that you can read has the id or name `{}`.",
    "user_id": "Nothing that you can read was written by a user with the id or name `{}`.",
}
_MOST_MARKS, _MOST_WARNINGS, _NAME_CHARACTERS = 16, 5, 100
_ANYTHING = re.compile(
    r"happen\w*|say|said|talk\w*|discuss\w*|wr[io]te|written|post(?:s|ed)?|messages?|news?|going|go|went|up|miss(?:ed)?"
    r"|show|all|everything|anything|people|pas[oó]|pasa(?:do)?|ocurri\w+|dij(?:o|eron|imos)|habl\w+|escribi\w+|mensajes"
    r"|novedades|todo|сталося|трапилося|відбувалося|(?:на)?писа\w+|(?:с)?каза\w+|говори\w+|обговор\w+|повідомлення"
    r"|нового|новини|[ву]се",
    re.I,
)
"""Words that ask for whatever was said."""

Span = tuple[int, int]


@dataclass
class Plan:
    query: Query
    where: SearchFilter
    is_stretch: bool = False
    """It asks only for the messages of some place, author or time."""
    warnings: list[str] = field(default_factory=list)


def plan(typed: str, where: SearchFilter, asked_at: datetime, directory: Directory) -> Plan:
    """The directory is asked only of what the query or its filters name."""
    warnings: list[str] = []
    if where.since and where.until and to_micros(where.since) > to_micros(where.until):
        warnings.append("`since` is later than `until`, so nothing can match.")
    # Nothing in quotes is a filter or a time.
    bare = QUOTED.sub(lambda quoted: '"' + "_" * len(quoted[1]) + '"', typed)
    where, marks = _filtered(typed, bare, where, directory, warnings)
    periods = periods_in(_blanked(bare, marks), asked_at)
    if marks and _asks_for_anything(_blanked(typed, [*marks, *(each.words for each in periods)])):
        periods = [replace(each, is_when_said=True) for each in periods]
    periods = [each for each in periods if each.is_when_said or each.date]
    scopes = {each: scope for each in periods if (scope := _with_messages(each, where, directory))}
    # "Born on 5 June 1950" is no time at which anything was said here, so it stays words.
    times = [each for each in periods if each.is_when_said and (each.is_relative or each in scopes)]
    rest = " ".join(_blanked(typed, [*marks, *(each.words for each in times)]).split())
    if times and not scopes:
        warnings.append(f"No message that you can read is from {_in_words(times[0], asked_at)}.")
    if (marks or times) and _asks_for_anything(rest):
        if times:
            where = _within(where, min(each.since for each in times), max(each.until for each in times))
        return Plan(Query(typed.replace('"', " ")), where, True, warnings)
    unfiltered = " ".join(_blanked(typed, marks).split()) if marks else typed
    query = Query(rest if marks or times else typed, unfiltered, periods, list(scopes.values()), directory.people)
    return Plan(query, where, False, warnings)


def _filtered(
    typed: str, bare: str, where: SearchFilter, directory: Directory, warnings: list[str]
) -> tuple[SearchFilter, list[Span]]:
    """The filter with ids for names and with those of the query, and where these stand in it."""
    spans = []
    for column, look_up in (("channel_id", directory.channels), ("user_id", directory.authors)):
        text = directory.with_names_as_words(bare) if column == "channel_id" and _MAY_MARK.search(bare) else bare
        marks = list(_MARKS[column].finditer(text))[:_MOST_MARKS]
        named = {mark: typed[slice(*mark.span("name"))].strip('"') for mark in marks}
        given = where.ids.get(column)
        if not (given or named):
            continue
        found = look_up({*(given or ()), *named.values()})
        ids = None if given is None else {each for name in given for each in found[name] or [name]}
        if marks := [m for m in marks if m["sure"] or (found[named[m]] if ids is None else found[named[m]] & ids)]:
            meant = {each for mark in marks for each in found[named[mark]]}
            ids = meant if ids is None else ids & meant
        unknown = [name for name in dict.fromkeys([*(given or ()), *(named[m] for m in marks)]) if not found[name]]
        warnings += [_UNKNOWN[column].format(name[:_NAME_CHARACTERS]) for name in unknown[:_MOST_WARNINGS]]
        where = where if ids is None else replace(where, **{column: tuple(sorted(ids))})  # type: ignore[arg-type]
        spans += [mark.span() for mark in marks]
    return where, spans


def _blanked(text: str, spans: Iterable[Span]) -> str:
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return text


def _asks_for_anything(text: str) -> bool:
    words = (each.strip(".,;:!?¿¡()").removesuffix("'s") for each in text.split())
    return all(not each or is_stop_word(each) or _ANYTHING.fullmatch(each) for each in words)


def _within(where: SearchFilter, since: int, until: int) -> SearchFilter:
    since = max(since, to_micros(where.since)) if where.since else since
    until = min(until, to_micros(where.until)) if where.until else until
    return replace(where, since=to_datetime(since), until=to_datetime(until))


def _with_messages(period: Period, where: SearchFilter, directory: Directory) -> SearchFilter | None:
    """The period, or else the days around it, if anything was said then."""
    scopes = (_within(where, *span) for span in dict.fromkeys([(period.since, period.until), period.widened]))
    return next((each for each in scopes if next(directory.messages(each), None)), None)


def _in_words(period: Period, asked_at: datetime) -> str:
    days = (to_datetime(each).astimezone(asked_at.tzinfo).date().isoformat() for each in (period.since, period.until))
    return " to ".join(dict.fromkeys(days))
