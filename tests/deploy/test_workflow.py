"""The hosted workflows cannot run here, so they are linted. test_containers.py runs the script that one ends with."""

import subprocess

import pytest

from tests.deploy.compose import ROOT
from tests.support.servers import fetched_program

pytestmark = pytest.mark.services

WORKFLOWS = ROOT / ".github" / "workflows"


def complaints(workflow):
    shellcheck = fetched_program("shellcheck", "shellcheck")
    command = [fetched_program("actionlint", "actionlint"), "-shellcheck", shellcheck, "-"]
    done = subprocess.run(command, input=workflow, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


@pytest.mark.parametrize("name", ["deployment.yml", "tests.yml"])
def test_the_workflow_is_valid(name):
    workflow = (WORKFLOWS / name).read_text()
    assert complaints(workflow) == (0, "")
    assert '"absent"' in complaints(workflow.replace("github.ref", "github.absent"))[1]


def test_the_shell_scripts_are_sound():
    scripts = [*(ROOT / "deploy").glob("*.sh"), *(ROOT / "scripts").iterdir(), ROOT / ".ci" / "run"]
    done = subprocess.run([fetched_program("shellcheck", "shellcheck"), *scripts], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
