"""What a text's own words tell: whether it asks, whether it takes something back, and what it is about."""

import re
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from rag_ingest_dagster.text.stop_words import is_stop_word
from rag_ingest_dagster.text.words import characters, hyphenated, numbers, words

_QUESTION_MARKS = re.compile("[?？؟¿]")
_QUESTION_OPENINGS = frozenset(
    "who what when where why how which anyone anybody does "  # noqa: SIM905
    "qué quién cuándo dónde cómo cuál cuánto cuántos cuánta cuántas alguien "
    "хто хтось коли де чому чи скільки котрий який яка яке які куди звідки".split()
)
_QUESTION_CHARACTERS = 200
_PLEASANTRY = re.compile(
    r"(?:\W*+\b(?:thanks?|thx|you|all|everyone|team|folks|ok(?:ay)?|good|morning|great|nice|cool|sounds|hi|hello|bye|lol"
    r"|gracias|muchas|a|todos|vale|perfecto|genial|hola|buenos|días|дякую|всім|добре|ок|гаразд|ясно|привіт)\b){1,5}\W*",
    re.IGNORECASE,
)
_TAKING_BACK = re.compile(
    r"\b(?:(?:scra(?:p|tch)|forget|ignore|disregard) (?:that|it|this|what|my|the)|actually|instead|after all"
    r"|no longer|any ?more|never ?mind|change of plans?|changed? (?:my|our) minds?|on second thoughts?|correction"
    r"|update:|from now on|(?:moved?|moves|moving|switch\w*|changed|pushed|bumped)(?: \w+){0,3} to|postponed"
    r"|rescheduled|cancell?ed|called off|revert\w*|dropping"
    r"|al final|en realidad|en (?:vez|lugar) de|ya no|cambi\w+|olvid[aáe]\w*|corrijo|corrección|rectifico"
    r"|se (?:pasa|mueve|aplaza|retrasa|adelanta|cancela|anula)|pasa(?:mos)? al?|a partir de ahora|mejor\b"
    r"|насправді|замість|натомість|все[- ]таки|(?:більше|[ву]же) не|відбій|забудь\w*|передума\w+|перен[ое]с\w+"
    r"|скасов\w+|скасува\w+|відмін[яе]\w+|змін[аиюе]\w*|виправлення|уточнення|відтепер|переходимо)(?!\w)"
)


@lru_cache(maxsize=2048)
def asks(text: str) -> bool:
    if _QUESTION_MARKS.search(text, len(text) - _QUESTION_CHARACTERS):
        return True
    return len(text) < _QUESTION_CHARACTERS and text.partition(" ")[0].casefold() in _QUESTION_OPENINGS


def is_pleasantry(text: str) -> bool:
    return bool(_PLEASANTRY.fullmatch(text))


def takes_back(text: str) -> bool:
    # With `re.IGNORECASE` it takes several times as long.
    return bool(_TAKING_BACK.search(text.lower()))


class Terms(NamedTuple):
    every: frozenset[str]
    """Whatever a word of a query may match."""
    telling: frozenset[str]
    """One for each different word that is no stop word."""


@lru_cache(maxsize=65_536)
def _of_token(token: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    telling = [word for word in words(token) if not is_stop_word(token[word.start : word.end])]
    further = () if token.isascii() and token.isalnum() else (*hyphenated(token), *characters(token))
    return tuple(term for word in (*telling, *further) for term in word.terms), tuple(word.terms[0] for word in telling)


@lru_cache(maxsize=2048)
def terms_of(text: str) -> Terms:
    every, telling = zip(*map(_of_token, text.split() or [""]), strict=True)
    return Terms(frozenset(chain(*every, *(number.terms for number in numbers(text)))), frozenset(chain(*telling)))


def telling_terms(text: str) -> frozenset[str]:
    return terms_of(text).telling


def all_terms(text: str) -> frozenset[str]:
    return terms_of(text).every
