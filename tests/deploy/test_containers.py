"""Every command and health check of our image, run outside Docker."""

import json

import boto3
import httpx
import pytest
from dagster import AssetKey, DagsterRunStatus
from dagster_docker import DockerRunLauncher

from tests.deploy.compose import IMAGE, compose_config
from tests.deploy.engine import serve_engine
from tests.support.events import TEAM, message
from tests.support.servers import HOST

pytestmark = pytest.mark.services


def test_an_event_and_an_upload_are_indexed_by_launched_runs(make_stack, instance_of, tmp_path):
    # With one scan an hour, only MinIO's notification can bring the file in.
    with make_stack({"RAG_BUCKET_SCAN_SECONDS": "3600", "RAG_CHUNK_TOKENS": "99"}) as stack:
        containers = serve_engine(stack)
        stack.prepare("nats", "minio")
        stack.start("code")
        stack.start("api")
        assert stack.execute("prepare", *stack.services["prepare"]["command"]).returncode == 0
        stack.wait("the code location", lambda: stack.listens("code"))
        stack.start("daemon")
        stack.start("webserver")
        instance = instance_of(stack)
        assert isinstance(instance.run_launcher, DockerRunLauncher)

        (tmp_path / "events.jsonl").write_text(json.dumps(message("m1", "The pears are ripe", tags=["harvest"])))
        stack.command("publish", tmp_path / "events.jsonl")

        def succeeded(job):
            return any(run.job_name == job and run.status == DagsterRunStatus.SUCCESS for run in instance.get_runs())

        stack.wait("the event's run", lambda: succeeded("ingest"))
        live = stack.wait("the live run", lambda: stack.command("status")["live_run"])
        sent = stack.execute("api", "sh", "one-event.sh", TEAM)
        assert sent.returncode == 0, sent.stdout + sent.stderr
        stack.wait(
            "its materialization",
            lambda: instance.get_latest_materialization_event(AssetKey("milvus_index")).run_id == live,
        )
        settings = stack.environment("api", "api")
        keys = settings["RAG_S3_ACCESS_KEY"], settings["RAG_S3_SECRET_KEY"]
        s3 = boto3.session.Session(*keys).client("s3", "us-east-1", endpoint_url=settings["RAG_S3_ENDPOINT"])
        s3.put_object(Bucket="media", Key=f"{TEAM}/press.md", Body=b"Rinse the cider press")
        stack.wait("the file's run", lambda: succeeded("follow_hints"))
        shown = instance.get_materialized_partitions(AssetKey("milvus_index"))
        assert {partition.partition(".")[0] for partition in shown} == {"events", "media"}

        for service in ("code", "daemon", "webserver", "api"):
            stack.wait(f"{service} to be healthy", lambda service=service: stack.healthy(service))
        token = stack.command("token", "--team", TEAM)["token"]
        with httpx.Client(trust_env=False, timeout=60) as web:
            found = web.post(
                f"http://{HOST}:{stack.ports['8000']}/rag/search_docs",
                json={"team_id": TEAM, "query": "cider pears"},
                headers={"Authorization": f"Bearer {token}"},
            )
            query = "{instance {info} repositoriesOrError {... on RepositoryConnection {nodes {location {name}}}}}"
            shown = web.post(f"http://{HOST}:{stack.ports['3000']}/graphql", json={"query": query})
        assert {match["source_id"] for match in found.json()["matches"]} == {"m1", sent.stdout.split()[-1], "press.md"}
        assert shown.json()["data"]["repositoriesOrError"]["nodes"] == [{"location": {"name": "rag_ingest"}}]
        assert {check["state"] for check in stack.command("doctor")["checks"]} == {"ok"}
        assert stack.command("status")["generations"][0]["chunk_tokens"] == 99

        admin = {"Authorization": f"Bearer {stack.command('token', '--admin')['token']}"}
        with httpx.Client(base_url=f"http://{HOST}:{stack.ports['8000']}", headers=admin, trust_env=False) as web:
            assert web.post("/operations/repair", timeout=60).status_code == 202
            (repair,) = stack.wait(
                "the repair",
                lambda: [
                    each
                    for each in web.get("/operations", timeout=60).json()["latest"]
                    if each["name"] == "repair" and each["ended_at"]
                ],
            )
        assert repair["state"] == "succeeded"
        stack.wait("its run", lambda: instance.get_run_by_id(repair["run_id"]).is_success)

        config = compose_config(tmp_path)
        mounts = {
            f"{config['volumes'][each['source']]['name']}:{each['target']}" for each in stack.services["api"]["volumes"]
        }
        assert len(containers) == len(instance.get_runs())
        for name, container in containers.items():
            assert container["Image"] == IMAGE
            assert container["HostConfig"]["NetworkMode"] == config["networks"]["default"]["name"]
            assert set(container["HostConfig"]["Binds"]) == mounts
            assert container["HostConfig"]["AutoRemove"]
            assert {key for key in settings if key.startswith("RAG_")} <= {e.split("=")[0] for e in container["Env"]}
            assert not stack.secrets_in(" ".join(container["Cmd"]))
            assert (tmp_path / name / "home" / "logs" / "rag-ingest.jsonl").exists()

        runs = [(run, instance.all_logs(run.run_id)) for run in instance.get_runs()]
        assert "DAGSTER_POSTGRES_URL" in shown.text
        assert not stack.secrets_in(shown.text + repr(runs) + stack.logs())
