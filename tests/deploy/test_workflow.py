"""The hosted workflow cannot run here, so it is linted. test_containers.py runs the script that it ends with."""

import subprocess

import pytest

from tests.deploy.compose import ROOT
from tests.support.servers import fetched_program

pytestmark = pytest.mark.services

WORKFLOW = ROOT / ".github" / "workflows" / "deployment.yml"


def complaints(workflow):
    shellcheck = fetched_program("shellcheck", "shellcheck")
    command = [fetched_program("actionlint", "actionlint"), "-shellcheck", shellcheck, "-"]
    done = subprocess.run(command, input=workflow, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_the_workflow_is_valid():
    assert complaints(WORKFLOW.read_text()) == (0, "")
    assert "matrix.absent" in complaints(WORKFLOW.read_text().replace("matrix.runner", "matrix.absent"))[1]


def test_the_shell_scripts_are_sound():
    scripts = [*(ROOT / "deploy").glob("*.sh"), *(ROOT / "scripts").iterdir(), ROOT / ".ci" / "run"]
    done = subprocess.run([fetched_program("shellcheck", "shellcheck"), *scripts], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
