"""How much is embedded again after real edits: `python -m benchmarks.edits FOLDER`.

The folder holds pairs of Markdown pages, `NAME.before.md` and `NAME.after.md`.
"""

import argparse
import json
from pathlib import Path
from statistics import mean

from benchmarks.bench import QUICK, Bench, NoDataError
from benchmarks.peers import environments
from benchmarks.tables import Figures, table, verdicts
from benchmarks.timing import timed
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.text.chunking import chunk_blocks
from rag_ingest_dagster.text.headers import Headers
from rag_ingest_dagster.text.markdown import parse_markdown

_TARGET_SHARE = 0.13

# For each page, before and after by turns: the text and the tokens of each of its chunks.
_Cuts = list[list[tuple[str, int]]]


def _texts(folder: Path) -> list[str]:
    originals = sorted(folder.glob("*.before.md"))
    if not originals:
        raise SetupError(f"{folder} holds no pairs of NAME.before.md and NAME.after.md")
    edited = [path.with_name(path.name.removesuffix(".before.md") + ".after.md") for path in originals]
    return [path.read_text(encoding="utf-8") for pair in zip(originals, edited, strict=True) for path in pair]


def _figures(cuts: _Cuts, page_tokens: int) -> Figures:
    """A cache by text spares every chunk that the page had before its edit."""
    again = sum(
        tokens for before, after in zip(cuts[::2], cuts[1::2], strict=True) for _, tokens in {*after} - {*before}
    )
    return {
        "pairs": len(cuts) // 2,
        "page_tokens": page_tokens,
        "tokens_embedded_again": again,
        "share_embedded_again": again / page_tokens,
        "mean_chunk_tokens": mean(tokens for after in cuts[1::2] for _, tokens in after),
    }


def _ours(texts: list[str]) -> Figures:
    settings = load_settings()
    embedder = load_embedder(settings)
    tokenizer, max_tokens = embedder.tokenizer, min(settings.chunk_tokens, embedder.info.max_tokens)
    headers = Headers(tokenizer, embedder.info.max_tokens)
    parsed = map(parse_markdown, texts)
    pages = [headers.put_on(chunk_blocks(page.blocks, tokenizer, max_tokens), page.title) for page in parsed]
    cuts = [[(each.embedded, each.tokens) for each in page] for page in pages]
    return _figures(cuts, sum(tokenizer.count(texts[1::2])))


def run(folder: Path) -> Figures:
    return _ours(_texts(folder))


def measure(bench: Bench) -> Figures:
    if not bench.edits:
        raise NoDataError("it needs real edits; give --edits")
    texts, settings = _texts(bench.edits)[: 6 if bench.sizes == QUICK else None], load_settings()
    ours, file = _ours(texts), bench.scratch / "texts.json"
    file.write_text(json.dumps(texts))
    command = [*environments.command("LangChain", "langchain_split.py"), file, settings.embed_model]
    pages = json.loads(timed([*command, settings.chunk_tokens], environments.OFFLINE).output)
    tokenizer = load_embedder(settings).tokenizer
    cuts = [list(zip(page, tokenizer.count(page), strict=True)) for page in pages]
    return {"rag-ingest": ours, "LangChain": _figures(cuts, ours["page_tokens"])}


def report(figures: Figures) -> str:
    ours, theirs = (figures[name]["share_embedded_again"] for name in ("rag-ingest", "LangChain"))
    judged = verdicts(
        ("Share of the pages' tokens", f"{ours:.1%}", f"at most {_TARGET_SHARE:.0%}", ours <= _TARGET_SHARE),
        ("Against LangChain's splitter with a cache", f"{ours:.1%}", f"under {theirs:.1%}", ours < theirs),
    )
    rows = [
        (name, each["pairs"], f"{each['tokens_embedded_again']:,}", f"{each['mean_chunk_tokens']:.0f}")
        for name, each in figures.items()
    ]
    return f"{judged}\n\n{table(['', 'Edits', 'Tokens embedded again', 'Mean chunk, tokens'], rows)}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    try:
        result = run(parser.parse_args().folder)
    except (SetupError, FileNotFoundError) as error:
        parser.error(str(error))
    print(f"Embedded again after {result['pairs']} edits: {result['share_embedded_again']:.1%} of the pages' tokens")
    print(f"Mean chunk: {result['mean_chunk_tokens']:.0f} tokens")


if __name__ == "__main__":
    main()
