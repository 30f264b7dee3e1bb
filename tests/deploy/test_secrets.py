import stat

import pytest
from dotenv import dotenv_values

from rag_ingest_dagster.settings import load_settings
from tests.deploy.compose import ROOT, copy_deployment, write_secrets

_OWN = "my-own-password"


@pytest.fixture
def env_file(tmp_path):
    copy_deployment(tmp_path)
    return tmp_path / ".env"


def passwords(file):
    return {name: value for name, value in dotenv_values(file).items() if name.endswith("_PASSWORD")}


@pytest.mark.parametrize("before", [None, (ROOT / ".env.example").read_text()], ids=["no file", "the example"])
def test_secrets_are_private_distinct_and_written_once(env_file, before):
    if before:
        env_file.write_text(before)
    said = write_secrets(env_file.parent).stdout
    written, text = passwords(env_file), env_file.read_text()
    assert written.keys() == passwords(ROOT / ".env.example").keys()
    assert len(set(written.values())) == len(written)
    assert all(len(value) > 32 and value not in said for value in written.values())
    assert stat.S_IMODE(env_file.stat().st_mode) == 0o600

    settings = env_file.parent / "deploy" / ".env"
    settings.write_text("RAG_CHUNK_TOKENS=99\n")
    assert write_secrets(env_file.parent).returncode == 0
    assert (env_file.read_text(), settings.read_text()) == (text, "RAG_CHUNK_TOKENS=99\n")


@pytest.mark.parametrize(
    "line", ["{}={}", "export {}='{}'\n", '{} = "{}" # mine\n', "{}={}\r\n", "\ufeff{}={}\n"], ids=ascii
)
def test_a_password_that_is_there_is_kept(env_file, line):
    env_file.write_bytes(line.format("NATS_PASSWORD", _OWN).encode())
    assert write_secrets(env_file.parent).returncode == 0
    assert env_file.read_text().count("NATS_PASSWORD") == 1
    assert dotenv_values(env_file, encoding="utf-8-sig")["NATS_PASSWORD"] == _OWN


def test_a_password_that_would_break_a_url_is_refused_unquoted(env_file):
    env_file.write_text("POSTGRES_PASSWORD=hunter2@example/org\n")
    done = write_secrets(env_file.parent)
    assert done.returncode == 1
    assert "POSTGRES_PASSWORD" in done.stderr
    assert "hunter2" not in done.stderr


def test_the_secrets_leave_a_laptop_on_its_embedded_parts(env_file):
    env_file.write_text((ROOT / ".env.example").read_text())
    write_secrets(env_file.parent).check_returncode()
    assert load_settings(_env_file=env_file) == load_settings(_env_file=None)
