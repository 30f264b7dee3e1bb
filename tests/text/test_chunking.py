import random
import re
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rag_ingest_dagster.domain.errors import TerminalError
from rag_ingest_dagster.domain.text import Block
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.text import chunking
from rag_ingest_dagster.text.chunking import chunk_blocks
from rag_ingest_dagster.text.markdown import parse_markdown
from tests.support.fakes import WordTokenizer

WORDS = WordTokenizer()


class ByteTokenizer:
    """White space costs tokens too, so joined pieces take more than their sum."""

    def count(self, texts):
        return [len(text.encode()) for text in texts]


@pytest.fixture(scope="module")
def model_tokenizer():
    return load_embedder(load_settings(_env_file=None)).tokenizer


def sentence(rng):
    return " ".join(f"w{rng.randrange(5000)}" for _ in range(rng.randint(5, 14))).capitalize() + "."


def paragraphs(count, seed=0):
    rng = random.Random(seed)
    return [" ".join(sentence(rng) for _ in range(rng.randint(1, 6))) for _ in range(count)]


def chunks(text, tokenizer=WORDS, limit=256):
    return chunk_blocks(parse_markdown(text).blocks, tokenizer, limit)


def squeezed(texts):
    return "".join("".join(texts).split())


def assert_bounded(passages, tokenizer, limit):
    assert [passage.tokens for passage in passages] == tokenizer.count([passage.text for passage in passages])
    for passage in passages:
        assert passage.tokens <= limit
        assert 0 < len(passage.text.encode()) <= 16_000


@pytest.mark.parametrize(
    "message",
    [
        "#harvest is on",
        "# of crates: 4",
        "> quoted\nreply",
        "---",
        "---\nkey: value\n---\nbody",
        "  one\r\n\r\n\r\ntwo  \nthree ",
        "# A\none\n# B\n```\ntwo\n```\na|b\n-|-\n1|2",
        "# A\n" + "abcdefghijkl " * 100 + "\n# B\n" + "abcdefghijkl " * 100,
    ],
)
def test_a_message_that_fits_is_one_chunk_as_written(message):
    assert [passage.text for passage in chunks(message)] == [message.strip()]


def test_blank_blocks_give_no_chunks():
    assert chunk_blocks([Block(""), Block(" \n", "heading", 1)], WORDS, 32) == []


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(random.Random(0).randbytes(20_000).hex(), id="unbroken"),
        pytest.param("果园里的苹果已经成熟了" * 2000, id="chinese"),
        pytest.param("👩‍👩‍👧‍👦🍎👍🏽" * 2000, id="emoji"),
        pytest.param("e" + "\u0301" * 20_000, id="marks"),
        pytest.param("a" + "\u200b\x01" * 30_000 + "b", id="dropped"),
        pytest.param("\U00013000" * 20_000, id="unknown"),
        pytest.param("ﷺ" * 2000, id="expanding"),
        pytest.param("a" + " " * 50_000 + "b", id="spaces"),
        pytest.param("Яблука достигли, і ми їх зібрали " * 1000, id="one-sentence"),
    ],
)
def test_the_model_gets_all_of_any_text_within_its_limit(text, model_tokenizer):
    passages = chunks(text, model_tokenizer, 254)
    assert_bounded(passages, model_tokenizer, 254)
    assert squeezed(passage.text for passage in passages) == squeezed([text])


TEXTS = st.lists(st.sampled_from(["word ", "Кінець. ", "\n", " ", "果", "x" * 40, "é", "|", "🍎"]), max_size=60)
BLOCKS = st.builds(
    Block,
    TEXTS.map("".join),
    st.sampled_from(["heading", "paragraph", "code", "table"]),
    st.integers(1, 3),
    st.sampled_from([None, 1]),
)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.lists(BLOCKS, max_size=6), st.sampled_from([WORDS, ByteTokenizer()]), st.integers(8, 80))
def test_any_blocks_are_bounded_and_complete(blocks, tokenizer, limit):
    passages = chunk_blocks(blocks, tokenizer, limit)
    assert_bounded(passages, tokenizer, limit)
    given_text, kept = squeezed(block.text for block in blocks), squeezed(passage.text for passage in passages)
    if any(block.kind == "table" for block in blocks):
        remaining = iter(kept)
        assert all(character in remaining for character in given_text)
    else:
        assert kept == given_text


def test_a_character_over_the_limit_names_the_setting():
    with pytest.raises(TerminalError, match="RAG_CHUNK_TOKENS"):
        chunk_blocks([Block("🍎")], ByteTokenizer(), 3)


@pytest.mark.parametrize("marked", [True, False])
def test_headings_make_the_section_and_stay_with_their_text(marked):
    outline = [("Fruit", 1), ("Apples", 2), ("Gala", 3), ("Pears", 2), ("Tools", 1)]
    body = "word " * 20
    blocks = [Block("Guide", "heading", 0)]
    for name, level in outline:
        blocks += [Block(f"{'#' * level} {name}" if marked else name, "heading", level), Block(body)]
    passages = chunk_blocks(blocks, WORDS, 30)
    assert [passage.section for passage in passages] == [
        "Guide > Fruit",
        "Guide > Fruit > Apples",
        "Guide > Fruit > Apples > Gala",
        "Guide > Fruit > Pears",
        "Guide > Tools",
    ]
    for passage, (name, _) in zip(passages, outline, strict=True):
        assert re.search(rf"{name}\s+word", passage.text)


def test_a_heading_gives_way_to_a_paragraph_that_just_fits():
    full = "word " * 30
    blocks = [Block("Before."), Block("Title", "heading", 1), Block(full)]
    assert [passage.text for passage in chunk_blocks(blocks, WORDS, 30)] == ["Before.", "Title", full.strip()]


def test_a_chunk_keeps_to_its_page_and_a_section_runs_on():
    blocks = [Block("Title", "heading", 1, 1), Block("one", page=1), Block("two", page=2)]
    found = [(passage.text, passage.page, passage.section) for passage in chunk_blocks(blocks, WORDS, 256)]
    assert found == [("Title\n\none", 1, "Title"), ("two", 2, "Title")]


@pytest.mark.parametrize("header", ["Sort | Weeks", "| Sort | Weeks |\n|---|---|"])
def test_rows_stay_whole_under_their_header(header):
    rows = [f"| Gala{number} | {number} weeks. Keep cool |" for number in range(200)]
    passages = chunk_blocks([Block("\n".join([header, *rows]), "table")], WORDS, 64)
    assert len(passages) > 10
    assert all(passage.text.startswith(header + "\n") for passage in passages)
    assert [row for passage in passages for row in passage.text.removeprefix(header + "\n").split("\n")] == rows


def test_each_part_of_a_long_row_has_the_header():
    row = " ".join(paragraphs(10))
    passages = chunk_blocks([Block(f"Sort | Notes\n{row}", "table")], WORDS, 64)
    assert all(passage.text.startswith("Sort | Notes\n") for passage in passages)
    assert " ".join(passage.text.removeprefix("Sort | Notes\n") for passage in passages) == row


def test_a_header_that_fills_a_chunk_is_given_once():
    table = "column " * 60 + "\n" + "cell cell\n" * 100
    assert squeezed(passage.text for passage in chunk_blocks([Block(table, "table")], WORDS, 64)) == squeezed([table])


def test_code_is_cut_at_lines():
    lines = [f"call({number}). Next(a, b)" for number in range(100)]
    passages = chunk_blocks([Block("\n".join(lines), "code")], WORDS, 40)
    assert [line for passage in passages for line in passage.text.split("\n")] == lines


def test_a_long_paragraph_is_cut_at_sentences_and_not_where_it_was_wrapped():
    text = re.sub(r"(.{40,}?) ", "\\1\n", " ".join(paragraphs(30)))
    passages = chunks(text, limit=64)
    assert len(passages) > 10
    assert all(passage.text.endswith(".") for passage in passages)


def test_a_list_number_or_a_title_ends_no_chunk():
    passages = chunks("\n".join(f"{number}. Ask Mr. Reed about crate {number}" for number in range(1, 60)), limit=16)
    assert all(re.fullmatch(r"(\d+)\. Ask Mr\. Reed about crate \1", passage.text) for passage in passages)


def test_unbroken_text_keeps_accents_on_their_letters():
    passages = chunks(unicodedata.normalize("NFD", "йїéñ" * 500), ByteTokenizer(), 50)
    assert not any(unicodedata.combining(passage.text[0]) for passage in passages)


def test_paragraphs_that_fit_stay_whole_in_chunks_of_a_useful_size():
    texts = paragraphs(300)
    passages = chunks("\n\n".join(texts))
    assert [text for passage in passages for text in passage.text.split("\n\n")] == texts
    assert sum(passage.tokens for passage in passages) / len(passages) >= 135


@pytest.mark.parametrize("separator", ["\n\n", " ", "\n"])
@pytest.mark.parametrize("punctuated", [True, False])
def test_an_edit_changes_only_the_chunks_near_it(separator, punctuated):
    texts = [text if punctuated else text.replace(".", "") for text in paragraphs(200)]
    before = {passage.text for passage in chunks(separator.join(texts))}
    changed = []
    for place in range(0, 200, 20):
        edited = separator.join([*texts[:place], *paragraphs(1, seed=place + 1), *texts[place:]])
        changed.append(len({passage.text for passage in chunks(edited)} - before))
    assert len(before) > 30
    assert max(changed) <= 4


def test_line_endings_move_no_cut():
    text = "\n\n".join(paragraphs(200))
    saved = chunks(text.replace("\n", "\r\n"))
    assert [passage.text.replace("\r", "") for passage in saved] == [passage.text for passage in chunks(text)]


def test_working_in_windows_moves_no_cut(monkeypatch):
    text = "\n\n".join(paragraphs(2000))
    at_once = chunks(text)
    monkeypatch.setattr(chunking, "_WINDOW", 256)
    assert chunks(text) == at_once
