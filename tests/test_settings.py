import re
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rag_ingest_dagster.cli.app import app
from rag_ingest_dagster.domain.errors import SetupError
from rag_ingest_dagster.settings import Settings, load_settings


def test_the_manual_names_every_setting_and_no_other():
    documented = set(re.findall(r"RAG_(\w+)", (Path(__file__).parent.parent / "docs/settings.md").read_text()))
    assert documented == {name.upper() for name in Settings.model_fields}


def test_a_dotenv_file_as_windows_saves_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_bytes(
        b"\xef\xbb\xbfRAG_NATS_STREAMS=A, B\r\nRAG_LOG_LEVEL=DEBUG\r\nRAG_NATS_URL=\r\nOTHER=1\r\n"
    )
    settings = load_settings()
    assert (settings.nats_streams, settings.log_level, settings.nats_url) == (["A", "B"], "debug", None)


@pytest.mark.parametrize("name", ["RAG_API_PORT", "RAG_DISKS"])
def test_a_bad_value_is_named_and_not_shown(monkeypatch, name):
    monkeypatch.setenv(name, "s3cret")
    with pytest.raises(SetupError, match=name) as refusal:
        load_settings(_env_file=None)
    assert "s3cret" not in str(refusal.value)


@pytest.mark.parametrize("name", ["nats_url", "ledger_url", "milvus_uri", "neo4j_uri", "embed_url", "profile_url"])
@pytest.mark.parametrize("sign", "@/?#,")
def test_a_password_that_would_be_read_as_the_host_is_refused(name, sign):
    with pytest.raises(SetupError, match=f"RAG_{name.upper()}.*(%40|RAG_NATS_PASSWORD)") as refusal:
        load_settings(**{name: f"any://me:hunter{sign}gatherer@127.0.0.1:1/x"})
    assert not re.search("hunter|gatherer", str(refusal.value))


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:a%40b@db/rag",
        "nats://me:one@a:4222, nats://me:two@b:4222",
        "sqlite:////home/me@work/a:b@c/ledger.db",
        "https://models.example.org/@team/v1",
    ],
)
def test_other_urls_with_an_at_sign_are_taken(url):
    assert load_settings(ledger_url=url).ledger_url.get_secret_value() == url


def test_a_misspelt_name_is_pointed_out(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("rag_neo4j_url=bolt://graph\nRAG_TOP_SECRET_OF_A_PLUGIN=1\nRAG_LOG_LEVEL=info\n")
    monkeypatch.setenv("RAG_NATS_URI", "nats://bus")
    warnings = CliRunner().invoke(app, ["status"]).stderr
    assert re.findall(r"RAG_\w+", warnings) == ["RAG_NATS_URI", "RAG_NATS_URL", "RAG_NEO4J_URL", "RAG_NEO4J_URI"]
