"""Installs each peer once, in the user's cache, and gives the command that runs its programs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.locks import file_lock
from rag_ingest_dagster.settings import load_settings

# The versions that we use ourselves, so that the comparison is even and uv links torch from its cache.
_COMMON = ["torch==2.13.0", "sentence-transformers==6.3.0", "transformers==5.27.1", "milvus-lite==3.2.2"]
PINS = {
    "LlamaIndex": [
        "llama-index-core==0.14.26",
        "llama-index-embeddings-huggingface==0.9.0",
        "llama-index-vector-stores-milvus==1.2.0",
        "pymilvus==2.6.19",
    ],
    "LangChain": [
        "langchain-core==1.9.6",
        "langchain-classic==1.1.0",
        "langchain-huggingface==1.3.0",
        "langchain-milvus==0.4.0",
        "langchain-text-splitters==1.2.0",
        "pymilvus==3.0.5",
        # The record manager imports SQLAlchemy's asyncio module, and does not declare what that needs.
        "greenlet==3.5.6",
    ],
}
# The model is on disk by now, and asking the hub about it would be counted against the peer.
OFFLINE = {"HF_HUB_OFFLINE": "1"}


def command(peer: str, program: str) -> list[str]:
    return [str(python_of(peer)), "-P", str(Path(__file__).with_name(program))]


def python_of(peer: str) -> Path:
    folder = load_settings().cache_dir / "peers" / peer.lower()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with file_lock(folder.with_suffix(".lock")):
        return _installed(peer, folder)


def _installed(peer: str, folder: Path) -> Path:
    python, stamp, pins = folder / "bin" / "python", folder / "installed.txt", [*PINS[peer], *_COMMON]
    if python.exists() and stamp.exists() and stamp.read_text().split() == pins:
        return python
    uv = shutil.which("uv", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
    if not uv:
        raise SetupError("installing the peers needs uv; run `make install`")
    print(f"Installing {peer} in {folder}", file=sys.stderr)
    if not python.exists():
        subprocess.run([uv, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
    install = [uv, "pip", "install", "--quiet", "--python", python]
    # Copied as pip would, not linked from uv's cache: it holds NLTK's data, and NLTK reads no hard-linked file.
    if copied := [pin for pin in pins if pin.startswith("llama-index-core==")]:
        subprocess.run([*install, "--no-deps", "--reinstall", "--link-mode", "copy", *copied], check=True)
    subprocess.run([*install, "--compile-bytecode", *pins], check=True)
    stamp.write_text("\n".join(pins))
    return python
