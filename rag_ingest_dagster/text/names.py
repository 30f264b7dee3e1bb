"""Finds proper names without a model, for the name profile and for the graph."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from rag_ingest_dagster.text.cues import is_a_plain_noun, is_never_a_name, may_begin_a_name
from rag_ingest_dagster.text.dictionary import is_ordinary, language_of
from rag_ingest_dagster.text.profiles.declension import nominative
from rag_ingest_dagster.text.profiles.name_words import ABBREVIATIONS, OPENERS, PARTICLES, TITLES
from rag_ingest_dagster.text.profiles.uncased_names import uncased_names

_MAX_NAME_WORDS = 6
_MAX_NAME_CHARACTERS = 80
_MIN_OPENINGS = 3
"""How often a word that only ever opens sentences must do so to pass for a name."""

_WORD = re.compile(r"[^\W\d_]++(?>['-][^\W\d_]++)*+")
_MARKUP = re.compile(r"://\S++|</?[A-Za-z][^<>]*+>|`[^`]*+`")
_SENTENCE_BREAK = re.compile(r"""[.!?…:¿¡"“«„—–|•*>)\t]|(?:^|\s)[-']""")
# Three characters serve as the apostrophe, and Ukrainian books mark stress with a combining accent.
_SPELLING = str.maketrans({"’": "'", "ʼ": "'", "‘": "'", "\u0301": None, "\u00ad": None})
_INITIAL = re.compile(r"\.(?<=\b[A-ZА-ЯІЄ]\.)(?= ?[A-ZА-ЯІЇЄ])|\.(?<=\bSt\.)")
_FIRST = re.compile(r"[,(]| of |$")
_NUMERAL = re.compile("[IVX]+")
# What shows that the words before it are a name, though they open a sentence.
_DEFINES_ONE_WORD = re.compile(r" (?:(?:is|was) (?:an?|the|our)|(?:es|fue) (?:una?|el|la)|— це) ")
_DEFINES_SEVERAL = re.compile(r""" ?\(|["”»]| (?:is|was|has|es|fue|tiene) """)
_MAX_ACRONYM_LETTERS = 6
_WORDS_TELLING_THE_LANGUAGE = 12

_Run = tuple[str, ...]


def proper_names(texts: list[str], *, generous: bool = False) -> Counter[str]:
    """Each name with its mentions, in the order of their first ones.

    A book's list wants only sure names. `generous` is for texts that may say a name just once: it also takes acronyms,
    initials, numerals and `iPhone`, and a word that opens a sentence unless it is an ordinary one.
    """
    return _capitalized_names(texts, generous) + uncased_names(texts)


def _capitalized_names(texts: list[str], generous: bool) -> Counter[str]:
    lower_case: Counter[str] = Counter()
    runs = Counter(run for text in texts for run in _capitalized_runs(text, lower_case, generous))
    if not runs:
        return Counter()
    spellings: Counter[str] = Counter()
    for (run, _), count in runs.items():
        spellings.update(dict.fromkeys(run, count))
    base = {word: word if word.isascii() else nominative(word, spellings) for word in spellings}

    mentions: Counter[str] = Counter()
    mid_sentence: Counter[str] = Counter()
    for (run, opens_sentence), count in runs.items():
        for position, word in enumerate(run):
            mentions[base[word]] += count
            mid_sentence[base[word]] += count if position or not opens_sentence else 0

    language = language_of(islice(lower_case, _WORDS_TELLING_THE_LANGUAGE)) if generous else None

    def is_proper(word: str, following: str = "") -> bool:
        alone = not following
        if word.lower() in OPENERS or (generous and is_never_a_name(word) and (alone or not mid_sentence[base[word]])):
            return False
        if lower_case[word.lower()]:
            return mid_sentence[base[word]] >= lower_case[word.lower()]
        if generous:
            if mid_sentence[base[word]] or not (word[1:].islower() and is_ordinary(word, language)):
                return True
            return not alone and may_begin_a_name(word, following, language or language_of([word.lower()]))
        return mid_sentence[base[word]] > 0 or mentions[base[word]] >= _MIN_OPENINGS

    names: Counter[str] = Counter()
    for (run, opens_sentence), count in runs.items():
        if (opens_sentence or len(run) == 1 or run[0].lower() in OPENERS) and not is_proper(*run[:2]):
            run = run[1:]
        while run and (run[0] in PARTICLES or run[0] == "the" or (generous and all(map(is_never_a_name, run)))):
            run = run[1:]
        name = " ".join(base[word] for word in run)
        if 0 < len(run) <= _MAX_NAME_WORDS and len(name) <= _MAX_NAME_CHARACTERS:
            names[name] += count
    return names


def _capitalized_runs(text: str, lower_case: Counter[str], generous: bool) -> Iterator[tuple[_Run, bool]]:
    """Each run of capitalized words and whether it opens a sentence. Counts all other words in `lower_case`."""
    text = _MARKUP.sub(" ", unicodedata.normalize("NFC", text).translate(_SPELLING))
    if generous:
        text = _INITIAL.sub(" ", text)
    shouted = text.isupper() and " " in text
    run: list[str] = []
    particles: list[str] = []
    opens_sentence = after_title = False
    end = run_end = 0
    for match in _WORD.finditer(text):
        word, gap = match[0].removesuffix("'s"), text[end : match.start()]
        is_title = word.lower() in TITLES
        is_capitalized = word[0].istitle() and not word.isupper() and not word.startswith("I'") and not is_title
        joins = word in PARTICLES
        if generous and word.islower():
            joins = joins or (word == "the" and not opens_sentence)
        elif generous and not is_capitalized and not is_title and not shouted:
            is_capitalized = _is_odd_name(word) if word != "I" else bool(run and _FIRST.match(text, match.end()))
        continues = is_capitalized or (joins and len(particles) < 2)
        if run and not (continues and gap.isspace() and "\t" not in gap):
            yield tuple(run), opens_sentence and not (generous and _is_defined(run, text, run_end))
            run, particles = [], []
        if is_capitalized:
            if not run:
                opens_sentence = not after_title and (not end or bool(_SENTENCE_BREAK.search(gap)))
            run += [*particles, word]
            particles, run_end = [], match.end()
        elif word.islower():
            lower_case[word] += 1
            if run:
                particles.append(word)
        after_title = is_title and (word.lower() in ABBREVIATIONS or text.startswith(" ", match.end()))
        end = match.end()
        if run and word != match[0]:  # A possessive ends a name.
            yield tuple(run), opens_sentence
            run, particles = [], []
    if run:
        yield tuple(run), opens_sentence


def _is_defined(run: list[str], text: str, end: int) -> bool:
    cue = _DEFINES_SEVERAL if run[1:] else _DEFINES_ONE_WORD
    return bool(cue.match(text, end)) and not is_never_a_name(run[0]) and not run[0].endswith("ly")


def _is_odd_name(word: str) -> bool:
    """An initial, an acronym, a numeral, or a word with a capital inside."""
    if not word.isupper():
        return word[0].islower()
    if len(word) == 1 or _NUMERAL.fullmatch(word):
        return True
    is_shouted = is_never_a_name(word) or (is_ordinary(word, "en") and not is_a_plain_noun(word))
    return len(word) <= _MAX_ACRONYM_LETTERS and not is_shouted
