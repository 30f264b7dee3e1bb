import base64
import hashlib
import random
import textwrap
from urllib.parse import quote

import pytest

from rag_ingest_dagster.text.embedded import without_base64


def encoded(size, opening=b"", seed=1):
    return base64.b64encode(opening + random.Random(seed).randbytes(size)).decode()


def wrapped(data, width=76, separator="\n"):
    return separator.join(textwrap.wrap(data, width, break_on_hyphens=False))


@pytest.mark.parametrize("size", [900, 901, 902, 912])
@pytest.mark.parametrize(
    "spell",
    [
        lambda data: f"data:image/png;base64,{data}",
        lambda data: f"DATA:image/svg+xml;charset=utf-8;BASE64,{data}",
        lambda data: f"data:;base64,{quote(data, safe='')}",
        lambda data: "data:image/png;base64," + data.replace("/", "\\/"),
        lambda data: wrapped(f"data:image/png;base64,{data}"),
        lambda data: f"data:image/png;base64,{wrapped(data, 64, '&#10;')}",
        lambda data: data,
        lambda data: data.replace("+", "-").replace("/", "_"),
        wrapped,
        lambda data: wrapped(data, 64, "\r\n    "),
        lambda data: wrapped(data, 76, "\n> > "),
        lambda data: wrapped(data, 76, "\\n"),
    ],
)
def test_base64_goes_however_it_is_spelled_and_its_neighbours_stay(spell, size):
    data = spell(encoded(size))
    assert without_base64(f"![A cut]({data}) and ![More]({data})") == "![A cut]() and ![More]()"
    assert without_base64(f"Look\n{data}\nSeal nothing.") == "Look\n\nSeal nothing."
    assert without_base64(f"{data}\nBest\nAda") == "\nBest\nAda"


def test_a_small_picture_is_known_by_its_first_bytes_and_a_drawing_by_its_address():
    picture = encoded(70, b"\x89PNG\r\n\x1a\n")
    assert without_base64(f"icon: {picture}.") == "icon: ."
    drawing = quote("<svg>" + '<path d="M1 2L3 4" transform="scale(2)"/>' * 4 + "</svg>", safe="()/")
    assert without_base64(f"![Logo](data:image/svg+xml,{drawing}) here") == "![Logo]() here"


@pytest.mark.parametrize(
    "text",
    [
        "Write data:text/plain;base64,SGVsbG8= to say hello.",
        f"integrity sha512-{encoded(64)}",
        "\n".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(40)),
        "\n".join(encoded(80, seed=n).replace("+", "").replace("/", "")[:64] for n in range(40)),
        wrapped("".join(random.Random(1).choices("ACGTacgt", k=2000)), 60),
        "https://example.org/" + "Annual-Report_2024/for-the-Board/" * 30,
        "-" * 900 + "\n" + "a" * 900 + "\n" + "7" * 900,
    ],
    ids=["example", "hash", "hashes", "ids", "genes", "address", "rules"],
)
def test_what_people_look_for_stays(text):
    assert without_base64(text) == text
