"""LangChain's splitter alone. Arguments: TEXTS.json MODEL CHUNK_TOKENS. Prints each text's chunks as JSON."""

import json
import sys
from pathlib import Path

from langchain_text_splitters import RecursiveCharacterTextSplitter
from transformers import AutoTokenizer


def main(texts: str, model: str, chunk_tokens: str) -> None:
    splitter = RecursiveCharacterTextSplitter.from_huggingface_tokenizer(
        AutoTokenizer.from_pretrained(model), chunk_size=int(chunk_tokens), chunk_overlap=0
    )
    print(json.dumps([splitter.split_text(text) for text in json.loads(Path(texts).read_text())]))


if __name__ == "__main__":
    main(*sys.argv[1:])
