"""iCalendar files and invitations: each entry's title, time, place, people and description."""

import calendar
import contextlib
import re
from collections.abc import Iterator
from datetime import date, datetime, timedelta, tzinfo
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.extraction.job import Job
from rag_ingest_dagster.text.extraction.readers import html
from rag_ingest_dagster.text.extraction.readers.decoding import decode

_ENTRIES = ("VEVENT", "VTODO", "VJOURNAL")
_DAYS = {name[:2].upper(): name for name in calendar.day_name}
_RULE_WORDS = {"FREQ": "", "BYDAY": "on ", "BYMONTHDAY": "on day ", "BYMONTH": "in month ", "BYSETPOS": "number "}
_ORDINALS = {1: "first", 2: "second", 3: "third", 4: "fourth", 5: "fifth", -1: "last", -2: "second last"}


def read(path: Path, job: Job) -> Extraction:
    # Plain mail, which only needs `when`, should not wait for it to load.
    from icalendar import Calendar

    data = path.read_bytes()
    # A long line may be folded in the middle of a letter's bytes.
    text = decode(data if b"\0" in data else re.sub(rb"\r?\n[ \t]", b"", data))
    lines = (line.rstrip() for line in re.sub(r"\r?\n[ \t]", "", text.strip()).split("\n"))
    if not (calendars := Calendar.from_ical("\n".join(lines), multiple=True)):
        raise TerminalError("corrupt file")
    entries = [(each, one) for one in calendars for each in one.walk() if each.name in _ENTRIES]
    title = entries[0][0].get("SUMMARY") if len(entries) == 1 else calendars[0].get("X-WR-CALNAME")
    return Extraction(tuple(block for entry in entries for block in _blocks(*entry)), title and str(title))


def when(start: Any, end: Any = None) -> str:
    """In the time zone that it was given in."""
    if not isinstance(start, date):
        return str(start or "")
    text = f"{start:%A %Y-%m-%d}"
    if not isinstance(start, datetime):
        # An entry of whole days ends with the day after them.
        last = end - timedelta(days=1) if type(end) is date else start
        return f"{text} – {when(last)}" if last > start else text
    text += f" {start:%H:%M}"
    if isinstance(end, datetime) and end != start:
        end = end.astimezone(start.tzinfo) if start.tzinfo and end.tzinfo else end
        text += f" – {end:%H:%M}" if end.date() == start.date() else f" – {end:%A %Y-%m-%d %H:%M}"
    return f"{text} {getattr(start.tzinfo, 'key', None) or start.tzname() or ''}".strip()


def _all(entry: Any, name: str) -> list[Any]:
    values = entry.get(name, [])
    return values if isinstance(values, list) else [values]


def _first(entry: Any, name: str) -> Any:
    """A value that could not be understood comes as its text."""
    return next((str(each) if isinstance(each, str) else each.dt for each in _all(entry, name)), None)


def _in_zone(time: Any, zone: tzinfo | None) -> Any:
    return time.astimezone(zone) if zone and getattr(time, "tzinfo", None) else time


def _dates(entry: Any, name: str, zone: tzinfo | None) -> str:
    times = (
        time
        for each in _all(entry, name)
        for time in ([str(each)] if isinstance(each, str) else (one.dt for one in each.dts))
    )
    # A period is a start with an end or a length.
    return "; ".join(when(_in_zone(time[0] if isinstance(time, tuple) else time, zone)) for time in times)


def _blocks(entry: Any, whole: Any) -> Iterator[Block]:
    start, end, length = (_first(entry, name) for name in ("DTSTART", "DTEND", "DURATION"))
    if isinstance(start, date) and isinstance(length, timedelta):
        end = start + length
    zone, unknown_zone = getattr(start, "tzinfo", None), ""
    if isinstance(start, datetime) and not zone:
        unknown_zone = _all(entry, "DTSTART")[0].params.get("TZID", "")
    # Google writes single events in UTC, and shows them in the calendar's zone. A rule's days go by its own.
    elif zone and start.tzname() == "UTC" and "RRULE" not in entry:
        with contextlib.suppress(KeyError, ValueError, OSError):
            zone = ZoneInfo(str(whole.get("X-WR-TIMEZONE", "UTC")))
    status = "cancelled" if str(whole.get("METHOD")).upper() == "CANCEL" else str(entry.get("STATUS", "")).lower()
    moved_from = _first(entry, "RECURRENCE-ID")
    facts = {
        "Status": "" if status == "confirmed" else status,
        "When": f"{when(_in_zone(start, zone), end)} {unknown_zone}".strip(),
        "Instead of": "" if moved_from == start else when(_in_zone(moved_from, zone)),
        "Due": when(_first(entry, "DUE")),
        "Repeats": "; ".join(_rule(each, zone) for each in _all(entry, "RRULE")),
        "Also on": _dates(entry, "RDATE", zone),
        "Not on": _dates(entry, "EXDATE", zone),
        "Where": ", ".join(_all(entry, "LOCATION")),
        "Organizer": ", ".join(map(_person, _all(entry, "ORGANIZER"))),
        "Attendees": ", ".join(map(_person, _all(entry, "ATTENDEE"))),
        "Link": ", ".join(_all(entry, "URL")),
    }
    yield Block(" ".join(str(_first(entry, "SUMMARY") or "Untitled").split()), "heading", 1)
    yield Block("\n".join(f"{name}: {value}" for name, value in facts.items() if value))
    # The plain description has the struck words of Outlook's formatted one, unmarked.
    pages = map(_unescaped, _all(entry, "X-ALT-DESC"))
    if formatted := [block for page in pages for block in html.read_text(page).blocks if block.text.strip()]:
        yield from formatted
        return
    for description in _all(entry, "DESCRIPTION"):
        # Google writes it in HTML.
        if re.search(r"</(?:a|b|i|u|s|p|li|span|div)>|<br\s*/?>", description):
            yield from html.read_text(description.replace("\n", "<br>")).blocks
        else:
            yield from (Block(paragraph.strip()) for paragraph in re.split(r"\n\s*\n", description))


def _unescaped(value: str) -> str:
    """icalendar leaves that undone for a property outside the standard."""
    return re.sub(r"\\([\\;,nN])", lambda found: "\n" if found[1] in "nN" else found[1], value)


def _person(address: Any) -> str:
    name, mail = address.params.get("CN"), re.sub("^mailto:", "", address, flags=re.IGNORECASE)
    declined = " (declined)" if str(address.params.get("PARTSTAT")).upper() == "DECLINED" else ""
    return (f"{name} <{mail}>" if name and name != mail else mail) + declined


def _rule(rule: Any, zone: tzinfo | None) -> str:
    def said(value: Any) -> str:
        if isinstance(value, date):
            return f"{_in_zone(value, zone):%Y-%m-%d}"
        if not (day := re.fullmatch(r"([-+]?\d+)?(MO|TU|WE|TH|FR|SA|SU)", str(value))):
            return str(value).lower()
        return f"the {_ORDINALS.get(int(day[1]), day[1])} {_DAYS[day[2]]}" if day[1] else _DAYS[day[2]]

    if isinstance(rule, str):
        return rule
    parts = ((name, " and ".join(map(said, values))) for name, values in rule.items() if name != "WKST")
    return ", ".join(_RULE_WORDS.get(name, f"{name.lower()} ") + values for name, values in parts)
