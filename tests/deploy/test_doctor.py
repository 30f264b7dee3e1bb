import json

import pytest
from typer.testing import CliRunner

from rag_ingest_dagster.cli.app import app
from rag_ingest_dagster.domain.clock import DAY, now
from rag_ingest_dagster.health.diagnosis import diagnose
from rag_ingest_dagster.stores.ledger.facts import Fact
from tests.support.events import message
from tests.support.servers import HOST, NatsServer, free_port

_SECRET = "hunter2hunter2"


@pytest.fixture
def doctor(tmp_path, monkeypatch, milvus_uri):
    monkeypatch.chdir(tmp_path)
    with NatsServer() as nats:

        def run(*options, **settings):
            usual = {"milvus_uri": milvus_uri, "nats_url": nats.url, "plugin": "tests.deploy.plugin:parts"}
            variables = {f"RAG_{name.upper()}": value for name, value in (usual | settings).items()}
            result = CliRunner().invoke(app, ["doctor", *options], env=variables, catch_exceptions=False)
            assert _SECRET not in result.output + (tmp_path / ".rag/logs/rag-ingest.jsonl").read_text()
            return result

        yield run


def by_name(result):
    return {check["name"]: check for check in json.loads(result.stdout)["checks"]}


def unwell(findings):
    return {finding.name: finding.state for finding in findings if finding.state != "ok"}


def test_each_broken_part_is_named_with_its_remedy_and_without_its_secret(doctor, tmp_path):
    closed = f"{HOST}:{free_port()}"
    (tmp_path / "dagster.yaml").write_text(f"storage: {_SECRET}\n")
    result = doctor(
        "--json",
        nats_url=f"nats://me:{_SECRET}@{closed}",
        nats_streams="EVENTS",
        milvus_uri=f"http://me:{_SECRET}@{closed}",
        neo4j_uri=f"bolt://{closed}",
        neo4j_password=_SECRET,
        bucket_url=str(tmp_path / "absent"),
        ocr_languages="eng,xyz",
        profile_url=f"http://me:{_SECRET}@{closed}/v1",
        plugin="",
        embed_backend="openai",
        dagster_home=str(tmp_path),
    )
    assert result.exit_code == 1
    failed = {
        name: f"{each['detail']} {each['remedy']}"
        for name, each in by_name(result).items()
        if each["state"] == "failed"
    }
    mentions = {
        "buckets": "RAG_BUCKET_URL",
        "nats": "RAG_NATS_URL",
        "milvus": "RAG_MILVUS_URI",
        "graph": "RAG_NEO4J_URI",
        "model": "RAG_EMBED_URL",
        "ocr": "tesseract-ocr-xyz",
        "profiles": "the profile endpoint failed (ConnectError) check RAG_PROFILE_URL",
        "dagster": "RAG_DAGSTER_HOME",
    }
    assert failed.keys() == mentions.keys()
    for name, mention in mentions.items():
        assert mention in failed[name]


def test_without_the_ledger_the_other_checks_are_skipped_or_go_on(doctor):
    checks = by_name(doctor("--json", "--round-trip", ledger_url=f"postgresql://me:{_SECRET}@{HOST}:{free_port()}/rag"))
    assert [checks[name]["state"] for name in ("lake", "ledger", "milvus", "ocr")] == ["ok", "failed", "skipped", "ok"]
    assert checks["milvus round trip"]["state"] == "skipped"


def test_a_round_trip_works_in_a_new_home_and_skips_what_failed_its_check(doctor):
    checks = by_name(doctor("--json", "--round-trip", nats_streams="ORDERS"))
    trips = {name.split()[0]: check["state"] for name, check in checks.items() if name.endswith("round trip")}
    assert trips == dict.fromkeys(["lake", "ledger", "milvus", "graph", "model"], "ok") | {"nats": "skipped"}


def test_the_table_says_what_to_do(doctor):
    result = doctor(nats_streams="ORDERS")
    (row,) = [line for line in result.stdout.splitlines() if " failed " in line]
    assert result.exit_code == 1
    assert "no stream 'ORDERS'" in row
    assert "check RAG_NATS_STREAMS" in row


def test_a_sound_home_passes_until_its_collection_sensors_and_tesseract_go(home, monkeypatch):
    home.ingest(message("m1", "pears"))
    stored = list(home.services.lake.objects.list())
    assert unwell(diagnose(home.services, lambda: None)) == {"sensors": "warning"}
    assert list(home.services.lake.objects.list()) == stored

    home.services.vectors.drop(home.ledger.generations.live().name)
    home.ledger.facts.set(Fact("sensor:nats"), [now() - DAY, None])
    monkeypatch.setenv("PATH", "")
    assert unwell(diagnose(home.services, lambda: None)) == dict.fromkeys(["milvus", "ocr", "sensors"], "failed")
