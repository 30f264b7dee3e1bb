"""For RAG_PLUGIN: a fake embedder that a test can hold up, to catch runs midway."""

import os
import time
from pathlib import Path

from tests.support.fakes import FakeEmbedder


class HeldEmbedder(FakeEmbedder):
    def embed_documents(self, texts):
        if folder := os.environ.get("TEST_FOLDER"):
            (Path(os.environ["RAG_HOME"]) / "embedding").touch()
            while (Path(folder) / "hold").exists():
                time.sleep(0.1)
        return super().embed_documents(texts)


def parts():
    return {"embedder": HeldEmbedder("held")}
