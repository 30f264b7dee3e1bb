"""Tells a hyphen that only breaks a word at a line's end from one that was typed: stor-age, but long-term."""

import collections
import dataclasses
import functools
import itertools
import re
from collections.abc import Container, Sequence

from rag_ingest_dagster.domain.text import Block

BREAK = "\ufdde"
"""Stands for a hyphen and the line break after it, until the whole text is known."""

_WORD = re.compile(rf"[^\W_]++(?>[-‐{BREAK}][^\W_]++)*+")
_BROKEN = re.compile(rf"(?<!\S)[^\s{BREAK}]*+{BREAK}\S*+")
_BETWEEN_PARTS = re.compile(r"[\W_]")
_ADDRESS = re.compile(r"://|^\W?www\.|\w@\w|\w_\w|^\W?/\w|\w\\\w|\w\.[a-z]{2,4}\b")
_CONJUNCTIONS = ("і", "й", "або", "y", "o")
_MAX_TOKEN = 500
_SAMPLE_WORDS = 2000
_ENGLISH_SHARE = 0.7
# Each of these is a word, and also the start or end of countless others that no word list has.
_ENGLISH_PREFIX = re.compile(
    "anti|auto|bio|con|counter|de|dis|en|hyper|inter|m[ai]cro|meta|mis|mono|multi|out|over|per|poly|pr[eo]|re|semi|sub"
    "|super|trans|un|under"
)
_ENGLISH_SUFFIX = re.compile("able|age|al|ally|ant|ate|t?ed|ers?|es|ful|ings?|is[mt]|less|ly|ness|or|ship")
_COMPOUND = re.compile(
    r"(?:будь|казна|хтозна|віце|інтернет|бізнес|онлайн|єр)-.{2,}|.+-(?:небудь|будь|таки)"
    r"|по-(?:перше|друге|третє|.{3,}(?:ськи|цьки))"
    r"|(?!загально|сільсько|низько)\w{3,}(?:ово|ево|ьно|чно|йно|рно|тно|ько|дно)-\w{4,}(?:[иії]й|ого|ому|[иі][хм]|ої|[нвк][аеіу])"
    # A Spanish word has no syllables after such an ending, but for those of an adverb.
    r"|\w*[áéíóú]\w{1,3}(?:ic|ul|im)[oa]-(?!mente$)\w{4,}"
)


def mended(blocks: Sequence[Block]) -> list[Block]:
    blocks = _carried_back(blocks)
    if not any(BREAK in block.text for block in blocks):
        return list(blocks)
    usage = _Usage(blocks)
    return [
        dataclasses.replace(block, text=_BROKEN.sub(usage.mend, block.text)) if BREAK in block.text else block
        for block in blocks
    ]


def _carried_back(blocks: Sequence[Block]) -> list[Block]:
    """A word that runs on to the next column or page is finished where it began."""
    joined: list[Block] = []
    above = None
    for block in blocks:
        if above and above.kind == block.kind == "paragraph" and _runs_on(above.text, block.text):
            end, *rest = block.text.split(maxsplit=1)
            joined[-1] = dataclasses.replace(above, text=above.text[:-1] + BREAK + end)
            joined += [dataclasses.replace(block, text=text) for text in rest]
            above = joined[-1] if rest else None
        else:
            joined.append(above := block)
    return joined


def _runs_on(above: str, below: str) -> bool:
    if not above.endswith(("-", "‐", BREAK)) or not above[-2:-1].isalnum():
        return False
    # A number of one or two digits may be that of the page.
    return below[:1].islower() or (not above[-2].islower() and len(below) > 2 and below[:3].isdecimal())


class _Usage:
    """How the document spells its words where no line ends in them."""

    def __init__(self, blocks: Sequence[Block]) -> None:
        self._words: collections.Counter[str] = collections.Counter()
        self._pairs: collections.Counter[tuple[str, str]] = collections.Counter()
        for word, count in collections.Counter(w for b in blocks for w in _WORD.findall(b.text.lower())).items():
            if BREAK not in word:
                parts = re.split("[-‐]", word)
                self._words.update(dict.fromkeys(parts, count))
                self._pairs.update(dict.fromkeys(itertools.pairwise(parts), count))

    def mend(self, token: re.Match[str]) -> str:
        if len(token[0]) > _MAX_TOKEN:
            return token[0].replace(BREAK, "")
        text, *rests = token[0].split(BREAK)
        for index, rest in enumerate(rests):
            text += self._between(text, "".join(rests[index:])) + rest
        return text

    def _between(self, before: str, after: str) -> str:
        start, end = _BETWEEN_PARTS.split(before)[-1], _BETWEEN_PARTS.split(after)[0]
        left, right = start.lower(), end.lower()
        # Pre- and post-harvest. In Ukrainian and Spanish a longer conjunction may be a word's last syllable.
        if after in _CONJUNCTIONS or (after in ("and", "or") and self._is_english and left + right not in _english()):
            return "" if self._words[left + right] else "- "
        if not start.isalpha() or not end.isalpha():
            return "-"
        hyphenated, whole = self._pairs[left, right], self._words[left + right]
        if hyphenated != whole:
            return "-" if hyphenated > whole else ""
        # Nobody breaks a word after or before one letter, nor where its letter case changes.
        if len(start) == 1 or len(end) == 1 or (end[0].isupper() != start[-1].isupper()):
            return "-"
        if self._is_english_word(left + right):
            return ""
        if _ADDRESS.search(before + after) or _COMPOUND.fullmatch(f"{left}-{right}"):
            return "-"
        if start.isupper() and max(len(start), len(end)) <= 3:
            return "-"
        if _ENGLISH_PREFIX.fullmatch(left) or _ENGLISH_SUFFIX.fullmatch(right):
            return ""
        return "-" if self._is_english_word(left) and self._is_english_word(right) else ""

    def _is_english_word(self, word: str) -> bool:
        return word.isascii() and self._is_english and word in _english()

    @functools.cached_property
    def _is_english(self) -> bool:
        """Halves of Spanish words are often English words."""
        sample = [(word, count) for word, count in self._words.most_common(_SAMPLE_WORDS) if word.isalpha()]
        known = sum(count for word, count in sample if word.isascii() and word in _english())
        return known >= _ENGLISH_SHARE * sum(count for _, count in sample)


@functools.cache
def _english() -> Container[str]:
    # Most files never get this far, and the list takes a third of a second to load.
    from spellchecker import SpellChecker

    return frozenset(SpellChecker(language="en").word_frequency.keys())
