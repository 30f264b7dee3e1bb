"""The fake embedder as a `RAG_PLUGIN`, so that runs are quick, and a test can stall or break one."""

import os
import time
from pathlib import Path

from tests.support.fakes import FakeEmbedder

PLUGIN = "tests.chaos.plugin:parts"


class SteeredEmbedder(FakeEmbedder):
    """Steered by files beside the home: it waits while there is a `hold`, and fails while there is a `break`."""

    def embed_documents(self, texts):
        folder = Path(os.environ["RAG_HOME"]).parent
        while (folder / "hold").exists():
            (folder / f"held-{os.getpid()}").touch()
            time.sleep(0.1)
        if (folder / "break").exists():
            raise RuntimeError("the embedder was told to break")
        return super().embed_documents(texts)


def parts():
    return {"embedder": SteeredEmbedder()}
