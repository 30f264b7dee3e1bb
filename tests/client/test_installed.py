"""The client as a user gets it: in an environment of its own, which keeps the frameworks out of ours."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.events import TEAM

HERE = Path(__file__).parent
PACKAGE = HERE.parents[1] / "clients" / "python"
UV = shutil.which("uv", path=os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()]))
BARE = """
import os
from importlib.resources import files
import rag_ingest_client

print(rag_ingest_client.Client(os.environ["API_URL"], os.environ["API_TOKEN"]).search("apples")[0].title)
print(files(rag_ingest_client).joinpath("py.typed").is_file())
for name in ("langchain", "llama_index"):
    try:
        __import__(f"rag_ingest_client.{name}")
    except ImportError as error:
        print(str(error).split()[-1])
"""


@pytest.mark.slow
def test_it_installs_alone_and_its_retrievers_work_in_their_frameworks(api, tmp_path):
    python = tmp_path / "venv" / "bin" / "python"
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "PYTEST", "LANG"))}
    token = api.tokens.issue(TEAM, ["public", "channel-members"], read_only=True)[1]
    environment = inherited | {"API_URL": api.url, "API_TOKEN": token, "PYTHONUTF8": "1"}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def install(*what):
        run(UV, "pip", "install", "--python", python, "--constraint", HERE / "frameworks.txt", *what)
        return {
            line.split()[0].partition("==")[0] for line in run(UV, "pip", "freeze", "--python", python).splitlines()
        }

    run(UV, "venv", "--python", sys.executable, tmp_path / "venv")
    # A copy, since uv would reuse what it had built from this folder before its sources changed.
    package = shutil.copytree(PACKAGE, tmp_path / "package")
    with_httpx = install("httpx")
    assert install(package) - with_httpx == {"rag-ingest-client"}
    extras = ["rag-ingest-client[langchain]", "rag-ingest-client[llama-index]"]
    assert run(python, "-c", BARE).split() == ["Guide", "True", *extras]

    # Copied as pip would, not linked from uv's cache: it holds NLTK's data, and NLTK reads no hard-linked file.
    install("--no-deps", "--link-mode", "copy", "llama-index-core")
    assert not {"dagster", "torch", "rag-ingest"} & install(f"{package}[langchain,llama-index]", "langchain-tests")
    checks = shutil.copy(HERE / "in_frameworks.py", tmp_path)
    plugins = ["--disable-plugin-autoload", "-p", "pytest_asyncio.plugin", "-p", "pytest_socket"]
    report = run(python, "-m", "pytest", *plugins, "--asyncio-mode=auto", "--allow-hosts=127.0.0.1", "-q", checks)
    assert report.splitlines()[-1].startswith("10 passed"), report
