"""Finds and orders documents by name. SQLite's `lower` knows only ASCII, and PostgreSQL's only its locale."""

import unicodedata
from collections import defaultdict
from functools import cache
from typing import Any, Literal

from sqlalchemy import case, func, or_

from rag_ingest_dagster.domain.visibility import CONFIDENTIAL
from rag_ingest_dagster.stores.ledger.schema import documents

Sort = Literal["newest", "oldest", "name", "-name"]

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
_APOSTROPHES = "'’ʼ"
_END_OF_CASED_LETTERS = 0x1F000


def unless_confidential(value: Any) -> Any:
    """What the index withholds of a confidential document must not show in a match or an order either."""
    return case((documents.c.visibility != CONFIDENTIAL, value))


_TITLE = unless_confidential(documents.c.state["title"].as_string())


def _translated(text: Any, table: dict[str, str]) -> Any:
    return func.translate(text, "".join(table), "".join(table.values()))


@cache
def _same_letters() -> dict[str, str]:
    groups: dict[str, str] = defaultdict(str, {"'": _APOSTROPHES[1:]})
    for letter in map(chr, range(_END_OF_CASED_LETTERS)):
        if letter.lower() != letter.upper() or letter == "'":
            groups[letter.casefold()] += letter
    return {letter: group for group in groups.values() for letter in group}


def with_name_part(part: str, with_text: Any) -> Any:
    """In its id, or in the title of one that meets `with_text`, in any letter case."""
    conditions, names = [], (documents.c.source_id, case((with_text, _TITLE)))
    # macOS writes the accents of a file's name as characters of their own.
    for form in sorted({unicodedata.normalize("NFC", part), unicodedata.normalize("NFD", part)}):
        groups = [_same_letters().get(letter, letter) for letter in form]
        table = {other: group[0] for group in groups for other in group[1:]}
        wanted = "".join(group[0] for group in groups)
        conditions += [_translated(name, table).contains(wanted, autoescape=True) for name in names]
    return or_(*conditions)


def in_order(sort: Sort, *, is_sqlite: bool) -> Any:
    if sort in ("newest", "oldest"):
        return documents.c.position.desc() if sort == "newest" else documents.c.position
    name = _translated(func.coalesce(_TITLE, documents.c.source_id), _RANKS).collate("BINARY" if is_sqlite else "C")
    return name if sort == "name" else name.desc()
