"""What each format stored still opens, whole. The folders in `formats/` are never changed."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from rag_ingest_dagster.stores.ledger import schema
from rag_ingest_dagster.upkeep.operations import rebuild, repair
from tests.support.events import doc, edit
from tests.support.home import Home
from tests.support.letters import list_dead_letters

FORMATS = Path(__file__).with_name("formats")


def test_todays_format_has_a_sample():
    assert (FORMATS / str(schema.LEDGER_FORMAT)).is_dir()


@pytest.mark.parametrize("with_ledger", [True, False], ids=["lake and ledger", "lake alone"])
@pytest.mark.parametrize("stored", sorted(FORMATS.iterdir()), ids=lambda path: path.name)
def test_a_stored_home_opens_and_goes_on(tmp_path, milvus_uri, stored, with_ledger):
    shutil.copytree(stored / "lake", tmp_path / "lake")
    if with_ledger:
        (tmp_path / "ledger").mkdir()
        with closing(sqlite3.connect(tmp_path / "ledger/ledger.db")) as database:
            database.executescript((stored / "ledger.sql").read_text())
    with closing(Home(tmp_path, milvus_uri, milvus_alias="stored", embed_model="fake-4", rebuilding=True)) as home:
        with home.ledger.snapshot() as connection:
            assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []
        assert (repair if with_ledger else rebuild)(home.runner)[1].total == 0
        home.ingest(doc("gone", "replayed"), doc("erased", "replayed"), edit("m", "edited", at=5))
        assert {each.source_id: (each.text, each.visibility) for each in home.chunks()} == {
            "d": ("second", "public"),
            "m": ("edited", "team"),
            "a.txt": ("from a file", "public"),
        }
        assert len(list_dead_letters(home.ledger)) == 1
        home.services.vectors.drop(home.ledger.generations.live().name)
