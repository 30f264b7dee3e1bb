import pytest

from rag_ingest_dagster.capture.streams import uncaptured
from tests.chaos.backups import Backups
from tests.chaos.plugin import PLUGIN
from tests.chaos.run import Producer
from tests.chaos.traffic import Traffic
from tests.support.dev import Dev


@pytest.mark.slow
def test_the_commands_bring_back_what_only_the_stream_held(tmp_path):
    traffic = Traffic(40, seed=3)
    with Dev(tmp_path, plugin=PLUGIN) as dev:
        for key, text in traffic.files.items():
            dev.put(key, text)
        # Asking starts NATS, and creates its stream.
        assert uncaptured(dev.services.ledger, dev.services.nats) == 0
        Producer(dev, traffic.events).send(40)
        backups = Backups(dev, traffic)
        backups.begin(lambda: 40)
        backups.wait()
    assert (len(backups), list(backups.differences())) == (1, [])
