"""Real servers for the tests, on loopback and free ports. `scripts/fetch-test-servers` fetches those not packaged."""

import json
import os
import pwd
import secrets
import shutil
import signal
import socket
import ssl
import subprocess
import tempfile
import time
import uuid
from contextlib import closing
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest

HOST = "127.0.0.1"
START_SECONDS = 180
# Read before any test can point these variables elsewhere.
DOWNLOADS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "rag-ingest" / "test-servers"


def free_port():
    with socket.socket() as probe:
        probe.bind((HOST, 0))
        return probe.getsockname()[1]


def _downloaded(pattern):
    for path in DOWNLOADS.glob(pattern):
        return path
    pytest.fail(f"{DOWNLOADS / pattern} is missing. `make test-services` fetches it.", pytrace=False)


def _installed(name, *folders):
    if path := shutil.which(name, path=os.pathsep.join([*map(str, folders), os.environ["PATH"], "/usr/sbin"])):
        return Path(path)
    pytest.fail(f"{name} is not installed. `make test-all` installs it.", pytrace=False)


def fetched_program(package, name):
    return _downloaded(f"{package}/bin/{name}")


def write_certificate(certificate, key):
    """For the loopback address, and its own authority."""
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    request += f" -subj /CN=test -addext subjectAltName=IP:{HOST}"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)


def docker_compose_path():
    return _downloaded("docker-compose/**/docker-compose")


class Server:
    """A child process with a folder of its own. Its port and data outlive `stop()`; leaving `with` removes them."""

    stop_signal = signal.SIGTERM

    def __init__(self):
        # Not under pytest's temporary folder, which PostgreSQL's account may not enter.
        self.folder = Path(tempfile.mkdtemp(prefix="rag-test-"))
        self.port = free_port()
        self.command = []
        self.options = {}
        self._process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error):
        self.stop()
        shutil.rmtree(self.folder)

    def ready(self):
        with socket.socket() as probe:
            return probe.connect_ex((HOST, self.port)) == 0

    def start(self):
        if self._process:
            return
        log = self.folder / "server.log"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                self.command, cwd=self.folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, **self.options
            )
        deadline = time.monotonic() + START_SECONDS
        while not self.ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.stop()
                raise RuntimeError(f"{type(self).__name__} did not start:\n{log.read_text(errors='replace')[-4000:]}")
            time.sleep(0.05)

    def stop(self):
        if process := self._process:
            self._process = None
            process.send_signal(self.stop_signal)
            try:
                process.wait(30)
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()


class NatsServer(Server):
    """JetStream with no streams: the system's server, or a `current` one. `config` is a configuration file's text."""

    def __init__(self, *arguments, config="", current=False):
        program = _downloaded("nats/nats-server") if current else _installed("nats-server")
        super().__init__()
        self.url = f"nats://{HOST}:{self.port}"
        self.command = [program, "--addr", HOST, "--port", str(self.port), "--jetstream", "--store_dir", self.folder]
        if config:
            (self.folder / "nats.conf").write_text(config)
            self.command += ["--config", self.folder / "nats.conf"]
        self.command += arguments


class RedisServer(Server):
    def __init__(self):
        program = _installed("redis-server")
        super().__init__()
        self.url = f"redis://{HOST}:{self.port}/0"
        self.command = [program, "--bind", HOST, "--port", str(self.port), "--save", ""]


class MinioServer(Server):
    """`environment` adds to the server's variables, for example `MINIO_NOTIFY_NATS_*`."""

    region = "us-east-1"

    def __init__(self, environment=None, tls=False):
        program = _downloaded("minio-server/bin/minio")
        super().__init__()
        self.endpoint = f"{'https' if tls else 'http'}://{HOST}:{self.port}"
        self.certificate = self.folder / "public.crt" if tls else None
        if tls:
            write_certificate(self.certificate, self.folder / "private.key")
        self.access_key = "tester"
        self.secret_key = secrets.token_hex(16)
        self.command = [program, "server", "--address", f"{HOST}:{self.port}", "--certs-dir", self.folder, "data"]
        self.options["env"] = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.access_key,
            "MINIO_ROOT_PASSWORD": self.secret_key,
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
            **(environment or {}),
        }

    def ready(self):
        if not super().ready():
            return False
        trusted = ssl.create_default_context(cafile=self.certificate)
        return httpx.get(
            f"{self.endpoint}/minio/health/cluster", trust_env=False, timeout=30, verify=trusted
        ).is_success

    def request(self, method, path, body=""):
        """A signed S3 call for setting the server up, such as `PUT /bucket?notification=`. Returns the answer."""
        command = [_installed("curl"), "--silent", "--show-error", "--fail-with-body", "--noproxy", "*"]
        command += ["--aws-sigv4", f"aws:amz:{self.region}:s3", "--user", f"{self.access_key}:{self.secret_key}"]
        command += ["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--request", method]
        command += ["--cacert", self.certificate] if self.certificate else []
        command += ["--data-raw", body] if body else []
        done = subprocess.run([*command, self.endpoint + path], capture_output=True, text=True, timeout=60)
        if done.returncode:
            raise RuntimeError(f"MinIO refused {method} {path}: {done.stdout}{done.stderr}")
        return done.stdout

    def limited_keys(self, *statements):
        """An access key and its secret, which may do only what the policy's statements allow."""
        keys, policy = (secrets.token_hex(8), secrets.token_hex(16)), self.folder / "policy.json"
        policy.write_text(json.dumps({"Version": "2012-10-17", "Statement": statements}))
        command = [fetched_program("minio-client", "mc"), "--insecure", "admin", "user", "svcacct", "add", "ours"]
        command += [self.access_key, "--access-key", keys[0], "--secret-key", keys[1], "--policy", policy]
        address = self.endpoint.replace("//", f"//{self.access_key}:{self.secret_key}@")
        environment = {"PATH": os.environ["PATH"], "HOME": str(self.folder), "MC_HOST_ours": address}
        subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
        return keys

    def new_bucket(self):
        name = f"test-{uuid.uuid4().hex}"
        self.request("PUT", f"/{name}")
        return name


def _unprivileged(folder):
    """Hands the folder over, and gives the options for a process that refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    account = pwd.getpwnam("nobody")
    for path in (folder, *folder.iterdir()):
        os.chown(path, account.pw_uid, account.pw_gid)
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}


class PostgresServer(Server):
    # SIGTERM would wait for every client to leave.
    stop_signal = signal.SIGINT

    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
        homebrew = [
            path for root in ("/opt/homebrew", "/usr/local") for path in Path(root).glob("opt/postgresql@*/bin")
        ]
        self._programs = _installed("initdb", *debian, *homebrew).resolve().parent
        super().__init__()
        self._password = secrets.token_hex(16)
        (self.folder / "password").write_text(self._password)
        self.options = _unprivileged(self.folder)
        initdb = [self._programs / "initdb", "--pgdata=data", "--username=tester", "--pwfile=password", "--no-sync"]
        initdb += ["--auth=scram-sha-256", "--encoding=UTF8", "--no-locale"]
        subprocess.run(initdb, cwd=self.folder, check=True, stdout=subprocess.DEVNULL, **self.options)
        self.command = [self._programs / "postgres", "-D", "data", "-h", HOST, "-p", str(self.port), "-k", "", "-F"]

    def ready(self):
        return subprocess.run([self._programs / "pg_isready", "-q", "-h", HOST, "-p", str(self.port)]).returncode == 0

    def _url(self, database):
        return f"postgresql://tester:{self._password}@{HOST}:{self.port}/{database}"

    def new_database(self):
        import psycopg2

        name = f"test_{uuid.uuid4().hex}"
        with closing(psycopg2.connect(self._url("postgres"))) as connection:
            connection.autocommit = True
            connection.cursor().execute(f"CREATE DATABASE {name}")
        return self._url(name)


class PgBouncer(Server):
    """In session mode, before the database of that URL."""

    def __init__(self, database_url):
        program, behind = _installed("pgbouncer"), urlsplit(database_url)
        super().__init__()
        self.url = database_url.replace(f":{behind.port}/", f":{self.port}/")
        (self.folder / "users").write_text(f'"{behind.username}" "{behind.password}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n* = host={HOST} port={behind.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {self.port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = session\n"
        )
        self.options = _unprivileged(self.folder)
        self.command = [program, "pgbouncer.ini"]


class Neo4jServer(Server):
    """The community edition, which has one database: tests keep apart by installation id."""

    user = "neo4j"
    # An orderly shutdown takes ten seconds, and the server recovers from its log.
    stop_signal = signal.SIGKILL

    def __init__(self):
        java, jars = _installed("java", "/opt/homebrew/opt/openjdk@17/bin"), _downloaded("neo4j/lib")
        super().__init__()
        self.uri = f"bolt://{HOST}:{self.port}"
        self.password = secrets.token_hex(16)
        self._password_is_set = False
        settings = {
            "server.bolt.enabled": "true",
            "server.bolt.listen_address": f"{HOST}:{self.port}",
            "server.bolt.advertised_address": f"{HOST}:{self.port}",
            "server.bolt.telemetry.enabled": "false",
            "server.http.enabled": "false",
            "server.https.enabled": "false",
            "server.memory.pagecache.size": "256m",
            "dbms.security.auth_enabled": "true",
            "dbms.usage_report.enabled": "false",
            "db.tx_log.preallocate": "false",
        }
        (self.folder / "neo4j.conf").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
        # The quick compiler alone halves the start-up time.
        self.command = [java, "-Xmx1g", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", f"{jars}/*"]
        self.command += ["org.neo4j.server.CommunityEntryPoint", f"--home-dir={self.folder}"]
        self.command += [f"--config-dir={self.folder}"]

    def start(self):
        import neo4j

        super().start()
        if not self._password_is_set:
            with neo4j.GraphDatabase.driver(self.uri, auth=(self.user, "neo4j")) as driver:
                query = "ALTER CURRENT USER SET PASSWORD FROM 'neo4j' TO $password"
                driver.execute_query(query, password=self.password, database_="system")
            self._password_is_set = True


@pytest.fixture(scope="session")
def neo4j_server():
    with Neo4jServer() as server:
        yield server


@pytest.fixture(scope="session")
def minio_server():
    with MinioServer() as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer() as server:
        yield server


@pytest.fixture(scope="session")
def redis_url():
    with RedisServer() as server:
        yield server.url


@pytest.fixture(params=["system", pytest.param("current", marks=pytest.mark.services)])
def any_nats(request):
    """Makes servers of each version. They differ in how they end and refuse a pull."""
    return partial(NatsServer, current=request.param == "current")


@pytest.fixture
def nats_url():
    with NatsServer() as server:
        yield server.url
