"""What a word that no text has may stand for: a word one slip away, two words, or the end of a compound.

There is no vocabulary to look these up in, since one would hold words that a caller may not read. The index is asked
for all of them at once, and the hits show which exist.
"""

import string
from collections.abc import Iterator
from itertools import pairwise

from rag_ingest_dagster.text.dictionary import is_known
from rag_ingest_dagster.text.stop_words import is_stop_word
from rag_ingest_dagster.text.words import folded, words

# A shorter word is one slip away from too many others.
_LETTERS = range(4, 25)
_ALPHABETS = (string.ascii_lowercase, "абвгґдеєжзиіклмнопрстуфхцчшщьюя")
_LEAST_TO_DROP, _LEAST_TO_REPLACE = 5, 6
_END_LETTERS = (7, 4)
_LEAST_HEAD = 3
_COMPOUND_LETTERS = range(8, 65)


def may_be_misspelt(word: str) -> bool:
    return word.isalpha() and len(folded(word)) in _LETTERS


def _slips(word: str) -> set[str]:
    alphabet = next((each for each in _ALPHABETS if word[0] in each), "")
    found = set()
    for head, rest in ((word[:at], word[at:]) for at in range(len(word) + 1)):
        found |= {head + rest[1:2] + rest[:1] + rest[2:], *(head + letter + rest for letter in alphabet)}
        if len(word) >= _LEAST_TO_DROP:
            found.add(head + rest[1:])
        if len(word) >= _LEAST_TO_REPLACE:
            found.update(head + letter + rest[1:] for letter in alphabet)
    return {each for each in found if each != word and not is_stop_word(each)}


def _ends(word: str, least_head: int) -> list[str]:
    return [f"0{word[-size:]}" for size in _END_LETTERS if len(word) - size >= least_head]


def compound_ends(word: str) -> list[str]:
    """The terms by which a long word in Latin letters that no dictionary has is found from its last part."""
    bare = folded(word)
    is_compound = len(bare) in _COMPOUND_LETTERS and bare.isascii() and bare.isalpha() and not is_known(word)
    return _ends(bare, _LEAST_HEAD) if is_compound else []


def guesses(word: str) -> list[str]:
    """The terms to ask the index for. A word of the dictionaries is no slip."""
    bare = folded(word)
    if is_known(word):
        return _ends(bare, 0)[:1]
    halves = (half for at in range(2, len(bare) - 1) for half in (bare[:at], bare[at:]))
    return [*_ends(bare, 0)[:1], *sorted(_slips(bare)), *(half for half in halves if not is_stop_word(half))]


def meant_by(word: str, texts: list[str]) -> Iterator[str]:
    """What it may stand for in these texts, once for each time."""
    bare, known = folded(word), is_known(word)
    slips = set() if known else _slips(bare)
    for text in texts:
        found = [(folded(text[each.start : each.end]), each) for each in words(text)]
        for written, each in found:
            if not slips.isdisjoint(each.terms) or written[_LEAST_HEAD:].endswith(bare):
                yield text[each.start : each.end].lower()
        if not known:
            yield from (f"{first} {second}" for (first, _), (second, _) in pairwise(found) if first + second == bare)
