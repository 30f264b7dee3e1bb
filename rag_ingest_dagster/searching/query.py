"""What a query asks for in so many words: phrases, codes, a document's name, an author, a date."""

import re
from collections.abc import Callable, Collection, Sequence

from rag_ingest_dagster.domain.chunks import IngestChunk
from rag_ingest_dagster.domain.records import cached
from rag_ingest_dagster.domain.search import SearchFilter
from rag_ingest_dagster.domain.users import Person, name_words
from rag_ingest_dagster.searching.dates import Period
from rag_ingest_dagster.searching.matches import telling_stems
from rag_ingest_dagster.searching.wording import all_terms
from rag_ingest_dagster.text import exact
from rag_ingest_dagster.text.keywords import as_phrase, has_phrase, query_words, searched_parts, spaced
from rag_ingest_dagster.text.stop_words import STOP_WORDS
from rag_ingest_dagster.text.words import numbers, signed_terms

QUOTED = re.compile(r'["“„«]([^"“”„«»]+)["”“»]')
_MAX_PHRASES = 16
_MAX_WORDS = 64
# Only their order counts.
_ITS_NAME, _WHOLE_CODE, _INSIDE_A_CODE, _ITS_SIGN = 3.5, 2.0, 0.5, 0.25
_MOST_WORDS_WITH_A_SIGN = 3
"""In a longer query, C++ is one word of several, which the answer may well lack."""
# Letters before digits (A7X), or a number too long to be a year or an amount.
_ONE_WORD_CODE = re.compile(r"(?<!\w)(?:(?=[^\W_]*[^\W\d_]\d)[^\W_]{3,}|\d{5,})(?!\w)")
_LETTERS, _DIGITS = re.compile(r"[^\W\d_]+"), re.compile(r"\d+")
_SHAPES_OF_VALUES = frozenset({"0:0", "0:0a", "0.0", "0-0", "0/0", "0-a", "a/a"})
"""Times, amounts and the like. "It moved to 11:00" does answer "is it at 9:30?"."""
_WORD = re.compile(r"\w+")
_WORD_OR_POSSESSIVE = re.compile(r"(\w+)(?:['’]s\b)?")
_LEAST_NAME_LETTERS = 3
# A declined name changes its last letter, and gains up to three: Олена, Олені; Тарас, Тарасові.
_MOST_ENDING_LETTERS = 3


class Query:
    def __init__(
        self,
        text: str,
        with_times: str | None = None,
        periods: Sequence[Period] = (),
        scopes: Sequence[SearchFilter] = (),
        people: Callable[[Collection[str]], list[Person]] = lambda _: [],
    ) -> None:
        """`text` is without the words that name filters and times. `people` finds users by how a name begins."""
        self.text, self.with_times = text, with_times or text
        self.periods, self._people = periods, people
        self.scopes = scopes
        """Each named time in which something was said, as a filter."""
        self.keywords = text
        """What the search by keyword is given."""
        quoted = dict.fromkeys(phrase for phrase in QUOTED.findall(text) if as_phrase(phrase))
        self.phrases = tuple(quoted)
        self.stems = telling_stems(text)
        self._name = exact.plain_name(self.with_times)
        self._meant: dict[str, frozenset[str]] = {}
        self.authors: set[str] = set()
        self.author_ids: set[str] = set()
        """Those whom it calls by a name that their messages need not have."""
        self.subject = text
        """What is embedded. With an author's name in it, all that this author wrote would seem to match."""

    @property
    def store_phrases(self) -> tuple[str, ...]:
        """Those that are worth a condition in the store."""
        return self.phrases[:_MAX_PHRASES]

    @cached
    def _codes(self) -> dict[str, re.Pattern[str]]:
        return {code: re.compile(rf"(?<![^\W_])v?{re.escape(code)}(?![^\W_])") for code in _codes_in(self.with_times)}

    def has_phrases(self, chunk: IngestChunk) -> bool:
        return all(any(has_phrase(part, phrase) for part in searched_parts(chunk)) for phrase in self.phrases)

    def read_as(self, word: str, meant: str) -> None:
        """Lets other words stand for a misspelt one."""
        self._meant[word] = all_terms(meant)
        self.keywords += f" {meant}"
        self.stems |= self._meant[word]

    @cached
    def words(self) -> list[frozenset[str]]:
        """For each telling word of its subject, the terms that stand for it. Read once its authors are found."""
        found = (terms.union(self._meant.get(word, ())) for word, terms in query_words(self.subject).items())
        return list(dict.fromkeys(found))[:_MAX_WORDS]

    @cached
    def _signs(self) -> set[str]:
        """The terms of C++ or .NET, or of a lone C, which the index cannot tell from them."""
        words = query_words(self.subject)
        letter = {word for word in words if len(words) == len(word) == 1 and word.isalpha()}
        return signed_terms(self.subject) | letter if len(words) <= _MOST_WORDS_WITH_A_SIGN else set()

    def words_in(self, terms: frozenset[str]) -> set[frozenset[str]]:
        return {forms for forms in self.words if not forms.isdisjoint(terms)}

    def exactness(self, text: str, source: object) -> float:
        """Most for the document that the query names; else by the share of the query's codes that the text has."""
        if isinstance(source, IngestChunk) and self._name in exact.names_of(source):
            return _ITS_NAME
        if not self._codes:
            return _ITS_SIGN * len(self._signs & all_terms(text)) / len(self._signs) if self._signs else 0.0
        parts = searched_parts(source) if isinstance(source, IngestChunk) else [text]
        text = _with_numbers("\n".join(parts))
        inside = [code for code, pattern in self._codes.items() if code in text and pattern.search(text)]
        whole = exact.codes(text) | set(_ONE_WORD_CODE.findall(text)) if inside else set()
        # Within a longer one, as 2.3.1 is in 2.3.1-rc2 or a path is in a URL, it may be another thing.
        return sum(_WHOLE_CODE if code in whole else _INSIDE_A_CODE for code in inside) / len(self._codes)

    def misses_its_codes(self, text: str) -> bool:
        """Times and plain amounts do not count."""
        plain = exact.plain_hyphens(text.casefold())
        wanted = [pattern for code, pattern in self._codes.items() if _shape(code) not in _SHAPES_OF_VALUES]
        return bool(wanted) and not any(pattern.search(plain) for pattern in wanted)

    def has_only_a_twin(self, text: str) -> bool:
        """Whether the text has a code that is shaped as one of the query's, and none of the query's of that shape."""
        if not self._codes:
            return False
        plain = _with_numbers(text)
        met = {_shape(code) for code, pattern in self._codes.items() if pattern.search(plain)}
        unmet = set(map(_shape, self._codes)) - met - _SHAPES_OF_VALUES
        return not unmet.isdisjoint(map(_shape, _codes_in(plain)))

    def names_time(self, said_at: int, text: str) -> bool:
        return bool(self.periods) and any(period.is_spoken_of(said_at, text) for period in self.periods)

    def asks_of(self, said_at: int) -> bool:
        """Whether it asks what was said at that time."""
        return any(period.is_when_said and period.holds(said_at) for period in self.periods)

    def asks_of_day_in(self, text: str, said_at: int) -> bool:
        return any(period.is_when_said and period.is_the_day_in(text, said_at) for period in self.periods)

    def find_authors(self, hits: Sequence[IngestChunk]) -> None:
        """Notes which of these messages' authors the query names, and what it says beside their names."""
        authors = {each.author_name for each in hits if each.kind == "message" and each.author_name}
        names = {
            author: [name for name in spaced(author).split() if len(name) >= _LEAST_NAME_LETTERS] for author in authors
        }
        in_full, naming = self._find_people(hits)
        for word in set(_WORD.findall(self.text)) - in_full:
            named = {author for author in authors if any(_is_form_of(word.lower(), name) for name in names[author])}
            if named and not _is_common(word, hits):
                self.authors |= named
                naming.add(word)
        rest = _WORD_OR_POSSESSIVE.sub(lambda word: "" if word[1] in naming else word[0], self.text)
        if naming and set(spaced(rest).split()) - STOP_WORDS:
            self.subject = " ".join(rest.split())

    def _find_people(self, hits: Sequence[IngestChunk]) -> tuple[set[str], set[str]]:
        """Gives the words of users' full names, and all that name a user. One alone names only a hit's author."""
        words = [word for word in _WORD.findall(self.text)[:_MAX_WORDS] if word.lower() not in STOP_WORDS]
        written = " ".join(part for each in hits for part in searched_parts(each)).lower()
        unmet = [word for word in words if word.lower() not in written]
        if len(unmet) < 2 and not any(word[0].isupper() for word in words):
            return set(), set()
        plain = {word: "".join(name_words(word)) for word in words if len(word) >= _LEAST_NAME_LETTERS}
        plain = {word: each for word, each in plain.items() if each and not _is_common(word, hits)}
        beginnings = {
            each if each.isascii() else each[: max(len(each) - _MOST_ENDING_LETTERS - 1, _LEAST_NAME_LETTERS)]
            for each in plain.values()
        }
        naming = {}
        for person in self._people(beginnings):
            names = name_words(" ".join(person.names))
            naming[person.user_id] = {word for word in plain if any(_is_form_of(plain[word], name) for name in names)}
        found = {user_id: said for user_id, said in naming.items() if len(said) > 1}
        taken, authors = set[str]().union(*found.values()), {each.user_id for each in hits}
        found |= {user_id: said for user_id, said in naming.items() if said - taken and user_id in authors}
        self.author_ids = set(found)
        return taken, taken.union(*found.values())

    def names_author(self, author: str | None, author_name: str | None) -> bool:
        return author in self.author_ids or author_name in self.authors


def _with_numbers(text: str) -> str:
    """As codes are compared, and with each number that it writes in groups also as one word."""
    return " ".join([exact.plain_hyphens(text.casefold()), *(term for each in numbers(text) for term in each.terms)])


def _codes_in(text: str) -> set[str]:
    compound = exact.codes(text)
    single = _ONE_WORD_CODE.findall(" ".join([text.casefold(), *(each.terms[0] for each in numbers(text))]))
    return compound | {word for word in single if not any(word in code for code in compound)}


def _shape(code: str) -> str:
    """INV-2024-001 is a-0-0."""
    return _DIGITS.sub("0", _LETTERS.sub("a", code))


def _is_common(word: str, hits: Sequence[IngestChunk]) -> bool:
    """Will, Rose and Deploy Bot are not meant by words that others write in lower case too."""
    if not word.islower():
        return False
    pattern = re.compile(rf"(?<![\w@]){re.escape(word)}\b")
    return word in STOP_WORDS or any(pattern.search(each.text) for each in hits)


def _is_form_of(word: str, name: str) -> bool:
    declines = "а" <= name[-1] <= "ї" and len(name) > _LEAST_NAME_LETTERS
    return word == name or (
        declines and word.startswith(name[:-1]) and 0 <= len(word) - len(name) <= _MOST_ENDING_LETTERS
    )
