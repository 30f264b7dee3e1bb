"""The month or day that a query names, in English, Spanish, Ukrainian or ISO 8601."""

import re
from dataclasses import dataclass
from datetime import MAXYEAR, MINYEAR, datetime, timedelta

_MONTHS = (
    "january|enero|січ(?:ень|ня|ні)",
    "february|febrero|лют(?:ий|ого|ому)",
    "march|marzo|берез(?:ень|ня|ні)",
    "april|abril|квіт(?:ень|ня|ні)",
    # In lower case it is a verb.
    r"(?<!^)(?-i:May)|(?<=\d )may|(?<=in )may|mayo|трав(?:ень|ня|ні)",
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
    rf"(?:\b(?P<before>{_DAY})\w* (?:of |de )?)?\b(?:{_MONTH})\b"
    rf"(?: (?P<after>{_DAY})\w*)?(?:,? (?:of |del? )?(?P<year>\d{{4}})\b)?",
    re.IGNORECASE,
)
_ISO = re.compile(r"(?<![\w-])(\d{4})-(\d\d)-(\d\d)(?![\w-])")
# People speak of a day on its eve, and for a week afterwards.
_DAYS_AFTER = range(-1, 8)


@dataclass(frozen=True)
class Period:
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
        ) or any(each.month == self.month for each in periods_in(text))


def periods_in(text: str) -> list[Period]:
    found = [Period(*map(int, date)) for date in _ISO.findall(text)]
    for date in _WORDED.finditer(text):
        month = next(number for number in range(1, 13) if date[f"m{number}"])
        day, year = date["before"] or date["after"], date["year"]
        found.append(Period(int(year) if year else None, month, int(day) if day else None))
    return found
