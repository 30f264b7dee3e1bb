"""A copy of the deployment's files, as docker-compose reads them."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.servers import docker_compose_path

ROOT = Path(__file__).parents[2]
IMAGE = "rag-ingest:local"
IMAGE_ENVIRONMENT = {
    name: value
    for name, value in re.findall(r"^ENV (\w+)=(\S+)$", (ROOT / "Dockerfile").read_text(), re.M)
    if name != "PATH"
}


def copy_deployment(folder):
    shutil.copytree(ROOT / "deploy", folder / "deploy", ignore=shutil.ignore_patterns(".env", "__pycache__"))
    shutil.copy(ROOT / "docker-compose.yml", folder)


def write_secrets(folder):
    # Without site-packages, as on a machine that has only Docker and Python.
    return subprocess.run(
        [sys.executable, "-S", folder / "deploy" / "write_secrets.py"], capture_output=True, text=True
    )


def run_config(folder, **variables):
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "DOCKER_HOST": f"unix://{folder}/none", **variables}
    command = [docker_compose_path(), "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def compose_config(folder, **variables):
    done = run_config(folder, **variables)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)
