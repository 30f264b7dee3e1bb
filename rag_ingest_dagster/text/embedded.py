"""Pictures and other files that are written into text, where they would become chunks of noise."""

import re
import string

_DIGIT = r"(?:[A-Za-z0-9+/_-]|\\/|%2[BbFf]|&#(?:43|x2[BbFf]);)"
_RUN = rf"(?P<run>(?>[A-Za-z0-9+/_-]++|{_DIGIT})++)(?P<padding>(?:=|%3[Dd]|\\u003[Dd]){{0,2}})"
_START = re.compile(
    rf"(?P<uri>(?i:data:[\w.+/-]{{0,100}}+(?:;[\w.+=-]{{1,100}}+){{0,5}}?;base64), ?){_RUN}"
    r"|(?P<drawing>data:image/svg\+xml[\w;=-]{0,30}+,%3[Cc](?>[^\s\"()<>]|\([^\s\"()<>]{0,200}+\))++)"
    r"|(?<![A-Za-z0-9+/_-])(?=[A-Za-z0-9+/_-]{60}|\\/9j\\/)"
)
_FIRST_LINE = re.compile(_RUN)
# A line break, as itself or escaped, and the indent or the marks of a quoted mail after it.
_NEXT_LINE = re.compile(rf"(?>\s|\\[rn]|&#(?:1[03]|x[AaDd]);)++(?>> ?)*+{_RUN}")
_SIGNATURES = ("iVBORw0KGg", "/9j/", "\\/9j\\/", "_9j_", "R0lGOD", "UklGR", "PHN2Zy", "JVBERi0", "UEsDB", "0M8R4KGx")
"""How PNG, JPEG, GIF, WebP, SVG, PDF, zip and older Office files begin."""
_UNLIKE_A_WORD = re.compile(r".[A-Z0-9+/]")
_CLOSING = ('"', "'", ")", "<", '\\"')

_MIN_ANNOUNCED = 48
"""A shorter `data:` address is an example that somebody may look for."""
_MIN_BARE = 512
"""Longer than a hash, a signature or the usual token."""
_LINE_WIDTHS = range(40, 201)
_SAMPLE = 4096
_AS_RUNS = bytes(chr(code) in string.ascii_letters + string.digits + "+/_-\\%" for code in range(256))
_SHORTEST_RUN = b"\1" * _LINE_WIDTHS[0]


def without_base64(text: str) -> str:
    """Drops `data:` addresses and long runs of base64, on one line or wrapped. All other text stays as it is."""
    # Nearly all text ends here, far sooner than after the search.
    if _SHORTEST_RUN not in text.encode(errors="replace").translate(_AS_RUNS) and "data:" not in text:
        return text
    kept: list[str] = []
    copied = position = 0
    while found := _START.search(text, position):
        if found["drawing"]:
            position, noise = found.end(), len(found[0]) >= 2 * _MIN_ANNOUNCED
        else:
            first = found if found["uri"] else _FIRST_LINE.match(text, found.start())
            assert first
            position, data = _extent(text, first)
            noise = len(data) >= _MIN_ANNOUNCED if found["uri"] else _is_a_file(data, first["run"])
        if noise:
            kept.append(text[copied : found.start()])
            copied = position
    return "".join([*kept, text[copied:]])


def _extent(text: str, line: re.Match[str]) -> tuple[int, str]:
    """Where the data ends, and its digits. Wrapped data has lines of one width, but for the first and the last."""
    runs = [line["run"]]
    while not line["padding"] and len(runs[0]) <= _LINE_WIDTHS[-1] and (below := _NEXT_LINE.match(text, line.end())):
        length = len(below["run"])
        width = len(runs[1]) if len(runs) > 1 else max(length, len(runs[0]))
        if width not in _LINE_WIDTHS or length > width:
            break
        if length < width and not _is_last_line(text, below, sum(map(len, runs))):
            break
        line = below
        runs.append(line["run"])
        if length < width:
            break
    return line.end(), "".join(runs)


def _is_last_line(text: str, line: re.Match[str], digits_above: int) -> bool:
    """Whether it ends the data, and is not the first word after it."""
    if line["padding"]:
        return True
    if (digits_above + len(line["run"])) % 4:
        return False
    alone = text[line.end() : line.end() + 1] in ("", "\r", "\n")
    return text.startswith(_CLOSING, line.end()) or (alone and bool(_UNLIKE_A_WORD.search(line["run"])))


def _is_a_file(data: str, first_line: str) -> bool:
    """Hashes and gene sequences have one letter case, names few capitals, and a list of ids no `+` or `/`."""
    if data.startswith(_SIGNATURES):
        return True
    if len(data) < _MIN_BARE or (data != first_line and "+" not in data and "/" not in data):
        return False
    sample = data[:: len(data) // _SAMPLE | 1]
    upper, lower, digits = (sum(map(test, sample)) / len(sample) for test in (str.isupper, str.islower, str.isdigit))
    return upper > 0.25 and lower > 0.1 and digits > 0.02
