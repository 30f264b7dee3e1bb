"""Times are whole microseconds since the epoch, so that they order and compare exactly in every store."""

import re
import time
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta

SECOND = 1_000_000
HOUR = 3600 * SECOND
DAY = 24 * HOUR
FOREVER = 2**62
CLOCK_SKEW = 60 * SECOND
"""By how much two sound clocks may differ."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# As seconds this is the year 5138, as milliseconds 1973.
_LEAST_MILLISECONDS = 1e11
# Eight digits alone are an ISO 8601 date.
_EPOCH_TEXT = re.compile(r"(?!\d{8}$)-?\d{1,20}(\.\d+)?$")


def now() -> int:
    return time.time_ns() // 1000


def earliest_time(counted: int, ahead: int | None) -> int:
    """When an event may truly have happened, that was dated so far ahead of its arrival."""
    if not ahead:
        return counted
    return counted - CLOCK_SKEW if ahead <= CLOCK_SKEW else -FOREVER


def to_micros(moment: datetime) -> int:
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH) // timedelta.resolution


def to_datetime(micros: int) -> datetime:
    return _EPOCH + timedelta.resolution * micros


def to_iso(micros: int) -> str:
    return to_datetime(micros).isoformat()


def parse_time(value: object) -> int:
    """Reads ISO 8601 (UTC without an offset), or epoch seconds or milliseconds. Raises `ValueError`."""
    if isinstance(value, str) and _EPOCH_TEXT.match(value.strip()):
        value = float(value)
    try:
        if isinstance(value, str):
            micros = to_micros(datetime.fromisoformat(value.strip().upper()))
        elif isinstance(value, int | float) and not isinstance(value, bool):
            micros = round(value * (1000 if abs(value) >= _LEAST_MILLISECONDS else SECOND))
        else:
            raise ValueError("not a time")
        to_datetime(micros)
    except OverflowError:
        raise ValueError("out of range") from None
    return micros


def parse_end(value: object) -> int:
    """As `parse_time`, for the end of a span: a date alone is that day's last moment."""
    start = parse_time(value)
    with suppress(ValueError):
        date.fromisoformat(value.strip().upper() if isinstance(value, str) else "")
        return start + DAY - 1
    return start
