"""The times that a query names, in English, Spanish, Ukrainian or ISO 8601."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import MAXYEAR, MINYEAR, datetime, timedelta

from rag_ingest_dagster.domain.clock import DAY, to_datetime, to_micros

_MONTHS = (
    "january|enero|січ(?:ень|ня|ні)",
    "february|febrero|лют(?:ий|ого|ому)",
    "march|marzo|берез(?:ень|ня|ні)",
    "april|abril|квіт(?:ень|ня|ні)",
    # In lower case it is a verb.
    r"(?<!^)(?-i:May)|(?<=\d )may|(?<=[io]n )may|mayo|трав(?:ень|ня|ні)",
    "june|junio|черв(?:ень|ня|ні)",
    "july|julio|лип(?:ень|ня|ні)",
    "august|agosto|серп(?:ень|ня|ні)",
    "september|sep?tiembre|верес(?:ень|ня|ні)",
    "october|octubre|жовт(?:ень|ня|ні)",
    "november|noviembre|листопад[аі]?",
    "december|diciembre|груд(?:ень|ня|ні)",
)
_MONTH = "|".join(f"(?P<m{number}>{names})" for number, names in enumerate(_MONTHS, 1))
_DAY = r"\d\d?(?=(?:st|nd|rd|th)?\b)"
_WORDED = re.compile(
    rf"(?:\b(?P<before>{_DAY})\w*(?:-го)? (?:of |de )?)?\b(?:{_MONTH})\b"
    rf"(?: (?P<after>{_DAY})\w*)?(?:,? (?:of |del? )?(?P<year>\d{{4}})\b(?: року)?)?",
    re.IGNORECASE,
)
_ISO = re.compile(r"(?<![\w-])(\d{4})-(\d\d)-(\d\d)(?![\w-])")
_WEEKDAYS = (
    "monday|lunes|понеділ(?:ок|ка)",
    "tuesday|martes|вівтор(?:ок|ка)",
    "wednesday|mi[eé]rcoles|серед[аиу]",
    "thursday|jueves|четвер(?:га)?",
    "friday|viernes|п['’ʼ]?ятниц[яію]",
    "saturday|s[aá]bado|субот[аиу]",
    "sunday|domingo|неділ[яію]",
)
_WEEKDAY = re.compile(
    r"\b(?P<last>last |pasado |минул\w+ )?(?:{})\b(?P<passed> pasado\b)?(?! que viene| próximo)".format(
        "|".join(f"(?P<d{number}>{names})" for number, names in enumerate(_WEEKDAYS))
    ),
    re.IGNORECASE,
)
_UNITS = {
    "day": "days?|d[ií]as?|день|дн(?:і|ів|я)",
    "week": "weeks?|semanas?|тиждень|тижн(?:я|і|ів)",
    "month": "months?|mes(?:es)?|місяц(?:ь|я|і|ів)",
    "year": "years?|años?|рік|ро(?:ку|ці|ки|ків)",
}
_UNIT = "(?:{})".format("|".join(f"(?P<{unit}>{names})" for unit, names in _UNITS.items()))
_COUNTS = {
    word: number
    for number, words in enumerate(("a one un una", "two dos два дві", "three tres три", "four cuatro чотири"), 1)
    for word in words.split()
}
_COUNT = rf"(?:(?P<count>\d{{1,3}}|{'|'.join(_COUNTS)}) )?"
_RELATIVE = [
    (re.compile(rf"\b(?:{words})\b(?:['’]s\b)?", re.IGNORECASE), back, rolls)
    # How many units back it is, unless it has a count; and whether it reaches from then until now.
    for words, back, rolls in (
        ("(?:the )?day before yesterday|anteayer|antier|antes de ayer|позавчора", 2, False),
        (r"yesterday(?: morning| afternoon| evening)?|last night|ayer|anoche|[ву]чора(?:шн\w+)?", 1, False),
        (r"today|this (?:morning|afternoon|evening)|hoy|esta (?:mañana|tarde)|сьогодні(?:шн\w+)?", 0, False),
        (rf"(?:(?:in|over|during|for) the last|(?:the )?past|last(?= \d)) {_COUNT}{_UNIT}(?! of\b)", 1, True),
        (rf"(?:(?:l[oa]s?|el) [uú]ltim[oa]s?|за останн\w+) {_COUNT}{_UNIT}(?! del?\b)", 1, True),
        (rf"{_COUNT}{_UNIT} (?:ago|тому)", 1, False),
        (rf"hace {_COUNT}{_UNIT}", 1, False),
        (rf"(?:(?<!the )last|минул\w+|pasad[oa]) (?!day){_UNIT}(?! of\b)", 1, False),
        (rf"{_UNIT} pasad[oa]", 1, False),
        (rf"(?:this|est[ae]|цього|цьому|цей) {_UNIT}", 0, False),
    )
]
_LEAD_IN = re.compile(
    r"(?:\b(?P<never>(?:before|after|until|by|next|antes del?|después del?|hasta|para|próximo|до|після|наступн\w+)"
    r"(?: the| el| la)?)"
    r"|\b(?P<since>since(?: the)?|desde(?: el| la)?|починаючи з)"
    r"|\b(?P<on>(?:on|in|during|from)(?: the)?|(?:en |durante )?el|en|durante|[ву]|за)"
    r"|\b(?P<of>of|del?|(?:de |en )?la|на|з|від)) $",
    re.IGNORECASE,
)
_LEAD_IN_CHARACTERS = 20
# People speak of a day on its eve, and for a week afterwards.
_DAYS_AFTER = range(-1, 8)
_YEARS_BETWEEN_LEAP_DAYS = 8
_MOST_PERIODS = 4


@dataclass(frozen=True)
class Date:
    year: int | None
    month: int
    day: int | None

    def is_spoken_of(self, time: datetime, text: str) -> bool:
        """Whether a message of that time, or with that text, may be about it."""
        # The last week of a month is spoken of in the next.
        spans = _DAYS_AFTER if self.day else (0, _DAYS_AFTER[-1])
        days = (time - timedelta(span) for span in spans if MINYEAR < time.year < MAXYEAR)
        return any(
            day.month == self.month and self.year in (None, day.year) and self.day in (None, day.day) for day in days
        ) or any(each.month == self.month and self.day in (None, each.day or self.day) for _, each in _dates_in(text))


@dataclass(frozen=True)
class Period:
    since: int
    until: int
    """Both ends count."""
    words: tuple[int, int]
    """Where the query names it."""
    is_when_said: bool = True
    """False for "the 5 June deadline", which may have been set at any time."""
    date: Date | None = None
    weekday: int | None = None

    @property
    def is_relative(self) -> bool:
        """If not, a text of any time may name it in the same words."""
        return self.date is None and self.weekday is None

    @property
    def widened(self) -> tuple[int, int]:
        """While a date is spoken of."""
        before, after = (_DAYS_AFTER[0], _DAYS_AFTER[-1]) if self.date else (0, 0)
        return self.since + before * DAY, self.until + after * DAY

    def holds(self, time: int) -> bool:
        return self.since <= time <= self.until

    def is_the_day_in(self, text: str, said_at: int) -> bool:
        if not (self.date and self.date.day):
            return False
        named = (each.date for each in periods_in(text, to_datetime(said_at)) if each.date)
        return any((each.month, each.day) == (self.date.month, self.date.day) for each in named)

    def is_spoken_of(self, time: int, text: str) -> bool:
        if self.holds(time) or self.is_relative:
            return self.holds(time)
        if self.date:
            return self.date.is_spoken_of(to_datetime(time), text)
        return any(each[f"d{self.weekday}"] for each in _WEEKDAY.finditer(text))


def periods_in(text: str, asked_at: datetime) -> list[Period]:
    """Days begin at midnight in the zone of `asked_at`, and weeks on Monday."""
    today, found = asked_at.replace(hour=0, minute=0, second=0, microsecond=0), list[Period]()
    for period in (*_relative(text, today), *_dated(text, today), *_weekdays(text, today)):
        start, end = period.words
        lead = _LEAD_IN.search(text, max(start - _LEAD_IN_CHARACTERS, 0), start)
        role = lead and lead.lastgroup
        if len(found) == _MOST_PERIODS or any(start < each.words[1] and each.words[0] < end for each in found):
            continue
        is_when_said = role != "never" and (period.is_when_said or role in ("on", "since"))
        if role == "never" and not period.date:
            continue
        until = max(to_micros(today + timedelta(1)) - 1, period.until) if role == "since" else period.until
        words = (lead.start() if lead and is_when_said else start), end
        found.append(replace(period, until=until, words=words, is_when_said=is_when_said))
    return found


def _span(first: datetime, unit: str, length: int = 1) -> tuple[int, int]:
    return to_micros(first), to_micros(_shifted(first, unit, length)) - 1


def _shifted(day: datetime, unit: str, count: int) -> datetime:
    """The start of the unit that is so many after that day's."""
    if unit in ("day", "week"):
        return day + timedelta(count if unit == "day" else 7 * count - day.weekday())
    years, month = divmod(day.month - 1 + count, 12) if unit == "month" else (count, 0)
    return day.replace(year=day.year + years, month=month + 1, day=1)


def _relative(text: str, today: datetime) -> Iterator[Period]:
    for pattern, back, rolls in _RELATIVE:
        # With a capital in mid-sentence it is part of a name: USA Today.
        for each in (each for each in pattern.finditer(text) if not (each[0].istitle() and _follows_name(each))):
            said = each.groupdict()
            unit, count = next((name for name in _UNITS if said.get(name)), "day"), (said.get("count") or "").lower()
            far = int(count) if count.isdecimal() else _COUNTS.get(count, back)
            with suppress(ValueError, OverflowError):
                if rolls:
                    days = far * {"day": 1, "week": 7, "month": 31, "year": 366}[unit]
                    yield Period(*_span(today - timedelta(days), "day", days + 1), each.span())
                else:
                    yield Period(*_span(_shifted(today, unit, -far), unit), each.span())


def _follows_name(words: re.Match[str]) -> bool:
    before = words.string[max(words.start() - _LEAD_IN_CHARACTERS, 0) : words.start()].split()
    return bool(before) and before[-1][0].isupper()


def _dates_in(text: str) -> Iterator[tuple[re.Match[str], Date]]:
    yield from ((each, Date(*map(int, each.groups()))) for each in _ISO.finditer(text))
    for each in _WORDED.finditer(text):
        month = next(number for number in range(1, 13) if each[f"m{number}"])
        day, year = each["before"] or each["after"], each["year"]
        yield each, Date(int(year) if year else None, month, int(day) if day else None)


def _dated(text: str, today: datetime) -> Iterator[Period]:
    """Without a year it is the latest that has begun."""
    for words, date in _dates_in(text):
        for year in [date.year] if date.year else range(today.year, today.year - _YEARS_BETWEEN_LEAP_DAYS - 1, -1):
            with suppress(ValueError, OverflowError):
                first = today.replace(year=year, month=date.month, day=date.day or 1)
                if MINYEAR < year < MAXYEAR - 1 and (date.year or first <= today):
                    # Ukrainian needs no preposition: 5 червня.
                    is_when_said = bool(date.day) and not words[0].isascii()
                    yield Period(*_span(first, "day" if date.day else "month"), words.span(), is_when_said, date)
                    break


def _weekdays(text: str, today: datetime) -> Iterator[Period]:
    for each in _WEEKDAY.finditer(text):
        weekday = next(number for number in range(7) if each[f"d{number}"])
        is_past = bool(each["last"] or each["passed"])
        back = (today.weekday() - weekday) % 7 or 7 * is_past
        yield Period(*_span(today - timedelta(back), "day"), each.span(), is_past, weekday=weekday)
