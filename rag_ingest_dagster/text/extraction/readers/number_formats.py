"""Excel's number formats, where they say something that the stored number does not: 25%, €4.50, 00501, 1 1/2."""

import functools
import math
import operator
import re
from dataclasses import dataclass
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

# The quoted and escaped text is literal. `_` leaves room for the next character, and `*` fills the cell with it.
_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|([_*].)|\[([^\]]*)\]|((?i:general)|.)', re.DOTALL)
_CONDITION = re.compile(r"(<>|[<>]?=|[<>])\s*(-?\d+(?:\.\d+)?)")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_NOT_A_PLAIN_NUMBER = re.compile(r"[ymdhs@]|e[+-]", re.IGNORECASE)
_FRACTION = re.compile(r"(?P<whole>[#0][#0,]*+\0? *+)?[#0?]++/(?P<below>[#0?]{1,5}(?!\d)|[1-9]\d{0,4})")
_DIGITS = "0#?"
_LITERAL = "\0"
_MAX_CODE = 255
_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


@dataclass
class _Section:
    pattern: str = ""
    """With a placeholder for each of `literals`."""
    literals: tuple[str, ...] = ()
    condition: tuple[str, float] | None = None

    @property
    def is_telling(self) -> bool:
        """Decimals and separators alone say nothing, and differ with the reader's locale."""
        pattern = self.pattern.replace("General", "#")
        if _NOT_A_PLAIN_NUMBER.search(pattern) or not any(digit in pattern for digit in _DIGITS):
            return False
        worded = re.sub(r"[0#?.,\s\0]", "", pattern + "".join(self.literals)).strip("+-()")
        dashed = "-" in (*pattern, *self.literals) and re.search(r"[0#?][\0-]+[0#?]", pattern)
        return bool(worded or dashed) or pattern.partition(".")[0].count("0") > 1


def is_telling(code: str) -> bool:
    return any(section.is_telling for section in _sections(code))


def formatted(value: float, code: str) -> str | None:
    """None where the stored number says as much, or more."""
    fitting = (s for s in _sections(code) if not s.condition or _COMPARISONS[s.condition[0]](value, s.condition[1]))
    # The section for negative numbers may show the sign by a colour alone, so the first serves for them too.
    section = next(fitting, None)
    if not section or not section.is_telling or not math.isfinite(value):
        return None
    # A spreadsheet has 15 digits, which hides the error of binary fractions.
    number = Decimal(f"{abs(value):.15g}") * 100 ** section.pattern.count("%")
    if "General" in section.pattern:
        text: str | None = section.pattern.replace("General", f"{number.normalize():f}")
    elif fraction := _FRACTION.search(section.pattern):
        text = _as_fraction(number, fraction)
    else:
        text = _as_decimal(number, section.pattern)
    if text is None:
        return None
    literals = iter(section.literals)
    text = " ".join(re.sub(_LITERAL, lambda _: next(literals), text).split())
    return f"-{text.removeprefix('+')}" if value < 0 else text


@functools.lru_cache(maxsize=1024)
def _sections(code: str) -> list[_Section]:
    sections = [_Section()]
    for token in _TOKEN.finditer(code if len(code) <= _MAX_CODE else ""):
        section = sections[-1]
        if token[6] == ";":
            sections.append(_Section())
        elif token[6]:
            section.pattern += token[6].capitalize() if len(token[6]) > 1 else token[6]
        elif literal := token[1] or token[2] or token[3]:
            section.pattern += _LITERAL
            section.literals += (literal,)
        elif condition := _CONDITION.fullmatch(token[5] or ""):
            section.condition = condition[1], float(condition[2])
    return sections


def _as_fraction(number: Decimal, found: re.Match[str]) -> str | None:
    if fixed := found["below"][0] not in _DIGITS:
        below = int(found["below"])
    else:
        below = Fraction(number).limit_denominator(10 ** len(found["below"]) - 1).denominator
    above = round(number * below)
    if number and not above:
        return None
    whole, above = divmod(above, below) if found["whole"] or (below == 1 and not fixed) else (0, above)
    text = f"{whole or ''} {above}/{below}".strip() if above else str(whole)
    return found.string[: found.start()] + text + _LITERAL * found[0].count(_LITERAL) + found.string[found.end() :]


def _as_decimal(number: Decimal, pattern: str) -> str | None:
    # Each comma after the digits divides by a thousand.
    number /= 1000 ** sum(map(len, re.findall(r"(?<=[0#?]),++(?![0#?])", pattern)))
    grouped = re.search(r"[0#?],[0#?]", pattern)
    before, point, after = re.sub(r"(?<=[0#?]),+", "", pattern).partition(".")
    places = [character for character in after if character in _DIGITS]
    rounded = number.quantize(Decimal(1).scaleb(-len(places)), context=_EXACT)
    if number and not rounded:
        return None
    whole, _, decimals = f"{rounded:{',' if grouped else ''}f}".partition(".")
    required = "".join(places).rfind("0") + 1
    digits = iter(decimals[:required] + decimals[required:].rstrip("0"))
    shown_after = "".join(next(digits, "") if character in _DIGITS else character for character in after)
    # A point with no digit's place after it ends an abbreviation.
    point = point if not places or shown_after[:1].isdigit() else ""
    return _filled(before, whole) + point + shown_after


def _filled(pattern: str, whole: str) -> str:
    """Digits fill their places from the right, and the first place takes all that are left."""
    places = [index for index, character in enumerate(pattern) if character in _DIGITS]
    if not places:
        return pattern + whole
    shown = list(pattern)
    for index in reversed(places[1:]):
        shown[index], whole = whole[-1:] or pattern[index].strip("#?"), whole[:-1]
    shown[places[0]] = whole or pattern[places[0]].strip("#?")
    return "".join(shown)
