"""A model's marks are checked however its text is cut into pieces."""

import re
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_ingest_dagster.answering.citations import Citations
from rag_ingest_dagster.searching.matches import Match

_UNSET = dict.fromkeys(["title", "section", "page", "url", "artifact", "source_type", "source_ref", "visibility"])
GIVEN = [
    Match(score=1, source_id=name, snippet=name, kind="doc", created_at=datetime.now(UTC), **_UNSET) for name in "abc"
]


def checked(pieces):
    citations = Citations()
    return "".join(citations.checked(pieces, GIVEN)), "".join(each.source_id for each in citations.matches)


@pytest.mark.parametrize(
    ("written", "shown", "cited"),
    [
        ("One [3]. Two [1][3].", "One [1]. Two [2][1].", "ca"),
        ("Made up [9]. Not [0] so [2, 77].", "Made up. Not so [1].", "b"),
        ("All [1-3], or 【2】 or [Source 3]", "All [1][2][3], or [2] or [3]", "abc"),
        ("Hidden [7[9]] mark [1]", "Hidden [ 7 ] mark [1]", "a"),
        ("See ![it](https://a.test/?q=x) [1]", "See ! [it](https://a.test/?q=x) [1]", "a"),
        ("<think>so [3]</think>\n\nNo [2] [", "No [1] [", "b"),
        ("**NO_ANSWER** as [1] shows", "", ""),
        ("NO [1]", "NO [1]", "a"),
    ],
)
def test_marks_are_checked_and_renumbered(written, shown, cited):
    assert checked([written]) == checked(written) == (shown, cited)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from([*"[[]]1239 ,-!x\n\0", "[2]", "[9]"]), max_size=14))
def test_every_mark_that_is_left_is_a_citation(pieces):
    text, cited = checked(pieces)
    assert (text, cited) == checked(["".join(pieces)])
    assert list(dict.fromkeys(map(int, re.findall(r"\[(\d+)\]", text)))) == list(range(1, len(cited) + 1))
    assert "![" not in text
