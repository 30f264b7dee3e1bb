"""docker-compose.yml without Docker: each service's own command and variables, in a process with a folder of its own.

Only addresses and paths are changed. PostgreSQL and Neo4j are the tests' servers, and Milvus is Milvus Lite.
"""

import json
import os
import re
import signal
import subprocess
import sys
import time
import uuid
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import psycopg2
from dotenv import dotenv_values

from tests.deploy.compose import IMAGE, IMAGE_ENVIRONMENT, ROOT, compose_config, copy_deployment, write_secrets
from tests.support.servers import DOWNLOADS, HOST, free_port

_PATIENCE_SECONDS = 400
_STARTED_HERE = {"nats": 4222, "minio": 9000, "redis": 6379, "code": 4000, "webserver": 3000, "api": 8000}
_PROGRAMS = [Path(sys.executable).parent, *DOWNLOADS.glob("minio-*/bin"), os.environ["PATH"], "/usr/sbin"]


class Stack(ExitStack):
    def __init__(self, folder, postgres, neo4j, milvus_uri, settings, **variables):
        super().__init__()
        self.folder, self.processes, self.docker_host = folder, {}, f"unix://{folder}/none"
        copy_deployment(folder)
        (folder / ".env").write_text("")
        write_secrets(folder).check_returncode()
        with (folder / "deploy" / ".env").open("a") as file:
            own = {"RAG_NEO4J_PASSWORD": neo4j.password, "RAG_MILVUS_ALIAS": f"rag_{uuid.uuid4().hex[:8]}", **settings}
            file.writelines(f"{name}={value}\n" for name, value in own.items())
        written = dotenv_values(folder / ".env")
        self.secrets = [neo4j.password, *(value for name, value in written.items() if name.endswith("_PASSWORD"))]
        _as_the_postgres_image_does(postgres, written["POSTGRES_PASSWORD"])
        self.services = compose_config(folder, **variables)["services"]
        # The image lacks it, and a process that found it in its working folder would need to be given nothing.
        (folder / "deploy" / ".env").unlink()
        self.ports = {str(port): free_port() for port in (*_STARTED_HERE.values(), 8222)}
        self.ports |= {"5432": postgres.port, "7687": neo4j.port, "19530": urlsplit(milvus_uri).port}
        workspace = folder / "deploy" / "workspace.yaml"
        workspace.write_text(workspace.read_text().replace("code", HOST).replace("4000", str(self.ports["4000"])))
        nats = folder / "deploy" / "nats.conf"
        nats.write_text(nats.read_text().replace("/data", str(folder / "nats")))

    def local(self, text, name):
        """What an address or a path in the container `name` is on this machine."""
        if text in self.ports:
            return str(self.ports[text])
        hosts = "|".join([*self.services, "redis", r"0\.0\.0\.0", r"127\.0\.0\.1"])
        text = re.sub(rf"\b(?:{hosts}):(\d+)\b", lambda found: f"{HOST}:{self.ports.get(found[1], found[1])}", text)
        paths = {
            "/opt/deploy": self.folder / "deploy",
            "/etc/nats/rag.conf": self.folder / "deploy" / "nats.conf",
            "/var/lib/rag": self.folder / name,
            "/data": self.folder / name,
        }
        for inside, outside in paths.items():
            text = re.sub(f"^{inside}", str(outside), text)
        return text.replace("0.0.0.0", HOST).replace("$$", "$")

    def environment(self, service, name):
        definition = self.services[service]
        given = (IMAGE_ENVIRONMENT if definition["image"] == IMAGE else {}) | definition.get("environment", {})
        environment = {key: self.local(value, name) for key, value in given.items()}
        mounted = any(volume["target"] == "/var/run/docker.sock" for volume in definition.get("volumes", []))
        return environment | ({"DOCKER_HOST": self.docker_host} if mounted else {})

    def _options(self, name, environment, ours=True):
        (self.folder / name).mkdir(exist_ok=True)
        base = {"PATH": os.pathsep.join(map(str, _PROGRAMS)), "HOME": str(self.folder / name), "PYTHONPATH": str(ROOT)}
        base |= {"DOCKER_HOST": f"unix://{self.folder}/none", "TEST_FOLDER": str(self.folder)}
        return {"env": base | environment, "cwd": self.folder / ("deploy" if ours else name)}

    def spawn(self, name, command, environment, ours=True):
        with (self.folder / f"{name}.log").open("ab") as log:
            options = self._options(name, environment, ours)
            self.processes[name] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, **options
            )
        self.callback(self.kill, name)

    def start(self, service, name=None, *arguments):
        name, definition = name or service, self.services[service]
        command = [self.local(word, name) for word in definition["command"]]
        self.spawn(name, [*command, *arguments], self.environment(service, name), definition["image"] == IMAGE)

    def kill(self, name):
        """With all that it has started, as when a machine loses power."""
        process = self.processes[name]
        if process.poll() is None:
            for each in [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    each.send_signal(signal.SIGKILL)
            process.wait()

    def execute(self, service, *command):
        """As `docker compose exec`."""
        options = self._options(service, self.environment(service, service))
        return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=200, **options)

    def command(self, *arguments):
        done = self.execute("api", "rag-ingest", *arguments, "--json")
        assert done.returncode == 0, done.stdout + done.stderr
        assert not self.secrets_in(done.stdout + done.stderr)
        return json.loads(done.stdout)

    def healthy(self, service, hostname="$(hostname)"):
        kind, *words = (self.local(word, service) for word in self.services[service]["healthcheck"]["test"])
        command = ["sh", "-c", words[0].replace("$(hostname)", hostname)] if kind == "CMD-SHELL" else words
        return self.execute(service, *command).returncode == 0

    def wait(self, what, done, pause=0.5):
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (result := done()):
            failed = [name for name, process in self.processes.items() if (process.poll() or 0) > 0]
            if failed or time.monotonic() > deadline:
                logs = "\n".join(f"{log.name}:\n{log.read_text()[-2500:]}" for log in self.folder.glob("*.log"))
                raise AssertionError(f"waiting for {what}, with these failed: {failed}\n{logs}")
            time.sleep(pause)
        return result

    def listens(self, service):
        port = self.ports[str(_STARTED_HERE[service])]
        sockets = psutil.Process(self.processes[service].pid).net_connections("tcp")
        return any(each.status == psutil.CONN_LISTEN and each.laddr.port == port for each in sockets)

    def prepare(self, *servers):
        for server in servers:
            self.start(server)
            self.wait(server, lambda server=server: self.healthy(server))
        self.start("prepare")
        self.wait("prepare", lambda: self.processes["prepare"].poll() == 0)

    def secrets_in(self, text):
        return [secret for secret in self.secrets if secret in text]

    def logs(self):
        return "".join(log.read_text() for pattern in ("*.log", "*/home/logs/*") for log in self.folder.glob(pattern))


def _as_the_postgres_image_does(postgres, password):
    with closing(psycopg2.connect(postgres.new_database())) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        for database in ("rag", "dagster"):
            cursor.execute(f"DROP DATABASE IF EXISTS {database} WITH (FORCE)")
        cursor.execute("DROP ROLE IF EXISTS rag")
        cursor.execute("CREATE ROLE rag SUPERUSER LOGIN PASSWORD %s", [password])
        cursor.execute("CREATE DATABASE rag")
