"""The names that a document refers to, and those that it is about. They depend on that document alone."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.names import MAX_NAME_CHARACTERS, name_key
from rag_ingest_dagster.domain.text import Block, Extraction, storable
from rag_ingest_dagster.text.cues import is_a_name_in_lower_case, is_a_plain_noun, is_never_a_name
from rag_ingest_dagster.text.dictionary import is_in_lower_case, is_ordinary
from rag_ingest_dagster.text.markdown import heading_name
from rag_ingest_dagster.text.names import proper_names
from rag_ingest_dagster.text.profiles.name_words import PARTICLES

Finder = Callable[[str], Iterable[str]]

MAX_NAMES = 64
MAX_SUBJECTS = 4
MAX_READ_CHARACTERS = 2_000_000
_MAX_TITLE_WORDS = 8
_OPENING_CHARACTERS = 120
# What is longer is written with care, and gives its names their capitals.
_CHAT_CHARACTERS = 500
_MAX_LOWER_CASE_NAMES = 8

# Links, tags and hashtags.
_MARKUP = re.compile(r"(?:https?://|www\.)\S++|\]\([^()\s]*+\)|</?[A-Za-z][^<>]*+>|#[^\W\d]\S*+")
_CODE = re.compile(
    r"""(?<![\w@#&./-])(?:
        (?P<prefix>[^\W\d_]{2,10}+)(?:[-‐‑][A-Z]{1,10}+)?[-‐‑]\d++[A-Z]?(?:[-‐‑][A-Z\d]++){0,4}  # OPS-142, INV-2022-001
      | [A-Z]{1,6}+\d{2,}+[A-Z\d]*+                                                           # INC0012345, A320
      | v\d++(?:\.\d++){1,3}                                                                  # v2.3.1
      | \#\d{3,7}+                                                                            # a ticket's number
      | @(?!(?:all|here|channel|everyone)\b)[^\W\d_]\w++(?:[.-]\w++){0,3}                      # a handle
    )(?![\w@])""",
    re.VERBOSE,
)
_CAPITALIZED = r"[^\W\d_a-zß-ÿа-ґ](?>[^\W\d_]|['’ʼ-](?!s\b)(?=\w))++"
_FURTHER_NAME = re.compile(rf"(?: (?:{'|'.join(sorted(PARTICLES))})){{0,2}} ({_CAPITALIZED})(?![\w@]|-\d)")
_MENTION = re.compile(rf"(?<![\w@#&./-])@({_CAPITALIZED})((?:{_FURTHER_NAME.pattern}){{1,3}})")
# Not a part of a path, an address, an option or code.
_LOWER_CASE = re.compile(r"`[^`]*+`|(?<![^\s(\"“«¿¡])([a-zß-ÿа-ґ]++)(?=(?:['’]s)?[.,:;!?)\"”»]*+(?:\s|$))")
_UNCASED_SCRIPT = re.compile("[\u0590-\u0fff\u3040-\ud7af]")
_MAY_HAVE_A_CODE = re.compile(r"[\d@]")
# Ukrainian and Spanish write only a name's first word with a capital, and put it in these marks.
_QUOTED = re.compile(r"«([A-ZÁÉÍÓÚА-ЯІЇЄҐ][^\s«».,!?]*+(?: [^\s«».,!?]++){1,3})»")
# A line this short was ended on purpose, and no name runs over its end.
_SHORT_LINE = re.compile(r"^(.{0,60}+)\n", re.MULTILINE)
_KIND_OF_THING = re.compile(r"^(?:Project|Proyecto|Проєкт|Проект|Team|Equipo|Команда|ТОВ|ФОП) (?=\S)")
_OF = re.compile(r" (?:of|the) (?:the )?")
_DEFINED = re.compile(r"((?:[\w'’-]++ ){0,5}?[\w'’-]++)(?: ?\(| (?:is an?|was an?|es una?|fue una?|[—–]) )")
_ASIDE = re.compile(r"\s*+\([^()]*+\)$|\.(?<=\w\.)[a-z][a-z\d]{1,4}$")


def names_in(blocks: Sequence[Block], finder: Finder | None = None) -> tuple[str, ...]:
    """One spelling of each. Most telling is a name that is said often, then one of several words, then an early one."""
    texts = list(_prose(blocks))
    found = _given(finder, "\n\n".join(block.text for block in texts)) if finder else _found(texts)
    spellings: dict[str, str] = {}
    mentions: dict[str, int] = {}
    for name, count in found.items():
        if len(name) <= MAX_NAME_CHARACTERS and (key := name_key(name)):
            spellings.setdefault(key, name)
            mentions[key] = mentions.get(key, 0) + count
    for name in () if finder else _in_lower_case(texts):
        mentions.setdefault(key := name_key(name), 0)
        spellings.setdefault(key, name)
    ranked = sorted(mentions, key=lambda key: (-mentions[key], key.isalpha()))
    return tuple(spellings[key] for key in ranked[:MAX_NAMES])


def subjects_of(title: str | None, names: Sequence[str], finder: Finder | None = None) -> tuple[str, ...]:
    """A short title is itself a name, by which others refer to its document. So is each name within it."""
    if not title:
        return ()
    title = " ".join(_ASIDE.sub("", title[: 4 * MAX_NAME_CHARACTERS]).replace("_", " ").split())
    whole = f" {name_key(title)} "
    inside = [name for name in names if f" {name_key(name)} " in whole]
    found = names_in([Block(title)], finder)
    if finder:
        return _distinct([*found, *inside])
    # Its first word has a capital whatever it is, so only the text can say that it is a name.
    sure = [name for name in found if not (name.isalpha() and name.istitle() and title.startswith(name))]
    inside, sure = ([name for name in each if not is_a_guess(name)] for each in (inside, sure))
    short = whole.count(" ") <= _MAX_TITLE_WORDS + 1 and not all(map(is_never_a_name, title.split()))
    return _distinct([*([_KIND_OF_THING.sub("", title)] if short else []), *inside, *sure])


def untitled(text: Extraction, names: Sequence[str], finder: Finder | None = None) -> tuple[str, ...]:
    """The subjects of a page with no title: those of its heading, or else what its text opens with."""
    if not text.blocks:
        return ()
    first = text.blocks[0]
    if first.kind != "paragraph":
        return subjects_of(heading_name(first) if first.kind == "heading" else text.title, names, finder)
    opening = f"{name_key(first.text[:_OPENING_CHARACTERS])} "
    opened = (each for each in names if opening.startswith(f"{name_key(each)} ") and (finder or not is_a_guess(each)))
    name = max(opened, key=len, default="")
    words = name.split()
    # Others leave out a person's middle names.
    shortened = [f"{words[0]} {words[-1]}"] if len(words) > 2 and all(each[0].isupper() for each in words) else []
    if finder:
        return _distinct([name])
    defined = _DEFINED.match(first.text)
    whole = [defined[1]] if defined and any(word.istitle() for word in defined[1].split()[1:]) else []
    return _distinct([*whole, name, *shortened])


def is_a_guess(name: str) -> bool:
    """One word in lower case may be a name, and may be slang or a typo."""
    return name.isalpha() and name.islower()


def _in_lower_case(blocks: Sequence[Block]) -> list[str]:
    if sum(len(block.text) for block in blocks) > _CHAT_CHARACTERS:
        return []
    words = [word for block in blocks for word in _LOWER_CASE.findall(block.text) if len(word) > 1]
    unknown = [word for word in words if not is_in_lower_case(word)]
    # In another language every word is unknown.
    if len(unknown) > max(len(words) / 2, 1):
        return []
    return list(dict.fromkeys(filter(is_a_name_in_lower_case, unknown)))[:_MAX_LOWER_CASE_NAMES]


def _distinct(names: Iterable[str]) -> tuple[str, ...]:
    spellings: dict[str, str] = {}
    for name in names:
        if len(name) <= MAX_NAME_CHARACTERS and (key := name_key(name)):
            spellings.setdefault(key, name)
    return tuple(spellings.values())[:MAX_SUBJECTS]


def _prose(blocks: Sequence[Block]) -> Iterator[Block]:
    left = MAX_READ_CHARACTERS
    for block in blocks:
        if block.kind != "code" and left > 0:
            yield block if len(block.text) <= left else Block(block.text[:left], block.kind)
            left -= len(block.text)


def _given(finder: Finder, text: str) -> Counter[str]:
    given = finder(text) if text else ()
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [None]
    if not all(isinstance(name, str) for name in names):
        raise TerminalError("the plugin's `entities` must return a list of strings; mend it, then retry")
    return Counter(" ".join(storable(str(name)).split()) for name in names)


def _may_have_a_name(text: str) -> bool:
    """Most chat has no capital but its first, and is not worth a look at each word."""
    first, _, rest = text.partition(" ")
    return not (rest.islower() and (first.islower() or is_never_a_name(first))) or bool(_UNCASED_SCRIPT.search(text))


def _digits_of_a_word(prefix: str) -> int:
    """With its hyphen. In lower case "top-10" and "utf-8" are only words, and "shop-311" is a code."""
    return 3 if is_ordinary(prefix) else 2


def _found(blocks: Sequence[Block]) -> Counter[str]:
    marked: Counter[str] = Counter()

    def take_code(code: re.Match[str]) -> str:
        prefix = code["prefix"]
        if (
            not prefix
            or prefix.isupper()
            or (not is_never_a_name(prefix) and len(code[0]) - len(prefix) > _digits_of_a_word(prefix))
        ):
            marked[code[0].lstrip("@")] += 1
            # What follows a handle often opens a sentence.
            return "." if code[0][0] == "@" else ","
        return code[0]

    def take_mention(mention: re.Match[str]) -> str:
        end = 0
        for further in _FURTHER_NAME.finditer(mention[2]):
            word, is_last = further[1], further.end() == len(mention[2])
            goes_on = not is_last or mention.string[mention.end() : mention.end() + 1] == " "
            if is_never_a_name(word) or (goes_on and is_ordinary(word) and not is_a_plain_noun(word)):
                break
            end = further.end()
        if not end:
            return mention[0]
        marked[mention[1] + mention[2][:end]] += 1
        return f".{mention[2][end:]}"

    def take_quoted(quoted: re.Match[str]) -> str:
        marked[quoted[1]] += 1
        return ","

    texts = []
    for block in blocks:
        text = _MARKUP.sub(" , ", block.text)
        text = _MENTION.sub(take_mention, text) if "@" in text else text
        text = _CODE.sub(take_code, text) if _MAY_HAVE_A_CODE.search(text) else text
        text = _QUOTED.sub(take_quoted, text)
        # Many headings capitalize every word.
        if block.kind != "heading":
            texts.append(_SHORT_LINE.sub("\\1\t", text) if "\n" in text else text)
    if not any(map(_may_have_a_name, texts)):
        return marked
    names: Counter[str] = Counter()
    for name, count in proper_names(texts, generous=True).items():
        names[_KIND_OF_THING.sub("", name)] += count
        # Lothair II of Lotharingia is also Lothair II.
        if len(parts := _OF.split(name)) > 1:
            names.update(part for part in parts if " " in part)
    names.update(marked)
    return names
