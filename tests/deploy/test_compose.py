"""What docker-compose makes of docker-compose.yml."""

import re

import pytest
import yaml
from dotenv import dotenv_values

from rag_ingest_dagster.settings import Settings
from tests.deploy.compose import (
    IMAGE,
    IMAGE_ENVIRONMENT,
    ROOT,
    compose_config,
    copy_deployment,
    run_config,
    write_secrets,
)

pytestmark = pytest.mark.services

_DATA = {
    "nats": "/data",
    "minio": "/data",
    "etcd": "/etcd",
    "milvus": "/var/lib/milvus",
    "neo4j": "/data",
    "postgres": "/var/lib/postgresql/data",
    "redis": "/data",
    **dict.fromkeys(["code", "api", "worker"], "/var/lib/rag/models"),
}

# What each image's Dockerfile leaves in it that a health check could use. Read it again before adding to this.
_PROGRAMS = {
    # nats-io/nats-docker, 2.11.x/alpine3.22: BusyBox's.
    r"nats:2\.11\..*-alpine": {"wget"},
    # minio/minio, Dockerfile.release. curl was taken out in November 2023, and this copy's own recipe is not known.
    r"milvusdb/minio:.*": {"mc"},
    # milvus-io/bitnami-docker-etcd, 3.5/ubuntu22.04, which purges curl.
    r"milvusdb/etcd:3\.5\..*": {"etcdctl"},
    # milvus-io/milvus, build/docker/milvus/ubuntu22.04.
    r"milvusdb/milvus:v2\.6\..*": {"curl"},
    # neo4j/docker-neo4j, docker-image-src/5/coredb, which purges curl.
    r"neo4j:5\..*": {"wget"},
    # docker-library/postgres, 17/bookworm.
    r"postgres:17\..*-bookworm": {"pg_isready"},
    # redis/docker-library-redis, 7.4/alpine.
    r"redis:7\.4\..*-alpine": {"redis-cli"},
    IMAGE: {"python", "dagster", "dagster-daemon", "celery"},
}


@pytest.fixture
def folder(tmp_path):
    copy_deployment(tmp_path)
    write_secrets(tmp_path).check_returncode()
    return tmp_path


@pytest.fixture
def services(folder):
    return compose_config(folder, COMPOSE_PROFILES="celery")["services"]


def test_no_password_has_a_default(folder):
    lines = (folder / ".env").read_text().splitlines()
    for line in lines:
        (folder / ".env").write_text("\n".join(other for other in lines if other != line))
        refused = run_config(folder)
        assert refused.returncode
        assert line.partition("=")[0] in refused.stderr


def test_images_are_pinned_and_services_are_watched(services):
    for name, service in services.items():
        assert service["image"] == IMAGE or re.search(r":\D*\d+[.-]\d+", service["image"])
        assert name == "prepare" or (service["healthcheck"]["test"] and service["restart"] == "unless-stopped")


def test_each_health_check_uses_a_program_that_its_image_has(services):
    for name in services.keys() - {"prepare"}:
        (programs,) = (has for image, has in _PROGRAMS.items() if re.fullmatch(image, services[name]["image"]))
        assert services[name]["healthcheck"]["test"][1].split()[0] in programs, name


def test_ports_are_on_loopback_only(services):
    published = {
        name: (port["host_ip"], port["target"]) for name in services for port in services[name].get("ports", [])
    }
    ports = {"webserver": 3000, "api": 8000, "nats": 4222, "minio": 9000, "milvus": 19530, "neo4j": 7687}
    assert published == {name: ("127.0.0.1", port) for name, port in ports.items()}


def test_data_is_in_volumes_and_only_the_launchers_get_docker(services):
    for name, path in _DATA.items():
        assert ("volume", path) in [(each["type"], each["target"]) for each in services[name]["volumes"]]
    with_socket = {name for name in services if "docker.sock" in str(services[name].get("volumes"))}
    assert with_socket == {name for name in services if "group_add" in services[name]} == {"daemon", "webserver"}


def test_milvus_runs_as_the_owner_of_its_volume(services):
    assert services["milvus"]["user"] == "root"


def test_every_address_is_a_service_that_shares_a_network_and_starts_first(services):
    def awaited(name):
        return {each for first in services[name].get("depends_on", {}) for each in (first, *awaited(first))}

    for name, service in services.items():
        addresses = " ".join(service.get("environment", {}).values())
        hosts = set(re.findall(r"(?:^|[ /@])([a-z][a-z0-9]+):\d+\b", addresses))
        for host in hosts:
            assert services[host]["networks"].keys() & service["networks"].keys()
        if name in ("code", "daemon", "webserver", "api", "worker"):
            assert hosts == {"nats", "minio", "postgres", "milvus", "neo4j", "redis"}
            assert hosts - {"redis"} <= awaited(name)


def test_the_servers_that_no_test_starts_have_the_passwords_that_we_present(services):
    ours, milvus = services["api"]["environment"], services["milvus"]["environment"]
    assert ours["RAG_MILVUS_TOKEN"] == f"root:{milvus['COMMON_SECURITY_DEFAULTROOTPASSWORD']}"
    assert milvus["MINIO_SECRET_ACCESS_KEY"] == services["minio"]["environment"]["MINIO_ROOT_PASSWORD"]
    assert services["neo4j"]["environment"]["NEO4J_AUTH"] == f"neo4j/{ours['RAG_NEO4J_PASSWORD']}"
    login = "{POSTGRES_USER}:{POSTGRES_PASSWORD}@postgres:5432/{POSTGRES_DB}"
    assert ours["RAG_LEDGER_URL"].endswith(login.format(**services["postgres"]["environment"]))


def test_the_users_settings_reach_every_service_but_the_one_that_creates_streams(folder):
    (folder / "deploy" / ".env").write_text("RAG_NATS_URL=nats://theirs:4222\n")
    (folder / ".env").write_text((folder / ".env").read_text() + "RAG_CHUNK_TOKENS=99\n")
    services = compose_config(folder, COMPOSE_PROFILES="celery")["services"]
    ours = {name: service["environment"] for name, service in services.items() if service["image"] == IMAGE}
    assert {name for name in ours if "theirs" not in ours[name]["RAG_NATS_URL"]} == {"prepare"}
    assert not any("RAG_CHUNK_TOKENS" in each or "RAG_BUCKET_VISIBILITY" in each for each in ours.values())


@pytest.mark.parametrize(("variables", "launcher"), [({}, "docker"), ({"COMPOSE_PROFILES": "celery"}, "celery")])
def test_the_profile_chooses_an_instance_that_keeps_the_laptops_limits(folder, variables, launcher):
    services = compose_config(folder, **variables)["services"]
    assert ("worker" in services) == (launcher == "celery")
    ours = [service["environment"] for service in services.values() if service["image"] == IMAGE]
    homes = {each[name] for each in ours for name in ("DAGSTER_HOME", "RAG_DAGSTER_HOME")}
    assert homes == {f"/opt/deploy/instances/{launcher}"}
    instance = yaml.safe_load((folder / "deploy" / "instances" / launcher / "dagster.yaml").read_text())
    laptop = yaml.safe_load((ROOT / "rag_ingest_dagster" / "orchestration" / "dagster.yaml").read_text())
    assert {name: instance.get(name) for name in laptop} == laptop


def test_every_setting_that_the_deployment_names_exists():
    names = {*IMAGE_ENVIRONMENT, *dotenv_values(ROOT / "deploy" / "services.env", interpolate=False)}
    assert {name[4:].lower() for name in names if name.startswith("RAG_")} <= set(Settings.model_fields)
