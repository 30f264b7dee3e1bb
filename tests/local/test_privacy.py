"""The machine's other users can read nothing of a home."""

import asyncio
import re
import stat
from pathlib import Path
from urllib.parse import urlsplit

import nats
import psutil
import pytest
from pymilvus import MilvusClient, MilvusException

from rag_ingest_dagster.capture.streams import uncaptured
from rag_ingest_dagster.health.status import status
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.local import servers
from rag_ingest_dagster.local.processes import free_port, record_process, recorded
from rag_ingest_dagster.local.servers import ensure_nats, running_url, stop_servers
from tests.support.events import doc
from tests.support.home import Home
from tests.support.jetstream import on_nats


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def strangers(url):
    """The address without its secret, and with a wrong one."""
    return re.sub(r"//.*@", "//", url), url.replace("@", "0@")


def assert_nats_refuses(url):
    async def quiet(_error):
        pass

    with pytest.raises(nats.errors.Error, match="Authorization Violation"):
        asyncio.run(nats.connect(url, allow_reconnect=False, error_cb=quiet))


def test_the_addresses_of_status_work_as_they_are_and_not_without_the_secret(tmp_path, request):
    home = Home(tmp_path, None, milvus_token="of a server that is no longer named")
    request.addfinalizer(home.close)
    home.ingest(doc("d", "pear"))
    uncaptured(home.services.ledger, home.services.nats)
    report = status(home.services)
    endpoints = report.pop("endpoints")
    milvus, stream, alias = endpoints["milvus"], endpoints["nats"], home.settings.milvus_alias
    assert MilvusClient(milvus).query(alias, 'team_id != ""', output_fields=["text"])[0]["text"] == "pear"
    assert on_nats(stream, lambda jetstream: jetstream.stream_info("EVENTS")).config.name == "EVENTS"
    for url in strangers(milvus):
        with pytest.raises(MilvusException):
            MilvusClient(url, timeout=5).query(alias, 'team_id != ""', output_fields=["text"])
    for url in strangers(stream):
        assert_nats_refuses(url)

    secret = urlsplit(stream).password
    assert len(secret) >= 32 and secret not in repr(report)
    for name in ("milvus", "nats"):
        server = psutil.Process(recorded(home.settings, name).pid)
        assert secret not in repr([server.cmdline(), server.environ()])
    holding = [
        each for each in home.settings.home.rglob("*") if each.is_file() and secret.encode() in each.read_bytes()
    ]
    assert {(each.parent.name, mode(each)) for each in holding} == {("run", 0o600)}


def test_each_home_has_its_own_secret(make_settings, tmp_path):
    homes = [make_settings(home=tmp_path / name) for name in "ab"]
    try:
        assert len({urlsplit(ensure_nats(each)).password for each in homes}) == 2
    finally:
        for each in homes:
            stop_servers(each)


def test_a_server_left_running_without_a_secret_is_replaced(settings):
    (settings.home / "run").mkdir(parents=True)
    port = free_port()
    command = servers._nats_command(settings, port)
    (settings.home / "run/nats.conf").write_text("max_payload: 1048576\n")
    old = servers._spawn(command, settings.home / "logs/nats.log")
    try:
        record_process(settings, "nats", old, f"nats://127.0.0.1:{port}", ready=False)
        url = servers._wait_until_listening(settings, "nats")
        on_nats(url, lambda js: js.add_stream(name="T", subjects=["t"]), lambda js: js.publish("t", b"kept"))
        Services(settings)
        assert recorded(settings, "nats").pid != old
        assert on_nats(running_url(settings, "nats"), lambda js: js.get_msg("T", 1)).data == b"kept"
        assert_nats_refuses(url)
    finally:
        stop_servers(settings)


def test_a_home_that_was_open_to_others_is_closed(settings):
    settings.home.mkdir()
    settings.home.chmod(0o775)
    Services(settings)
    assert mode(settings.home) == 0o700


def test_in_a_home_that_is_anothers_our_folders_are_closed(settings, monkeypatch):
    def chmod(path, wanted):
        if path == settings.home:
            raise PermissionError
        real(path, wanted)

    real = Path.chmod
    (settings.home / "ledger").mkdir(parents=True)
    for folder in (settings.home, settings.home / "ledger"):
        folder.chmod(0o777)
    monkeypatch.setattr(Path, "chmod", chmod)
    Services(settings)
    assert {mode(settings.home / name) for name in ("ledger", "lake", "nats", "milvus", "run")} == {0o700}
