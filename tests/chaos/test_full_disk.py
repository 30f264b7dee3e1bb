"""Writes really fail here, by a limit on file size, which unlike a small file system needs no root."""

import json
import random
import subprocess
import sys
import time

import pytest

from rag_ingest_dagster.capture.streams import tail_streams, uncaptured
from rag_ingest_dagster.domain.events import RawEvent
from rag_ingest_dagster.sources.nats_publisher import publish
from tests.support.events import message

TICK_WITHOUT_ROOM = """
import resource, sys
from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.installation.services import Services
from rag_ingest_dagster.capture.streams import tail_streams
from rag_ingest_dagster.settings import load_settings

services = Services(load_settings(_env_file=None, home=sys.argv[1]))
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
try:
    tail_streams(services, 30)
except TransientError as error:
    print(error)
"""


# A few large events outgrow the limit in the lake. Many small ones fit there, and outgrow it in the ledger.
@pytest.mark.parametrize(("full", "count", "padding"), [("lake", 3, 100_000), ("ledger", 400, 0)])
def test_what_cannot_be_stored_is_not_acknowledged_and_arrives_once_there_is_room(make_home, full, count, padding):
    home = make_home(lease_seconds=1)
    noise = random.Random(0)
    events = [message(f"m{n}", f"pear {n}", unknown=noise.randbytes(padding).hex()) for n in range(count)]
    assert uncaptured(home.services.ledger, home.services.nats) == 0
    publish(home.services.nats, [RawEvent(json.dumps(each).encode(), "test", 1, 0) for each in events])
    # Closing the ledger empties its write-ahead log, which would otherwise be over the limit already.
    home.services.close()

    tick = subprocess.run(
        [sys.executable, "-c", TICK_WITHOUT_ROOM, home.settings.home], capture_output=True, text=True, check=False
    )

    assert ("File too large" if full == "lake" else "the ledger cannot be used") in tick.stdout, tick.stderr
    assert len(list(home.services.lake.paths("segments"))) == (full == "ledger")
    assert uncaptured(home.services.ledger, home.services.nats) == count
    assert home.documents() == {}

    deadline = time.monotonic() + 60
    while uncaptured(home.services.ledger, home.services.nats):
        assert time.monotonic() < deadline
        tail_streams(home.services, 30, linger=0.5, worth_ending=lambda: False)
    home.settle()
    assert home.texts() == {f"m{n}": [f"pear {n}"] for n in range(count)}
