"""Brings the case forms of a Ukrainian name together under its nominative."""

from collections import Counter

# An ending, and the nominative endings that it can stand for, likeliest first.
_ENDINGS: dict[str, tuple[str, ...]] = {
    "євом": ("їв",),
    "овом": ("ів",),
    "єва": ("їв",),
    "єву": ("їв",),
    "єві": ("й", "їв"),
    "ова": ("ів",),
    "ову": ("ів",),
    "ові": ("", "о", "ів"),
    "еві": ("ь", ""),
    "ого": ("ий",),
    "ому": ("ий",),
    "им": ("ий",),
    "ої": ("а",),
    "ій": ("а",),
    "ом": ("", "о"),
    "ем": ("ь", ""),
    "єм": ("й",),
    "ою": ("а",),
    "ею": ("я", "а"),
    "єю": ("я",),
    "ці": ("ка",),
    "зі": ("га",),
    "сі": ("ха",),
    "а": ("", "о"),
    "я": ("ь", "й", ""),
    "у": ("а", "", "о"),
    "ю": ("я", "ь", "й", ""),
    "і": ("а", "я", "", "ь", "о"),
    "ї": ("я", "й"),
    "и": ("а",),
    "о": ("а",),
    "е": ("", "о", "я"),
    "є": ("я",),
}
_FEMININE_ONLY = {"а": ("ою", "и"), "я": ("ею", "єю", "ї")}
_MIN_STEM = 2


def nominative(word: str, seen: Counter[str]) -> str:
    """The nominative, if the text has it too; otherwise the word. No form is ever invented."""
    # Two steps, since a form may first lead to another case of a man's name: Тарасу, Тараса, Тарас.
    return _step(_step(word, seen), seen)


def _step(word: str, seen: Counter[str]) -> str:
    for ending, replacements in _ENDINGS.items():
        if word.endswith(ending) and len(stem := word.removesuffix(ending)) >= _MIN_STEM:
            for candidate in (stem + replacement for replacement in replacements):
                if candidate in seen and _is_form_of(word, candidate, seen):
                    return candidate
    return word


def _is_form_of(word: str, candidate: str, seen: Counter[str]) -> bool:
    # Петра is a form of Петро, but Олено of Олена, and Олександра may be a name beside Олександр.
    if word.endswith("о") and candidate.endswith("а"):
        return _is_feminine(candidate, word, seen)
    return not _is_feminine(word, candidate, seen)


def _is_feminine(word: str, rival: str, seen: Counter[str]) -> bool:
    endings = _FEMININE_ONLY.get(word[-1], ())
    return bool(endings) and (any(word[:-1] + ending in seen for ending in endings) or seen[word] > 2 * seen[rival])
