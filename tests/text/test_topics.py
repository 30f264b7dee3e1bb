import unicodedata

import pytest

from rag_ingest_dagster.text.markdown import parse_markdown
from rag_ingest_dagster.text.topics import topics_of


def topics(text, tags=(), limit=256):
    return topics_of(tags, parse_markdown(text).blocks, limit)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("#Harvest, (#harvest) and #cold-store.", ["cold-store", "harvest"]),
        ("#Врожай #сім'я #Año #Straße", ["año", "strasse", "врожай", "сім'я"]),
        (unicodedata.normalize("NFD", "#Київ #київ"), ["київ"]),
        ("#हिन्दी 今日は#収穫 ＃りんご", ["हिन्दी", "りんご", "収穫"]),
        ("#one#two ❤️#three _#four_ #five's", ["five", "four", "one", "three", "two"]),
        ("#b2b #ec2 #cafe #decade #2026plan #3d", ["2026plan", "3d", "b2b", "cafe", "decade", "ec2"]),
        ("# Heading #inside\n\n[#label](https://example.org/#part)", ["inside", "label"]),
        ("`a` #between `b` and a stray ` #after", ["after", "between"]),
        ("1 < 2 #kept 3 > 2 <b>#bold</b>", ["bold", "kept"]),
    ],
)
def test_hashtags(text, expected):
    assert topics(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "```c\n#include <stdio.h>\n```",
        "use `#define` or `` a ` #pragma `` or <code>#ifdef</code>",
        "https://example.org/a,#part www.example.org/(#x) page.html#part /docs/#part",
        '[see](#storage) <a href="#storage">see</a> [[#storage]]\n\n[ref]: #storage',
        "## Storage {#storage}\n\n## Cold { #cold }",
        "&#x27; &#39;",
        "#fff #FF0 #ff8800 #FFFFFF #1a2b3c4d color: #abc",
        "#1 #2026 #12-14 #١٢",
        "C# and F#sharp, # alone, ##double, #!/bin/sh, #️⃣",
        "#" + "я" * 257,
    ],
)
def test_not_hashtags(text):
    assert topics(text) == []


def test_tags_are_folded_like_hashtags():
    tags = [" #Harvest ", "Cold Store", "2026", "", "#", "я" * 256, "я" * 257]
    assert topics("#HARVEST", tags) == ["2026", "cold store", "harvest", "я" * 256]


def test_the_limit_keeps_tags_and_then_frequent_hashtags():
    assert topics("#apple #pear #pear", ["zest"], limit=2) == ["pear", "zest"]
