"""The name profile: a document's most frequent proper names, found without a model."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.profiles.declension import nominative
from rag_ingest_dagster.text.profiles.name_words import ABBREVIATIONS, OPENERS, PARTICLES, TITLES
from rag_ingest_dagster.text.profiles.profile import Profile
from rag_ingest_dagster.text.profiles.uncased_names import uncased_names

VERSION = 1
ARTIFACT = "generated:name_profile"

_MAX_NAMES = 30
_MAX_NAME_WORDS = 6
_MAX_NAME_CHARACTERS = 80
_MIN_OPENINGS = 3
"""How often a word that only ever opens sentences must do so to pass for a name."""

_WORD = re.compile(r"[^\W\d_]++(?:['-][^\W\d_]++)*+")
_MARKUP = re.compile(r"://\S++|</?[A-Za-z][^<>]*+>|`[^`]*+`")
_SENTENCE_BREAK = re.compile(r"""[.!?…:¿¡"“«„—–|•*>)\t]|(?:^|\s)[-']""")
# Three characters serve as the apostrophe, and Ukrainian books mark stress with a combining accent.
_SPELLING = str.maketrans({"’": "'", "ʼ": "'", "‘": "'", "\u0301": None, "\u00ad": None})

_Run = tuple[str, ...]


def name_profile(extraction: Extraction) -> Profile | None:
    # Headings are left out because many capitalize every word.
    texts = [block.text for block in extraction.blocks if block.kind in ("paragraph", "table")]
    names = _capitalized_names(texts) + uncased_names(texts)
    if not names:
        return None
    ranked = sorted(names.items(), key=lambda entry: (-entry[1], entry[0]))[:_MAX_NAMES]
    listing = "\n".join(f"- {name} ({count})" for name, count in ranked)
    return Profile(ARTIFACT, (Block("Names of people and places, by mentions", "heading", 1), Block(listing)))


def _capitalized_names(texts: list[str]) -> Counter[str]:
    lower_case: Counter[str] = Counter()
    runs = Counter(run for text in texts for run in _capitalized_runs(text, lower_case))
    spellings: Counter[str] = Counter()
    for (run, _), count in runs.items():
        spellings.update(dict.fromkeys(run, count))
    base = {word: nominative(word, spellings) for word in spellings}

    mentions: Counter[str] = Counter()
    mid_sentence: Counter[str] = Counter()
    for (run, opens_sentence), count in runs.items():
        for position, word in enumerate(run):
            mentions[base[word]] += count
            mid_sentence[base[word]] += count if position or not opens_sentence else 0

    def is_proper(word: str) -> bool:
        if word.lower() in OPENERS:
            return False
        if lower_case[word.lower()]:
            return mid_sentence[base[word]] >= lower_case[word.lower()]
        return mid_sentence[base[word]] > 0 or mentions[base[word]] >= _MIN_OPENINGS

    names: Counter[str] = Counter()
    for (run, opens_sentence), count in runs.items():
        if (opens_sentence or len(run) == 1 or run[0].lower() in OPENERS) and not is_proper(run[0]):
            run = run[1:]
        while run and run[0] in PARTICLES:
            run = run[1:]
        name = " ".join(base[word] for word in run)
        if 0 < len(run) <= _MAX_NAME_WORDS and len(name) <= _MAX_NAME_CHARACTERS:
            names[name] += count
    return names


def _capitalized_runs(text: str, lower_case: Counter[str]) -> Iterator[tuple[_Run, bool]]:
    """Each run of capitalized words and whether it opens a sentence. Counts all other words in `lower_case`."""
    text = _MARKUP.sub(" ", unicodedata.normalize("NFC", text).translate(_SPELLING))
    run: list[str] = []
    particles: list[str] = []
    opens_sentence = after_title = False
    end = 0
    for match in _WORD.finditer(text):
        word, gap = match[0].removesuffix("'s"), text[end : match.start()]
        is_title = word.lower() in TITLES
        is_capitalized = word[0].istitle() and not word.isupper() and not word.startswith("I'") and not is_title
        continues = is_capitalized or (word in PARTICLES and len(particles) < 2)
        if run and not (continues and gap.isspace() and "\t" not in gap):
            yield tuple(run), opens_sentence
            run, particles = [], []
        if is_capitalized:
            if not run:
                opens_sentence = not after_title and (not end or bool(_SENTENCE_BREAK.search(gap)))
            run += [*particles, word]
            particles = []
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
