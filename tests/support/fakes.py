"""A fast stand-in for the model, for tests of ordering and faults."""

import re
import zlib

import numpy as np

from rag_ingest_dagster.domain.generations import ModelInfo


class WordTokenizer:
    def offsets(self, text):
        return [match.span() for match in re.finditer(r"\w{1,12}|[^\w\s]", text)]

    def count(self, texts):
        return [len(self.offsets(text)) for text in texts]


class FakeEmbedder:
    """A bag of hashed words, so that texts which share words are near each other."""

    def __init__(self, name="fake", dimension=64):
        self.info = ModelInfo(name, f"{name}-{dimension}", dimension, max_tokens=510)
        self.tokenizer = WordTokenizer()
        self.embedded = []

    def embed_documents(self, texts):
        self.embedded.extend(texts)
        return self.embed_queries(texts)

    def embed_queries(self, texts):
        vectors = np.full((len(texts), self.info.dimension), 1e-3, dtype=np.float32)
        for row, text in zip(vectors, texts, strict=True):
            for word in re.findall(r"\w+", text.casefold()):
                row[zlib.crc32(word.encode()) % len(row)] += 1
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


class FakeReranker:
    """A text's relevance is the share of the query's words that it has."""

    takes_non_public = True

    def __init__(self):
        self.read = []

    def relevance(self, query, texts):
        self.read.extend(texts)
        wanted = set(re.findall(r"\w+", query.casefold()))
        return [len(wanted & set(re.findall(r"\w+", text.casefold()))) / len(wanted) for text in texts]
