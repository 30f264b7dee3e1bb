import re
from pathlib import Path

import pytest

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
