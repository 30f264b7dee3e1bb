"""WebVTT and SubRip. Cues are joined into turns, and turns into stretches whose heading is their times and speakers."""

import html
import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from rag_ingest_dagster.domain.text import Block, Extraction
from rag_ingest_dagster.text.markdown import parse_markdown

_TIME = r"((?:\d{1,3}:)?\d{1,2}:\d{1,2})(?:[.,:]\d{1,3})?"
_TIMING = re.compile(rf"\s*{_TIME}\s*--?>\s*{_TIME}(?:\s|$)")
_NOT_SPOKEN = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>|(</v>)")
_MARKUP = re.compile(
    r"</?(?:[biuscv]|font|span|ruby|rt|lang)(?:[.\s][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}|\{/?[biu]\}", re.IGNORECASE
)
_LABEL = re.compile(r"(?:>>|-)?\s*\[?([^\W\d][^:\[\]!?]{0,50})\]?:\s+(.*)")
_MAX_NAME_WORDS = 5
# In characters. A stretch is about one passage of the default size.
_SHORTEST, _LONGEST = 400, 800
_PART = -1
"""The level of a heading whose text shares no passage with another's."""
SENTENCE_ENDS = (".", "?", "!", "…")


@dataclass(frozen=True)
class _Line:
    start: int
    end: int
    speaker: str | None
    text: str


def read_text(text: str) -> Extraction:
    cues = list(_cues(text.split("\n")))
    if not cues and not _NOT_SPOKEN.match(text.lstrip()):
        return parse_markdown(text)
    lines = _without_repeats(_labelled([line for cue in cues for line in _lines(*cue)]))
    return Extraction(tuple(block for stretch in _stretches(lines) for block in _blocks(stretch)))


def _cues(lines: list[str]) -> Iterator[tuple[int, int, list[str]]]:
    """Goes by the lines of times, since files that people have edited lack empty lines or have too many."""
    is_vtt = next((line for line in lines if line.strip()), "").lstrip().startswith("WEBVTT")
    timings = [(at, found) for at, line in enumerate(lines) if (found := _TIMING.match(line))]
    for (at, timing), (following, _) in zip(timings, [*timings[1:], (len(lines), None)], strict=False):
        body = [line.strip() for line in lines[at + 1 : following]]
        paragraphs = [list(group) for filled, group in itertools.groupby(body, bool) if filled]
        if paragraphs and following < len(lines):
            # The next cue's number or name.
            last, apart = paragraphs[-1], len(paragraphs) > 1 or not body[0]
            numbered = last[-1].isdecimal() and (bool(body[-1]) or (len(last) == 1 and len(paragraphs) > 1))
            if numbered or (is_vtt and body[-1] and len(last) == 1 and apart):
                last.pop()
        later = [each for each in paragraphs[1:] if each and not (is_vtt and _NOT_SPOKEN.match(each[0]))]
        yield _seconds(timing[1]), _seconds(timing[2]), [line for each in paragraphs[:1] + later for line in each]


def _seconds(time: str) -> int:
    return sum(int(part) * 60**power for power, part in enumerate(reversed(time.split(":"))))


def _clock(seconds: int) -> str:
    return f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"


def _lines(start: int, end: int, payload: list[str]) -> Iterator[_Line]:
    before, *parts = _VOICE.split("\n".join(payload))
    for voice, spoken in [(None, before), *zip(parts[::3], parts[2::3], strict=True)]:
        speaker = " ".join(html.unescape(voice or "").split()) or None
        for line in html.unescape(_MARKUP.sub("", spoken)).split("\n"):
            if text := " ".join(line.split()):
                yield _Line(start, end, speaker, text)


def _labelled(lines: list[_Line]) -> list[_Line]:
    """Without voices, a speaker is named before a colon, and speaks until the next is named."""
    if any(line.speaker for line in lines):
        return lines
    labels = [_LABEL.fullmatch(line.text) for line in lines]
    # Where nearly every line has one, as Zoom writes it, a label need not look like a name.
    usual = sum(map(bool, labels)) > 0.8 * len(lines)
    labels = [label if label and (usual or _is_a_name(label[1])) else None for label in labels]
    # A transcript that names its speakers does so from the start; a later "Note:" or "Step One:" is only speech.
    if not any(labels[:3]):
        return lines
    named, speaker = [], None
    for line, label in zip(lines, labels, strict=True):
        speaker = label[1].strip() if label else speaker
        named.append(replace(line, speaker=speaker, text=label[2] if label else line.text))
    return named


def _is_a_name(label: str) -> bool:
    words = label.split()
    return len(words) <= _MAX_NAME_WORDS and not (words[0][0].islower() or words[-1][0].islower())


def _without_repeats(lines: list[_Line]) -> list[_Line]:
    """Rolling captions show each line again, above the next."""
    kept: list[_Line] = []
    for line in lines:
        if kept and (line.speaker, line.text) == (kept[-1].speaker, kept[-1].text) and line.start <= kept[-1].end:
            kept[-1] = replace(kept[-1], end=line.end)
        else:
            kept.append(line)
    return kept


def _stretches(lines: list[_Line]) -> list[list[_Line]]:
    stretches: list[list[_Line]] = []
    length = _LONGEST
    for line in lines:
        last = stretches[-1][-1] if stretches else line
        pause = last.speaker != line.speaker or last.text.endswith(SENTENCE_ENDS)
        if length >= (_SHORTEST if pause else _LONGEST):
            stretches.append([])
            length = 0
        stretches[-1].append(line)
        length += len(line.text) + 1
    if len(stretches) > 1 and length < _SHORTEST:
        stretches[-2:] = [stretches[-2] + stretches[-1]]
    return stretches


def times_heading(start: int, end: int, speakers: str = "") -> Block:
    return Block(f"{_clock(start)}–{_clock(end)} {speakers}".strip(), "heading", _PART)


def _blocks(stretch: list[_Line]) -> Iterator[Block]:
    speakers = ", ".join(dict.fromkeys(line.speaker for line in stretch if line.speaker))
    yield times_heading(min(line.start for line in stretch), max(line.end for line in stretch), speakers)
    for speaker, lines in itertools.groupby(stretch, lambda line: line.speaker):
        turn = list(lines)
        text = " ".join(line.text for line in turn)
        yield Block(f"[{_clock(turn[0].start)}] {speaker}: {text}" if speaker else text)
