import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from urllib.parse import urlsplit

import nats
import psutil
import pytest

from rag_ingest_dagster.domain.errors import SetupError, TransientError
from rag_ingest_dagster.local import servers
from rag_ingest_dagster.local.processes import free_port, record_process, recorded, stop_process
from rag_ingest_dagster.local.servers import ensure_nats, running_url, stop_servers

ENSURE = """
import sys
from rag_ingest_dagster.local.servers import ensure_nats
from rag_ingest_dagster.settings import load_settings
print(ensure_nats(load_settings(home=sys.argv[1], _env_file=None)))
"""
STUBBORN_FAMILY = """
import signal, subprocess, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
print(subprocess.Popen(["sleep", "60"], start_new_session=True).pid, flush=True)
time.sleep(60)
"""


@pytest.fixture(autouse=True)
def stop_afterwards(settings):
    yield
    stop_servers(settings)


@pytest.fixture
def sleeper():
    with subprocess.Popen(["sleep", "60"]) as process:
        yield process
        process.kill()


def kill(settings, name):
    os.kill(recorded(settings, name).pid, signal.SIGKILL)
    while recorded(settings, name):
        time.sleep(0.01)


def test_asking_starts_and_writes_nothing(settings):
    assert running_url(settings, "milvus") is None
    assert stop_servers(settings) == []
    assert not settings.home.exists()


def test_racing_callers_share_one_detached_server_on_loopback(settings):
    command = [sys.executable, "-c", ENSURE, str(settings.home)]
    callers = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in range(3)]
    # These reads would never end if the server had inherited a pipe.
    assert {caller.communicate(timeout=60)[0].strip() for caller in callers} == {running_url(settings, "nats")}

    server = psutil.Process(recorded(settings, "nats").pid)
    assert (settings.home / "logs" / "nats.log").read_text().count("Starting nats-server") == 1
    assert os.getsid(server.pid) != os.getsid(0)
    assert not [file for file in server.open_files() if file.path.endswith(".lock")]
    assert {each.laddr.ip for each in server.net_connections()} == {"127.0.0.1"}
    assert stop_servers(settings) == ["nats"]
    assert running_url(settings, "nats") is None


def test_a_killed_server_returns_on_its_port_with_an_event_over_the_limit(settings):
    event = b"x" * (settings.max_event_bytes + 1)

    async def store_and_read(url, *, publish):
        connection = await nats.connect(url)
        stream = connection.jetstream(timeout=30)
        if publish:
            await stream.add_stream(name="T", subjects=["t"])
            await stream.publish("t", event)
        message = await stream.get_msg("T", 1)
        await connection.close()
        return message.data

    url = ensure_nats(settings)
    asyncio.run(store_and_read(url, publish=True))
    kill(settings, "nats")
    assert ensure_nats(settings) == url
    assert asyncio.run(store_and_read(url, publish=False)) == event


def test_a_port_taken_meanwhile_is_given_up(settings):
    port = urlsplit(ensure_nats(settings)).port
    stop_servers(settings)
    with socket.create_server(("127.0.0.1", port)):
        assert free_port(port) != port
        assert urlsplit(ensure_nats(settings)).port != port


def test_a_copied_home_gets_servers_of_its_own(settings, make_settings, tmp_path):
    url = ensure_nats(settings)
    copy = make_settings(home=shutil.copytree(settings.home, tmp_path / 'a "copy" $HOME'))
    try:
        assert ensure_nats(copy) != url
    finally:
        assert stop_servers(copy) == ["nats"]
    assert running_url(settings, "nats") == url


def test_a_reused_pid_is_neither_trusted_nor_killed(settings, sleeper):
    record_process(settings, "nats", os.getpid(), "nats://127.0.0.1:1")
    path = settings.home / "run" / "nats.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"pid": sleeper.pid}))
    assert recorded(settings, "nats") is None
    assert not stop_process(settings, "nats")
    assert sleeper.poll() is None


@pytest.mark.parametrize("content", [b"", b"[]", b'{"pid": 1}', b"\xff"])
def test_a_damaged_record_is_replaced(settings, content):
    (settings.home / "run").mkdir(parents=True)
    (settings.home / "run" / "nats.json").write_bytes(content)
    assert ensure_nats(settings) == running_url(settings, "nats")


def test_a_zombie_is_not_alive(settings, sleeper):
    record_process(settings, "dev", sleeper.pid, "http://127.0.0.1:1")
    assert recorded(settings, "dev").url == "http://127.0.0.1:1"
    kill(settings, "dev")
    assert psutil.Process(sleeper.pid).status() == psutil.STATUS_ZOMBIE


def test_a_process_that_ignores_the_request_is_killed_with_its_descendants(settings):
    with subprocess.Popen([sys.executable, "-c", STUBBORN_FAMILY], stdout=subprocess.PIPE) as parent:
        record_process(settings, "child", int(parent.stdout.readline()), "")
        record_process(settings, "dev", parent.pid, "")
        assert recorded(settings, "child")
        assert stop_process(settings, "dev", grace_seconds=0.1)
    assert parent.returncode == -signal.SIGKILL
    assert recorded(settings, "child") is None


def test_without_the_program_the_error_says_what_to_install(settings, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(servers, "_SYSTEM_PROGRAMS", str(tmp_path))
    with pytest.raises(SetupError, match="apt install nats-server"):
        ensure_nats(settings)


def test_a_server_that_cannot_start_names_its_log(settings):
    settings.home.mkdir()
    (settings.home / "nats").write_text("a file where the folder belongs")
    with pytest.raises(TransientError, match=r"nats\.log"):
        ensure_nats(settings)
