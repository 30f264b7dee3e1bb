import base64
import json
import random

import pytest

from rag_ingest_dagster.domain.errors import SkipError, TerminalError
from rag_ingest_dagster.text.chunking import chunk_blocks
from tests.support.fakes import WordTokenizer

VTT = """WEBVTT - harvest
Kind: captions

STYLE
::cue { color: lime }

first-cue/1
00:05.000 --> 00:08.500 align:start
<v.loud Садівник>Груші <b>вже</b></v>

NOTE checked twice

2
00:08.500 --> 00:11.000
<v Садівник>достигли &amp; чекають.

last cue
01:02:03.000 --> 01:02:07.000
<v Almacén>¿Cuántas <01:02:04.000><c>cajas?</c>
"""
SRT = """1
00:00:05,000 --> 00:00:08,500
{\\an8}Садівник: Груші <i>вже</i>

2
00:00:08,500 --> 00:00:11,000 X1:10 X2:20
достигли & чекають.

3
01:02:03,000 --> 01:02:07,000
Almacén: <font color="#fff">¿Cuántas</font>
cajas?
"""
SAVED = {
    "a.vtt": VTT,
    "a.srt": SRT,
    "vtt without a name": VTT,
    "srt without a name": SRT,
    "renamed.txt": SRT,
    "windows.SRT": SRT.replace("\n", "\r\n").encode("utf-16"),
    "no empty lines.srt": SRT.replace("\n\n", "\n"),
    "doubled lines.srt": SRT.replace("\n", "\n\n"),
    "dots.srt": SRT.replace(",", "."),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_transcript_is_turns_under_its_times_and_speakers(texts, name):
    assert texts(name, SAVED[name]) == [
        "00:00:05–01:02:07 Садівник, Almacén",
        "[00:00:05] Садівник: Груші вже достигли & чекають.",
        "[01:02:03] Almacén: ¿Cuántas cajas?",
    ]


def srt(*cues):
    """A cue a minute."""
    times = (f"00:{minute:02}:00,000 --> 00:{minute + 1:02}:00,000" for minute in range(len(cues)))
    return "".join(f"{number}\n{time}\n{cue}\n\n" for number, (time, cue) in enumerate(zip(times, cues, strict=True)))


@pytest.mark.parametrize(
    ("cues", "expected"),
    [
        (["The answer is", "42", "or\n43"], "The answer is 42 or 43"),
        (["we need this: crates", "if a <3 and b > 2"], "we need this: crates if a <3 and b > 2"),
        (["One.", "Two.", "Three.", "Warning: hot."], "One. Two. Three. Warning: hot."),
        (["the pears", "the pears\nare ripe", "are ripe\nat last"], "the pears are ripe at last"),
        (["host one: Hello.", "host one: Welcome."], "[00:00:00] host one: Hello. Welcome."),
    ],
)
def test_speech_is_not_taken_for_a_number_a_name_or_a_tag(texts, cues, expected):
    assert texts("a.srt", srt(*cues))[1:] == [expected]


@pytest.mark.parametrize("tokens", [64, 256, 4096])
def test_each_passage_of_a_transcript_is_cited_by_its_own_times_and_speakers(extract, tokens):
    speakers = [("Host", "Guest", "Chair")[minute // 3 % 3] for minute in range(50)]
    cues = (f"{speaker}: Item{minute}x {'is a word ' * (minute % 7 * 5)}." for minute, speaker in enumerate(speakers))
    passages = chunk_blocks(extract("a.srt", srt(*cues)).blocks, WordTokenizer(), tokens)
    assert len(passages) > 5
    for minute, speaker in enumerate(speakers):
        (section,) = (passage.section for passage in passages if f"Item{minute}x" in passage.text)
        assert section[:8] <= f"00:{minute:02}:00" < section[9:17]
        assert speaker in section


def test_a_transcript_without_cues(texts):
    assert texts("a.srt", "Only prose.") == ["Only prose."]
    with pytest.raises(SkipError, match="empty-text"):
        texts("a.vtt", "WEBVTT\n\n")


PICTURE = base64.b64encode(random.Random(1).randbytes(6000)).decode()
TABLE = "<table><tr><th>fruit</th><th>t</th></tr><tr><td>pear</td><td>12</td></tr></table>"
NOTEBOOK = {
    "cells": [
        {"cell_type": "markdown", "source": ["# Врожай\n", "\n", f"Piñas ![map](data:image/png;base64,{PICTURE})"]},
        {
            "cell_type": "code",
            "source": "# no heading\nweigh()",
            "outputs": [
                {"output_type": "stream", "text": [" 1%\r50%\r100%\r\n", "\x1b[32mdone\x1b[0m\n"]},
                {"output_type": "display_data", "data": {"image/png": PICTURE, "text/plain": ["<Figure size 6x4>"]}},
                {"output_type": "execute_result", "data": {"text/plain": "fruit t ...", "text/html": [TABLE]}},
                {"output_type": "execute_result", "data": {"text/plain": ["840"]}},
                {"output_type": "error", "ename": "KeyError", "evalue": "'plum'", "traceback": ["frames"]},
            ],
        },
        {"cell_type": "raw", "source": []},
    ],
    "metadata": {"kernelspec": {"name": "python3"}},
    "nbformat": 4,
}


@pytest.mark.parametrize("name", ["a.ipynb", "no name"])
def test_a_notebook_is_its_prose_code_and_results(extract, name):
    text = extract(name, json.dumps(NOTEBOOK, indent=1))
    assert text.title == "Врожай"
    assert [(block.kind, block.text.strip()) for block in text.blocks] == [
        ("heading", "# Врожай"),
        ("paragraph", "Piñas ![map]()"),
        ("code", "# no heading\nweigh()"),
        ("code", "100%\ndone"),
        ("table", "fruit | t\npear | 12"),
        ("code", "840"),
        ("code", "KeyError: 'plum'"),
    ]


def test_a_notebook_of_format_3(texts):
    code = {"cell_type": "code", "input": ["6 * 7"], "outputs": [{"output_type": "pyout", "text": ["42"]}]}
    cells = [{"cell_type": "heading", "level": 1, "source": ["Sums"]}, code]
    assert texts("a.ipynb", json.dumps({"worksheets": [{"cells": cells}]})) == ["Sums", "6 * 7", "42"]


@pytest.mark.parametrize(("content", "cause"), [('{"cells": [\n<<<<<<< HEAD', "at line 2"), ("[1]", "has no cells")])
def test_a_damaged_notebook_names_the_cause(extract, content, cause):
    with pytest.raises(TerminalError, match=cause):
        extract("a.ipynb", content)
