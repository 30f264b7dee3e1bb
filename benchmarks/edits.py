"""How much is embedded again after real edits: `python -m benchmarks.edits FOLDER`.

The folder holds pairs of Markdown pages, `NAME.before.md` and `NAME.after.md`.
"""

import argparse
from pathlib import Path

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.embedding.loading import load_embedder
from rag_ingest_dagster.settings import load_settings
from rag_ingest_dagster.text.chunking import chunk_blocks
from rag_ingest_dagster.text.markdown import parse_markdown


def run(folder: Path) -> dict[str, float]:
    originals = sorted(folder.glob("*.before.md"))
    if not originals:
        raise SetupError(f"{folder} holds no pairs of NAME.before.md and NAME.after.md")
    settings = load_settings()
    embedder = load_embedder(settings)
    tokenizer, max_tokens = embedder.tokenizer, min(settings.chunk_tokens, embedder.info.max_tokens)
    page_tokens = embedded_again = 0
    sizes: list[int] = []
    for original in originals:
        edited = original.with_name(original.name.removesuffix(".before.md") + ".after.md")
        texts = [path.read_text(encoding="utf-8") for path in (original, edited)]
        before, after = (chunk_blocks(parse_markdown(text).blocks, tokenizer, max_tokens) for text in texts)
        cached = {passage.text for passage in before}
        embedded_again += sum(
            {passage.text: passage.tokens for passage in after if passage.text not in cached}.values()
        )
        page_tokens += tokenizer.count(texts[1:])[0]
        sizes += [passage.tokens for passage in after]
    return {
        "pairs": len(originals),
        "page_tokens": page_tokens,
        "tokens_embedded_again": embedded_again,
        "share_embedded_again": embedded_again / page_tokens,
        "mean_chunk_tokens": sum(sizes) / len(sizes),
    }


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
