"""Writes the sample of today's format into `formats/`: `python -m tests.stores.write_sample`."""

import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from rag_ingest_dagster.local.servers import stop_servers
from rag_ingest_dagster.stores.ledger.schema import LEDGER_FORMAT
from rag_ingest_dagster.upkeep.erase import erase
from tests.support.events import TEAM, channel, deleted, doc, message, user
from tests.support.home import Home


def _fill(home):
    home.put(f"{TEAM}/a.txt", "from a file")
    home.scan()
    home.ingest(
        channel("created", "c", name="board", private=True),
        channel("member.added", "c", user_id="ada"),
        user("ada", name="Ada"),
        doc("d", "first"),
        doc("d", "second", at=1),
        doc("gone", "replayed"),
        deleted("doc", "gone", at=2),
        doc("erased", "replayed"),
        message("m", "written", visibility="team"),
        b"{broken",
    )
    erase(home.services, TEAM, source_id="erased")


def main():
    sample = Path(__file__).with_name("formats") / str(LEDGER_FORMAT)
    with tempfile.TemporaryDirectory() as folder:
        with closing(Home(Path(folder), None, milvus_alias="stored", embed_model="fake-4")) as home:
            try:
                _fill(home)
            finally:
                stop_servers(home.settings)
        shutil.rmtree(sample, ignore_errors=True)
        shutil.copytree(Path(folder, "lake"), sample / "lake")
        with closing(sqlite3.connect(Path(folder, "ledger/ledger.db"))) as ledger:
            (sample / "ledger.sql").write_text("\n".join(ledger.iterdump()) + "\n")


if __name__ == "__main__":
    main()
