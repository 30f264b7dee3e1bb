import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_ingest_dagster.domain.text import Block
from rag_ingest_dagster.text.markdown import heading_name, parse_markdown

PAGE = """\
# Orchard ##

Apples keep
until spring.

Storage
-------
~~~sh
# not a heading

```
~~~
| Sort | Weeks |
|:-----|------:|
| Gala | 12    |
#hashtag, and a | in prose
after it
"""


def shape(text):
    return [(block.kind, block.level, block.text.split()) for block in parse_markdown(text).blocks]


def test_finds_each_kind_of_block():
    blocks = parse_markdown(PAGE).blocks
    assert [(block.kind, block.level, block.text.split()[-1]) for block in blocks] == [
        ("heading", 1, "##"),
        ("paragraph", 0, "spring."),
        ("heading", 2, "-------"),
        ("code", 0, "~~~"),
        ("table", 0, "prose"),
        ("paragraph", 0, "it"),
    ]


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_line_endings_and_a_byte_order_mark_change_no_structure(ending):
    page = "---\ntitle: Notes\n---\n" + PAGE
    saved = "\ufeff" + page.replace("\n", ending)
    assert shape(saved) == shape(page)
    assert parse_markdown(saved).title == "Notes"


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ('---\nauthor: x\ntitle: "Cider: a guide"\n---\n# Other', "Cider: a guide"),
        ("+++\ntitle = 'Сидр'\n+++\ntext", "Сидр"),
        ("---\n# a comment\ntitle: >-\n  Folded\n---", "Folded"),
        ("---\nseo:\n  title: Nested\n---\n## Small\n# Top {#top}\n# Later", "Top"),
        ("Big\n===\ntext", "Big"),
        ("```\n# comment\n```", None),
        ("#hashtag only", None),
        ("- item\n---", None),
    ],
)
def test_title(text, title):
    assert parse_markdown(text).title == title


@pytest.mark.parametrize(
    ("text", "kinds"),
    [
        ("````\n```\n# inner\n````\nafter", ["code", "paragraph"]),
        ("```never closed\n\n# still code", ["code"]),
        ("```inline``` code\n# Heading", ["paragraph", "heading"]),
        ("1. step\n    ```\n    # comment\n    ```", ["paragraph", "code"]),
        ("---\njust a rule\n\nand more", ["paragraph", "paragraph"]),
    ],
)
def test_fences_and_rules(text, kinds):
    assert [block.kind for block in parse_markdown(text).blocks] == kinds


@pytest.mark.parametrize(
    ("heading", "name"),
    [
        (Block("## Learn C# ##\n\n", "heading", 2), "Learn C#"),
        (Block("## Learn C#\n", "heading", 2), "Learn C#"),
        (Block("# Set-up { #set-up }", "heading", 1), "Set-up"),
        (Block("# of crates", "heading", 2), "# of crates"),
        (Block("Bare\nheading", "heading", 1), "Bare heading"),
    ],
)
def test_heading_name(heading, name):
    assert heading_name(heading) == name


@pytest.mark.parametrize("text", ["", " \r\n\t\n", "\ufeff"])
def test_blank_text_has_no_blocks(text):
    assert parse_markdown(text).blocks == ()


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.sampled_from(["\n", "\n", "\r\n", " ", "# ", "```", "---", "===", "|", "a: b", "word", "\f"])))
def test_the_blocks_add_up_to_the_input(parts):
    text = "".join(parts)
    assert "".join(block.text for block in parse_markdown(text).blocks) == text.strip()
