"""What the API's worker does."""

from rag_ingest_dagster.domain.errors import TransientError
from rag_ingest_dagster.engine import tracking
from rag_ingest_dagster.upkeep import operations
from tests.support.events import TEAM, doc
from tests.web.client import Api, eventually, found, upload


def test_with_no_sensor_the_api_indexes_and_tries_again_after_a_failure(api, monkeypatch):
    leases, faults = api.home.ledger.leases, [TransientError("the ledger is away")]

    def reap(original=leases.reap):
        if faults:
            raise faults.pop()
        return original()

    monkeypatch.setattr(leases, "reap", reap)
    with api.public as client:
        client.post("/ingest/one", json=doc("d1", "apples"))
        upload(client, "a.txt", "more apples")
        eventually(lambda: not api.home.pending and not leases.all())
        assert found(client, "apples") == {"d1", "a.txt"}
    assert not faults


def test_a_team_is_rewritten_by_one_run_while_other_work_is_left_to_the_sensors(api):
    home, path = api.home, f"/ingest/reindex/{TEAM}"
    home.ingest(doc("d1", "apples"), doc("d2", "pears", team="meadow"))
    home.capture(doc("d3", "plums", team="meadow"))
    home.as_if_ticking("bucket_sensor")
    first, second = api.public.post(path), api.public.post(path)
    assert (first.status_code, first.json()) == (202, second.json())
    with api.public as client:
        (request,) = [each for each in home.tick("bucket_sensor") if each.job_name == "replay"]
        run_id = home.launch(request).run_id
    assert client.get(path).json() == first.json() | {"status": "succeeded"}
    assert client.get("/documents/d1").json()["run_id"] == run_id
    assert {name: view["run_id"] for name, view in home.documents("meadow").items()} == {"d2": None, "d3": None}
    assert home.pending == 1
    assert client.post(path).json()["run_id"] != first.json()["run_id"]


def test_a_replay_and_an_operation_outlast_the_api_that_was_asked_and_the_worker_that_died_with_them(api):
    home, path = api.home, f"/ingest/reindex/{TEAM}"
    home.ingest(doc("d1", "apples"))
    home.services.vectors.delete(home.ledger.generations.live(), [home.chunks()[0].chunk_id])
    asked = api.public.post(path).json(), api.admin.post("/operations/audit").json()
    for name in (asked[0]["run_id"], asked[1]["id"]):
        tracking.update(home.ledger, name, state="running", lease="of a worker that was killed")
    restarted = Api(home.reopened())
    with restarted.public as client:
        eventually(lambda: client.get(path).json()["status"] == "succeeded")
    (audit,) = restarted.admin.get("/operations").json()["latest"]
    assert (audit["id"], audit["outcome"]) == (asked[1]["id"], "Milvus: 1 missing, 0 stale, 0 orphaned")
    assert restarted.home.texts() == {"d1": ["apples"]}


def test_search_follows_a_swap_without_a_restart(api):
    api.home.ingest(doc("d1", "apples keep in the cold"), doc("d2", "pears ripen in the warm"))
    assert found(api.public, "apples cold", mode="dense", top_k=1) == {"d1"}
    assert operations.reindex(api.home.runner, model="fake-32", force=True).swapped
    # Only the new generation gets this one.
    api.home.ingest(doc("d3", "quince jelly"))
    assert found(api.public, "quince jelly", mode="dense", top_k=1) == {"d3"}
    generations = {each["state"]: each["dimension"] for each in api.admin.get("/generations").json()}
    assert generations == {"live": 32, "retired": 64}
