"""What a word alone tells of whether it is a name."""

import re
from collections.abc import Iterator
from functools import lru_cache

from rag_ingest_dagster.text.dictionary import has_plural, is_in_lower_case, is_known, is_ordinary, may_be_a_verb
from rag_ingest_dagster.text.profiles.name_words import OPENERS
from rag_ingest_dagster.text.stop_words import STOP_WORDS

# To a dictionary the days and months are names, and it lacks the noises of chat.
_NO_NAME = re.compile(
    r"""(?:mon|tues|wednes|thurs|fri|satur|sun)days? | mon|tue|wed|thu|fri|sat|sun | [ap]m
    | jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sept?|oct|nov|dec
    | (?:septem|octo|novem|decem)ber | [kmgt]i?b
    | fyi|asap|btw|tbd|todo|eod|imh?o|lgtm|omg|thx|ps|ok|rofl|dunno
    | (?:a?h[aem]){2,}h? | [aeou]+[hm]{2,} | hm+ | .*([a-hj-wyz])\1\1.*
    | \w+'(?:ll|ve|re|d|m|t) | (?:do|does|did|is|was|are|have|has|[cw]ould|should)nt | [tw]hats""",
    re.VERBOSE,
)
_LOWER_CASE_LETTERS = range(4, 25)
_LEAST_TO_DROP = 6
_ACCENTED = str.maketrans("aeioun", "áéíóúñ")
_PRONOUN = re.compile(r"(?<=[aei]r)(?:[ms]e|nos|l[aeo]s?)$")


def is_never_a_name(word: str) -> bool:
    word = word.lower()
    return len(word) == 1 or word in OPENERS or word in STOP_WORDS or bool(_NO_NAME.fullmatch(word))


def is_everyday(word: str) -> bool:
    """Unlikely as a name, as `release` is. Things are often named by plain nouns, such as `kestrel`."""
    return is_never_a_name(word) or (is_ordinary(word) and may_be_a_verb(word))


def may_begin_a_name(word: str, following: str, language: str | None) -> bool:
    """Of an ordinary word: Hotel Miramonte and Green Valley are names, and Ping Priya and Hello Ada are not."""
    return is_ordinary(following, language) or is_a_plain_noun(word)


def is_a_plain_noun(word: str) -> bool:
    return has_plural(word) and not is_everyday(word)


@lru_cache(maxsize=16_384)
def is_a_name_in_lower_case(word: str) -> bool:
    """One that the dictionaries have only with a capital, or an ASCII word that they lack: `lisbon`, `kafka`."""
    if len(word) not in _LOWER_CASE_LETTERS or is_in_lower_case(word) or is_never_a_name(word):
        return False
    return is_known(word) or (word.isascii() and not any(map(is_in_lower_case, _mended(word))))


def _mended(word: str) -> Iterator[str]:
    """The ordinary words that it may be, typed in haste or with a Spanish pronoun."""
    yield _PRONOUN.sub("", word)
    for head, letter, rest in ((word[:at], word[at], word[at + 1 :]) for at in range(len(word))):
        yield head + letter.translate(_ACCENTED) + rest
        yield head + rest[:1] + letter + rest[1:]
        if len(word) >= _LEAST_TO_DROP:
            yield head + rest
