"""Finds and orders documents by name. SQLite's `lower` knows only ASCII, and PostgreSQL's only its locale."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from typing import Any, Literal

from sqlalchemy import and_, case, func, or_, select

from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.stores.ledger.schema import documents

Sort = Literal["newest", "oldest", "name", "-name", "written"]

# Letters that share a place are written together.
_ALPHABET = (
    "aáàâäã b cç d eéèêë f g h iíìîï j k l m n ñ oóòôöõ p q r s t uúùûü v w x y z "
    "а б в г ґ д её є ж з и і ї й к л м н о п р с т у ф х ц ч ш щ ъ ы ь э ю я"
)
# Above digits and punctuation, so that those come first.
_FIRST_RANK = 0x100
_RANKS = {
    letter: chr(rank) for rank, same in enumerate(_ALPHABET.split(), _FIRST_RANK) for letter in same + same.upper()
}
# Those that Unicode does not take apart.
_PLAIN = {"’": "'", "ʼ": "'", "ł": "l", "ø": "o", "đ": "d", "ı": "i"}
_ACCENT = "\u0301"
_ACCENTS = dict.fromkeys(map(chr, range(0x300, 0x370)), _ACCENT)
_MOST_WORDS = 8
_END_OF_CASED_LETTERS = 0x1F000


def unless_confidential(value: Any) -> Any:
    """What the index withholds of a confidential document must not show in a match or an order either."""
    return case((documents.c.visibility != CONFIDENTIAL, value))


_TITLE = unless_confidential(documents.c.state["title"].as_string())


def _translated(text: Any, table: dict[str, str]) -> Any:
    return func.translate(text, "".join(table), "".join(table.values()))


def _plain(text: str) -> str:
    """Without case and accents."""
    letters = unicodedata.normalize("NFD", text).casefold()
    return "".join(_PLAIN.get(each, each) for each in letters if each not in _ACCENTS)


@cache
def _same_letters() -> dict[str, str]:
    groups: dict[str, str] = defaultdict(str)
    for letter in map(chr, range(_END_OF_CASED_LETTERS)):
        if letter.lower() != letter.upper() or letter in ("'", *_PLAIN):
            groups[_plain(letter)] += letter
    return {letter: group for group in groups.values() for letter in group}


def _having(name: Any, word: str) -> Any:
    groups = [_same_letters().get(letter, letter) for letter in word if letter not in _ACCENTS]
    table = _ACCENTS | {other: group[0] for group in groups for other in group[1:]}
    # macOS writes the accents of a file's name as characters of their own.
    plain = func.replace(_translated(name, table), _ACCENT, "")
    return plain.contains("".join(group[0] for group in groups), autoescape=True)


def with_name_part(part: str, with_text: Any) -> Any:
    """Each word is in its id, or in the title of one that meets `with_text`, whatever the case and accents."""
    names = documents.c.source_id, case((with_text, _TITLE))
    # Each costs a reading of every name, so the end of a long one counts as one word.
    words = unicodedata.normalize("NFC", part).split(maxsplit=_MOST_WORDS - 1)
    return and_(*(or_(*(_having(name, word) for name in names)) for word in words))


def of_kinds(kinds: Sequence[str]) -> Any:
    return documents.c.kind.in_(kinds)


def written_by(user_id: str, with_text: Any) -> Any:
    return (documents.c.state["user_id"].as_string() == user_id) & with_text


def files_in_folders(team_id: str) -> Any:
    """A query for the source ids of those that serve."""
    theirs = documents.c.team_id == team_id, of_kinds(["media"]), documents.c.listed, documents.c.state.is_not(None)
    return select(documents.c.source_id).where(*theirs, documents.c.source_id.contains("/"))


def in_order(sort: Sort, *, is_sqlite: bool) -> Any:
    if sort in ("newest", "oldest"):
        return documents.c.position.desc() if sort == "newest" else documents.c.position
    if sort == "written":
        return func.coalesce(*(documents.c.state[each].as_float() for each in ("first_at", "created_at")), 0).desc()
    name = _translated(func.coalesce(_TITLE, documents.c.source_id), _RANKS).collate("BINARY" if is_sqlite else "C")
    return name if sort == "name" else name.desc()
