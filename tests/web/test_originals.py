"""The original that is given is that of the text that answers."""

import pytest
from typer.testing import CliRunner

from rag_ingest_dagster.capture.uploads import copy_files
from rag_ingest_dagster.cli.app import app
from rag_ingest_dagster.engine.leases import leased
from rag_ingest_dagster.upkeep.erase import erase
from tests.importing.conftest import commands  # noqa: F401
from tests.support.events import TEAM
from tests.support.exports import said, slack_files, write_folder
from tests.support.files import docx_bytes
from tests.web.client import at

NAME = "plan.docx"


def by_upload(api, data, _):
    assert api.public.post("/documents", files={"file": (NAME, data)}, data={"id": NAME}).status_code == 202


def by_copy(api, data, folder):
    (folder / NAME).write_bytes(data)
    with leased(api.home.services.ledger, api.home.services.settings, "test") as lease:
        copy_files(api.home.services, {NAME: folder / NAME}, TEAM, None, lease.id)
        api.home.runner.finish(lease.id)


def stored(home):
    return {file.read_bytes() for file in home.bucket.rglob("*") if file.is_file()}


@pytest.mark.parametrize("send", [by_upload, by_copy])
def test_it_outlasts_damaged_versions_and_goes_with_a_sound_one(api, send, tmp_path):
    first, second = docx_bytes(["pears"]), docx_bytes(["plums"])
    for data, text, original in [
        (first, "pears", first),
        (first[:900], "pears", first),
        (first[:800], "pears", first),
        (second, "plums", second),
    ]:
        send(api, data, tmp_path)
        api.home.settle()
        assert (api.home.texts(), api.public.get(at("originals", NAME)).content) == ({NAME: [text]}, original)
    assert stored(api.home) == {second}
    send(api, second[:900], tmp_path)
    api.home.settle()
    erase(api.home.services, TEAM, source_id=NAME, delete_objects=True)
    assert stored(api.home) == set()


def test_a_file_that_its_owner_has_overwritten_with_a_damaged_one_is_not_given(api):
    for data in (whole := docx_bytes(["pears"]), whole[:900]):
        api.home.put(f"{TEAM}/{NAME}", data)
        api.home.scan()
    assert (api.home.texts(), api.public.get(at("originals", NAME)).status_code) == ({NAME: ["pears"]}, 404)


def test_a_later_export_with_a_damaged_copy_leaves_the_imported_file(api, commands, tmp_path):  # noqa: F811
    days = {"general": [said(1, "Here", files=[{"id": "FPLAN", "name": NAME}])]}
    for data in (whole := docx_bytes(["pears"]), whole[:900]):
        export = write_folder(tmp_path / str(len(data)), slack_files(days) | {f"__uploads/FPLAN/{NAME}": data})
        CliRunner().invoke(app, ["import", "slack", str(export), "--team", TEAM], catch_exceptions=False)
        assert (api.home.texts()["FPLAN"], api.public.get(at("originals", "FPLAN")).content) == (["pears"], whole)
