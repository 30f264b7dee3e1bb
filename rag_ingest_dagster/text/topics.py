"""A document's topics: its own tags, and the hashtags in its prose."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

from rag_ingest_dagster.domain.text import Block

MAX_TOPIC_BYTES = 512

_NOT_PROSE = re.compile(
    r"""
      (?<!`)(?P<ticks>`{1,3}+)(?!`)(?>[^`]++|(?!(?P=ticks)(?!`))`++){1,32}+(?P=ticks)  # inline code
    | <(?P<tag>code|pre|style|script)\b[^<]*+(?><(?!/?(?P=tag)\b)[^<]*+){0,200}+</(?P=tag)>
    | </?[A-Za-z][\w-]*+\s[^<>=]*+=[^<>]*+>     # an HTML tag's attributes
    | (?:://|\bwww\.|\bmailto:)[^\s<>]*+        # a URL
    | \]\([^()\[\]]*+\)                         # a link's target
    | \]:[ \t]*+\#[^\s\]]*+[ \t]*+(?=[\r\n]|\Z)  # a link definition's anchor
    | \{[:\ ]{0,2}\#[^{}]*+\}                   # a heading's id
    | (?:colou?r|background|fill):\ ?\#[0-9A-Fa-f]{3,8}+\b
    | \[\[[^\[\]]*+\]\]                         # a wiki link
    """,
    re.VERBOSE,
)
_HASH = re.compile(r"[#＃]")
_COLOUR = re.compile(r"(?=[a-f]*\d)(?:[0-9a-f]{3,4}|[0-9a-f]{6}|[0-9a-f]{8})|([a-f])\1{2}|(?:([a-f])\2){3}")
# These have the digits of a short colour, and are words: b2b, ec2.
_HEX_WORD = re.compile(r"[a-f]2[a-f]|[a-f]{2}2")
_INNER_PUNCTUATION = "-'’\u200c\u200d"


def topics_of(tags: Sequence[str], blocks: Sequence[Block], limit: int) -> list[str]:
    """Past the limit, tags go before hashtags, and a frequent hashtag before a rare one."""
    own = {topic for tag in tags if _is_topic(topic := _folded(tag.strip().lstrip("#＃").strip()))}
    mentions = Counter(topic for block in blocks if block.kind != "code" for topic in _hashtags(block.text))
    ranked = [*sorted(own), *sorted(mentions.keys() - own, key=lambda topic: (-mentions[topic], topic))]
    return sorted(ranked[:limit])


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", name).casefold())


def _is_topic(name: str) -> bool:
    return 0 < len(name.encode()) <= MAX_TOPIC_BYTES


def _hashtags(text: str) -> Iterator[str]:
    if not _HASH.search(text):
        return
    prose = _NOT_PROSE.sub(" ", text)
    previous_end = -1
    for sign in _HASH.finditer(prose):
        before = prose[sign.start() - 1] if sign.start() else " "
        # After a word it is an anchor or a name such as C#, unless that word was a hashtag too.
        if sign.start() != previous_end and (_ends_a_word(before) or before in "&/\\#=?"):
            continue
        name = _leading_word(prose[sign.end() : sign.end() + MAX_TOPIC_BYTES + 1])
        topic = _folded(name)
        if _is_topic(topic) and any(map(str.isalpha, topic)) and not _is_colour(topic):
            previous_end = sign.end() + len(name)
            yield topic


def _ends_a_word(character: str) -> bool:
    # "_" may open emphasis, an emoji ends in a variation selector, and Chinese and Japanese use no spaces.
    return _in_word(character) and character not in "_\ufe0f" and unicodedata.east_asian_width(character) != "W"


def _in_word(character: str) -> bool:
    # `\w` leaves out combining marks, without which Hindi, Thai or a decomposed "й" would be cut short.
    return character == "_" or unicodedata.category(character)[0] in "LNM"


def _leading_word(text: str) -> str:
    if not text[:1].isalnum():
        return ""
    end = 0
    for position, character in enumerate(text):
        if _in_word(character):
            end = position + 1
        elif character not in _INNER_PUNCTUATION or position != end:
            break
    return text[:end].rstrip("_").removesuffix("'s").removesuffix("’s")


def _is_colour(name: str) -> bool:
    return bool(_COLOUR.fullmatch(name)) and not _HEX_WORD.fullmatch(name)
